"""Points `cuda.bindings.runtime` at the emulator, instead of its own copy of NVIDIA's runtime.

c/cuda/loading.c calls this just before that module's Cython layer reads its table of functions.
"""

import contextlib
import ctypes
import importlib

_TABLES = ("cuda.bindings._internal.runtime", "cuda.bindings._bindings.cyruntime")


def redirect() -> None:
    emulator = ctypes.CDLL("libcuda.so.1")
    for module in _TABLES:
        with contextlib.suppress(ImportError):
            for name, capsule in importlib.import_module(module).__pyx_capi__.items():
                if name.startswith("_cuda") and (function := getattr(emulator, name[1:], None)):
                    ctypes.pythonapi.PyCapsule_SetPointer(ctypes.py_object(capsule), function)

"""Puts a Python function before each CUDA kernel in torch's dispatcher, where every caller ends up."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch._C._dynamo import eval_frame

from hwgate.inside.values import native, operators, schemas, torch_operators
from hwgate.inside.values.device import library, record

# Dropping a library takes back what it registered.
_libraries: dict[str, Any] = {}
_seen: set[str] = set()
_FROM_KERNEL = "_hwgate_from_kernel"


def install() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Torch warns of the first kernel that is overridden.
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"):
            _consider(name)
        _consider("aten::copy_")  # It has one kernel for all devices.
    _watch_lookups()
    _watch_inductor()


def _consider(name: str) -> None:
    if name in _seen:
        return
    _seen.add(name)
    operator, _, overload = name.partition(".")
    schema = torch._C._get_schema(operator, overload)
    kind = torch_operators if name.startswith("aten::") else native
    if kind.wanted(name, schema):
        _override(name, schema, kind.handler)


def _override(name: str, schema: Any, make_handler: Callable[[str, Any], schemas.Handler]) -> None:
    call, claimed = torch.library.get_kernel(name, "CUDA").call_boxed, library().hwgate_claimed
    handler = functools.cache(lambda: make_handler(name, schema))
    tensor_places = functools.cache(lambda: schemas.tensor_places(schema))

    def real(keys: Any, /, *arguments: Any, **options: Any) -> Any:
        try:
            return call(keys, *arguments, **options)
        except Exception as error:
            vars(error)[_FROM_KERNEL] = True
            raise

    def kernel(keys: Any, /, *given: Any, **options: Any) -> Any:
        try:
            with torch._C.DisableTorchFunction():
                arguments = schemas.wrap_numbers(given, tensor_places())
                if claimed():
                    return real(keys, *arguments, **options)
                return handler()(functools.partial(real, keys), arguments, options)
        except Exception as error:
            # Verdicts go by who raised an error. The kernel's must look as it would without these frames,
            # and any other must not pass for the engine's.
            if _FROM_KERNEL in vars(error):
                error.__traceback__ = None
            else:
                record("unmodelled", f"this call of {name} ({type(error).__name__}: {error})"[:300])
            raise

    _hide_from_dynamo(kernel)
    space, _, operator = name.partition("::")
    if space not in _libraries:
        _libraries[space] = torch._C._dispatch_library("IMPL", space, "")
    _libraries[space].impl(operator, torch._C.DispatchKey.CUDA, kernel, True)


def _hide_from_dynamo(function: Callable[..., Any]) -> None:
    """Dynamo would try to compile any frame that starts beneath a compiled function."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))


def _watch_lookups() -> None:
    """A library that is loaded later registers its operators unseen, but they are looked up before a call."""
    look_up = torch._ops._get_packet

    def watched(operator: str, *arguments: Any) -> Any:
        packet, overloads = look_up(operator, *arguments)
        if packet is not None and not operator.startswith(("aten::", "prim::", "prims::")):
            for overload in overloads:
                _consider(f"{operator}.{overload}".removesuffix("."))
        return packet, overloads

    torch._ops._get_packet = watched


def _watch_inductor() -> None:
    """Its code allocates without the dispatcher."""
    allocate = torch._C._dynamo.guards._empty_strided_cuda

    def watched(*arguments: Any) -> Any:
        operators.note_buffer(tensor := allocate(*arguments), fresh=True)
        return tensor

    torch._C._dynamo.guards._empty_strided_cuda = watched

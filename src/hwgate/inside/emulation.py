"""Puts a child of the engine's interpreter on an emulated GPU."""

import contextlib
import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path

from hwgate.core.settings import EMULATED_TRITON, KERNELS
from hwgate.device import Device
from hwgate.emulator import activate, build
from hwgate.errors import Unavailable
from hwgate.system.cache import cache_folder

# Autotuners get a made-up time for each kernel, so their caches must never meet a real GPU's.
_CACHES = {"VLLM_CACHE_ROOT": "vllm", "TRITON_CACHE_DIR": "triton", "TORCHINDUCTOR_CACHE_DIR": "inductor"}
# These key a kernel by its source and its target, so engines and GPUs can share them.
_BY_CONTENT = {
    "DG_JIT_CACHE_DIR": "deep_gemm",
    "TRTLLM_DG_CACHE_DIR": "trtllm_deep_gemm",
    "HUMMING_CACHE_DIR": "humming",
    "CUTE_DSL_CACHE_DIR": "cute",
    "TILELANG_CACHE_DIR": "tilelang",
}


def environment(
    device: Device,
    trace: Path,
    base: Mapping[str, str],
    *,
    launches: bool = False,
    driver: str | None = None,
    count: int = 1,
) -> dict[str, str]:
    """`base` with all that the emulator needs, which is built on first use."""
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        raise Unavailable("the emulated GPU needs an engine with torch. Use an official CUDA release.")
    site = Path(torch.origin).parents[1]
    library = build.build_library(site, cache_folder("emulator"))
    path = base.get("PATH", os.defpath)
    env = dict(base) | activate.environment(
        library, device, trace, site_packages=site, launches=launches, path=path, driver=driver, count=count
    )
    for name, folder in _CACHES.items():
        env[name] = str(Path(base.get(name) or cache_folder("emulator", folder)) / f"emulated-{device.id}")
    env["TRITON_CACHE_DIR"] = base.get(EMULATED_TRITON) or env["TRITON_CACHE_DIR"]
    env[KERNELS] = base.get(KERNELS) or str(cache_folder("compiled", "emulated-kernels"))
    env = {name: str(Path(env[KERNELS], folder)) for name, folder in _BY_CONTENT.items()} | env
    # What vLLM learns of model classes costs it a second import and is the same on every GPU.
    shared = Path(env["VLLM_CACHE_ROOT"]).with_name("modelinfos")
    with contextlib.suppress(OSError):
        shared.mkdir(parents=True, exist_ok=True)
        Path(env["VLLM_CACHE_ROOT"]).mkdir(exist_ok=True)
        Path(env["VLLM_CACHE_ROOT"], shared.name).symlink_to(Path("..", shared.name))
    return env

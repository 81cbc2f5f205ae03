"""The KV cache dtypes: those the suites know, in three tiers, and those this engine has."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args
from unittest import mock

from hwgate.errors import MissingFeature
from hwgate.inside.adapters.outcome import Outcome, attempt

BASELINE = ("auto", "float16", "bfloat16")
FP8 = ("fp8", "fp8_e4m3", "fp8_e5m2")
EIGHT_BITS = (*FP8, "fp8_inc", "fp8_ds_mla", "int8_per_token_head", "fp8_per_token_head")
TURBOQUANT = ("turboquant_k8v4", "turboquant_4bit_nc", "turboquant_k3v4_nc", "turboquant_3bit_nc")
FEWER_BITS = (
    *TURBOQUANT,
    "int4_per_token_head",
    "nvfp4",
    "nvfp4_4over6",
    "nvfp4_ds_mla",
    "ultraquant_4bit",
    "octave_k3v4",
    "octave_k3v3",
    "octave_k3v3_compact",
    "mxfp4_mla",
)
QUANTIZED = (*EIGHT_BITS, *FEWER_BITS)
RECIPES = {"nvfp4_swa_fp8": "nvfp4", "nvfp4_4over6_swa_fp8": "nvfp4_4over6"}
"""The configuration turns each into one dtype for sliding windows, and this one for the other layers."""
KNOWN = (*BASELINE, *QUANTIZED, *RECIPES)


def of_engine() -> tuple[str, ...]:
    from vllm.config.cache import CacheDType

    return get_args(CacheDType)


def require(dtype: str) -> None:
    """Without this, an engine that has never heard of a dtype would seem to gate it."""
    if dtype in KNOWN and dtype not in of_engine():
        raise MissingFeature(f"KV cache dtype {dtype}")


def configure(dtype: str) -> Outcome:
    from vllm.config import CacheConfig

    require(dtype)
    return attempt(lambda: Outcome(CacheConfig(cache_dtype=dtype).cache_dtype))


@contextmanager
def custom(name: str) -> Iterator[None]:
    """Registers a dtype as a platform plugin would."""
    import torch
    from vllm.config import cache

    if not hasattr(cache, "register_kv_cache_dtype"):
        raise MissingFeature("custom KV cache dtypes")

    class Handler:
        def torch_dtype(self) -> Any:
            return torch.uint8

        def quant_mode(self) -> Any:
            return cache.KVQuantMode.CUSTOM

    with mock.patch.dict(cache.STR_DTYPE_TO_TORCH_DTYPE), mock.patch.dict(cache._KV_CACHE_DTYPE_HANDLERS):
        cache.register_kv_cache_dtype(name)(type("Handler", (Handler,), {"name": name}))
        try:
            yield
        finally:
            cache.KV_CACHE_DTYPES.remove(name)

"""The number formats of quantised tensors, and how kernels round to them."""

import torch
from torch import Tensor

FP8 = torch.float8_e4m3fn
FP8_MAX = 448.0


def store(to: Tensor, values: Tensor) -> None:
    """Rounds once to the type of `to`. Kernels saturate in 8-bit types, where torch gives NaN or wraps."""
    if to.dtype == torch.int8:
        values = values.round().clamp(-128, 127)
    elif to.dtype.is_floating_point and to.element_size() == 1:
        values = to_fp8(values, to.dtype)
    to.copy_(values.reshape(to.shape))


def to_fp8(values: Tensor, dtype: torch.dtype = FP8) -> Tensor:
    largest = torch.finfo(dtype).max
    return values.float().clamp(-largest, largest).to(dtype)


def floats(scale: Tensor) -> Tensor:
    """What a kernel that takes a `float *` reads."""
    if scale.dtype != torch.float32:
        raise NotImplementedError(f"a scale of type {scale.dtype}, which the kernel reads as float32")
    return scale.flatten()


def scalar(scale: Tensor) -> Tensor:
    """What a kernel that takes one scale reads: the first, however many it is given."""
    return floats(scale)[0]


def power_of_two_above(scale: Tensor) -> Tensor:
    return scale.log2().ceil().exp2()


def cache_format(kv_cache_dtype: str) -> torch.dtype | None:
    """The FP8 type that vLLM's name for a KV cache means, or None if it keeps the activations' type."""
    if kv_cache_dtype in ("auto", "float16", "bfloat16"):
        return None
    if kv_cache_dtype in ("fp8", "fp8_e4m3"):
        return FP8
    if kv_cache_dtype == "fp8_e5m2":
        return torch.float8_e5m2
    raise NotImplementedError(f"a KV cache of type {kv_cache_dtype}")

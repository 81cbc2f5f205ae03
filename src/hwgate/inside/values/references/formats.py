"""The number formats of quantised tensors, and how kernels round to them."""

from typing import NamedTuple

import torch
from torch import Tensor

FP8 = torch.float8_e4m3fn
FP8_MAX = 448.0
FP4_STEPS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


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


def unpacked(words: Tensor, bits: int) -> Tensor:
    """Splits each element along the last dimension into bytes of this many bits, the lowest first."""
    parts = words.contiguous().view(torch.uint8)
    if bits == 8:
        return parts
    if 8 % bits:
        raise NotImplementedError(f"weights of {bits} bits")
    return torch.stack([(parts >> shift) & ((1 << bits) - 1) for shift in range(0, 8, bits)], -1).flatten(-2)


def packed(parts: Tensor, bits: int) -> Tensor:
    """The reverse of `unpacked`, as bytes, for 4 or 8 bits."""
    return parts.contiguous() if bits == 8 else parts[..., 0::2] | parts[..., 1::2] << 4


def from_fp4(codes: Tensor) -> Tensor:
    return torch.tensor([*FP4_STEPS, *(-step for step in FP4_STEPS)])[codes.int()]


def to_fp4(values: Tensor) -> Tensor:
    """The code of the nearest value, or of the even one in a tie."""
    steps = torch.tensor(FP4_STEPS)
    halfway, sizes = (steps[1:] + steps[:-1]) / 2, values.abs().contiguous()
    below, above = torch.bucketize(sizes, halfway), torch.bucketize(sizes, halfway, right=True)
    return (torch.where(below % 2 == 0, below, above) + 8 * values.signbit()).to(torch.uint8)


def from_e8m0(scales: Tensor) -> Tensor:
    return (scales.view(torch.uint8).float() - 127).exp2()


def blocks_scaled(values: Tensor, scales: Tensor, rows: int, columns: int) -> Tensor:
    """Multiplies a matrix by one scale for each block of this many rows and columns."""
    each = scales.float().repeat_interleave(rows, 0).repeat_interleave(columns, 1)
    return values.float() * each[: len(values), : values.shape[1]]


class WeightType(NamedTuple):
    """vLLM's ScalarType, which operators take as one integer."""

    bits: int
    is_float: bool
    bias: int

    @classmethod
    def of(cls, identifier: int) -> "WeightType":
        exponent, mantissa, signed = identifier & 0xFF, identifier >> 8 & 0xFF, identifier >> 16 & 1
        if (exponent, mantissa) not in ((2, 1), (4, 3)) and (exponent or signed):
            raise NotImplementedError(f"weights with {exponent} bits of exponent and {mantissa} of mantissa")
        return cls(exponent + mantissa + signed, exponent > 0, identifier >> 17 & 0xFFFFFFFF)

    def decode(self, codes: Tensor) -> Tensor:
        if not self.is_float:
            return codes.float() - self.bias
        return from_fp4(codes) if self.bits == 4 else codes.view(FP8).float()


def returned(values: Tensor, out: Tensor | None, dtype: torch.dtype) -> Tensor:
    """The result of a function that writes to `out` if it is given one."""
    return values.to(dtype) if out is None else out.copy_(values)

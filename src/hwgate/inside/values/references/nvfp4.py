"""NVFP4: 4-bit floats, with an FP8 scale for each 16 of them and one float32 scale for the tensor."""

import torch
from torch import Tensor
from torch.nn.functional import pad, silu

from hwgate.inside.values.references.activations import gated
from hwgate.inside.values.references.formats import (
    FP8,
    blocks_scaled,
    from_fp4,
    packed,
    scalar,
    to_fp4,
    to_fp8,
    unpacked,
)
from hwgate.inside.values.references.quantisers import rows_of
from hwgate.inside.values.references.registry import reference

GROUP = 16


def swizzled(scales: Tensor) -> Tensor:
    """Tensor cores read the scales in tiles of 128 rows by 4 columns, with every 32nd row side by side."""
    whole = pad(scales.view(torch.uint8), (0, -scales.shape[1] % 4, 0, -len(scales) % 128))
    return whole.view(len(whole) // 128, 4, 32, -1, 4).transpose(1, 3).reshape(whole.shape)


def unswizzled(stored: Tensor, rows: int, columns: int) -> Tensor:
    down, across = -(-rows // 128), -(-columns // 4)
    tiles = stored.flatten().view(torch.uint8)[: down * across * 512].view(down, across, 32, 4, 4)
    return tiles.transpose(1, 3).reshape(down * 128, across * 4)[:rows, :columns]


def quantised(values: Tensor, global_scale: Tensor) -> tuple[Tensor, Tensor]:
    """The packed values of a matrix, and the bytes of its scales."""
    groups = values.float().unflatten(1, (-1, GROUP))
    scales = to_fp8(groups.abs().amax(2) / 6 * global_scale)
    factors = torch.where(scales.float() == 0, 0, global_scale / scales.float())
    return packed(to_fp4(groups * factors[..., None]).flatten(1), 4), scales.view(torch.uint8)


def dequantised(words: Tensor, swizzled_scales: Tensor) -> Tensor:
    values = from_fp4(unpacked(words, 4))
    scales = unswizzled(swizzled_scales, len(values), values.shape[1] // GROUP)
    return blocks_scaled(values, scales.view(FP8), 1, GROUP)


@reference("_C::scaled_fp4_quant", outputs=("output", "output_scale"))
def scaled_fp4_quant(
    input: Tensor,
    input_scale: Tensor,
    is_sf_swizzled_layout: bool,
    output: Tensor | None = None,
    output_scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    # An output wider than the input is filled with zeros.
    padding = 0 if output is None else 2 * output.shape[-1] - input.shape[-1]
    words, scales = quantised(pad(rows_of(input), (0, padding)), scalar(input_scale))
    scales = swizzled(scales).view(torch.int32) if is_sf_swizzled_layout else scales
    for to, result in ((output, words), (output_scale, scales)):
        if to is not None:
            to.view(-1).view(torch.uint8).copy_(result.flatten().view(torch.uint8))
    return words, scales


@reference("_C::silu_and_mul_nvfp4_quant", outputs=("result", "result_block_scale"))
def silu_and_mul_nvfp4_quant(
    result: Tensor, result_block_scale: Tensor, input: Tensor, input_global_scale: Tensor
) -> None:
    values = gated(input.float(), silu).to(input.dtype)
    scaled_fp4_quant(values, input_global_scale, True, result, result_block_scale)


@reference("_C::cutlass_scaled_fp4_mm", outputs=("out",))
def cutlass_scaled_fp4_mm(
    out: Tensor,
    a: Tensor,
    b: Tensor,
    block_scale_a: Tensor,
    block_scale_b: Tensor,
    alpha: Tensor,
    bias: Tensor | None = None,
) -> None:
    values = dequantised(a, block_scale_a) @ dequantised(b, block_scale_b).T * scalar(alpha)
    out.copy_(values if bias is None else values + bias)

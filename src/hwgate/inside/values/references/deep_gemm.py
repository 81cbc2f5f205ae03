"""DeepGEMM's products of FP8 matrices with block scales."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from hwgate.inside.values.references.formats import FP8, blocks_scaled, from_e8m0, unpacked
from hwgate.inside.values.references.registry import reference, refuse

BLOCK = 128


def _exponents(scales: Tensor) -> Tensor:
    """The kernels drop the mantissa, so a scale that is no power of two shrinks."""
    return (scales.contiguous().view(torch.int32) >> 23).to(torch.uint8)


def _dequantised(values: Tensor, scales: Tensor, exponents: bool) -> Tensor:
    refuse(fp4=values.dtype != FP8)
    if scales.dtype == torch.int32:
        scales = from_e8m0(unpacked(scales, 8))
    elif exponents:
        scales = from_e8m0(_exponents(scales))
    return blocks_scaled(values, scales, 1 if len(scales) == len(values) else BLOCK, BLOCK)


def _check_blocks(*recipes: list[int] | None) -> None:
    refuse(blocks_other_than_128=any(recipe and recipe[-1] != BLOCK for recipe in recipes))


@reference("deep_gemm.fp8_gemm_nt", outputs=("d",))
def fp8_gemm_nt(
    a: list[Tensor],
    b: list[Tensor],
    d: Tensor,
    c: Tensor | None,
    exponents: bool,
    recipe: list[int] | None = None,
    recipe_a: list[int] | None = None,
    recipe_b: list[int] | None = None,
) -> None:
    _check_blocks(recipe, recipe_a, recipe_b)
    values = _dequantised(a[0], a[1], exponents) @ _dequantised(b[0], b[1], exponents).T
    d.copy_(values if c is None else values + c)


@reference("deep_gemm.m_grouped_fp8_gemm_nt_contiguous", outputs=("d",))
def m_grouped_fp8_gemm_nt_contiguous(
    a: list[Tensor],
    b: list[Tensor],
    d: Tensor,
    grouped_layout: Tensor,
    exponents: bool,
    recipe: list[int] | None = None,
    recipe_a: list[int] | None = None,
    recipe_b: list[int] | None = None,
    use_psum_layout: bool = False,
) -> None:
    """`grouped_layout` has each row's expert, or -1."""
    _check_blocks(recipe, recipe_a, recipe_b)
    refuse(use_psum_layout=use_psum_layout)
    for expert in grouped_layout[grouped_layout >= 0].unique():
        rows = grouped_layout == expert
        left = _dequantised(a[0][rows], a[1][rows], exponents)
        d[rows] = (left @ _dequantised(b[0][expert], b[1][expert], exponents).T).to(d.dtype)


@reference("deep_gemm.transform_sf_into_required_layout")
def transform_scales(sf: Tensor, mn: int, exponents: bool) -> Tensor:
    """Without packing, only the strides change."""
    if sf.dtype != torch.float32 or not exponents:
        return sf
    rows = _exponents(sf) if sf.shape[-2] == mn else _exponents(sf).repeat_interleave(BLOCK, -2)[..., :mn, :]
    return pad(rows, (0, -rows.shape[-1] % 4)).contiguous().view(torch.int32)

"""Marlin's products of 16-bit activations with 4-bit or 8-bit weights, dense and by expert.

Weights, scales and zero points are read in the kernel's own layouts. vLLM arranges the last two in Python, so
a mistake there gives wrong values here too.
"""

import torch
from torch import Tensor

from hwgate.inside.values.references.experts import rows_by_expert
from hwgate.inside.values.references.formats import FP8, WeightType, from_e8m0, packed, unpacked
from hwgate.inside.values.references.packed_matmuls import awq_columns, gptq_rows
from hwgate.inside.values.references.registry import reference, refuse


def _tiling(bits: int, size_k: int, size_n: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A split of [k, n] into axes, and the order in which the axes are stored.

    Each thread of a warp gets the values that a tensor core wants from it, for four tiles of 16 by 16.
    """
    row_tile, row_half, row_thread, row_parity, column_tiles, tile, column_half, column_thread = range(8)
    in_word = (row_parity, column_half, row_half) if bits == 4 else (column_half, row_parity, row_half)
    order = (row_tile, column_tiles, column_thread, row_thread, tile, *in_word)
    return (size_k // 16, 2, 4, 2, size_n // 64, 4, 2, 8), order


def _tiled(codes: Tensor, bits: int) -> Tensor:
    axes, order = _tiling(bits, *codes.shape)
    return packed(codes.reshape(axes).permute(order).reshape(axes[0], -1), bits).view(torch.int32)


def _untiled(words: Tensor, bits: int, size_k: int, size_n: int) -> Tensor:
    axes, order = _tiling(bits, size_k, size_n)
    stored = unpacked(words, bits).view([axes[axis] for axis in order])
    return stored.permute([order.index(axis) for axis in range(len(axes))]).reshape(size_k, size_n)


def swapped(values: Tensor, outer: int, inner: int, run: int = 1) -> Tensor:
    """Transposes each small matrix of runs that lies along the last dimension."""
    return values.reshape(-1, outer, inner, run).transpose(1, 2).reshape(values.shape)


def by_column(values: Tensor) -> Tensor:
    """Undoes the order of a bias, or of scales that are not grouped."""
    return swapped(values, 4, 4, 2)


def unless_empty(tensor: Tensor | None) -> Tensor | None:
    return tensor if tensor is not None and tensor.numel() else None


def _scales(stored: Tensor, kind: WeightType, global_scale: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Scales [group, n] for the weights' true values.

    The kernel moves the bits of a small float into a 16-bit one without correcting the exponent's bias. It
    expects the scale to make up for that.
    """
    half_range = 16 if dtype == torch.float16 else 128
    if stored.dtype == FP8:
        if global_scale is None:
            raise NotImplementedError("NVFP4 with no global scale")
        # Each byte is a float16 without its sign. In bfloat16, the kernel reads those under 2 as nearly 0.
        scales = (stored.view(torch.uint8).short() << 7).view(torch.float16).double()
        scales = scales if dtype == torch.float16 else scales.masked_fill(scales < 2, 0)
        scales = swapped(scales, 2, 2) * global_scale.flatten()[0].double() * 2.0 ** (2 - half_range)
    elif stored.element_size() == 1:
        scales = swapped(from_e8m0(stored), 2, 2)
    else:
        scales = stored.view(dtype).double() * (2.0 ** (8 - half_range) if kind.is_float else 1)
    return (swapped(scales, 8, 8) if len(scales) > 1 else by_column(scales)).float()


def _product(
    a: Tensor,
    kind: WeightType,
    size_n: int,
    words: Tensor,
    scales: Tensor,
    global_scale: Tensor | None,
    zeros: Tensor | None,
    bias: Tensor | None,
    groups: Tensor | None,
    order: Tensor | None,
) -> Tensor:
    size_k = a.shape[1]
    weights = kind.decode(_untiled(words, kind.bits, size_k, size_n))
    if groups is None or order is None:
        groups = torch.arange(size_k) // (size_k // len(scales))
    else:
        a = a[:, order]
    if zeros is not None:
        points = swapped(unpacked(zeros, kind.bits), 2, 16 // kind.bits)
        weights -= swapped(points, 8, 8)[groups]
    values = a.float() @ (weights * _scales(scales, kind, global_scale, a.dtype)[groups])
    return values if bias is None else values + by_column(bias).flatten()


@reference("_C::gptq_marlin_repack")
def gptq_marlin_repack(
    b_q_weight: Tensor, num_bits: int, perm: Tensor | None = None, is_a_8bit: bool = False
) -> Tensor:
    refuse(activations_of_8_bits=is_a_8bit)
    codes = gptq_rows(b_q_weight, num_bits)
    return _tiled(codes if unless_empty(perm) is None else codes[perm], num_bits)


@reference("_C::awq_marlin_repack")
def awq_marlin_repack(b_q_weight: Tensor, num_bits: int, is_a_8bit: bool = False) -> Tensor:
    refuse(activations_of_8_bits=is_a_8bit)
    return _tiled(awq_columns(b_q_weight, num_bits), num_bits)


@reference("_C::marlin_gemm", outputs=("c_or_none",))
def marlin_gemm(
    a: Tensor,
    c_or_none: Tensor | None,
    b_q_weight: Tensor,
    b_bias_or_none: Tensor | None,
    b_scales: Tensor,
    global_scale: Tensor | None,
    b_zeros_or_none: Tensor | None,
    b_type_id: int,
    size_n: int,
    is_zp_float: bool,
    a_scales: Tensor | None = None,
    g_idx_or_none: Tensor | None = None,
    perm_or_none: Tensor | None = None,
) -> Tensor:
    refuse(activations_of_8_bits=a_scales, float_zero_points=is_zp_float)
    optional = (global_scale, b_zeros_or_none, b_bias_or_none, g_idx_or_none, perm_or_none)
    values = _product(a, WeightType.of(b_type_id), size_n, b_q_weight, b_scales, *map(unless_empty, optional))
    return values.to(a.dtype) if c_or_none is None else c_or_none.copy_(values)


@reference("_moe_C::moe_wna16_marlin_gemm", updates=("c_or_none",))
def moe_wna16_marlin_gemm(
    a: Tensor,
    c_or_none: Tensor | None,
    b_q_weight: Tensor,
    b_bias_or_none: Tensor | None,
    b_scales: Tensor,
    global_scale: Tensor | None,
    b_zeros_or_none: Tensor | None,
    sorted_token_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_past_padded: Tensor,
    topk_weights: Tensor,
    moe_block_size: int,
    top_k: int,
    mul_topk_weights: bool,
    b_type_id: int,
    size_m: int,
    size_n: int,
    is_zp_float: bool,
    a_scales: Tensor | None = None,
    g_idx_or_none: Tensor | None = None,
    perm_or_none: Tensor | None = None,
) -> Tensor:
    refuse(activations_of_8_bits=a_scales, float_zero_points=is_zp_float)
    out = torch.zeros(size_m * top_k, size_n, dtype=a.dtype) if c_or_none is None else c_or_none
    optional = (global_scale, b_zeros_or_none, b_bias_or_none, g_idx_or_none, perm_or_none)
    aligned = (sorted_token_ids, expert_ids, num_tokens_past_padded)
    for expert, rows in rows_by_expert(*aligned, moe_block_size, size_m * top_k):
        its = (None if given is None else given[expert] for given in map(unless_empty, optional))
        words = b_q_weight[expert]
        values = _product(a[rows // top_k], WeightType.of(b_type_id), size_n, words, b_scales[expert], *its)
        out[rows] = (values * topk_weights.view(-1, 1)[rows] if mul_topk_weights else values).to(out.dtype)
    return out

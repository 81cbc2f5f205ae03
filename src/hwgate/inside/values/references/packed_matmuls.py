"""Products with weights that are packed integers: AWQ's, ExLlama's, Machete's and AllSpark's.

The last three first rearrange their weights, and only their own kernels read the result. Here the
rearranging leaves the weights as they are.
"""

import torch
from torch import Tensor

from hwgate.inside.values.references.experts import rows_by_expert
from hwgate.inside.values.references.formats import WeightType, unpacked
from hwgate.inside.values.references.registry import reference, refuse


def gptq_rows(words: Tensor, bits: int) -> Tensor:
    """GPTQ packs neighbouring rows into a word."""
    return unpacked(words.T, bits).T


def awq_columns(words: Tensor, bits: int) -> Tensor:
    """AWQ packs neighbouring columns into a word, the even ones first."""
    return unpacked(words, bits).view(len(words), -1, 2, 16 // bits).transpose(2, 3).flatten(1)


def _for_each_row(by_group: Tensor, rows: int) -> Tensor:
    return by_group.float().repeat_interleave(rows // len(by_group), 0)


@reference("_C::awq_dequantize")
def awq_dequantize(_kernel: Tensor, _scaling_factors: Tensor, _zeros: Tensor) -> Tensor:
    levels = awq_columns(_kernel, 4) - _for_each_row(awq_columns(_zeros, 4), len(_kernel))
    return (levels * _for_each_row(_scaling_factors, len(_kernel))).to(_scaling_factors.dtype)


@reference("_C::awq_gemm")
def awq_gemm(_in_feats: Tensor, _kernel: Tensor, _scaling_factors: Tensor, _zeros: Tensor) -> Tensor:
    return (_in_feats.float() @ awq_dequantize(_kernel, _scaling_factors, _zeros).float()).to(_in_feats.dtype)


@reference("_moe_C::moe_wna16_gemm", outputs=("output",))
def moe_wna16_gemm(
    input: Tensor,
    output: Tensor,
    b_qweight: Tensor,
    b_scales: Tensor,
    b_qzeros: Tensor | None,
    topk_weights: Tensor | None,
    sorted_token_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_post_pad: Tensor,
    top_k: int,
    BLOCK_SIZE_M: int,
    bit: int,
) -> None:
    """Weights are [expert, n, k] packed along k, and zero points [expert, n, group] packed along n."""
    out, size_k = output.zero_().view(-1, output.shape[-1]), input.shape[1]
    aligned = (sorted_token_ids, expert_ids, num_tokens_post_pad)
    for expert, rows in rows_by_expert(*aligned, BLOCK_SIZE_M, len(input) * top_k):
        zeros = 1 << bit - 1 if b_qzeros is None else _for_each_row(unpacked(b_qzeros[expert].T, bit), size_k)
        levels = unpacked(b_qweight[expert], bit).T.float() - zeros
        values = input[rows // top_k].float() @ (levels * _for_each_row(b_scales[expert].T, size_k))
        out[rows] = (values if topk_weights is None else values * topk_weights.view(-1, 1)[rows]).to(
            out.dtype
        )


@reference("_C::gptq_shuffle")
def gptq_shuffle(q_weight: Tensor) -> None:
    """`gptq_gemm` applies the order of the rows itself."""


@reference("_C::gptq_gemm")
def gptq_gemm(
    a: Tensor,
    b_q_weight: Tensor,
    b_gptq_qzeros: Tensor,
    b_gptq_scales: Tensor,
    use_exllama: bool,
    use_v2_format: bool,
    bit: int,
    b_g_idx: Tensor | None = None,
) -> Tensor:
    groups = torch.arange(a.shape[1]) // (a.shape[1] // len(b_gptq_scales))
    if b_g_idx is not None and b_g_idx.numel():
        # ExLlama is given the order that sorts the rows by group, and the other kernel each row's group.
        groups = groups[b_g_idx.argsort()] if use_exllama else b_g_idx
    zeros = unpacked(b_gptq_qzeros, bit).float() + (0 if use_v2_format else 1)
    return (a.float() @ ((gptq_rows(b_q_weight, bit) - zeros[groups]) * b_gptq_scales[groups])).to(a.dtype)


@reference("_C::machete_prepack_B")
def machete_prepack(B: Tensor) -> Tensor:
    return B


@reference("_C::machete_mm")
def machete_mm(
    A: Tensor,
    B: Tensor,
    b_type: int,
    out_type: torch.dtype | None,
    group_scales: Tensor | None,
    group_zeros: Tensor | None,
    channel_scales: Tensor | None,
    token_scales: Tensor | None,
) -> Tensor:
    kind = WeightType.of(b_type)
    weights = kind.decode(gptq_rows(B, kind.bits))
    if group_scales is not None:
        weights *= _for_each_row(group_scales, len(weights))
    if group_zeros is not None:
        weights += _for_each_row(group_zeros, len(weights))
    values = A.float() @ weights
    if channel_scales is not None:
        values *= channel_scales.flatten()
    if token_scales is not None:
        values *= token_scales.view(-1, 1)
    return values.to(out_type or A.dtype)


@reference("_C::rearrange_kn_weight_as_n32k16_order", outputs=("b_qweight_reorder", "b_scales_reorder"))
def allspark_repack(
    b_qweight: Tensor, b_scales: Tensor, has_zp: bool, b_qweight_reorder: Tensor, b_scales_reorder: Tensor
) -> None:
    refuse(zero_points=has_zp)
    b_qweight_reorder[: b_qweight.shape[1]] = b_qweight.T
    b_scales_reorder[:, : b_scales.numel()] = b_scales


@reference("_C::allspark_w8a16_gemm")
def allspark_gemm(a: Tensor, b_qweight: Tensor, b_scales: Tensor, n: int, has_zp: bool) -> Tensor:
    refuse(zero_points=has_zp)
    return (a.float() @ (b_qweight[:n].float() - 128).T * b_scales[:, :n]).to(a.dtype)

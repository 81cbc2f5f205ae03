"""Matrix products of FP8 or int8 values with scales, and the small products that routers use."""

import math

import torch
from torch import Tensor

from hwgate.inside.values.references.formats import blocks_scaled, floats
from hwgate.inside.values.references.registry import Paged, reference


def whole(tensor: Paged) -> Tensor:
    return tensor.take()


def column_major(scales: Paged) -> Tensor:
    """A matrix as it looks to a kernel that ignores strides, and reads column after column."""
    values = floats(whole(scales)).view(scales.shape)
    return values.view(scales.shape[::-1]).T if scales.stride() == (scales.shape[1], 1) else values


def _product(a: Tensor, b: Tensor) -> Tensor:
    # The sums of int8 products can pass the integers that float32 holds exactly.
    return (a.double() @ b.double()).float() if a.dtype == torch.int8 else a.float() @ b.float()


@reference("_C::cutlass_scaled_mm", outputs=("out",), paged=("a_scales", "b_scales"))
def cutlass_scaled_mm(
    out: Tensor, a: Tensor, b: Tensor, a_scales: Paged, b_scales: Paged, bias: Tensor | None
) -> None:
    if math.prod(a_scales.shape) in (1, len(a)) and math.prod(b_scales.shape) in (1, b.shape[1]):
        values = _product(a, b) * floats(whole(a_scales))[:, None] * floats(whole(b_scales))
    else:
        left = blocks_scaled(a, column_major(a_scales), 1, 128)
        values = left @ blocks_scaled(b, column_major(b_scales), 128, 128)
    out.copy_(values if bias is None else values + bias.flatten())


@reference("_C::cutlass_scaled_mm_azp", outputs=("out",))
def cutlass_scaled_mm_azp(
    out: Tensor,
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    azp_adj: Tensor,
    azp: Tensor | None,
    bias: Tensor | None,
) -> None:
    """Without a zero point for each token, `azp_adj` has been multiplied by the tensor's."""
    shift = azp_adj.flatten() if azp is None else azp.view(-1, 1) * azp_adj.flatten()
    values = (_product(a, b) - shift) * floats(a_scales)[:, None] * floats(b_scales)
    out.copy_(values if bias is None else values + bias.flatten())


@reference("_C::dsv3_fused_a_gemm", outputs=("output",))
def dsv3_fused_a_gemm(output: Tensor, mat_a: Tensor, mat_b: Tensor) -> None:
    output.copy_(_product(mat_a, mat_b))


@reference("_C::fp32_router_gemm", "_moe_C::dsv3_router_gemm", outputs=("output",))
def router_gemm(output: Tensor, mat_a: Tensor, mat_b: Tensor) -> None:
    output.copy_(_product(mat_a, mat_b.T))

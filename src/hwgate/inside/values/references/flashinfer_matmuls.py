"""FlashInfer's products of FP8 and NVFP4 matrices."""

import torch
from torch import Tensor

from hwgate.inside.values.references.formats import FP8, FP8_MAX, blocks_scaled, returned, scalar, to_fp8
from hwgate.inside.values.references.nvfp4 import dequantised
from hwgate.inside.values.references.registry import reference, refuse

BLOCK = 128


def rounded_in_blocks(values: Tensor) -> Tensor:
    """What is left of activations that a kernel quantises to FP8 itself, with a scale for each 128."""
    groups = values.float().unflatten(-1, (-1, BLOCK))
    scales = groups.abs().amax(-1, keepdim=True).clamp(min=1e-10) / FP8_MAX
    return (to_fp8(groups / scales).float() * scales).flatten(-2)


@reference("flashinfer.bmm_fp8", outputs=("out",))
def bmm_fp8(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    dtype: torch.dtype,
    out: Tensor | None,
    bias: Tensor | None = None,
) -> Tensor:
    values = A.float() @ B.float() * scalar(A_scale) * scalar(B_scale)
    return returned(values if bias is None else values + bias, out, dtype)


@reference("flashinfer.mm_fp4", outputs=("out",))
def mm_fp4(
    a: Tensor,
    b: Tensor,
    a_descale: Tensor,
    b_descale: Tensor,
    alpha: Tensor | None,
    out_dtype: torch.dtype,
    out: Tensor | None,
    use_8x4_sf_layout: bool,
    backend: str,
    use_nvfp4: bool,
) -> Tensor:
    refuse(mxfp4=not use_nvfp4, scales_in_8x4=use_8x4_sf_layout, shuffled_weights=backend == "trtllm")
    values = dequantised(a, a_descale) @ dequantised(b.T, b_descale.T.contiguous()).T
    return returned(values if alpha is None else values * alpha.view(-1, 1), out, out_dtype)


@reference("flashinfer.fp8_blockscale_gemm_sm90", outputs=("out",))
def fp8_blockscale_gemm_sm90(
    input: Tensor, weight: Tensor, weight_scale: Tensor, out: Tensor | None, out_dtype: torch.dtype | None
) -> Tensor:
    refuse(fp8_input=input.dtype == FP8, unquantised_weight=weight.dtype != FP8)
    refuse(scales_for_each_row=len(weight_scale) == len(weight))
    values = rounded_in_blocks(input) @ blocks_scaled(weight, weight_scale, BLOCK, BLOCK).T
    return returned(values, out, out_dtype or torch.bfloat16)

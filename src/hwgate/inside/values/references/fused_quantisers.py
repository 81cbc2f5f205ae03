"""A norm or an activation and then a quantiser, which vLLM's compiler fuses into one operator."""

from torch import Tensor
from torch.nn.functional import silu

from hwgate.inside.values.references.activations import gated
from hwgate.inside.values.references.formats import FP8_MAX, scalar, store
from hwgate.inside.values.references.norms import normalised
from hwgate.inside.values.references.quantisers import quantise_groups
from hwgate.inside.values.references.registry import reference


@reference("_C::rms_norm_static_fp8_quant", outputs=("result",))
def rms_norm_static_fp8_quant(
    result: Tensor, input: Tensor, weight: Tensor, scale: Tensor, epsilon: float
) -> None:
    store(result, normalised(input, weight, epsilon).to(input.dtype).float() / scalar(scale))


@reference("_C::fused_add_rms_norm_static_fp8_quant", outputs=("result",), updates=("residual",))
def fused_add_rms_norm_static_fp8_quant(
    result: Tensor, input: Tensor, residual: Tensor, weight: Tensor, scale: Tensor, epsilon: float
) -> None:
    residual += input.view(residual.shape)
    rms_norm_static_fp8_quant(result, residual, weight, scale, epsilon)


@reference(
    "_C::rms_norm_dynamic_per_token_quant",
    "_C::rms_norm_per_block_quant",
    outputs=("result", "scale"),
    updates=("residual",),
)
def rms_norm_dynamic_quant(
    result: Tensor,
    input: Tensor,
    weight: Tensor,
    scale: Tensor,
    epsilon: float,
    scale_ub: Tensor | None,
    residual: Tensor | None,
    group_size: int = 0,
) -> None:
    values = input.float()
    if residual is not None:
        values = values + residual.view(input.shape)
        store(residual, values)
    values = normalised(values, None, epsilon).to(input.dtype) * weight
    quantise_groups(result, scale, values, group_size or input.shape[-1], scale_ub)


@reference("_C::silu_and_mul_quant", outputs=("result",))
def silu_and_mul_quant(result: Tensor, input: Tensor, scale: Tensor) -> None:
    store(result, gated(input, silu) / scalar(scale))


@reference("_C::silu_and_mul_per_block_quant", outputs=("out", "scales"))
def silu_and_mul_per_block_quant(
    out: Tensor, input: Tensor, scales: Tensor, group_size: int, scale_ub: Tensor | None = None
) -> None:
    # This kernel limits the scale, where the others limit the largest value.
    limit = None if scale_ub is None else scale_ub * (FP8_MAX if out.is_floating_point() else 127)
    quantise_groups(out, scales, gated(input.float(), silu), group_size, limit)

"""FlashInfer's fused mixture of experts, which runs both products and the activation in one call."""

from collections.abc import Callable

import torch
from torch import Tensor

from hwgate.inside.values.references import nvfp4
from hwgate.inside.values.references.flashinfer_matmuls import BLOCK, rounded_in_blocks
from hwgate.inside.values.references.formats import FP8, blocks_scaled, to_fp8
from hwgate.inside.values.references.registry import reference, refuse

SWIGLU, SWIGLU_WITH_BIAS = 3, 5

Product = Callable[[Tensor, Tensor, int, int], Tensor]
"""Multiplies activations by a weight, given the number of the product (0 or 1) and of the expert."""


def _own(scales: Tensor, expert: int) -> Tensor:
    return scales.flatten()[expert if scales.numel() > 1 else 0]


def _product(weights: Tensor, scales: list[Tensor], in_blocks: bool, input_sf: Tensor | None) -> Product:
    """What `scales` holds depends on the format."""

    def plain(values: Tensor, weight: Tensor, *_: int) -> Tensor:
        return values.float() @ weight.float().T

    def block_fp8(values: Tensor, weight: Tensor, stage: int, expert: int) -> Tensor:
        return rounded_in_blocks(values) @ blocks_scaled(weight, scales[stage][expert], BLOCK, BLOCK).T

    def tensor_fp8(values: Tensor, weight: Tensor, stage: int, expert: int) -> Tensor:
        if values.dtype != FP8:
            values = to_fp8(values.float() * (_own(scales[1], expert) if stage else 1 / _own(scales[3], 0)))
        return plain(values, weight) * _own(scales[2 * stage], expert)

    def fp4(values: Tensor, weight: Tensor, stage: int, expert: int) -> Tensor:
        global_scale, block_scales, alpha = scales[3 * stage : 3 * stage + 3]
        if stage or input_sf is None:
            words, own = nvfp4.quantised(values, _own(global_scale, expert))
            values = nvfp4.dequantised(words, nvfp4.swizzled(own))
        return values @ nvfp4.dequantised(weight, block_scales[expert]).T * _own(alpha, expert)

    if weights.dtype == FP8:
        return block_fp8 if in_blocks else tensor_fp8
    if weights.dtype == torch.int64 and len(scales) == 6:
        return fp4
    refuse(this_format=bool(scales) or not weights.is_floating_point())
    return plain


@reference("flashinfer.cutlass_fused_moe", outputs=("output",))
def cutlass_fused_moe(
    input: Tensor,
    token_selected_experts: Tensor,
    token_final_scales: Tensor | None,
    fc1_expert_weights: Tensor,
    fc2_expert_weights: Tensor,
    output_dtype: torch.dtype,
    quant_scales: list[Tensor] | None,
    fc1_expert_biases: Tensor | None,
    fc2_expert_biases: Tensor | None,
    input_sf: Tensor | None,
    swiglu_alpha: Tensor | None,
    swiglu_beta: Tensor | None,
    swiglu_limit: Tensor | None,
    tp_rank: int,
    ep_rank: int,
    output: Tensor | None,
    use_deepseek_fp8_block_scale: bool,
    use_mxfp8_act_scaling: bool,
    min_latency_mode: bool,
    activation_type: int,
    swizzled_input_sf: bool = True,
) -> Tensor:
    refuse(this_activation=activation_type not in (SWIGLU, SWIGLU_WITH_BIAS), mxfp8=use_mxfp8_act_scaling)
    refuse(min_latency_mode=min_latency_mode, linear_input_scales=not swizzled_input_sf)
    product = _product(fc1_expert_weights, quant_scales or [], use_deepseek_fp8_block_scale, input_sf)
    if input_sf is not None:
        input = nvfp4.dequantised(input, input_sf)
    total = torch.zeros(len(input), fc2_expert_weights.shape[1])
    local = token_selected_experts - ep_rank * len(fc1_expert_weights)
    for expert in local[(local >= 0) & (local < len(fc1_expert_weights))].unique().tolist():
        tokens, choices = (local == expert).nonzero(as_tuple=True)
        hidden = product(input[tokens], fc1_expert_weights[expert], 0, expert).to(output_dtype).float()
        if fc1_expert_biases is not None:
            hidden += fc1_expert_biases[expert]
        # The gate is the second half, the other way round from vLLM's own kernels.
        up, gate = hidden.chunk(2, 1)
        if swiglu_limit is not None:
            gate, up = gate.minimum(limit := swiglu_limit[expert]), up.clamp(-limit, limit)
        alpha = 1 if swiglu_alpha is None else swiglu_alpha[expert]
        hidden = gate * (alpha * gate).sigmoid() * (up if swiglu_beta is None else up + swiglu_beta[expert])
        values = product(hidden.to(output_dtype), fc2_expert_weights[expert], 1, expert)
        # The ranks' results are summed, so only the first adds the bias.
        if fc2_expert_biases is not None and tp_rank == 0:
            values += fc2_expert_biases[expert]
        if token_final_scales is not None:
            values *= token_final_scales[tokens, choices, None]
        total.index_add_(0, tokens, values)
    return total.to(output_dtype) if output is None else output.copy_(total)

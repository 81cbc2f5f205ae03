"""Quantising activations to FP8 and int8."""

import torch
from torch import Tensor

from hwgate.inside.values.references.formats import FP8_MAX, floats, power_of_two_above, scalar, store
from hwgate.inside.values.references.registry import reference


def rows_of(tensor: Tensor) -> Tensor:
    return tensor.view(-1, tensor.shape[-1])


def store_rows(result: Tensor, values: Tensor) -> None:
    """vLLM may give the result more rows than the input, as padding."""
    store(result.view(-1)[: values.numel()], values)


def reciprocal(scale: Tensor) -> Tensor:
    return torch.where(scale == 0, 0, 1 / scale)


def quantise_groups(result: Tensor, scale: Tensor, values: Tensor, size: int, limit: Tensor | None) -> None:
    """Gives each run of `size` values the scale that fits its largest, or `limit` if that is smaller."""
    groups = values.float().reshape(-1, size)
    largest = groups.abs().amax(1, keepdim=True)
    if limit is not None:
        largest = largest.minimum(scalar(limit))
    if result.dtype == torch.int8:
        scales = (largest / 127).clamp(min=torch.finfo(torch.float32).eps)
    else:
        scales = (largest / FP8_MAX).clamp(min=1 / (FP8_MAX * 512))
    store_rows(scale, scales)
    store_rows(result, groups / scales)


@reference("_C::static_scaled_fp8_quant", outputs=("result",))
def static_scaled_fp8_quant(
    result: Tensor, input: Tensor, scale: Tensor, group_shape: list[int] | None = None
) -> None:
    values, scales = rows_of(input).float(), floats(scale)
    if scale.dim() == 2 or len(scales) == 1:
        down = len(scale) if scale.dim() == 2 else 1
    else:
        down = len(values) // group_shape[0] if group_shape and group_shape[0] > 0 else 1
    scales = reciprocal(scales).view(down, 1, -1, 1)
    across = scales.shape[2]
    store_rows(result, values.view(down, len(values) // down, across, values.shape[1] // across) * scales)


@reference("_C::dynamic_scaled_fp8_quant", outputs=("result", "scale"))
def dynamic_scaled_fp8_quant(result: Tensor, input: Tensor, scale: Tensor) -> None:
    scale.fill_(input.float().abs().max() / FP8_MAX if input.numel() else 0)
    store_rows(result, input.float() * reciprocal(scalar(scale)))


@reference("_C::dynamic_per_token_scaled_fp8_quant", outputs=("result", "scale"))
def dynamic_per_token_fp8_quant(
    result: Tensor, input: Tensor, scale: Tensor, scale_ub: Tensor | None
) -> None:
    quantise_groups(result, scale, input, input.shape[-1], scale_ub)


def _fitted(input: Tensor, size: int, eps: float, top: float, ue8m0: bool) -> tuple[Tensor, Tensor]:
    groups = input.float().view(-1, size)
    scales = groups.abs().amax(1, keepdim=True).clamp(min=eps) / top
    if ue8m0:
        scales = power_of_two_above(scales.clamp(min=1e-10))
    return groups / scales, scales


@reference("_C::per_token_group_fp8_quant", outputs=("output_q", "output_s"))
def per_token_group_fp8_quant(
    input: Tensor,
    output_q: Tensor,
    output_s: Tensor,
    group_size: int,
    eps: float,
    fp8_min: float,
    fp8_max: float,
    scale_ue8m0: bool,
) -> None:
    values, scales = _fitted(input, group_size, eps, fp8_max, scale_ue8m0)
    store_rows(output_q, values.clamp(fp8_min, fp8_max))
    store_rows(output_s, scales)


@reference("_C::per_token_group_fp8_quant_packed", outputs=("output_q", "output_s_packed"))
def per_token_group_fp8_quant_packed(
    input: Tensor,
    output_q: Tensor,
    output_s_packed: Tensor,
    group_size: int,
    eps: float,
    fp8_min: float,
    fp8_max: float,
) -> None:
    """Each int32 of the scales holds the exponents of four groups."""
    values, scales = _fitted(input, group_size, eps, fp8_max, ue8m0=True)
    store_rows(output_q, values.clamp(fp8_min, fp8_max))
    exponents = (scales.view(torch.int32) >> 23).view(-1, input.shape[-1] // group_size)
    output_s_packed.zero_().view(-1).view(torch.uint8).view(len(exponents), -1)[:, : exponents.shape[1]] = (
        exponents
    )


@reference("_C::per_token_group_quant_int8", outputs=("output_q", "output_s"))
def per_token_group_quant_int8(
    input: Tensor,
    output_q: Tensor,
    output_s: Tensor,
    group_size: int,
    eps: float,
    int8_min: float,
    int8_max: float,
) -> None:
    values, scales = _fitted(input, group_size, eps, int8_max, ue8m0=False)
    # This kernel casts, where the other int8 ones round.
    store_rows(output_q, values.clamp(int8_min, int8_max).trunc())
    store_rows(output_s, scales)


@reference("_C::static_scaled_int8_quant", outputs=("result",))
def static_scaled_int8_quant(result: Tensor, input: Tensor, scale: Tensor, azp: Tensor | None) -> None:
    store(result, (input.float() / scalar(scale)).round() + (0 if azp is None else azp.flatten()[0]))


@reference("_C::dynamic_scaled_int8_quant", outputs=("result", "scale", "azp"))
def dynamic_scaled_int8_quant(result: Tensor, input: Tensor, scale: Tensor, azp: Tensor | None) -> None:
    values = rows_of(input).float()
    if azp is None:
        scales = values.abs().amax(1, keepdim=True) / 127
        store(result, values * reciprocal(scales))
    else:
        least, most = values.aminmax(dim=1, keepdim=True)
        scales = (most - least) / 255
        zeros = (-128 - least / scales).round()
        store(azp, zeros)
        store(result, (values / scales).round() + zeros)
    store(scale, scales)

"""The tensors that each family of checkpoints keeps for a quantized layer, by the ends of their names."""

import torch
from torch import Tensor

from hwgate.inside.boot.comparison.formats.grids import FP8, e2m1_places
from hwgate.inside.boot.comparison.formats.quantizing import Quantized
from hwgate.inside.boot.comparison.formats.schemes import Scheme

Tensors = dict[str, Tensor]
_AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


def _words(signed: Tensor, bits: int, order: list[int] | None = None) -> Tensor:
    """Packs the last dimension into int32, lowest bits first, with an offset that makes each unsigned."""
    fields = (signed.long() + (1 << bits - 1)).unflatten(-1, (-1, 32 // bits))
    return ((fields[..., order] if order else fields) << torch.arange(0, 32, bits)).sum(-1).int()


def _nibbles(codes: Tensor) -> Tensor:
    fields = e2m1_places(codes) + 8 * (codes < 0)
    return (fields[..., ::2] + 16 * fields[..., 1::2]).to(torch.uint8)


def _exponents(scales: Tensor) -> Tensor:
    return (scales.log2() + 127).to(torch.uint8)


def _float8(values: Tensor) -> Tensor:
    return values.to(torch.float8_e4m3fn)


def _input_scale(scheme: Scheme, name: str = "input_scale") -> Tensors:
    if not (grid := scheme.activations) or not grid.static:
        return {}
    return {
        name: torch.tensor(grid.static_range / grid.largest / (FP8.largest if grid.element == "e2m1" else 1))
    }


def _fp8(layer: Quantized, scheme: Scheme) -> Tensors:
    scale = {"weight_scale_inv": layer.scales} if scheme.rows else {"weight_scale": layer.scales.reshape(())}
    return {"weight": _float8(layer.codes), **scale, **_input_scale(scheme)}


def _awq(layer: Quantized, scheme: Scheme) -> Tensors:
    return {
        "qweight": _words(layer.codes.T, 4, _AWQ_ORDER),
        "qzeros": _words(layer.zeros.T, 4, _AWQ_ORDER),
        "scales": layer.scales.T.half(),
    }


def _gptq(layer: Quantized, scheme: Scheme) -> Tensors:
    return {
        "qweight": _words(layer.codes, scheme.weights.bits).T,
        "qzeros": _words(layer.zeros.T - scheme.zero_offset, scheme.weights.bits),
        "scales": layer.scales.T.half(),
        "g_idx": layer.groups.int(),
    }


def _modelopt(layer: Quantized, scheme: Scheme) -> Tensors:
    if scheme.weights.element == "e4m3":
        scale = layer.scales.reshape(-1 if scheme.rows else ())
        return {"weight": _float8(layer.codes), "weight_scale": scale, **_input_scale(scheme)}
    return {
        "weight": _nibbles(layer.codes),
        "weight_scale": _float8(layer.scales),
        "weight_scale_2": torch.tensor(layer.overall),
        **_input_scale(scheme),
    }


def _mxfp4(layer: Quantized, scheme: Scheme) -> Tensors:
    return {"blocks": _nibbles(layer.codes).unflatten(-1, (-1, 16)), "scales": _exponents(layer.scales)}


def _compressed_tensors(layer: Quantized, scheme: Scheme) -> Tensors:
    grid = scheme.weights
    if grid.element == "e2m1":
        if grid.power_of_two:
            return {"weight_packed": _nibbles(layer.codes), "weight_scale": _exponents(layer.scales)}
        overall = {"weight_global_scale": torch.tensor(layer.overall)}
        overall |= _input_scale(scheme, "input_global_scale")
        divisors = {name: 1 / scale.reshape(1) for name, scale in overall.items()}
        return {"weight_packed": _nibbles(layer.codes), "weight_scale": _float8(layer.scales), **divisors}
    found = {"weight_scale": layer.scales if scheme.rows else layer.scales.reshape(1)}
    if grid.element == "int" and not scheme.activations:
        found["weight_packed"] = _words(layer.codes, grid.bits)
        found["weight_shape"] = torch.tensor(layer.codes.shape)
        found |= {} if grid.symmetric else {"weight_zero_point": _words(layer.zeros.T, grid.bits).T}
        return found | ({"weight_g_idx": layer.groups.int()} if scheme.shuffled else {})
    found["weight"] = layer.codes.to(torch.int8) if grid.element == "int" else _float8(layer.codes)
    found |= {name: scale.reshape(1) for name, scale in _input_scale(scheme).items()}
    if scheme.activations and scheme.activations.static and not scheme.activations.symmetric:
        found["input_zero_point"] = torch.tensor([5], dtype=torch.int8)
    return found


WRITERS = {
    "fp8": _fp8,
    "awq": _awq,
    "gptq": _gptq,
    "modelopt": _modelopt,
    "mxfp4": _mxfp4,
    "compressed-tensors": _compressed_tensors,
}

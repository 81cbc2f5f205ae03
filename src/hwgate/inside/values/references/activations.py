"""Activations. A gated one rounds to the input's type before it multiplies, as the kernels do."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import gelu, relu, silu

from hwgate.inside.values.references.formats import store
from hwgate.inside.values.references.registry import reference


def gated(input: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
    gate, up = input.float().chunk(2, -1)
    return activation(gate).to(input.dtype).float() * up


def _gelu_tanh(values: Tensor) -> Tensor:
    return gelu(values, approximate="tanh")


@reference("_C::silu_and_mul", outputs=("result",))
def silu_and_mul(result: Tensor, input: Tensor) -> None:
    store(result, gated(input, silu))


@reference("_C::mul_and_silu", outputs=("out",))
def mul_and_silu(out: Tensor, input: Tensor) -> None:
    store(out, gated(input.roll(input.shape[-1] // 2, -1), silu))


@reference("_C::gelu_and_mul", outputs=("out",))
def gelu_and_mul(out: Tensor, input: Tensor) -> None:
    store(out, gated(input, gelu))


@reference("_C::gelu_tanh_and_mul", outputs=("out",))
def gelu_tanh_and_mul(out: Tensor, input: Tensor) -> None:
    store(out, gated(input, _gelu_tanh))


@reference("_C::fatrelu_and_mul", outputs=("out",))
def fatrelu_and_mul(out: Tensor, input: Tensor, threshold: float) -> None:
    store(out, gated(input, lambda gate: torch.where(gate > threshold, gate, 0)))


@reference("_C::silu_and_mul_with_clamp", outputs=("result",))
def silu_and_mul_with_clamp(
    result: Tensor, input: Tensor, limit: float, alpha: float = 1.0, beta: float = 0.0
) -> None:
    gate, up = input.float().chunk(2, -1)
    gate = gate.clamp(max=limit)
    activated = (gate * (alpha * gate).sigmoid()).to(input.dtype)
    store(result, activated.float() * (up.clamp(-limit, limit) + beta))


@reference("_C::swigluoai_and_mul", outputs=("out",))
def swigluoai_and_mul(out: Tensor, input: Tensor, alpha: float = 1.702, limit: float = 7.0) -> None:
    gate = input[..., 0::2].float().clamp(max=limit)
    up = input[..., 1::2].float().clamp(-limit, limit)
    store(out, gate * (alpha * gate).sigmoid() * (up + 1))


@reference("_C::gelu_new", "_C::gelu_fast", outputs=("out",))
def gelu_tanh(out: Tensor, input: Tensor) -> None:
    store(out, _gelu_tanh(input.float()))


@reference("_C::gelu_quick", outputs=("out",))
def gelu_quick(out: Tensor, input: Tensor) -> None:
    store(out, input.float() * (1.702 * input.float()).sigmoid())


@reference("_C::relu_squared", outputs=("out",))
def relu_squared(out: Tensor, input: Tensor) -> None:
    store(out, relu(input.float()).square())


@reference("_C::masked_moe_activation", updates=("out",))
def masked_moe_activation(out: Tensor, input: Tensor, valid_token_counts: Tensor, activation: str) -> None:
    """Only the first rows of each expert are written."""
    plain = {"silu": silu, "gelu": gelu, "gelu_tanh": _gelu_tanh}
    if not (function := plain.get(activation.removesuffix("_no_mul"))):
        raise NotImplementedError(f"the activation {activation}")
    values = function(input.float()) if activation.endswith("_no_mul") else gated(input, function)
    valid = (torch.arange(out.shape[-2]) < valid_token_counts.view(-1, 1)).view(out.shape[:-1])
    out[valid] = values[valid].to(out.dtype)

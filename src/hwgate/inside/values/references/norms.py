"""RMS normalisation."""

from torch import Tensor

from hwgate.inside.values.references.formats import returned
from hwgate.inside.values.references.registry import reference


def normalised(input: Tensor, weight: Tensor | None, epsilon: float) -> Tensor:
    values = input.float()
    values = values * (values.square().mean(-1, keepdim=True) + epsilon).rsqrt()
    if weight is None:
        return values
    if weight.dtype != input.dtype:
        raise NotImplementedError(f"a {weight.dtype} weight, which the kernel reads as {input.dtype}")
    if weight.dim() == 2:
        # One row for each index of the input's first dimension.
        weight = weight.view(len(weight), *[1] * (input.dim() - 2), -1)
    return values * weight.float()


@reference("_C::rms_norm", outputs=("result",))
def rms_norm(result: Tensor, input: Tensor, weight: Tensor | None, epsilon: float) -> None:
    result.copy_(normalised(input, weight, epsilon).view(result.shape))


@reference("_C::fused_add_rms_norm", updates=("input", "residual"))
def fused_add_rms_norm(input: Tensor, residual: Tensor, weight: Tensor | None, epsilon: float) -> None:
    residual += input.view(residual.shape)
    input.copy_(normalised(residual, weight, epsilon).view(input.shape))


@reference("flashinfer.rmsnorm", outputs=("out",))
def flashinfer_rmsnorm(input: Tensor, weight: Tensor, eps: float, out: Tensor | None, offset: int) -> Tensor:
    return returned(normalised(input, None, eps) * (weight.float() + offset), out, input.dtype)


@reference("flashinfer.fused_add_rmsnorm", updates=("input", "residual"))
def flashinfer_add_rmsnorm(input: Tensor, residual: Tensor, weight: Tensor, eps: float, offset: int) -> None:
    """Unlike vLLM's kernel, it norms the sum before that is rounded."""
    summed = input.float() + residual.float()
    residual.copy_(summed)
    input.copy_(normalised(summed, None, eps) * (weight.float() + offset))

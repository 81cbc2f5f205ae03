"""vLLM's choice of an FP8 linear kernel, on whichever device is pinned."""

import os
import re
from dataclasses import replace
from typing import Any
from unittest import mock

from hwgate.errors import MissingFeature
from hwgate.inside.adapters.config import configured, has_argument
from hwgate.inside.adapters.outcome import Outcome, attempt
from hwgate.signature import same_kernel

CUTLASS = "CutlassFP8ScaledMMLinearKernel"
MARLIN = "MarlinFP8ScaledMMLinearKernel"
TRITON_BLOCK = "TritonFp8BlockScaledMMKernel"
_FIRST_NAMES = (CUTLASS, MARLIN, TRITON_BLOCK, "CutlassFp8BlockScaledMMKernel")
"""Tests and recorded signatures know a kernel by its first name, whatever the engine now calls it."""
BLOCK = 128
WIDTH = 512
TOKENS = 16


def select_fp8(scales: str = "tensor", **arguments: Any) -> Outcome:
    """`scales` is "tensor" as in ModelOpt checkpoints, "channel", or "block" for [128, 128]."""

    def choose() -> Outcome:
        with configured(**arguments) as config:
            kernel = _init_kernel(config, scales)
        return Outcome(first_name(type(kernel).__name__), built=kernel)

    outcome = attempt(choose)
    if not outcome.refusal:
        return outcome
    return replace(outcome, refusal=re.sub(r"\w+Kernel\b", _both_names, outcome.refusal))


def _both_names(found: re.Match[str]) -> str:
    first = first_name(found[0])
    return first if first == found[0] else f"{found[0]} ({first})"


def first_name(name: str) -> str:
    return next((first for first in _FIRST_NAMES if same_kernel(first, name)), name)


def ask_for_triton_block_fp8() -> Outcome:
    """Every release ranks another kernel first, so this asks for Triton's as a user would."""
    # Under a name that is not known here, the kernel would seem to have been passed over.
    kernel_class(TRITON_BLOCK)
    if has_argument("linear_backend"):
        return select_fp8("block", linear_backend="triton")
    others = [name for name in _ranking("_POSSIBLE_FP8_BLOCK_KERNELS") if name != TRITON_BLOCK]
    with mock.patch.dict(os.environ, VLLM_DISABLED_KERNELS=",".join(others)):
        return select_fp8("block")


def multiply_blocks(kernel: Any) -> None:
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    class AsOnCuda(TorchDispatchMode):  # type: ignore[misc]
        """vLLM registers its operators for CUDA tensors only, and these tensors are on the CPU."""

        def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if op.namespace != "vllm":
                return op(*args, **kwargs or {})
            return op.redispatch(torch.DispatchKeySet(torch.DispatchKey.CUDA), *args, **kwargs or {})

    blocks = WIDTH // BLOCK
    with AsOnCuda():
        kernel.apply_block_scaled_mm(
            A=torch.zeros(TOKENS, WIDTH, dtype=torch.float8_e4m3fn),
            B=torch.zeros(WIDTH, WIDTH, dtype=torch.float8_e4m3fn),
            As=torch.ones(TOKENS, blocks),
            Bs=torch.ones(blocks, blocks),
        )


def kernel_class(name: str) -> Any:
    from vllm.model_executor.kernels import linear

    later = (each for each in dir(linear) if same_kernel(each, name))
    return getattr(linear, next(later, name))


def cutlass_gate_accepts(capability: int | None = None) -> bool:
    return bool(kernel_class(CUTLASS).is_supported(capability)[0])


def require_cutlass_ahead_of_marlin() -> None:
    ranking = _ranking("_POSSIBLE_FP8_KERNELS")
    if ranking.index(MARLIN) < ranking.index(CUTLASS):
        raise MissingFeature("CUTLASS FP8 ranked ahead of Marlin")


def _ranking(table: str) -> list[str]:
    from vllm.model_executor.kernels import linear
    from vllm.platforms import PlatformEnum

    return [first_name(kernel.__name__) for kernel in getattr(linear, table)[PlatformEnum.CUDA]]


def _init_kernel(config: Any, scales: str) -> Any:
    from vllm.model_executor.kernels.linear import init_fp8_linear_kernel
    from vllm.model_executor.layers.quantization.utils import quant_utils as keys

    activations, weights = {
        "tensor": (keys.kFp8StaticTensorSym, keys.kFp8StaticTensorSym),
        "channel": (keys.kFp8DynamicTokenSym, keys.kFp8StaticChannelSym),
        "block": (keys.kFp8Dynamic128Sym, keys.kFp8Static128BlockSym),
    }[scales]
    return init_fp8_linear_kernel(
        activation_quant_key=activations,
        weight_quant_key=weights,
        input_dtype=config.model_config.dtype,
        out_dtype=config.model_config.dtype,
        weight_shape=(WIDTH, WIDTH),
    )

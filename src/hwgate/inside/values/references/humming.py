"""Humming's products of 16-bit activations with quantised weights, dense and by expert.

Repacking leaves the weights as they are. Scales, zero points and biases are read in the kernel's layouts,
which are Marlin's.
"""

import re
import sys
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu

from hwgate.inside.values.references.activations import gated
from hwgate.inside.values.references.experts import rows_by_expert
from hwgate.inside.values.references.formats import WeightType, blocks_scaled, packed, unpacked
from hwgate.inside.values.references.marlin import by_column, swapped, unless_empty
from hwgate.inside.values.references.registry import reference, refuse

FLOATS = {"float8e4m3": WeightType(8, True, 0), "float4e2m1": WeightType(4, True, 0)}
INTEGERS = {"uint4": WeightType(4, False, 8), "uint8": WeightType(8, False, 128)}
# The activation arrives as C++, in which this is the only function that is recognised.
SILU_TIMES_UP = re.compile(r"\(__fdividef\(a, 1\.f \+ \[\]\(float x\) \{.*ex2\.approx.*\}\(-a\)\)\) \* b")


@reference("humming.pack_weight", "humming::pack_weight", outputs=("outputs",))
def pack_weight(inputs: Tensor, num_bits: int, outputs: Tensor | None = None) -> Tensor:
    refuse(this_width=num_bits not in (4, 8))
    words = packed((inputs & (1 << num_bits) - 1).to(torch.uint8), num_bits).view(torch.int32)
    return words if outputs is None else outputs.copy_(words)


@reference("humming.unpack_weight", "humming::unpack_weight", outputs=("outputs",))
def unpack_weight(inputs: Tensor, num_bits: int, outputs: Tensor | None = None) -> Tensor:
    return unpacked(inputs, num_bits) if outputs is None else outputs.copy_(unpacked(inputs, num_bits))


@reference("humming.repack_weight", "humming::repack_weight", outputs=("outputs",))
def repack_weight(inputs: Tensor, is_weight_packed: bool, outputs: Tensor | None = None) -> Tensor:
    refuse(unpacked_weights=not is_weight_packed)
    return inputs if outputs is None else outputs.copy_(inputs.view(outputs.shape))


@reference("humming.process_input", outputs=("outputs",))
def process_input(
    inputs: Tensor,
    outputs: Tensor | None,
    quant_mode: str,
    activation_type: str,
    activation_impl: str | None,
    hadamard_block_size: int | None,
    layout: str,
) -> Tensor:
    refuse(
        quantising=quant_mode != "none", rotating=(hadamard_block_size or 1) > 1, layout=layout != "normal"
    )
    refuse(
        this_activation=activation_type != "binary_split"
        or not SILU_TIMES_UP.fullmatch(activation_impl or "")
    )
    values = gated(inputs.float(), silu)
    return values.to(inputs.dtype) if outputs is None else outputs.copy_(values.view(outputs.shape))


def _weights(kernel: Any, words: Tensor, scales: Tensor, zeros: Tensor | None) -> Tensor:
    """As [k, n]."""
    if not (kind := (FLOATS | INTEGERS).get(str(kernel.b_dtype))):
        raise NotImplementedError(f"weights of type {kernel.b_dtype}")
    refuse(exponent_scales=scales.dtype in (torch.uint8, torch.float8_e8m0fnu))
    weights = kind.decode(unpacked(words, kind.bits).view(kernel.shape_n, -1).T)
    rows = kernel.weight_scale_group_size or len(weights)
    if zeros is not None:
        refuse(float_zero_points=kernel.is_fp_zero_point)
        weights += kind.bias - swapped(unpacked(zeros, kind.bits).float(), 8, 8).repeat_interleave(rows, 0)
    match kernel.weight_scale_type.value:
        case "tensor":
            return weights * scales.flatten()[0]
        case "channel":
            return weights * by_column(scales.float())
        case "group":
            return blocks_scaled(weights, swapped(scales.float(), 8, 8), rows, 1)
        case _:
            return blocks_scaled(weights, scales, rows, kernel.weight_scale_group_size_n)


def _kernel(configs: Tensor, rows: int) -> Any:
    """Humming's description of the kernel that it launches. `configs` has one for each range of rows."""
    built = sys.modules["humming.kernel.humming"].HummingKernel._id2kernel
    return next(
        built[kernel] for least, most, kernel, _ in configs.view(-1, 4).tolist() if least < rows <= most
    )


@reference("humming::launch_kernel", updates=("c",))
def launch_kernel(
    configs: Tensor,
    a: Tensor,
    b: Tensor,
    bs: Tensor,
    bs2: Tensor | None,
    bzp: Tensor | None,
    bias: Tensor | None,
    c: Tensor | None,
    sorted_ids: Tensor | None,
    expert_ids: Tensor,
    num_tokens_padded: Tensor,
    expert_layout: Tensor | None,
    top_k: int,
    valid_shape_m: int,
) -> Tensor:
    refuse(quantised_activations=a.element_size() != 2, grouped_layout=expert_layout)
    height = len(a) * (1 if sorted_ids is None else top_k)
    kernel = _kernel(configs, valid_shape_m or height)
    width = kernel.shape_n - kernel.pad_shape_n
    parts = [unless_empty(part) for part in (b, bs, bzp, bs2, bias)]

    def product(rows: Tensor, words: Tensor, scales: Tensor, zeros: Any, second: Any, shift: Any) -> Tensor:
        values = rows.float() @ _weights(kernel, words, scales, zeros)[: rows.shape[1]]
        if second is not None:
            values *= by_column(second) if second.numel() > 1 else second
        return (values if shift is None else values + by_column(shift))[:, :width].to(a.dtype)

    out = torch.zeros(height, width, dtype=a.dtype) if c is None else c
    if sorted_ids is None:
        return out.copy_(product(a, *parts))
    for expert, rows in rows_by_expert(
        sorted_ids, expert_ids, num_tokens_padded, kernel.block_shape[0], height
    ):
        out[rows] = product(a[rows // top_k], *(None if part is None else part[expert] for part in parts))
    return out

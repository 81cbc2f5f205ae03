"""Quantizes one weight. Its scales differ more than a quantizer's would, so that a misplaced one shows."""

import zlib
from dataclasses import dataclass

import torch
from torch import Tensor

from hwgate.inside.boot.comparison.formats.grids import FP8
from hwgate.inside.boot.comparison.formats.schemes import Scheme


@dataclass(frozen=True)
class Quantized:
    codes: Tensor
    """Floats on the grid, [outputs, inputs]. Integers are signed, and include their zero point."""
    scales: Tensor
    zeros: Tensor
    groups: Tensor
    """For each input, its column of `scales` and `zeros`."""
    overall: float
    """NVFP4's second scale, over the whole tensor."""
    restored: Tensor
    """The weight that these stand for."""


def seeded(name: str) -> torch.Generator:
    return torch.Generator().manual_seed(zlib.crc32(name.encode()))


def in_half(values: Tensor) -> Tensor:
    """Exact in float16 and bfloat16 alike, so that the engine's choice between them loses nothing."""
    return values.bfloat16().half().float()


def quantize(layer: str, weight: Tensor, scheme: Scheme) -> Quantized:
    grid, (outputs, inputs) = scheme.weights, weight.shape
    # The engine fuses the projections of one block, which must then agree on these two.
    shared = seeded(f"{layer.rpartition('.')[0]} {inputs}")
    overall = 1.0 if grid.element != "e2m1" or grid.power_of_two else 2**-13 * _between(1, 2, shared)
    order = torch.randperm(inputs, generator=shared) if scheme.shuffled else torch.arange(inputs)
    rows, columns = scheme.rows or outputs, grid.group or inputs
    tiles = torch.nn.functional.pad(weight[:, order], (0, -inputs % columns, 0, -outputs % rows))
    largest = tiles.abs().unflatten(1, (-1, columns)).unflatten(0, (-1, rows)).amax((1, 3))
    scales = _scales(largest.clamp(min=1e-4) / grid.largest / overall, scheme, seeded(layer))
    zeros = torch.zeros_like(scales)
    if not grid.symmetric:
        zeros = torch.randint(-2, 3, scales.shape, generator=seeded(layer)).float()
    groups = order.argsort() // columns
    step, zero = (each[torch.arange(outputs) // rows][:, groups] for each in (scales * overall, zeros))
    codes = grid.nearest(weight / step + zero)
    return Quantized(codes, scales, zeros, groups, overall, (codes - zero) * step)


def _scales(least: Tensor, scheme: Scheme, random: torch.Generator) -> Tensor:
    grid = scheme.weights
    if grid.power_of_two:
        return least.log2().ceil().exp2()
    if scheme.rows != 1 and grid.element == "e4m3":
        # The engine requantizes fused tensors to one scale, and blocks to powers of two. Both stay exact.
        doublings = torch.randint(0, 3, least.shape, generator=random)
        return (least.log2().ceil() + doublings).exp2() * (1 if scheme.rows else 1.375)
    wider = least * (1 + torch.rand(least.shape, generator=random) * (2 if grid.bits == 8 else 0.5))
    return FP8.nearest(wider) if grid.element == "e2m1" else in_half(wider)


def _between(low: float, high: float, random: torch.Generator) -> float:
    return float(in_half(low + (high - low) * torch.rand((), generator=random)))

"""The values that a number format can hold, and rounding to them."""

import re
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from hwgate.errors import Inconclusive

Element = Literal["e4m3", "e5m2", "e2m1", "int"]
E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_FLOAT8 = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}
STATIC_RANGE = 40.0
"""No activation of a seeded model reaches half of this, so a static scale that covers it never clips."""


@dataclass(frozen=True)
class Grid:
    element: Element
    bits: int = 8
    group: int = 0
    """How many neighbours along the last dimension share a scale. 0 is all."""
    symmetric: bool = True
    static: bool = False
    """For activations: the checkpoint gives the scale."""
    power_of_two: bool = False
    """Of the scales."""

    @property
    def largest(self) -> float:
        return {"e4m3": 448.0, "e5m2": 57344.0, "e2m1": 6.0}.get(self.element, 2.0 ** (self.bits - 1) - 1)

    @property
    def static_range(self) -> float:
        """Integers lose precision over a wide range, so theirs clips the rare outlier."""
        return 12.0 if self.element == "int" else STATIC_RANGE

    def nearest(self, scaled: Tensor) -> Tensor:
        scaled = scaled.clamp(-self.largest, self.largest)
        if self.element in _FLOAT8:
            return scaled.to(_FLOAT8[self.element]).float()
        if self.element == "int":
            return scaled.round()
        return torch.tensor(E2M1)[e2m1_places(scaled)].copysign(scaled)

    def rounded(self, values: Tensor) -> Tensor:
        """Quantized and restored, as activations are."""
        whole = not self.group or values.shape[-1] % self.group
        groups = values.unflatten(-1, (-1, values.shape[-1] if whole else self.group))
        low, high = groups.aminmax(dim=-1, keepdim=True)
        if self.static and not self.group:
            low, high = torch.tensor(-self.static_range), torch.tensor(self.static_range)
        if not self.symmetric:
            step = ((high - low) / (2**self.bits - 1)).clamp(min=1e-12)
            return (((groups.clamp(low, high) - low) / step).round() * step + low).flatten(-2)
        step = (torch.maximum(high, -low) / self.largest).clamp(min=1e-12)
        step = step.log2().ceil().exp2() if self.power_of_two else step
        return (self.nearest(groups / step) * step).flatten(-2)


FP8, INT8 = Grid("e4m3"), Grid("int")
NVFP4, MXFP4 = Grid("e2m1", 4, 16), Grid("e2m1", 4, 32, power_of_two=True)


def e2m1_places(values: Tensor) -> Tensor:
    """Of the nearest magnitudes in E2M1."""
    levels = torch.tensor(E2M1)
    return torch.bucketize(values.abs().contiguous(), (levels[1:] + levels[:-1]) / 2)


def of_cache(dtype: str) -> tuple[Grid | None, Grid | None, Grid | None]:
    """How a KV cache of this dtype rounds queries, keys and values. Kernels may multiply in FP8."""
    if dtype in ("auto", "float16", "bfloat16"):
        return None, None, None
    if dtype.startswith("fp8"):
        grid = Grid("e5m2") if "e5m2" in dtype else FP8
        return grid, grid, grid
    if dtype.startswith(("nvfp4", "mxfp4")):
        grid = NVFP4 if dtype.startswith("nv") else MXFP4
        return FP8, grid, grid
    if found := re.search(r"_k(\d)v(\d)|_(\d)bit|^int(\d)_", dtype):
        bits = [int(each) for each in found.groups() if each]
        keys = FP8 if found[1] == "8" else Grid("int", bits[0], symmetric=bits[0] == 8)
        return None, keys, Grid("int", bits[-1], symmetric=bits[-1] == 8)
    raise Inconclusive(f"the kit does not know how a {dtype} cache rounds")

"""Everything that a configuration is entitled to round, which sets the tolerance."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hwgate.inside.boot.comparison.formats import grids, schemes
from hwgate.inside.boot.comparison.formats.grids import Grid


@dataclass(frozen=True)
class Rounding:
    dtype: torch.dtype
    """Of every layer's output."""
    cache: tuple[Grid | None, Grid | None, Grid | None]
    activations: Grid | None = None
    """Of a quantized layer's input."""
    weights: Grid | None = None
    """Only where the engine quantizes them itself."""

    def output(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self.output, value))
        is_float = isinstance(value, Tensor) and value.is_floating_point()
        return value.to(self.dtype).to(value.dtype) if is_float else value

    def attended(self, *query_key_value: Tensor) -> list[Tensor]:
        return [
            self.output(grid.rounded(each) if grid else each)
            for grid, each in zip(self.cache, query_key_value, strict=True)
        ]


def of_engine(
    dtype: str, caches: Iterable[str], kernels: Iterable[str], declared: Grid | None, online: str | None
) -> Rounding:
    """`declared` is the checkpoint's rounding of activations, and `kernels` those of its quantized layers."""
    weights, activations = schemes.online(online) if online else (None, declared)
    if (names := list(kernels)) and all("marlin" in name.lower() for name in names):
        asked = os.environ.get("VLLM_MARLIN_INPUT_DTYPE", "")
        activations = {"int8": grids.INT8, "fp8": grids.FP8}.get(asked.lower())
    cache = next((each for each in map(grids.of_cache, caches) if any(each)), (None, None, None))
    # TF32, in which a GPU may multiply float32, has the precision of float16.
    return Rounding(torch.bfloat16 if dtype == "bfloat16" else torch.float16, cache, activations, weights)

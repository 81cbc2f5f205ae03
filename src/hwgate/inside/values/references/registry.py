"""What a reference declares about itself, and how one is found."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

FAMILIES = (
    *("activations", "norms", "rotary", "vocabulary"),
    *("caches", "flash_attention", "flashinfer_attention", "gated_delta"),
    *("flash_mla", "indexer", "mla_caches"),
    *("experts", "flashinfer_experts", "routing", "sampling"),
    *("deep_gemm", "flashinfer_matmuls", "humming"),
    *("fused_quantisers", "marlin", "nvfp4", "packed_matmuls", "quantisers", "scaled_matmuls"),
)
"""The modules that hold references. They need torch, so are imported on the first search."""

Function = TypeVar("Function", bound=Callable[..., Any])

Paged = Any
"""A `values.paged.Paged`. It is not imported, so that references need nothing but torch."""


@dataclass(frozen=True)
class Reference:
    function: Callable[..., Any]
    """Takes CPU tensors, by the names in the operator's schema. It names only the arguments that it uses."""
    outputs: tuple[str, ...] = ()
    """Arguments that are overwritten, whatever they held."""
    updates: tuple[str, ...] = ()
    """Arguments that are read and written."""
    paged: tuple[str, ...] = ()
    """Arguments too large to copy, of which the function takes and puts rows."""


_references: dict[str, Reference] = {}


def reference(
    *operators: str, outputs: tuple[str, ...] = (), updates: tuple[str, ...] = (), paged: tuple[str, ...] = ()
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _references.update(dict.fromkeys(operators, Reference(function, outputs, updates, paged)))
        return function

    return register


def find(operator: str) -> Reference | None:
    """By `namespace::name` for all overloads of an operator, or by `library.function`."""
    _import_families()
    return _references.get(operator)


@functools.cache
def _import_families() -> None:
    for family in FAMILIES:
        importlib.import_module(f"{__package__}.{family}")


def refuse(**options: object) -> None:
    """Leaves the result unknown if any of these options, which the reference does not cover, is given."""
    if given := [name for name, value in options.items() if value is not None and value is not False]:
        raise NotImplementedError(", ".join(given))

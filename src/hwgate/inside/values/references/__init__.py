"""CPU references that stand in for compiled CUDA operators, which the emulator can launch but not run.

docs/references.md lists them, and says how to add one.
"""

import functools
import importlib

from hwgate.inside.values.references.registry import REFERENCES, Reference, reference

__all__ = ["Reference", "find", "install", "reference"]

FAMILIES = (
    *("activations", "norms", "rotary", "vocabulary"),
    *("caches", "flash_attention", "mla_caches"),
    *("experts", "routing"),
    *("fused_quantisers", "marlin", "nvfp4", "packed_matmuls", "quantisers", "scaled_matmuls"),
)


def find(operator: str) -> Reference | None:
    """The reference for `namespace::name`, which serves all of its overloads."""
    _import_families()
    return REFERENCES.get(operator)


def install() -> None:
    """Wraps the kernels that are no torch operators, once their libraries are imported."""


@functools.cache
def _import_families() -> None:
    for family in FAMILIES:
        importlib.import_module(f"{__name__}.{family}")

"""CPU references that stand in for compiled CUDA operators, which the emulator can launch but not run.

docs/references.md lists them, and says how to add one.
"""

from hwgate.inside.values.references.registry import Reference, find, reference

__all__ = ["Reference", "find", "install", "reference"]


def install() -> None:
    """Wraps the kernels that are no torch operators, once their libraries are imported."""
    from hwgate.inside.values.references import libraries

    libraries.watch()

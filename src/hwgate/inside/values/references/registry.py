"""What a reference declares about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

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


REFERENCES: dict[str, Reference] = {}


def reference(
    *operators: str, outputs: tuple[str, ...] = (), updates: tuple[str, ...] = (), paged: tuple[str, ...] = ()
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        REFERENCES.update(dict.fromkeys(operators, Reference(function, outputs, updates, paged)))
        return function

    return register


def refuse(**options: object) -> None:
    """Leaves the result unknown if any of these options, which the reference does not cover, is given."""
    if given := [name for name, value in options.items() if value is not None]:
        raise NotImplementedError(", ".join(given))

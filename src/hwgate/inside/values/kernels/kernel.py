"""Lowers operations one after another. The other modules register what each one means with `lowers`."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from hwgate.inside.values.kernels.steps import Program
from hwgate.inside.values.kernels.ttir import Module, Operation, Unsupported
from hwgate.inside.values.kernels.values import Shape, Value, width_of

Lowering = TypeVar("Lowering", bound=Callable[..., Any])
LOWERINGS: dict[str, Callable[..., Any]] = {}
# These name a region's parameters among their operands.
_DEFINES_NAMES = {"scf.for", "scf.while"}


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    """The function gets the kernel, the operation and its operands, and returns the results."""

    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


class Kernel:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.program = Program()
        self.names: dict[str, Any] = {}
        self.lanewise = False
        """Inside a region that is written for scalars and is being lowered on tensors."""

    def get(self, names: list[str]) -> list[Any]:
        return [self.names[name] for name in names]

    def bind(self, names: list[str], values: list[Any]) -> None:
        self.names.update(zip(names, values, strict=True))

    def lower(self, operations: list[Operation]) -> None:
        for operation in operations:
            if operation.name not in LOWERINGS:
                raise Unsupported(f"{operation.name} at {self.place(operation)}")
            operands = [] if operation.name in _DEFINES_NAMES else self.get(operation.operands)
            results = LOWERINGS[operation.name](self, operation, *operands)
            if operation.results:
                self.bind(operation.results, results if isinstance(results, list) else [results])

    def region(self, operations: list[Operation]) -> list[Any]:
        """Lowers a region of one block, and gives what it yields. An empty yield is not printed."""
        if operations and operations[-1].name.endswith((".yield", ".return", ".condition")):
            self.lower(operations[:-1])
            return self.get(operations[-1].operands)
        self.lower(operations)
        return []

    def place(self, operation: Operation) -> str:
        return self.module.place(operation.location)

    def unknown(self, operation: Operation, what: str, element: str, shape: Shape) -> Value:
        """The result of something that has no other effect, so that the rest of the kernel can still run."""
        tile = self.program.tile(math.prod(shape), width_of(element))
        self.program.here("unsupported", tile, text=f"{what} at {self.place(operation)}")
        return Value(self.program, tile, element, shape, shape)

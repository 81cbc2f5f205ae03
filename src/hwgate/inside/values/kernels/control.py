"""Branches, loops and calls, and the operations that ask about the grid or give no result."""

import graphlib
import re
from typing import Any

from hwgate.inside.values.kernels.arithmetic import negation, resized
from hwgate.inside.values.kernels.kernel import Kernel, lowers
from hwgate.inside.values.kernels.steps import Tile
from hwgate.inside.values.kernels.ttir import (
    STRING,
    Block,
    Operation,
    Unsupported,
    symbol,
    unescape,
    values_in,
)
from hwgate.inside.values.kernels.values import Value, from_bits, select


class Variables:
    """What a body hands to its next round, or to what follows it. The first values set the types."""

    def __init__(self, kernel: Kernel) -> None:
        self._program, self._scope = kernel.program, kernel.program.scope
        self.held: list[Value] = []

    def assign(self, values: list[Any]) -> None:
        if not all(isinstance(value, Value) for value in values):
            raise Unsupported("a tensor descriptor that a branch or a loop chooses")
        tiles = [value.whole() for value in values]
        self.held = self.held or [
            Value(
                self._program,
                Tile(tile.count, tile.width, self._scope),
                value.element,
                value.shape,
                value.shape,
            )
            for value, tile in zip(values, tiles, strict=True)
        ]
        for variable, tile in zip(self.held, tiles, strict=True):
            if tile.count != variable.tile.count:
                raise Unsupported("a loop inside a reduction or a scan")
            self._program.here("copy", variable.tile, tile)

    def read(self) -> list[Value]:
        """Copies, which never change, so that steps on them may be shared and moved like any others."""
        copies = []
        for variable in self.held:
            tile = self._program.tile(variable.tile.count, variable.tile.width)
            self._program.here("copy", tile, variable.tile)
            copies.append(Value(self._program, tile, variable.element, variable.shape, variable.shape))
        return copies


@lowers("scf.if")
def _if(kernel: Kernel, operation: Operation, condition: Value) -> list[Value]:
    sides = [region[0].operations for region in operation.regions]
    if kernel.lanewise:
        return _choose(kernel, sides, condition)
    results = Variables(kernel)
    for operations, test in zip(sides, (condition, negation(condition)), strict=False):
        with kernel.program.nested() as body:
            results.assign(kernel.region(operations))
        kernel.program.here("if", None, test.tile, body=body)
    return results.read()


def _choose(kernel: Kernel, sides: list[list[Operation]], condition: Value) -> list[Value]:
    """Inside a reduction or a scan, each lane takes its own side."""
    before = len(kernel.program.scope.steps)
    yes, no = (kernel.region(operations) for operations in [*sides, []][:2])
    if any(
        step.action in ("load", "store", "atomic", "assert") for step in kernel.program.scope.steps[before:]
    ):
        raise Unsupported("a branch with effects inside a reduction or a scan")
    return [select(condition, a, b) for a, b in zip(yes, no, strict=True)]


@lowers("scf.for")
def _for(kernel: Kernel, operation: Operation) -> list[Value]:
    program, (counter, *names) = kernel.program, operation.operands
    signed = not operation.text.startswith(" unsigned")
    bounds = kernel.get(names[:3])
    tiles = [resized(bound, "i64", signed=signed).tile for bound in bounds]
    carried = Variables(kernel)
    carried.assign(kernel.get(names[4::2]))
    with program.nested(repeats=True) as body:
        count = Value(program, program.tile(1, 8), "i64")
        kernel.bind([counter, *names[3::2]], [resized(count, bounds[0].element), *carried.read()])
        carried.assign(kernel.region(operation.regions[0][0].operations))
    program.here("for", count.tile, *tiles, body=body)
    return carried.read()


@lowers("scf.while")
def _while(kernel: Kernel, operation: Operation) -> list[Value]:
    program, ([before], [after]) = kernel.program, operation.regions
    carried, passed, again = Variables(kernel), Variables(kernel), Variables(kernel)
    carried.assign(kernel.get(operation.operands[1::2]))
    with program.nested(repeats=True) as body:
        kernel.bind(operation.operands[::2], carried.read())
        condition, *values = kernel.region(before.operations)
        again.assign([condition])
        passed.assign(values)
        with program.nested() as rest:
            kernel.bind(after.parameters, values)
            carried.assign(kernel.region(after.operations))
        program.here("if", None, condition.tile, body=rest)
    program.here("while", None, again.held[0].tile, body=body)
    return passed.read()


@lowers("tt.call")
def _call(kernel: Kernel, operation: Operation, *arguments: Any) -> list[Any]:
    function = kernel.module.functions[symbol(operation)]
    outer, kernel.names = kernel.names, {}
    kernel.bind([parameter.name for parameter in function.parameters], list(arguments))
    results = lower_function(kernel, function.blocks)
    kernel.names = outer
    return results


def _edges(block: Block) -> list[tuple[str, list[str]]]:
    """Where a block goes, and with which values."""
    found = re.findall(r"(\^\w+)(?:\(([^:]*):)?", block.operations[-1].text)
    return [(label, values_in(values)) for label, values in found]


def _dominated(blocks: list[Block]) -> dict[str, list[Block]]:
    """Each block's children in the dominator tree, in an order in which they can run."""
    sources = {to.label: [b.label for b in blocks if to.label in dict(_edges(b))] for to in blocks}
    try:
        order = list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError:
        raise Unsupported("a loop made of cf branches") from None
    paths = {blocks[0].label: [blocks[0].label]}
    children: dict[str, list[Block]] = {label: [] for label in order}
    for label in order:
        if ways := [paths[source] for source in sources[label] if source in paths]:
            shared = [each for each in ways[0] if all(each in way for way in ways)]
            paths[label] = [*shared, label]
            children[shared[-1]] += [block for block in blocks if block.label == label]
    return children


def lower_function(kernel: Kernel, blocks: list[Block]) -> list[Any]:
    """Early returns make a function of several blocks. Each becomes a branch on whether it was reached."""
    if len(blocks) == 1:
        return kernel.region(blocks[0].operations)
    if kernel.lanewise:
        raise Unsupported("an early return inside a reduction or a scan")
    program, children, results = kernel.program, _dominated(blocks), Variables(kernel)
    reached = {block.label: Variables(kernel) for block in blocks[1:]}
    parameters = {block.label: Variables(kernel) for block in blocks[1:]}
    for flag in reached.values():
        flag.assign([from_bits(program, "i1", 0)])

    def jump(label: str, names: list[str]) -> None:
        reached[label].assign([from_bits(program, "i1", 1)])
        parameters[label].assign(kernel.get(names))

    def lower(block: Block) -> None:
        last = block.operations[-1]
        kernel.lower(block.operations[:-1])
        if last.name == "tt.return":
            results.assign(kernel.get(last.operands))
        elif last.name == "cf.br":
            jump(*_edges(block)[0])
        elif last.name == "cf.cond_br":
            condition = kernel.names[last.operands[0]]
            for edge, test in zip(_edges(block), (condition, negation(condition)), strict=True):
                with program.nested() as body:
                    jump(*edge)
                program.here("if", None, test.tile, body=body)
        else:
            raise Unsupported(f"{last.name} at {kernel.place(last)}")
        for child in children[block.label]:
            [test] = reached[child.label].read()
            with program.nested() as body:
                kernel.bind(child.parameters, parameters[child.label].read())
                lower(child)
            program.here("if", None, test.tile, body=body)

    lower(blocks[0])
    return results.read()


@lowers("tt.get_program_id", "tt.get_num_programs")
def _grid(kernel: Kernel, operation: Operation) -> Value:
    program, axis = kernel.program, "xyz".index(operation.find(r"([xyz])"))
    if operation.name == "tt.get_num_programs":
        return Value(program, program.pure("program_count", 1, 4, data=(axis,)), "i32")
    program.here("program_id", tile := program.tile(1, 4), data=(axis,))
    return Value(program, tile, "i32")


@lowers("tt.assert")
def _assert(kernel: Kernel, operation: Operation, condition: Value) -> None:
    message = unescape(operation.find(f"({STRING})")[1:-1])
    kernel.program.here(
        "assert", None, condition.tile, text=f"assertion at {kernel.place(operation)}: {message}"
    )


@lowers("ub.poison")
def _poison(kernel: Kernel, operation: Operation) -> Value:
    """The first value of a variable that is assigned before it is read."""
    element, shape = operation.type()
    return from_bits(kernel.program, element, 0).broadcast(shape)


@lowers("gpu.barrier", "ttg.barrier", "ttg.local_barrier", "llvm.intr.assume", "tt.print")
def _nothing(*_: object) -> None:
    """A program's lanes already move in step, and nothing is printed."""

"""Operations that rearrange a tensor or combine its lanes.

The region of a reduction or a scan is written for scalars. It is lowered here on whole slices, once for each
halving or doubling, which the emulator runs far faster than one lane at a time.
"""

import math
import re

from hwgate.inside.values.kernels.arithmetic import integer, resized
from hwgate.inside.values.kernels.kernel import Kernel, lowers
from hwgate.inside.values.kernels.ttir import Operation, Unsupported
from hwgate.inside.values.kernels.values import Shape, Value, from_bits, select, strides_of


def positions(like: Value, shape: Shape, axis: int) -> Value:
    """Each lane's index along the axis."""
    alone = tuple(size if each == axis else 1 for each, size in enumerate(shape))
    return from_bits(like.program, "i32", 0, shape[axis]).reshaped(alone).broadcast(shape)


def interleaved(values: list[Value]) -> Value:
    """Along a new last axis."""
    shape = values[0].shape
    rows = [value.reshaped((1, math.prod(shape))) for value in values]
    for row in rows[1:]:
        rows[0] = rows[0].followed_by(row)
    return rows[0].permuted((1, 0)).reshaped((*shape, len(values)))


def _axis(operation: Operation) -> int:
    return int(operation.find(r"axis = (\d+)"))


@lowers("tt.make_range")
def _range(kernel: Kernel, operation: Operation) -> Value:
    start, count = int(operation.find(r"start = (-?\d+)")), operation.type()[1][0]
    return from_bits(kernel.program, "i32", start, count).broadcast((count,))


@lowers("tt.splat", "tt.broadcast")
def _broadcast(_: Kernel, operation: Operation, value: Value) -> Value:
    return value.broadcast(operation.type()[1])


@lowers("tt.reshape", "tt.unsplat")
def _reshape(_: Kernel, operation: Operation, value: Value) -> Value:
    return value.reshaped(operation.type()[1] if operation.name == "tt.reshape" else ())


@lowers("tt.expand_dims")
def _expand(kernel: Kernel, operation: Operation, value: Value) -> Value:
    axis = _axis(operation)
    shape, stored = ((*sizes[:axis], 1, *sizes[axis:]) for sizes in (value.shape, value.stored))
    return Value(kernel.program, value.tile, value.element, shape, stored)


@lowers("tt.trans")
def _transpose(_: Kernel, operation: Operation, value: Value) -> Value:
    return value.permuted([int(axis) for axis in re.findall(r"\d+", operation.find(r"array<i32([^>]*)>"))])


@lowers("tt.cat")
def _concatenate(_: Kernel, __: Operation, a: Value, b: Value) -> Value:
    return a.followed_by(b)


@lowers("tt.join")
def _join(_: Kernel, __: Operation, a: Value, b: Value) -> Value:
    return interleaved([a, b])


@lowers("tt.split")
def _split(_: Kernel, __: Operation, value: Value) -> list[Value]:
    return [value.part(len(value.shape) - 1, side, 1).reshaped(value.shape[:-1]) for side in (0, 1)]


@lowers("tt.gather")
def _gather(kernel: Kernel, operation: Operation, source: Value, indices: Value) -> Value:
    lanes, along = indices.constant(0, "i32"), _axis(operation)
    for axis, stride in enumerate(strides_of(source.shape)):
        index = resized(indices, "i32") if axis == along else positions(indices, indices.shape, axis)
        lanes = integer("add", lanes, integer("mul", index, stride))
    tile = kernel.program.pure(
        "gather", math.prod(indices.shape), source.tile.width, source.whole(), lanes.whole()
    )
    return Value(kernel.program, tile, source.element, indices.shape, indices.shape)


@lowers("tt.histogram")
def _histogram(kernel: Kernel, operation: Operation, values: Value, mask: Value | None = None) -> Value:
    values, shape = resized(values, "i32"), operation.type()[1]
    if mask:
        values = select(mask, values, values.constant(-1))
    return Value(
        kernel.program, kernel.program.pure("histogram", shape[0], 4, values.whole()), "i32", shape, shape
    )


def _apply(kernel: Kernel, operation: Operation, values: list[Value]) -> list[Value]:
    if len(operation.regions[0]) > 1:
        raise Unsupported(f"an early return inside {operation.name}")
    [block] = operation.regions[0]
    kernel.bind(block.parameters, values)
    outer, kernel.lanewise = kernel.lanewise, True
    results = kernel.region(block.operations)
    kernel.lanewise = outer
    return [result.broadcast(values[0].shape) for result in results]


def _axis_first(value: Value, axis: int) -> Value:
    return value.permuted([axis, *(each for each in range(len(value.shape)) if each != axis)])


@lowers("tt.reduce")
def _reduce(kernel: Kernel, operation: Operation, *operands: Value) -> list[Value]:
    values = [_axis_first(value, _axis(operation)) for value in operands]
    while half := values[0].shape[0] // 2:
        if values[0].shape[0] % 2:
            raise Unsupported("a reduction whose size is no power of two")
        values = _apply(
            kernel, operation, [value.part(0, start, half) for start in (0, half) for value in values]
        )
    return [value.reshaped(value.shape[1:]) for value in values]


def _reversed(value: Value) -> Value:
    first, *rest = strides_of(value.stored)
    return value.strided(value.stored, [-first, *rest], first * (value.stored[0] - 1)).broadcast(value.shape)


@lowers("tt.scan")
def _scan(kernel: Kernel, operation: Operation, *operands: Value) -> list[Value]:
    axis, backwards = _axis(operation), "reverse = true" in operation.text
    values = [_axis_first(value, axis) for value in operands]
    values = [_reversed(value) if backwards else value for value in values]
    size, reach = values[0].shape[0], 1
    while reach < size:
        pairs = [value.part(0, start, size - reach) for start in (0, reach) for value in values]
        combined = zip(values, _apply(kernel, operation, pairs), strict=True)
        values = [value.part(0, 0, reach).followed_by(rest) for value, rest in combined]
        reach *= 2
    order = [*range(1, axis + 1), 0, *range(axis + 1, len(values[0].shape))]
    return [(_reversed(value) if backwards else value).permuted(order) for value in values]


@lowers("tt.map_elementwise")
def _map(kernel: Kernel, operation: Operation, *operands: Value) -> list[Value]:
    if operation.find(r"pack = (\d+)") != "1":
        raise Unsupported("tt.map_elementwise on several lanes at once")
    return _apply(kernel, operation, list(operands))

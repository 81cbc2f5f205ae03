"""TTIR's typed tensors, held in tiles."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from hwgate.inside.values.kernels.steps import Program, Tile
from hwgate.inside.values.kernels.ttir import Unsupported

Shape = tuple[int, ...]
_BITS = {
    **{f"i{bits}": bits for bits in (1, 8, 16, 32, 64)},
    **{"f4E2M1FN": 4, "f8E4M3FN": 8, "f8E5M2": 8, "f16": 16, "bf16": 16, "f32": 32, "f64": 64},
}


def bits_of(element: str) -> int:
    if element.startswith("*"):
        return 64
    if element not in _BITS:
        raise Unsupported(f"the type {element}")
    return _BITS[element]


def width_of(element: str) -> int:
    return 8 if bits_of(element) == 64 else 4


def is_float(element: str) -> bool:
    return element[0] in "fb"


def strides_of(shape: Shape) -> list[int]:
    """0 along an axis of one lane, so that it can be spread."""
    return [math.prod(shape[axis + 1 :]) if size > 1 else 0 for axis, size in enumerate(shape)]


@dataclass(slots=True)
class Value:
    """A broadcast costs nothing until it is needed: along such an axis `stored` is 1 and `shape` is not."""

    program: Program
    tile: Tile
    element: str
    shape: Shape = ()
    stored: Shape = ()

    @property
    def bits(self) -> int:
        return bits_of(self.element)

    def viewed(self, element: str) -> "Value":
        """The same lanes as another type."""
        return Value(self.program, self.tile, element, self.shape, self.stored)

    def broadcast(self, shape: Shape) -> "Value":
        stored = (1,) * len(shape) if self.tile.count == 1 else self.stored
        return Value(self.program, self.tile, self.element, shape, stored)

    def spread(self, stored: Shape) -> Tile:
        if math.prod(stored) == self.tile.count:
            return self.tile
        return self.strided(stored, strides_of(self.broadcast(stored).stored)).tile

    def whole(self) -> Tile:
        return self.spread(self.shape)

    def reshaped(self, shape: Shape) -> "Value":
        if self.tile.count == 1:
            return self.broadcast(shape)
        return Value(self.program, self.whole(), self.element, shape, shape)

    def strided(self, shape: Shape, strides: Sequence[int], first: int = 0) -> "Value":
        """Picks from the stored lanes."""
        axes: list[tuple[int, int]] = []
        for size, stride in zip(shape, strides, strict=True):
            if axes and axes[-1][1] == size * stride:
                axes[-1] = axes[-1][0] * size, stride
            elif size > 1:
                axes.append((size, stride))
        tile, count = self.tile, math.prod(shape)
        if first or count != tile.count or axes not in ([], [(count, 1)]):
            numbers = [number for axis in [(1, 0)] * (2 - len(axes)) + axes for number in axis]
            tile = self.program.pure("strided", count, tile.width, tile, data=(first, len(numbers), *numbers))
        return Value(self.program, tile, self.element, shape, shape)

    def permuted(self, order: Sequence[int]) -> "Value":
        strides = strides_of(self.stored)
        moved = self.strided(tuple(self.stored[axis] for axis in order), [strides[axis] for axis in order])
        return moved.broadcast(tuple(self.shape[axis] for axis in order))

    def part(self, axis: int, start: int, size: int) -> "Value":
        strides = strides_of(self.stored)
        stored = (*self.stored[:axis], min(size, self.stored[axis]), *self.stored[axis + 1 :])
        picked = self.strided(stored, strides, start * strides[axis])
        return picked.broadcast((*self.shape[:axis], size, *self.shape[axis + 1 :]))

    def followed_by(self, other: "Value") -> "Value":
        """Along the first axis."""
        shape = self.shape[0] + other.shape[0], *self.shape[1:]
        tile = self.program.pure("concat", math.prod(shape), self.tile.width, self.whole(), other.whole())
        return Value(self.program, tile, self.element, shape, shape)

    def constant(self, number: float, element: str | None = None) -> "Value":
        """A scalar of its type, or of the one given."""
        return constant(self.program, element or self.element, number)


def from_bits(program: Program, element: str, bits: int, count: int = 1) -> Value:
    """A scalar, or `count` integers from this one up."""
    bits %= 1 << bits_of(element)
    data = *struct.unpack("<2i", struct.pack("<Q", bits)), int(count > 1)
    shape = (count,) if count > 1 else ()
    return Value(
        program, program.pure("constant", count, width_of(element), data=data), element, shape, shape
    )


def constant(program: Program, element: str, number: float) -> Value:
    if not is_float(element):
        return from_bits(program, element, int(number))
    wide, form = ("f64", "<d") if element == "f64" else ("f32", "<f")
    value = from_bits(program, wide, int.from_bytes(struct.pack(form, number), "little"))
    return value if wide == element else lanewise(f"round_{element}", element, value)


def joint_shapes(values: Sequence[Value]) -> tuple[Shape, Shape]:
    """The shape of a result, and how much of it has to be stored. A scalar goes with any tensor."""
    shape, stored = values[0].shape, values[0].stored
    for value in values[1:]:
        if not shape:
            shape, stored = value.shape, value.stored
        elif value.shape and (value.stored != stored or value.shape != shape):
            shape, stored = tuple(map(max, shape, value.shape)), tuple(map(max, stored, value.stored))
    return shape, stored


def lanewise(primitive: str, element: str, *values: Value, action: str = "lanewise") -> Value:
    program = values[0].program
    shape, stored = joint_shapes(values)
    tiles = [value.tile if value.tile.count == 1 else value.spread(stored) for value in values]
    tile = program.pure(action, math.prod(stored), width_of(element), *tiles, primitive=primitive)
    return Value(program, tile, element, shape, stored)


def select(condition: Value, yes: Value, no: Value) -> Value:
    return lanewise(f"select_i{yes.tile.width * 8}", yes.element, condition, yes, no, action="select")

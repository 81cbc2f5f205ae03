"""Matrix products. They are summed at the full precision of float32, whatever precision the kernel allows."""

import math
import re

from hwgate.inside.values.kernels.arithmetic import converted, floating, integer, resized
from hwgate.inside.values.kernels.kernel import Kernel, lowers
from hwgate.inside.values.kernels.shapes import interleaved
from hwgate.inside.values.kernels.ttir import VALUE, Operation, Unsupported
from hwgate.inside.values.kernels.values import Value, is_float, select, strides_of

_FORMATS = {"e4m3": "f8E4M3FN", "e5m2": "f8E5M2", "e2m1": "f4E2M1FN", "bf16": "bf16", "fp16": "f16"}


@lowers("tt.dot")
def _dot(kernel: Kernel, _: Operation, a: Value, b: Value, start: Value) -> Value:
    floats = is_float(start.element)
    wide = "i32" if not floats else "f64" if start.bits == 64 else "f32"
    tiles = [
        (converted(value, wide) if floats else resized(value, wide, signed=True)).whole()
        for value in (a, b, start)
    ]
    data = math.prod(start.shape[:-2]), *start.shape[-2:], a.shape[-1], int(not floats)
    tile = kernel.program.pure("dot", tiles[2].count, tiles[2].width, *tiles, data=data)
    total = Value(kernel.program, tile, wide, start.shape, start.shape)
    return converted(total, start.element)


def _transposed(value: Value) -> Value:
    rank = len(value.shape)
    return value.permuted([*range(rank - 2), rank - 1, rank - 2])


def _unpacked(value: Value) -> Value:
    """Two values to a byte along the last axis, the first in the low bits."""
    pairs = interleaved([integer("and", value, 15), integer("shru", value, 4)])
    return pairs.reshaped((*value.shape[:-1], value.shape[-1] * 2))


def _scale_factors(scale: Value) -> Value:
    if is_float(scale.element):
        return converted(scale, "f32")
    # A byte is an exponent, and 255 is NaN.
    power = integer("shl", scale.viewed("i32"), 23).viewed("f32")
    return select(integer("eq", scale, 255), power.constant(math.nan), power)


def _dequantised(value: Value, scale: Value | None, form: str, *, packed_in_depth: bool) -> Value:
    """The last axis is the one that is summed over."""
    if form not in _FORMATS:
        raise Unsupported(f"tt.dot_scaled on {form}")
    if form == "e2m1":
        value = _unpacked(value) if packed_in_depth else _transposed(_unpacked(_transposed(value)))
    value = converted(value.viewed(_FORMATS[form]), "f32")
    if scale is None:
        return value
    factors, group = _scale_factors(scale), value.shape[-1] // scale.shape[-1]
    spread = factors.strided((*scale.shape, group), [*strides_of(factors.stored), 0])
    return floating("mul", value, spread.reshaped(value.shape))


@lowers("tt.dot_scaled")
def _dot_scaled(kernel: Kernel, operation: Operation, *operands: Value) -> Value:
    sides = []
    pairs = re.findall(f"({VALUE})(?: scale ({VALUE}))?", operation.text)
    for side, (name, scale) in zip(("lhs", "rhs"), pairs[:2], strict=True):
        value = kernel.names[name] if side == "lhs" else _transposed(kernel.names[name])
        form, in_depth = operation.find(rf"{side} = (\w+)"), f"{side}_k_pack = false" not in operation.text
        sides.append(_dequantised(value, kernel.names.get(scale), form, packed_in_depth=in_depth))
    return _dot(kernel, operation, sides[0], _transposed(sides[1]), operands[-1])

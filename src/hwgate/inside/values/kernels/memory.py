"""Pointers and tensor descriptors, and the loads, stores and atomics through them."""

import math
from dataclasses import dataclass

from hwgate.inside.values.kernels.arithmetic import compare_integers, integer, resized
from hwgate.inside.values.kernels.kernel import Kernel, lowers
from hwgate.inside.values.kernels.shapes import positions
from hwgate.inside.values.kernels.ttir import Operation, Unsupported
from hwgate.inside.values.kernels.values import (
    Shape,
    Value,
    bits_of,
    is_float,
    joint_shapes,
    lanewise,
    select,
    width_of,
)

_ATOMICS = {"add": "add", "and": "and", "or": "or", "xor": "xor", "exch": "exchange"}
_ATOMICS |= {"max": "maxs", "min": "mins", "umax": "maxu", "umin": "minu"}


@dataclass
class Descriptor:
    base: Value
    sizes: list[Value]
    strides: list[Value]
    padding: float = 0


def _size(pointer: Value) -> int:
    """Of what it points to, in bytes."""
    return (bits_of(pointer.element[1:]) + 7) // 8


def _advanced(pointer: Value, offset: Value) -> Value:
    shift = offset.constant(_size(pointer).bit_length() - 1, "i32")
    if offset.bits < 64:
        distance = lanewise("s32_bytes", "i64", resized(offset, "i32", signed=True), shift)
    else:
        distance = integer("shl", offset, resized(shift, "i64"))
    return lanewise("add_i64", pointer.element, pointer, distance)


def as_pointer(kernel: Kernel, operation: Operation, value: Value, element: str) -> Value:
    program = kernel.program
    tile = program.tile(value.tile.count, 8)
    program.here("origin", tile, value.tile, data=(len(program.origins),))
    program.origins.append(f"the pointer made at {kernel.place(operation)}")
    return Value(program, tile, element, value.shape, value.stored)


def access(
    kernel: Kernel,
    operation: Operation,
    action: str,
    pointer: Value,
    mask: Value | None,
    *more: Value,
    how: str = "",
    polls: bool = False,
) -> Value:
    """Gives what a load or an atomic reads."""
    program, element = kernel.program, pointer.element[1:]
    operands = pointer, mask or pointer.constant(1, "i1"), *more
    shape, stored = joint_shapes(operands)
    stored = shape if action == "atomic" else stored
    tiles = [operand.spread(stored) for operand in operands]
    out = program.tile(math.prod(stored), width_of(element))
    place, data = kernel.place(operation), (_size(pointer), math.prod(stored[-1:]))
    step = program.here(
        action, None if action == "store" else out, *tiles, primitive=how, data=data, text=place
    )
    step.polls = polls or action == "atomic" or "isVolatile = true" in operation.text
    program.has_floats |= is_float(element)
    program.stores_integers |= action != "load" and not is_float(element)
    value = Value(program, out, element, shape, stored)
    return as_pointer(kernel, operation, value, element) if element[0] == "*" and action == "load" else value


def _is_zero(value: Value) -> bool:
    if not value.tile.writers:
        return False
    writer = value.tile.writers[0]
    if writer.primitive.startswith("round_") and writer.inputs[0].writers:
        writer = writer.inputs[0].writers[0]
    return writer.action == "constant" and not any(writer.data)


@lowers("tt.addptr")
def _add(_: Kernel, __: Operation, pointer: Value, offset: Value) -> Value:
    return _advanced(pointer, offset)


@lowers("tt.int_to_ptr")
def _from_integer(kernel: Kernel, operation: Operation, value: Value) -> Value:
    return as_pointer(kernel, operation, value, operation.type()[0])


@lowers("tt.load")
def _load(
    kernel: Kernel,
    operation: Operation,
    pointer: Value,
    mask: Value | None = None,
    other: Value | None = None,
) -> Value:
    value = access(kernel, operation, "load", pointer, mask)
    return select(mask, value, other) if mask and other and not _is_zero(other) else value


@lowers("tt.store")
def _store(
    kernel: Kernel, operation: Operation, pointer: Value, value: Value, mask: Value | None = None
) -> None:
    access(kernel, operation, "store", pointer, mask, value)


@lowers("tt.atomic_rmw")
def _atomic(
    kernel: Kernel, operation: Operation, pointer: Value, value: Value, mask: Value | None = None
) -> Value:
    kind = operation.find(r"(\w+),")
    if is_float(value.element) and kind in ("add", "fadd"):
        how = f"add_{value.element}"
    elif kind == "exch" or (kind in _ATOMICS and value.element in ("i32", "i64")):
        how = f"{_ATOMICS[kind]}_i{value.tile.width * 8}"
    else:
        raise Unsupported(f"an atomic {kind} of {value.element} at {kernel.place(operation)}")
    return access(kernel, operation, "atomic", pointer, mask, value, how=how)


@lowers("tt.atomic_cas")
def _compare_and_swap(kernel: Kernel, operation: Operation, pointer: Value, old: Value, new: Value) -> Value:
    return access(kernel, operation, "atomic", pointer, None, old, new, how=f"cas_i{old.tile.width * 8}")


@lowers("tt.make_tensor_descriptor")
def _describe(_: Kernel, operation: Operation, base: Value, *numbers: Value) -> Descriptor:
    rank = len(numbers) // 2
    padding = math.nan if "padding = 2" in operation.text or "padding = nan" in operation.text else 0
    return Descriptor(base, list(numbers[:rank]), list(numbers[rank:]), padding)


def _block(descriptor: Descriptor, indices: list[Value]) -> tuple[Value, Value]:
    """The pointers and the mask. The hardware works in 64 bits, and leaves out what is beyond the tensor."""
    pointer, mask = descriptor.base, descriptor.base.constant(1, "i1")
    for index, size, stride in zip(indices, descriptor.sizes, descriptor.strides, strict=True):
        index = resized(index, "i64", signed=True)
        pointer = _advanced(pointer, integer("mul", index, stride))
        mask = integer("and", mask, compare_integers("ult", index, resized(size, "i64")))
    return pointer, mask


def _indices(operation: Operation, starts: tuple[Value, ...], shape: Shape) -> list[Value]:
    if operation.name.endswith(("gather", "scatter")):
        rows = starts[0].reshaped((shape[0], 1)).broadcast(shape)
        return [rows, integer("add", starts[1], positions(rows, shape, 1))]
    shape = (1,) * (len(starts) - len(shape)) + shape
    return [integer("add", start, positions(start, shape, axis)) for axis, start in enumerate(starts)]


@lowers("tt.descriptor_load", "tt.descriptor_gather")
def _load_block(kernel: Kernel, operation: Operation, descriptor: Descriptor, *starts: Value) -> Value:
    shape = operation.type()[1]
    pointer, mask = _block(descriptor, _indices(operation, starts, shape))
    padding = mask.constant(descriptor.padding, pointer.element[1:])
    return _load(kernel, operation, pointer, mask, padding).reshaped(shape)


@lowers("tt.descriptor_store", "tt.descriptor_scatter", "tt.descriptor_reduce")
def _store_block(kernel: Kernel, operation: Operation, descriptor: Descriptor, *operands: Value) -> None:
    pointer, mask = _block(descriptor, _indices(operation, operands[:-1], operands[-1].shape))
    write = _atomic if operation.name.endswith("reduce") else _store
    write(kernel, operation, pointer, operands[-1].reshaped(pointer.shape), mask)

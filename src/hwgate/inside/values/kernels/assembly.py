"""Inline assembly: how lanes become the registers of a piece of PTX, and its results become lanes again."""

import math
import re

from hwgate.inside.values.kernels.arithmetic import integer, resized
from hwgate.inside.values.kernels.kernel import Kernel, lowers
from hwgate.inside.values.kernels.ptx import Machine
from hwgate.inside.values.kernels.shapes import interleaved
from hwgate.inside.values.kernels.ttir import STRING, Operation, Unsupported, parse_type, unescape
from hwgate.inside.values.kernels.values import Value, bits_of


def _per_register(element: str, pack: int) -> int:
    return min(pack, max(32 // bits_of(element), 1))


def _registers(value: Value, pack: int) -> list[Value]:
    """It takes `pack` lanes at a time, and narrow ones share a register. Too few are repeated."""
    plain = value.viewed("i64" if value.bits == 64 else "i32")
    if pack == 1:
        return [plain]
    count, share = math.prod(value.shape), _per_register(value.element, pack)
    rows = (
        plain.reshaped((count // pack, pack))
        if count >= pack
        else plain.reshaped((count, 1)).broadcast((count, pack))
    )
    registers: list[Value] = []
    for lane in range(pack):
        column = rows.part(1, lane, 1)
        if lane % share:
            column = integer("or", registers.pop(), integer("shl", column, lane % share * value.bits))
        registers.append(column)
    return registers


def _lanes(registers: list[Value], element: str, pack: int) -> list[Value]:
    shifts = [lane * bits_of(element) for lane in range(_per_register(element, pack))]
    return [
        resized(integer("shru", each, shift) if shift else each, element)
        for each in registers
        for shift in shifts
    ]


@lowers("tt.elementwise_inline_asm")
def _inline(kernel: Kernel, operation: Operation, *operands: Value) -> list[Value]:
    code, pack = unescape(operation.find(f"({STRING})")[1:-1]), int(operation.find(r"packed_element = (\d+)"))
    types = [parse_type(text) for text in operation.text.rpartition(" -> ")[2].split(", ")]
    shape = operands[0].shape if operands else types[0][1]
    counts = [pack // _per_register(element, pack) for element, _ in types]
    machine = Machine(kernel, operation)
    try:
        inputs = [register for operand in operands for register in _registers(operand, pack)]
        constraints = operation.find(r'constraints = "([^"]*)"').split(",")[sum(counts) :]
        for index, (register, constraint) in enumerate(zip(inputs, constraints, strict=False), sum(counts)):
            machine.registers[f"${index}"] = register
            if constraint.strip().isdigit():
                machine.registers[f"${constraint.strip()}"] = register
        machine.run(code)
    except Unsupported as error:
        what = f"inline assembly with {error}"
        if re.search(r"\b(st|atom|red|multimem|cp|call)\b", code):
            raise Unsupported(f"{what} at {kernel.place(operation)}") from None
        return [kernel.unknown(operation, what, element, shape) for element, _ in types]
    results, first = [], 0
    for (element, _), count in zip(types, counts, strict=True):
        lanes = _lanes([machine.output(f"${first + index}") for index in range(count)], element, pack)
        if pack == 1:
            results.append(lanes[0].broadcast(shape))
        elif groups := math.prod(shape) // pack:
            results.append(interleaved([lane.broadcast((groups, 1)) for lane in lanes]).reshaped(shape))
        else:
            results.append(lanes[0].broadcast((math.prod(shape), 1)).reshaped(shape))
        first += count
    return results

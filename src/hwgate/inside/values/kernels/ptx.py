"""Straight-line PTX, as kernels write it inline. A register holds plain bits, in an i32 or an i64.

Approximate instructions are computed exactly, and `.ftz` is ignored.
"""

import re
import struct

from hwgate.inside.values.kernels import arithmetic, functions, memory
from hwgate.inside.values.kernels.arithmetic import converted, floating, integer, resized
from hwgate.inside.values.kernels.instructions import instruction, own_modifiers, packed, unpacked
from hwgate.inside.values.kernels.kernel import Kernel
from hwgate.inside.values.kernels.ttir import Operation, Unsupported
from hwgate.inside.values.kernels.values import Value, bits_of, from_bits, is_float, select

_TYPES = {f"{kind}{bits}": f"i{bits}" for kind in "bus" for bits in (8, 16, 32, 64)} | {"pred": "i1"}
_TYPES |= {name: name for name in ("f16", "bf16", "f32", "f64")}
_TYPES |= {"e4m3": "f8E4M3FN", "e5m2": "f8E5M2", "e2m1": "f4E2M1FN"}
_NO_EFFECT = {"griddepcontrol", "membar", "fence", "prefetch", "bar", "barrier", "nanosleep"}
_ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
# The modifiers that either change nothing here or are acted on. Any other makes an instruction unsupported.
_MODIFIERS = {"rn", "approx", "full", "ftz", "satfinite", "lo", "NaN", "xorsign", "abs", *_ROUNDINGS}


class Machine:
    def __init__(self, kernel: Kernel, operation: Operation) -> None:
        self.kernel, self.operation = kernel, operation
        self.registers: dict[str, Value] = {}
        self.guard: Value | None = None

    def run(self, code: str) -> None:
        for statement in re.sub(r"//.*|/\*.*?\*/", "", code).split(";"):
            found = re.match(r"[\s{}]*(?:@(!?)(\S+)\s+)?([^\s{}]+)(.*)", statement, re.DOTALL)
            if not found or found[3].startswith(".reg"):
                continue
            self.guard = self.read(found[2], "i1") if found[2] else None
            if self.guard and found[1]:
                self.guard = arithmetic.negation(self.guard)
            name, *suffixes = found[3].split(".")
            if name not in _NO_EFFECT:
                self._execute(name, suffixes, re.findall(r"\{[^}]*\}|\[[^]]*\]|[^\s,]+", found[4]))

    def output(self, name: str) -> Value:
        """Zero if it was never written, as with the dummy result of an instruction that has none."""
        return self.registers.get(name) or from_bits(self.kernel.program, "i32", 0)

    def read(self, operand: str, element: str) -> Value:
        if operand.startswith("{"):
            names = operand.strip("{ }").split(",")
            share = bits_of(element) // len(names)
            return packed([self.read(name.strip(), f"i{share}") for name in names], element)
        if operand in self.registers:
            return resized(self.registers[operand], element)
        if re.fullmatch(r"0[fFdD][0-9a-fA-F]+", operand):
            return from_bits(self.kernel.program, element, int(operand[2:], 16))
        if re.fullmatch(r"-?\d+\.\d*(e[-+]?\d+)?", operand) and element == "f32":
            return from_bits(
                self.kernel.program, element, struct.unpack("<I", struct.pack("<f", float(operand)))[0]
            )
        if re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|0b[01]+|0|[1-9]\d*)U?", operand):
            return from_bits(self.kernel.program, element, int(operand.rstrip("U"), 0))
        raise Unsupported(operand)

    def write(self, operand: str, value: Value) -> None:
        if operand.startswith("{"):
            names = operand.strip("{ }").split(",")
            for name, part in zip(names, unpacked(value, f"i{value.bits // len(names)}"), strict=True):
                self.write(name.strip(), part)
            return
        value = value.viewed("i64" if value.bits == 64 else "i32")
        if self.guard:
            value = select(self.guard, value, resized(self.output(operand), value.element))
        self.registers[operand] = value

    def _execute(self, name: str, suffixes: list[str], operands: list[str]) -> None:
        types = [each for each in suffixes if each.removesuffix("x2") in _TYPES]
        modifiers = [each for each in suffixes if each not in types]
        unsupported = Unsupported(".".join([name, *suffixes]))
        if name == "trap" and self.guard:
            text = f"trap at {self.kernel.place(self.operation)}"
            self.kernel.program.here("assert", None, arithmetic.negation(self.guard).tile, text=text)
            return None
        if name in ("ld", "st") and "global" in modifiers and types and not {"v2", "v4", "v8"} & {*modifiers}:
            return self._access(name, _TYPES[types[0]], operands)
        if not types or not {*_MODIFIERS, *own_modifiers(name, types[0])}.issuperset(modifiers):
            raise unsupported
        if name == "cvt":
            return self.write(operands[0], self._convert(types, modifiers, operands[1:]))
        element, paired = _TYPES[types[0].removesuffix("x2")], types[0].endswith("x2")
        function = instruction(name, types[0], modifiers)
        if function is None:
            raise unsupported
        sources = [self.read(operand, "i32" if paired else element) for operand in operands[1:]]
        if not paired and "|" in operands[0]:
            raise unsupported
        if not paired:
            return self.write(operands[0], function(*sources))
        halves = zip(*(unpacked(source, element) for source in sources), strict=True)
        results = [function(*half) for half in halves]
        if name != "setp":
            return self.write(operands[0], packed(results, "i32"))
        for target, result in zip(operands[0].split("|"), results, strict=True):
            self.write(target, result)
        return None

    def _access(self, name: str, element: str, operands: list[str]) -> None:
        base, _, offset = operands[name == "ld"].strip("[ ]").partition("+")
        address = integer("add", self.read(base.strip(), "i64"), self.read(offset.strip() or "0", "i64"))
        pointer = memory.as_pointer(self.kernel, self.operation, address, f"*{element}")
        if name == "st":
            memory.access(
                self.kernel, self.operation, "store", pointer, self.guard, self.read(operands[1], element)
            )
        else:
            self.write(
                operands[0],
                memory.access(self.kernel, self.operation, "load", pointer, self.guard, polls=True),
            )

    def _convert(self, types: list[str], modifiers: list[str], operands: list[str]) -> Value:
        to, source = (_TYPES[each.removesuffix("x2")] for each in types)
        if "satfinite" in modifiers and bits_of(to) > 8:
            raise Unsupported(f"cvt.satfinite.{types[0]}")
        if types[1].endswith("x2"):
            values = unpacked(self.read(operands[0], f"i{2 * bits_of(source)}"), source)
        else:
            # The first of two operands goes to the upper half.
            values = [self.read(operand, source) for operand in reversed(operands)]
        for rounding in _ROUNDINGS.keys() & modifiers:
            values = [functions.from_library(_ROUNDINGS[rounding], value) for value in values]
        if is_float(source) and is_float(to):
            return packed([converted(value, to) for value in values], f"i{len(values) * bits_of(to)}")
        if is_float(to):
            return arithmetic.to_float(values[0], to, signed=types[1][0] == "s")
        if not is_float(source):
            return resized(values[0], to, signed=types[1][0] == "s")
        signed, value = types[0][0] == "s", arithmetic.widened(values[0])
        if bits_of(to) < 32:
            low = -signed << bits_of(to) - 1
            value = floating("maximum", value, value.constant(low))
            value = floating("minimum", value, value.constant(low + (1 << bits_of(to)) - 1))
        return arithmetic.to_integer(value, "i64" if to == "i64" else "i32", signed=signed)

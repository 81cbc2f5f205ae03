"""What PTX's arithmetic and bit instructions compute."""

import math
from collections.abc import Callable

from hwgate.inside.values.kernels import arithmetic, functions
from hwgate.inside.values.kernels.arithmetic import converted, floating, integer, resized
from hwgate.inside.values.kernels.values import Value, bits_of, select

_FUNCTIONS = {"ex2": "exp2", "lg2": "log2", "mad": "fma"}
_FUNCTIONS |= {
    name: name for name in ("add", "sub", "mul", "div", "fma", "rcp", "sqrt", "rsqrt", "sin", "cos", "tanh")
}
_COMPARISONS: tuple[str, ...] = "eq", "ne", "lt", "le", "gt", "ge"
_DIRECTIONS = "rm", "rp"


def packed(parts: list[Value], element: str) -> Value:
    """The first goes to the lowest bits."""
    result = resized(parts[0], element)
    for index, part in enumerate(parts[1:], 1):
        result = integer("or", result, integer("shl", resized(part, element), index * part.bits))
    return result


def unpacked(value: Value, element: str) -> list[Value]:
    return [resized(integer("shru", value, at), element) for at in range(0, value.bits, bits_of(element))]


def _permuted_bytes(a: Value, b: Value, selector: Value) -> Value:
    source, parts = packed([a, b], "i64"), []
    for index in range(4):
        choice = integer("shru", selector, 4 * index)
        byte = resized(
            integer("shru", source, resized(integer("shl", integer("and", choice, 7), 3), "i64")), "i8"
        )
        parts.append(select(resized(integer("shru", choice, 3), "i1"), integer("shrs", byte, 7), byte))
    return packed(parts, "i32")


def _looked_up(a: Value, b: Value, c: Value, table: Value) -> Value:
    result = a.constant(0)
    for row in range(8):
        term = integer("sub", a.constant(0), integer("and", integer("shru", table, row), 1))
        for bit, value in enumerate((c, b, a)):
            term = integer("and", term, value if row >> bit & 1 else integer("xor", value, -1))
        result = integer("or", result, term)
    return result


def _funnel(modifiers: list[str], low: Value, high: Value, count: Value) -> Value:
    count = resized(integer("and", count, 31) if "wrap" in modifiers else integer("minu", count, 32), "i64")
    both = packed([low, high], "i64")
    return unpacked(integer("shl" if "l" in modifiers else "shru", both, count), "i32")["l" in modifiers]


def _extreme(name: str, modifiers: list[str], a: Value, b: Value) -> Value:
    name += "imum" if "NaN" in modifiers else "num"
    if "xorsign" not in modifiers:
        return floating(name, a, b)
    sign = integer("and", integer("xor", a, b), 1 << a.bits - 1)
    return integer("or", floating(name, arithmetic.magnitude(a), arithmetic.magnitude(b)), sign)


def _directed(name: str, direction: str, a: Value, b: Value) -> Value:
    """Rounds down or up, by stepping back from a nearest result that went the other way."""
    wide = floating(name, converted(a, "f64"), converted(b, "f64"))
    nearest, down = converted(wide, "f32"), direction == "rm"
    passed = arithmetic.compare_floats("ogt" if down else "olt", converted(nearest, "f64"), wide)
    stepped = functions.from_library("nextafter", nearest, a.constant(-math.inf if down else math.inf))
    return select(passed, stepped, nearest)


def own_modifiers(name: str, kind: str) -> tuple[str, ...]:
    """Those that only this instruction acts on."""
    if name in ("add", "sub", "mul") and kind == "f32":
        return _DIRECTIONS
    return {"setp": _COMPARISONS, "shf": ("l", "r", "wrap", "clamp")}.get(name, ())


def instruction(name: str, kind: str, modifiers: list[str]) -> Callable[..., Value] | None:
    sign, floats = "s" if kind[0] == "s" else "u", "f" in kind
    if name == "setp" and len(modifiers) == 1 and modifiers[0] in _COMPARISONS:
        if floats:
            return lambda a, b: arithmetic.compare_floats("o" + modifiers[0], a, b)
        return lambda a, b: arithmetic.compare_integers(
            sign * (modifiers[0] not in ("eq", "ne")) + modifiers[0], a, b
        )
    common: dict[str, Callable[..., Value]] = {
        "mov": lambda a: a,
        "abs": arithmetic.magnitude,
        "selp": lambda a, b, p: select(resized(p, "i1"), a, b),
    }
    if name in common:
        return common[name]
    if direction := next((each for each in modifiers if each in _DIRECTIONS), None):
        return lambda a, b: _directed(name, direction, a, b)
    if floats and name in ("min", "max"):
        return lambda a, b: _extreme(name, modifiers, a, b)
    if floats:
        return arithmetic.negated if name == "neg" else functions.function_named(_FUNCTIONS.get(name, ""))
    if name in ("add", "sub", "mul", "and", "or", "xor", "shl", "shr", "min", "max", "div", "rem"):
        return lambda a, b: integer(name + sign * (name in ("shr", "min", "max", "div", "rem")), a, b)
    others: dict[str, Callable[..., Value]] = {
        "not": lambda a: integer("xor", a, -1),
        "neg": lambda a: integer("sub", a.constant(0), a),
        "mad": lambda a, b, c: integer("add", integer("mul", a, b), c),
        "prmt": _permuted_bytes,
        "lop3": _looked_up,
        "shf": lambda *values: _funnel(modifiers, *values),
    }
    return others.get(name)

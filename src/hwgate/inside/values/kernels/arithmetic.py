"""Integer and float arithmetic, comparisons and conversions.

The primitives have 32 or 64 bits. A narrower value is widened for each operation, and the result is cut or
rounded.
"""

from hwgate.inside.values.kernels.kernel import Kernel, lowers
from hwgate.inside.values.kernels.ttir import Operation, Unsupported
from hwgate.inside.values.kernels.values import (
    Value,
    bits_of,
    constant,
    from_bits,
    is_float,
    lanewise,
    select,
)

_INTEGER = {
    **{"addi": "add", "subi": "sub", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor", "shli": "shl"},
    **{f"{name}{sign}i": name + sign for name in ("div", "rem", "shr", "min", "max") for sign in "su"},
}
_SIGNED = {"divs", "rems", "shrs", "mins", "maxs", "lts"}
_MAY_GROW = {"add", "sub", "mul", "shl", "divu", *_SIGNED}
_FLOAT = {
    **{
        f"arith.{name}f": name
        for name in ("add", "sub", "mul", "div", "minnum", "maxnum", "minimum", "maximum")
    },
    **{"tt.precise_divf": "div", "tt.precise_sqrt": "sqrt", "math.sqrt": "sqrt", "math.fma": "fma"},
}


def _lanes(value: Value) -> str:
    return f"i{value.tile.width * 8}"


def _signed(value: Value) -> Value:
    """With its sign in all the spare bits of its lanes."""
    if value.bits >= 32:
        return value
    spare = value.constant(32 - value.bits, "i32")
    return lanewise("shrs_i32", "i32", lanewise("shl_i32", "i32", value, spare), spare)


def _cut(value: Value, element: str) -> Value:
    if bits_of(element) >= 32:
        return value.viewed(element)
    return lanewise("and_i32", element, value, value.constant((1 << bits_of(element)) - 1, "i32"))


def integer(name: str, a: Value, other: Value | int) -> Value:
    """On the bits of any type."""
    b = other if isinstance(other, Value) else from_bits(a.program, a.element, other)
    if a.element == "i1" and name in ("and", "or"):
        return lanewise(f"{name}_i32", "i1", a, b, action="both" if name == "and" else "either")
    compares = name in ("eq", "lts", "ltu")
    operands = (_signed(a), _signed(b)) if name in _SIGNED else (a, b)
    result = lanewise(f"{name}_{_lanes(a)}", "i1" if compares else a.element, *operands)
    return _cut(result, a.element) if name in _MAY_GROW and not compares else result


def negation(value: Value) -> Value:
    return integer("xor", value, 1)


def resized(value: Value, element: str, *, signed: bool = False) -> Value:
    bits = bits_of(element)
    if bits == value.bits:
        return value.viewed(element)
    if bits < value.bits:
        return _cut(lanewise("i64_to_i32", "i32", value) if value.bits == 64 else value, element)
    if bits == 64:
        return (
            lanewise("s32_to_i64", element, _signed(value))
            if signed
            else lanewise("u32_to_i64", element, value)
        )
    return _cut(_signed(value), element) if signed else value.viewed(element)


def widened(value: Value) -> Value:
    """As f32, unless it is f64."""
    return value if value.bits >= 32 else lanewise(f"decode_{value.element}", "f32", value)


def converted(value: Value, element: str, *, nearest: bool = True) -> Value:
    """From one float type to another."""
    if value.element == element:
        return value
    value = widened(value)
    wide = "f64" if element == "f64" else "f32"
    if value.element != wide:
        value = lanewise(f"{value.element}_to_{wide}", wide, value)
    return (
        value if element == wide else lanewise(f"{'round' if nearest else 'chop'}_{element}", element, value)
    )


def floating(name: str, *values: Value) -> Value:
    wide = [widened(value) for value in values]
    return converted(lanewise(f"{name}_{wide[0].element}", wide[0].element, *wide), values[0].element)


def to_float(value: Value, element: str, *, signed: bool) -> Value:
    wide = "f64" if element == "f64" else "f32"
    source = f"{'s' if signed or value.bits < 32 else 'u'}{value.tile.width * 8}"
    return converted(lanewise(f"{source}_to_{wide}", wide, _signed(value) if signed else value), element)


def to_integer(value: Value, element: str, *, signed: bool) -> Value:
    value, bits = widened(value), max(bits_of(element), 32)
    return _cut(lanewise(f"{value.element}_to_{'s' if signed else 'u'}{bits}", f"i{bits}", value), element)


def magnitude(value: Value) -> Value:
    if is_float(value.element):
        return integer("and", value, (1 << value.bits - 1) - 1)
    return integer("maxs", value, integer("sub", value.constant(0), value))


def negated(value: Value) -> Value:
    return integer("xor", value, 1 << value.bits - 1)


def compare_integers(predicate: str, a: Value, b: Value) -> Value:
    if predicate in ("eq", "ne"):
        result = integer("eq", a, b)
    else:
        result = integer(f"lt{predicate[0]}", *((a, b) if predicate[1:] in ("lt", "ge") else (b, a)))
    return negation(result) if predicate.endswith("e") else result


def compare_floats(predicate: str, a: Value, b: Value) -> Value:
    """An ordered comparison is false for NaN. An unordered one is the opposite of an ordered one."""
    opposites = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "no": "rd"}
    if predicate[0] == "u":
        return negation(compare_floats("o" + opposites[predicate[1:]], a, b))
    if predicate == "ord":
        return integer("and", compare_floats("oeq", a, a), compare_floats("oeq", b, b))
    if predicate == "one":
        return integer("or", compare_floats("olt", a, b), compare_floats("ogt", a, b))
    a, b = (widened(b), widened(a)) if predicate[1] == "g" else (widened(a), widened(b))
    return lanewise(f"{predicate[1:].replace('g', 'l')}_{a.element}", "i1", a, b)


@lowers("arith.constant")
def _constant(kernel: Kernel, operation: Operation) -> Value:
    text = operation.find(r"^ (?:dense<)?([^ >]+)")
    element, shape = operation.type() if " : " in operation.text else ("i1", ())
    if text[0] in '["':
        raise Unsupported("a constant with several values")
    if text in ("true", "false"):
        value = from_bits(kernel.program, element, text == "true")
    elif text.startswith("0x") or not is_float(element):
        value = from_bits(kernel.program, element, int(text, 0))
    else:
        value = constant(kernel.program, element, float(text))
    return value.broadcast(shape)


@lowers(*(f"arith.{name}" for name in _INTEGER))
def _integer(_: Kernel, operation: Operation, a: Value, b: Value) -> Value:
    return integer(_INTEGER[operation.name.removeprefix("arith.")], a, b)


@lowers("tt.mulhiui")
def _high_product(_: Kernel, __: Operation, a: Value, b: Value) -> Value:
    return integer("mulhi", a, b)


@lowers(*_FLOAT)
def _float(_: Kernel, operation: Operation, *values: Value) -> Value:
    return floating(_FLOAT[operation.name], *values)


@lowers("math.absf", "math.absi", "arith.negf")
def _sign(_: Kernel, operation: Operation, value: Value) -> Value:
    return negated(value) if operation.name == "arith.negf" else magnitude(value)


@lowers("tt.clampf")
def _clamp(_: Kernel, operation: Operation, value: Value, low: Value, high: Value) -> Value:
    ending = "imum" if "propagateNan = all" in operation.text else "num"
    return floating(f"min{ending}", floating(f"max{ending}", value, low), high)


@lowers("arith.cmpi", "arith.cmpf")
def _compare(_: Kernel, operation: Operation, a: Value, b: Value) -> Value:
    compare = compare_integers if operation.name == "arith.cmpi" else compare_floats
    return compare(operation.find(r"(\w+),"), a, b)


@lowers("arith.select")
def _select(_: Kernel, __: Operation, condition: Value, yes: Value, no: Value) -> Value:
    return select(condition, yes, no)


@lowers("arith.extsi", "arith.extui", "arith.trunci", "arith.bitcast", "tt.bitcast", "tt.ptr_to_int")
def _resize(_: Kernel, operation: Operation, value: Value) -> Value:
    return resized(value, operation.type()[0], signed=operation.name == "arith.extsi")


@lowers("arith.extf", "arith.truncf", "tt.fp_to_fp")
def _convert(_: Kernel, operation: Operation, value: Value) -> Value:
    return converted(value, operation.type()[0], nearest="rounding = rtz" not in operation.text)


@lowers("arith.sitofp", "arith.uitofp", "arith.fptosi", "arith.fptoui")
def _change_kind(_: Kernel, operation: Operation, value: Value) -> Value:
    change = to_float if operation.name.endswith("fp") else to_integer
    return change(value, operation.type()[0], signed="si" in operation.name)

"""Mathematical functions, from MLIR's `math` dialect and from NVIDIA's libdevice."""

import re
from collections.abc import Callable

from hwgate.inside.values.kernels import arithmetic
from hwgate.inside.values.kernels.arithmetic import compare_floats, floating, integer, magnitude
from hwgate.inside.values.kernels.kernel import Kernel, lowers
from hwgate.inside.values.kernels.ttir import Operation
from hwgate.inside.values.kernels.values import Value, lanewise

# Each takes one or two floats, and gives one.
IN_C_LIBRARY = frozenset(
    """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1 fdim
    floor fmod hypot j0 j1 lgamma log log10 log1p log2 logb nearbyint nextafter pow remainder rint round
    sin sinh tan tanh tgamma trunc y0 y1
    """.split()  # noqa: SIM905
)
_ALIASES = {"fmin": "minnum", "fmax": "maxnum", "fdivide": "div"}
_ALIASES |= {name: name for name in ("add", "sub", "mul", "div", "fma", "sqrt")}
_ALIASES |= {f"{kind}{name}": name for kind in "fd" for name in ("add", "sub", "mul", "div", "sqrt")}
_INFINITY = float("inf")


def from_library(name: str, *values: Value) -> Value:
    wide = [arithmetic.widened(value) for value in values]
    result = lanewise(name + "f" * (wide[0].element == "f32"), wide[0].element, *wide, action="library")
    return arithmetic.converted(result, values[0].element)


def reciprocal(value: Value) -> Value:
    return floating("div", value.constant(1), value)


def _rounded(name: str, element: str) -> Callable[[Value], Value]:
    return lambda x: arithmetic.to_integer(from_library(name, x), element, signed=True)


def _counted(name: str) -> Callable[[Value], Value]:
    return lambda x: lanewise(f"{name}_i{x.bits}", "i32", x)


def _power(x: Value, n: Value) -> Value:
    return from_library("pow", x, arithmetic.to_float(n, x.element, signed=True))


def _scaled(x: Value, n: Value) -> Value:
    scale = from_library("exp2", arithmetic.to_float(n, "f64", signed=True))
    return arithmetic.converted(floating("mul", arithmetic.converted(x, "f64"), scale), x.element)


COMPOSED: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("rcp", "frcp", "drcp"), reciprocal),
    **dict.fromkeys(("rsqrt", "frsqrt"), lambda x: reciprocal(floating("sqrt", x))),
    **dict.fromkeys(("abs", "fabs", "llabs"), magnitude),
    **dict.fromkeys(("ldexp", "scalbn"), _scaled),
    **dict.fromkeys(("umulhi", "umul64hi"), lambda a, b: integer("mulhi", a, b)),
    **dict.fromkeys(
        ("finite", "isfinite"), lambda x: compare_floats("olt", magnitude(x), x.constant(_INFINITY))
    ),
    **{name + size: _counted(name) for name in ("clz", "ffs", "popc") for size in ("", "ll")},
    **dict.fromkeys(("float_as_int", "float_as_uint", "int_as_float", "uint_as_float"), lambda x: x),
    **dict.fromkeys(("double_as_longlong", "longlong_as_double"), lambda x: x),
    **dict.fromkeys(("float2int", "double2int"), _rounded("rint", "i32")),
    **dict.fromkeys(("llrint", "float2ll", "double2ll"), _rounded("rint", "i64")),
    "ilogb": _rounded("logb", "i32"),
    "llround": _rounded("round", "i64"),
    "isnan": lambda x: compare_floats("une", x, x),
    "isinf": lambda x: compare_floats("oeq", magnitude(x), x.constant(_INFINITY)),
    "signbit": lambda x: arithmetic.resized(integer("shru", x, x.bits - 1), "i32"),
    "saturate": lambda x: floating("minnum", floating("maxnum", x, x.constant(0)), x.constant(1)),
    "powi": _power,
}


def function_named(name: str) -> Callable[..., Value] | None:
    if name in IN_C_LIBRARY:
        return lambda *values: from_library(name, *values)
    if name in _ALIASES:
        return lambda *values: floating(_ALIASES[name], *values)
    return COMPOSED.get(name)


@lowers("math.rsqrt", *(f"math.{name}" for name in IN_C_LIBRARY))
def _math(_: Kernel, operation: Operation, *values: Value) -> Value:
    name = operation.name.removeprefix("math.")
    return COMPOSED[name](*values) if name in COMPOSED else from_library(name, *values)


@lowers("arith.remf")
def _remainder(_: Kernel, __: Operation, a: Value, b: Value) -> Value:
    return from_library("fmod", a, b)


@lowers("tt.extern_elementwise")
def _libdevice(kernel: Kernel, operation: Operation, *values: Value) -> Value:
    symbol = operation.find(r'symbol = "([^"]*)"')
    element = operation.type()[0]
    # A last `f` or `d` may be the type. Only rounding to the nearest is covered.
    name = re.sub(r"^__nv_(fast_)?|_rn$", "", symbol)
    function = function_named(name) or (function_named(name[:-1]) if name[-1] in "fd" else None)
    if function is None or not symbol.startswith("__nv_"):
        return kernel.unknown(operation, symbol, element, values[0].shape)
    return arithmetic.resized(function(*values), element)

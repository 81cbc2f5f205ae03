"""Torch's own operators, whose values come from their CPU kernels."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from hwgate.inside.values import cpu_kernels, device, indexing, operators, schemas, sized
from hwgate.inside.values.task import STEERING_INTEGERS, Method, affordable, bits
from hwgate.inside.values.view import View

Real = Callable[..., Any]
_ALLOCATE = {"empty", "empty_strided"}
_RESIZE = {"resize_", "set_"}
_FILL = {"aten::fill_.Scalar", "aten::zero_"}
# These move their number to the GPU in a form that the dispatcher cannot hand to Python. Each has its place.
_MOVE_A_NUMBER = {"pow.Scalar": 0, "isin.Scalar_Tensor": 0, "bucketize.Scalar": 0, "searchsorted.Scalar": 1}
_OVERWRITE = {
    *("copy_", "fill_", "zero_", "uniform_", "normal_", "random_", "exponential_", "bernoulli_"),
    *("cauchy_", "geometric_", "log_normal_"),
}
_ASSERT = (
    *("index", "_index_put", "gather", "scatter", "take", "put", "embedding", "_assert_async"),
    *("multinomial", "nll_loss_forward"),
)


def wanted(name: str, schema: Any) -> bool:
    """All but views, and the operators that only answer a question about a tensor."""
    if schemas.mutable(schema):
        return name != "aten::record_stream"
    if schemas.returns_tensors(schema):
        return not any(result.alias_info for result in schema.returns)
    return schema.name in ("aten::equal", "aten::_assert_async")


def handler(name: str, schema: Any) -> schemas.Handler:
    short = schema.name.removeprefix("aten::")
    if short in _ALLOCATE | _RESIZE:
        return functools.partial(_allocate, fresh=short in _ALLOCATE)
    if (place := _MOVE_A_NUMBER.get(name.removeprefix("aten::").removesuffix("_out"))) is not None:
        return functools.partial(_with_tensors, function=getattr(torch, short), place=place)
    operator = getattr(getattr(torch.ops.aten, short), schema.overload_name or "default")
    bind, mutable = schemas.binder(schema, defaults=False), schemas.mutable(schema)
    outputs = tuple(
        it.name for it in schema.arguments if it.is_out or (it.name == "self" and short in _OVERWRITE)
    )
    method = Method(
        schema.name,
        cpu_kernels.function_for(operator),
        schemas.names(schema),
        outputs,
        updates=tuple(each for each in mutable if each not in outputs),
        stands_in=cpu_kernels.stands_in(operator),
        asserts=short.startswith(_ASSERT),
        # Programs assert `all()` of what should hold.
        guess=1 if short == "all" else None,
    )
    is_random = torch.Tag.nondeterministic_seeded in operator.tags and not method.stands_in

    def handle(real: Real, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        bound = bind(arguments, options)
        chosen = _seeded(method, bound) if is_random else method
        return operators.perform(chosen, lambda: real(*arguments, **options), bound)

    if short in indexing.OPERATORS:
        return indexing.handler(method, bind)
    if sized.by_values(operator):
        return sized.handler(method, bind, handle)
    if name in _FILL or short == "copy_":
        return functools.partial(_fill if name in _FILL else _copy, otherwise=handle)
    return handle


def _allocate(real: Real, arguments: Sequence[Any], options: Mapping[str, Any], *, fresh: bool) -> Any:
    operators.note_buffer(tensor := real(*arguments, **options), fresh=fresh)
    return tensor


def _with_tensors(
    _: Real, arguments: Sequence[Any], options: Mapping[str, Any], function: Real, place: int
) -> Any:
    number, tensor, given = arguments[place], arguments[1 - place], list(arguments)
    given[place] = tensor.new_full((), number, dtype=torch.result_type(tensor, number))
    return function(*given, **options)


def _fill(real: Real, arguments: Sequence[Any], options: Mapping[str, Any], otherwise: Real) -> Any:
    """Needs no host copy. Equal bytes take no memory either, so a cache of any size can be zeroed."""
    tensor, number = arguments[0], arguments[1] if arguments[1:] else 0
    view, width = View.of(tensor), tensor.element_size()
    if width > 8:
        return otherwise(real, arguments, options)
    result, _ = operators.claim(lambda: real(*arguments, **options))
    pattern = bits(view.dtype, number, repr(number)) if repr(number) != "0" else 0
    free = len(set(pattern.to_bytes(width, "little"))) == 1 and view.strides is None
    if free or view.elements <= STEERING_INTEGERS or affordable([view]):
        view.fill(pattern, True, operators.current_stream())
    else:
        view.fill(0, False, operators.current_stream())
        if device.computes_everything():
            device.record("uncomputed", "aten::fill_", "too large to compute")
    return result


def _copy(real: Real, arguments: Sequence[Any], options: Mapping[str, Any], otherwise: Real) -> Any:
    """The emulator does plain copies itself, and torch makes any copy to or from the host out of those."""
    to, source = arguments[:2]
    if not (to.is_cuda and source.is_cuda):
        return real(*arguments, **options)
    if source.is_conj() or source.is_neg() or to.is_conj() or to.is_neg():
        return real(*arguments, **options)  # Its kernel leaves both unknown.
    if (
        to.dtype == source.dtype
        and to.shape == source.shape
        and to.is_contiguous()
        and source.is_contiguous()
    ):
        return real(*arguments, **options)
    return otherwise(real, arguments, options)


def _seeded(method: Method, arguments: dict[str, Any]) -> Method:
    """The CPU draws other numbers than a GPU would, but the same ones again from the same seed."""
    draws = method.function
    assert draws
    generator = arguments.pop("generator", None) or torch.cuda.default_generators[torch.cuda.current_device()]
    captured = torch.cuda.is_current_stream_capturing()
    own = torch.Generator().manual_seed(
        hash((generator.initial_seed(), id(arguments) if captured else generator.get_offset()))
    )
    steering = not device.computes_everything()

    def draw(**hosted: Any) -> Any:
        if steering and method.name == "aten::uniform_":
            # A dummy weight. The engine asserts that its scales have one sign.
            return hosted["self"].fill_(hosted.get("to", 1.0))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(torch.randint(1 << 62, (), generator=own)))
            return draws(**hosted, **({"generator": None} if "generator" in method.takes else {}))

    return replace(method, function=draw, invents=steering)

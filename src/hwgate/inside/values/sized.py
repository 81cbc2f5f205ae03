"""Operators that read values on the host, to answer or to size their result. Only the CPU runs them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from hwgate.inside.values import device, operators, schemas
from hwgate.inside.values.paged import Knowledge
from hwgate.inside.values.task import Method, affordable, described, fetched, views
from hwgate.inside.values.view import View

_TAGS = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
# Only their CUDA kernels read values, so they have no such tag.
_ON_CUDA = ("aten::isin", "aten::mode", "aten::segment_reduce")


def by_values(operator: Any) -> bool:
    return bool(_TAGS & set(operator.tags)) or operator._schema.name in _ON_CUDA


def handler(
    method: Method, bind: Callable[..., dict[str, Any]], otherwise: schemas.Handler
) -> schemas.Handler:
    def handle(real: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        bound = bind(arguments, options)
        given = {name: described(value) for name, value in bound.items() if name not in method.outputs}
        # While a graph is captured, the real operator fails as it should.
        if bound.get("output_size") is not None or torch.cuda.is_current_stream_capturing():
            return otherwise(real, arguments, options)
        if not affordable(views(list(given.values()))):
            result = otherwise(real, arguments, options)
            return True if isinstance(result, bool) else result
        torch.cuda.current_stream().synchronize()
        knowledge = Knowledge()
        hosted = {name: fetched(value, knowledge) for name, value in given.items()}
        hosted |= {name: torch.empty(0, dtype=bound[name].dtype) for name in method.outputs}
        if not knowledge.whole:
            device.library().hwgate_note_unknown_read()
        assert method.function
        result = method.function(**hosted)
        if device.computes_everything():
            device.record("computed", method.name)
        if isinstance(result, bool):
            return result or not knowledge.whole
        results = [result] if isinstance(result, torch.Tensor) else result
        places = [bound[name] for name in method.outputs] or [None] * len(results)
        placed = [_placed(*pair, knowledge.whole) for pair in zip(results, places, strict=True)]
        return placed[0] if isinstance(result, torch.Tensor) else tuple(placed)

    return handle


def _placed(value: Any, out: Any, known: bool) -> Any:
    out = torch.empty_like(value, device="cuda") if out is None else out.resize_(value.shape)
    view, stream = View.of(out), operators.current_stream()
    device.in_turn(stream, lambda: view.write(value, known))
    return out

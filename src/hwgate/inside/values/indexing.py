"""Indexing, which touches little of a tensor that may be a whole KV cache or embedding table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from hwgate.inside.values import operators, schemas
from hwgate.inside.values.task import STEERING_FLOATS, Method


def _index(self: Any, indices: list[Any], **_: Any) -> Any:
    return self.take(*indices)


def _index_select(self: Any, index: Any, **_: Any) -> Any:
    if (index < 0).any():
        raise IndexError("an index is negative")
    return self.take(index)


def _index_put(self: Any, indices: list[Any], values: Any, **_: Any) -> None:
    spare = values.dim() - (max(index.dim() for index in indices) + len(self.shape) - len(indices))
    self.put(*indices, value=values.reshape(values.shape[max(spare, 0) :]))


OPERATORS: dict[str, Callable[..., Any]] = {
    "index": _index,
    "index_select": _index_select,
    "_index_put_impl_": _index_put,
}


def handler(method: Method, bind: Callable[..., dict[str, Any]]) -> schemas.Handler:
    in_parts = replace(method, function=OPERATORS[method.name.removeprefix("aten::")], paged=("self",))

    def handle(real: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        bound = bind(arguments, options)
        tensor, indices = bound["self"], bound.get("indices", ())
        fills = "values" in bound and bound["values"].numel() == 1 and len(indices) == 1
        # The real operator would count a mask's elements on the host, where they are not computed.
        counts = any(map(_is_mask, indices)) and not (fills and not bound.get("accumulate"))
        if counts and _masks_fit(tensor, indices):
            indices = [part for it in indices for part in (it.nonzero().unbind(1) if _is_mask(it) else [it])]
            arguments, bound["indices"] = (tensor, indices, *arguments[2:]), indices
        leading = not bound.get("dim") and not any(index is None or _is_mask(index) for index in indices)
        plain = leading and not method.outputs and not bound.get("accumulate")
        chosen = in_parts if plain and tensor.is_cuda and tensor.numel() > STEERING_FLOATS else method
        return operators.perform(chosen, lambda: real(*arguments, **options), bound)

    return handle


def _is_mask(index: Any) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _masks_fit(tensor: Any, indices: Sequence[Any]) -> bool:
    axis = 0
    for index in indices:
        width = index.dim() if _is_mask(index) else 1
        if _is_mask(index) and index.shape != tensor.shape[axis : axis + width]:
            return False
        axis += width
    return True

"""What an operator's schema says of its arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

Handler = Callable[[Callable[..., Any], Sequence[Any], Mapping[str, Any]], Any]
"""Takes the real kernel and the call's positional and keyword arguments."""
_WIDEST = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


def names(schema: Any) -> tuple[str, ...]:
    return tuple(argument.name for argument in schema.arguments)


def mutable(schema: Any) -> tuple[str, ...]:
    return tuple(each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write)


def returns_tensors(schema: Any) -> bool:
    return any("Tensor" in str(result.type) for result in schema.returns)


def tensor_places(schema: Any) -> list[int]:
    return [
        at for at, it in enumerate(schema.arguments) if it.type.kind() == "TensorType" and not it.kwarg_only
    ]


def wrap_numbers(arguments: Sequence[Any], places: Sequence[int]) -> Sequence[Any]:
    """The dispatcher hands Python the 2 of `x * 2` as a number, and will only take a tensor back."""
    for at in places:
        if type(number := arguments[at]) in _WIDEST:
            other = next((arguments[it] for it in places[::-1] if type(arguments[it]) not in _WIDEST), number)
            tensor, dtype = (
                torch.scalar_tensor(number, dtype=_WIDEST[type(number)]),
                torch.result_type(other, number),
            )
            # Unlike a number, a tensor may widen the result.
            tensor = tensor if torch.result_type(other, tensor) == dtype else tensor.to(dtype)
            arguments = (*arguments[:at], tensor, *arguments[at + 1 :])
    return arguments


def binder(schema: Any, *, defaults: bool) -> Callable[[Sequence[Any], Mapping[str, Any]], dict[str, Any]]:
    """Names a call's arguments. The dispatcher leaves out those that have their default value."""
    order = names(schema)
    usual = {it.name: it.default_value for it in schema.arguments if defaults and it.has_default_value()}
    return lambda arguments, options: {**usual, **dict(zip(order, arguments, strict=False)), **options}

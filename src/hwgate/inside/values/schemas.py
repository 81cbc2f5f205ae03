"""What an operator's schema says of its arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Handler = Callable[[Callable[..., Any], Sequence[Any], Mapping[str, Any]], Any]
"""Takes the real kernel and the call's positional and keyword arguments."""


def names(schema: Any) -> tuple[str, ...]:
    return tuple(argument.name for argument in schema.arguments)


def mutable(schema: Any) -> tuple[str, ...]:
    return tuple(each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write)


def returns_tensors(schema: Any) -> bool:
    return any("Tensor" in str(result.type) for result in schema.returns)


def binder(schema: Any, *, defaults: bool) -> Callable[[Sequence[Any], Mapping[str, Any]], dict[str, Any]]:
    """Names a call's arguments. The dispatcher leaves out those that have their default value."""
    order = names(schema)
    usual = {it.name: it.default_value for it in schema.arguments if defaults and it.has_default_value()}
    return lambda arguments, options: {**usual, **dict(zip(order, arguments, strict=False)), **options}

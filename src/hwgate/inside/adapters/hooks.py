"""Looks at calls to the engine's functions, and changes nothing about them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def before(owner: Any, name: str, look: Callable[[dict[str, Any]], None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*arguments: Any, **options: Any) -> Any:
        look(inspect.signature(original).bind(*arguments, **options).arguments)
        return original(*arguments, **options)

    setattr(owner, name, watched)


def after(owner: Any, name: str, look: Callable[[Any, Any], None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(self: Any, *arguments: Any, **options: Any) -> Any:
        look(self, value := original(self, *arguments, **options))
        return value

    setattr(owner, name, watched)

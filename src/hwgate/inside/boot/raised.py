"""Describes an error by its type, its place and the conditions that led to it. See verdict/evidence.py."""

import ast
import contextlib
import dataclasses
import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from hwgate import signature

# C++ has no traceback, so its macros put the file and line into the message. TVM's make up a frame.
_NATIVE_PLACE = re.compile(r"([\w-]+\.(?:cu|cuh|cpp|cc|hpp|h|inl)):\d+")


def describe(error: BaseException) -> dict[str, Any]:
    root = signature.root_cause(error)
    # pydantic keeps what a validator raised, with its traceback, in its own list.
    if type(root).__name__ == "ValidationError" and hasattr(root, "errors"):
        root = next((each["ctx"]["error"] for each in root.errors() if "error" in each.get("ctx", ())), root)
    places = [
        place for each in dict.fromkeys((error, root)) for place in traceback.walk_tb(each.__traceback__)
    ]
    statement, conditions = _statement(*places[-1]) if places else (None, [])
    failed_assert = isinstance(statement, ast.Assert) and isinstance(root, AssertionError)
    deliberate = failed_assert or isinstance(statement, ast.Raise)
    if not deliberate:
        # These are what using a stand-in raises, such as the None in the tokenizer's place.
        conditions = [statement] if statement and isinstance(root, AttributeError | TypeError) else []
    innermost = [f"{_file(frame)}:{line}" for frame, line in places[-1:]]
    native = _NATIVE_PLACE.search(" ".join([str(root), *innermost]))
    return {
        "signature": signature.of_exception(error),
        "types": _types(root),
        "frames": [f"{_file(frame)}:{frame.f_code.co_name}" for frame, _ in places],
        "deliberate": deliberate,
        "has_message": bool(str(root).strip()),
        "reads": sorted({name for condition in conditions for name in _names(condition)}),
        "while_handling": _types(root.__context__) if root.__context__ else [],
        "operator": _operator(places[-1][0]) if places else None,
        "native_file": native and native[1],
        "saw_empty_tensor": bool(places) and _holds_empty_tensor(places[-1][0]),
        "lacks_own_field": _lacks_own_field(root),
        "lacks_config_key": isinstance(root, AttributeError) and hasattr(type(root.obj), "model_type"),
        "exhausted": signature.is_host_limit(root),
    }


def _types(error: BaseException) -> list[str]:
    return [kind.__name__ for kind in type(error).__mro__ if kind not in BaseException.__mro__]


def _file(frame: FrameType) -> str:
    """The path from the package's root, which is the same in a release, an overlay and a checkout."""
    name = os.path.basename(frame.f_code.co_filename)
    spec = frame.f_globals.get("__spec__")
    module = str(getattr(spec, "name", None) or frame.f_globals.get("__name__") or "")
    if not name.endswith(".py"):
        return name
    folders = module.split(".")[: None if name == "__init__.py" else -1]
    return "/".join([*folders, name])


def _operator(frame: FrameType) -> str | None:
    if (_file(frame), frame.f_code.co_name) != ("torch/_ops.py", "__call__"):
        return None
    name = str(frame.f_locals.get("self"))
    return None if name.startswith(("aten.", "prim")) else name


def _lacks_own_field(error: BaseException) -> bool:
    owner = type(error.obj) if isinstance(error, AttributeError) else object
    return dataclasses.is_dataclass(owner) and owner.__module__.startswith("vllm.")


def _holds_empty_tensor(frame: FrameType) -> bool:
    if not (torch := sys.modules.get("torch")):
        return False
    values = [
        each for value in frame.f_locals.values() for each in (value if type(value) is tuple else [value])
    ]
    # An absent optional argument is often passed as a tensor of shape (0,).
    return any(isinstance(each, torch.Tensor) and each.dim() > 1 and 0 in each.shape for each in values)


def _statement(frame: FrameType, line: int) -> tuple[ast.AST | None, list[ast.AST]]:
    """The statement on that line, and the conditions in its function that decided whether it ran."""
    node: ast.AST | None = None
    conditions: list[ast.AST] = []
    with contextlib.suppress(SyntaxError, ValueError):
        inner: ast.AST | None = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
        while inner:
            node, parts = inner, list(_parts(inner))
            inner = next((part for part in parts if _holds(part, line)), None)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                conditions.clear()
            if isinstance(node, ast.If | ast.Assert):
                conditions.append(node.test)
            earlier = (part for part in parts if isinstance(part, ast.If) and part.lineno < line)
            conditions += [part.test for part in earlier if isinstance(part.body[-1], ast.Return)]
    return (node.test if isinstance(node, ast.If) else node), conditions


def _parts(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from child.body


def _holds(node: Any, line: int) -> bool:
    return bool(node.lineno <= line <= node.end_lineno)


def _names(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Name | ast.Attribute):
            yield each.id if isinstance(each, ast.Name) else each.attr

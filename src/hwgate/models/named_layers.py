"""Follows the layers that a quantization config names, by number, by glob or by regular expression."""

import functools
import json
import re
from collections.abc import Hashable, Iterator
from typing import Any

from hwgate.core import shapes
from hwgate.core.shapes import Config
from hwgate.models.patterns import LayerPattern

_STACK = r"(?<![A-Za-z0-9_])(?:layers|h|blocks)"
_PLAIN = re.compile(rf"{_STACK}\.([0-9]{{1,4}}\*?)(?![0-9A-Za-z])")
# Counted repeats are taken only of single characters, so that trying a layer's number is always quick.
_ATOM = r"(?:(?:\\d|\[\^?[0-9-]+\])(?:\{\d(?:,\d?)?\})?[+*?]?|[0-9]\??)"
_GROUP = rf"\((?:\?:)?(?:{_ATOM}|\|)+\)\??"
_IN_REGEX = re.compile(rf"{_STACK}(?:\\\.|\[\.\]|\.)((?:{_ATOM}|{_GROUP}){{1,6}})(?=\\\.|\[\.\]|\.|\$|$)")
_OTHER_STACK = re.compile(rf"{shapes.TOWER.pattern}|mtp|encoder")


def rule(document: Config, count: int) -> LayerPattern:
    treatments: list[set[Hashable]] = [set() for _ in range(count)]
    unmovable = -1
    for path, name, setting in _names(document, ()):
        found = _numbers(name)
        for match in found:
            # Layers are alike even if they name different experts.
            rest = re.sub(r"experts\.\d+", "experts", name[: match.start(1)] + name[match.end(1) :])
            treatment = (path, rest, json.dumps(setting))
            for layer in _matched(match[1], _is_regex(name), count):
                if layer < count:
                    treatments[layer].add(treatment)
        if _is_regex(name) and not _OTHER_STACK.search(name):
            # Numbers in a pattern of any other form stay right if no layer up to them moves.
            unread = re.search(f"{_STACK}(.*)", _IN_REGEX.sub(lambda m: "" if _is_quick(m) else m[0], name))
            numbers = re.findall(r"(?<![A-Za-z_\d])\d{1,4}", unread[1].replace("0-9", "")) if unread else []
            unmovable = max([unmovable, *(int(n) + 1 for n in numbers)])

    def rewrite(kept: list[int]) -> None:
        new = _rewritten(document, kept, count)
        document.clear()
        document.update(new)

    return LayerPattern([frozenset(each) for each in treatments], rewrite, needed=range(unmovable + 1))


def _names(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str, Any]]:
    if isinstance(node, dict):
        for key, inner in node.items():
            yield path, key, inner
            if not _numbers(key):
                yield from _names(inner, (*path, key))
    elif isinstance(node, list):
        for inner in node:
            yield from _names(inner, path)
    elif isinstance(node, str):
        yield path, node, None


def _is_regex(name: str) -> bool:
    return name.startswith(("re:", "+:", "-:", ".*")) or any(mark in name for mark in "\\[(")


def _is_quick(match: re.Match[str]) -> bool:
    return sum(match[1].count(mark) for mark in "*+?{") <= 16


def _numbers(name: str) -> list[re.Match[str]]:
    if _is_regex(name):
        found = [match for match in _IN_REGEX.finditer(name) if _is_quick(match)]
    else:
        found = [match] if (match := _PLAIN.search(name)) else []
    return [match for match in found if not _OTHER_STACK.search(name[: match.start()].rpartition("|")[2])]


@functools.lru_cache(maxsize=4096)
def _matched(number: str, regex: bool, count: int) -> tuple[int, ...]:
    """Layers past `count` are those of multi-token prediction."""
    if number.isdigit():
        return (int(number),)
    try:
        pattern = re.compile(number if regex else number.replace("*", r"\d*"))
    except re.error:
        return ()
    return tuple(layer for layer in range(count + 4) if pattern.fullmatch(str(layer)))


def _rewritten(node: Any, kept: list[int], count: int) -> Any:
    if isinstance(node, dict):
        return {
            name: _rewritten(inner, kept, count)
            for key, inner in node.items()
            for name in _renamed(key, kept, count)
        }
    if isinstance(node, list):
        return [
            new
            for inner in node
            for new in (
                _renamed(inner, kept, count) if isinstance(inner, str) else [_rewritten(inner, kept, count)]
            )
        ]
    return next(iter(_renamed(node, kept, count)), node) if isinstance(node, str) else node


def _renamed(name: str, kept: list[int], count: int) -> list[str]:
    regex = _is_regex(name)
    for match in reversed(_numbers(name)):
        old = _matched(match[1], regex, count)
        if len(old) == count + 4:
            continue
        new = [str(place) for place, layer in enumerate(kept) if layer in old]
        new += [str(layer - count + len(kept)) for layer in old if layer >= count]
        before, after = name[: match.start(1)], name[match.end(1) :]
        if not regex:
            after = after if not match[1].endswith("*") else f"*{after}" if after else ".*"
            return [before + number + after for number in new]
        # No layer has the number that stands for an empty choice.
        name = before + (new[0] if len(new) == 1 else f"(?:{'|'.join(new) or 9999})") + after
    return [name]

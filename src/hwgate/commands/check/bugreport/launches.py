"""The ways in which a report starts vLLM: a command, a container, a Python call, or flags on their own."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from hwgate.commands.check.bugreport import allowed, containers, naming, python_text, shell, variables
from hwgate.commands.check.bugreport.assignments import Assignments
from hwgate.core import flags
from hwgate.core.words import plural
from hwgate.system.redaction import is_secret

MAX_LAUNCHES = 100
_CALL = re.compile(r"(?<!class )\b(?:LLM|(?:Async)?EngineArgs)\(")
_LONE_FLAGS = re.compile(r"^[ \t`]{0,80}+(?=(--[a-z][\w-]{1,80}))", re.MULTILINE)
_COMMENTED = re.compile(r"(?<!\S)#|^\s*(?://|REM )")
_HOLE = re.compile(r"\$|^\.\.\.|^\u2026|^[<`\[]|\{\{")
"""Stands for something that the report does not show."""


@dataclass(frozen=True)
class Launch:
    span: range
    """Its place in the text, with the variables that are set on it."""
    model: str | None
    options: tuple[tuple[str, Any], ...]
    """Each flag with its words as a tuple or, from Python, its value."""
    env: dict[str, str] = field(default_factory=dict)
    """The variables that are set on the command itself."""
    image: str | None = None
    name: str | None = None
    """That of its container or service."""
    left_out: tuple[str, ...] = ()
    """What to call each part of the command that is neither the model nor an option."""
    remark: str = ""
    """The words that belong to no flag. In a sentence they may say how the command ended."""
    partial: bool = False
    """Some of its arguments are in a file or a variable that the report does not show."""
    commented: bool = False


def find(text: str) -> list[Launch]:
    names = Assignments(text)
    found = [*_commands(text, names), *calls(text, _CALL, names)] or list(_lone_flags(text, names))
    return sorted(found, key=lambda launch: launch.span.start)


def calls(text: str, pattern: re.Pattern[str], names: Assignments | None) -> Iterator[Launch]:
    end = 0
    for anchor in itertools.islice(pattern.finditer(text), MAX_LAUNCHES):
        if (start := anchor.start()) < end:
            continue
        commented = bool(_COMMENTED.search(text[_line_start(text, start) : start]))
        found, stop = python_text.arguments(
            text, anchor.end(), python_text.Scope(names, start) if names else None
        )
        launch = from_arguments(found, range(start, stop))
        if launch.model or launch.options:
            # A call that is never closed must not hide the ones after it.
            closed = text[stop - 1] in ")}" and not commented
            end = stop if closed else anchor.end()
            yield replace(launch, span=range(start, end), commented=commented)


def from_arguments(found: dict[str, Any], span: range) -> Launch:
    given = {flags.of_argument(name): value for name, value in found.items() if name != python_text.UNNAMED}
    model = next((given[name] for name in allowed.MODEL if isinstance(given.get(name), str)), None)
    options = tuple(option for option in given.items() if option[0] not in allowed.MODEL)
    unread = any(value is python_text.UNREAD for name, value in given.items() if allowed.is_known(name))
    left_out = ("arguments whose names are not shown",) * (python_text.UNNAMED in found)
    return Launch(span, model, options, left_out=left_out, partial=bool(unread or left_out or not model))


def _commands(text: str, names: Assignments) -> Iterator[Launch]:
    anchors = [
        anchor
        for pattern in (shell.LAUNCHER, containers.RUN)
        for anchor in itertools.islice(pattern.finditer(text), MAX_LAUNCHES)
    ]
    floor = 0
    outer: tuple[range, containers.Container | None] = (range(0), None)
    for anchor in sorted(anchors, key=lambda found: found.start()):
        start = _line_start(text, anchor.start())
        commented = bool(_COMMENTED.search(text[start : anchor.start()]))
        start = max(start, min(floor, anchor.start()))
        inside = shell.enclosure(text, start, anchor.start())
        if inside and text[inside.start - 1] == "`":
            start = inside.start
        words, end = shell.split(
            text, anchor.end(), inside.stop if inside else None, wraps=anchor.re is containers.RUN
        )
        container = outer[1] if anchor.start() in outer[0] else None
        start = outer[0].start if container else start
        env = variables.set_in(text[start : anchor.start()]) | (container.env if container else {})
        words = names.expand(words, anchor.start(), env)
        if anchor.re is containers.RUN:
            container = containers.parse(words)
            outer = range(start, end), container
            if not container or shell.LAUNCHER.search(text, anchor.end(), end):
                continue
            words, env = container.words, env | container.env
            if "vllm" not in container.image.lower() and not any(map(allowed.is_known, words)):
                continue
        if launch := _from_words(words, range(start, end), shell.flags_after(text, end)):
            floor = end + bool(inside)
            if container:
                left_out = launch.left_out + container.left_out
                launch = replace(launch, image=container.image, name=container.name, left_out=left_out)
            env = {name: " ".join(names.expand([value], start, {})) for name, value in env.items()}
            yield replace(launch, env=env, commented=commented)


def _lone_flags(text: str, names: Assignments) -> Iterator[Launch]:
    end = 0
    for found in itertools.islice(_LONE_FLAGS.finditer(text), 10 * MAX_LAUNCHES):
        if found.start() >= end:
            inside = shell.enclosure(text, found.start(), found.end())
            words, end = shell.split(text, found.end(), inside.stop if inside else None)
            span, outside = range(found.start(), end), shell.flags_after(text, end)
            launch = _from_words(names.expand(words, found.end(), {}), span, outside)
            if launch and any(map(allowed.is_known, words)):
                yield replace(launch, partial=launch.partial or not launch.model)


def _line_start(text: str, position: int) -> int:
    floor = max(0, position - shell.MAX_COMMAND)
    return max(floor, text.rfind("\n", floor, position) + 1)


def _from_words(words: list[str], span: range, outside: list[str]) -> Launch | None:
    given = flags.options([allowed.respelled(word) for word in _with_secrets_attached(words)])
    leading = given.pop(0)[1] if given and not given[0][0] else ()
    # Otherwise it is a sentence about `vllm serve`.
    if not (leading and _is_model(leading[0])) and (len(leading) > 1 or not given):
        return None
    options = [(name, values[: allowed.count_taken(name, values)]) for name, values in given]
    strays = [("the model", leading[1:])]
    strays += [(allowed.shown(n), values[allowed.count_taken(n, values) :]) for n, values in given]
    models = [
        *(values[0] for name, values in options[::-1] if name in allowed.MODEL and values),
        *leading[:1],
    ]
    if not models:
        models = [word for _, extra in strays for word in extra if _is_model(word)][:1]
        strays = [(name, tuple(word for word in extra if word not in models)) for name, extra in strays]
    left_out = [_strays_called(name, extra) for name, extra in strays if extra]
    left_out += ["a second model"] * (len(set(models)) > 1)
    left_out += [name for name, values in options if name in allowed.MODEL and not values]
    # An unpaired quote or an early end must not hide a flag.
    quoted = [flag for word in words for flag in shell.flags_in(word)[word.startswith("-") :]]
    left_out += [
        f"{allowed.shown(flags.options([allowed.respelled(flag)])[0][0])} ({place})"
        for place, found in (("inside another value", quoted), ("outside the command", outside))
        for flag in found
        if allowed.is_known(flag)
    ]
    remark = [word for _, extra in strays for word in extra]
    used = [word for name, values in options if allowed.is_known(name) for word in values]
    return Launch(
        span,
        models[0] if models else None,
        tuple(option for option in options if option[0] not in allowed.MODEL),
        left_out=tuple(left_out),
        remark=" ".join(remark),
        partial=any(name == "--config" for name, _ in given) or any(map(is_hole, (*models, *used, *remark))),
    )


def is_hole(word: str) -> bool:
    return bool(_HOLE.search(word)) and not re.fullmatch(r"\[[0-9, ]*\]|\[\".*", word)


def _with_secrets_attached(words: list[str]) -> list[str]:
    """A key may begin with a dash, and would then be listed as a flag."""
    found: list[str] = []
    for word in words:
        after_secret = found and re.fullmatch(r"--[\w-]+", found[-1]) and is_secret(found[-1])
        if after_secret and not word.startswith("--") and not allowed.is_known(word):
            found[-1] += f"={word}"
        else:
            found.append(word)
    return found


def _is_model(word: str) -> bool:
    return bool(re.search(r"[/\\$]|^<|^[A-Za-z][\w.]*-[\w.-]*[0-9]", word) or naming.hub_id(word))


def _strays_called(flag: str, words: tuple[str, ...]) -> str:
    """Any word could be a credential, so only a variable's name is shown."""
    if len(words) == 1 and re.fullmatch(r"\$\{?[A-Z_]{1,40}(\[@\])?\}?|\$@|\.\.\.", words[0]):
        return words[0]
    return f"{plural(len(words), 'word')} after {flag}"

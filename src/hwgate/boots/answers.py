"""Saved results as answers to cells, which `diff` compares and `matrix --from` shows again."""

import functools
from dataclasses import replace
from pathlib import Path

from hwgate.boots.cells import device_spec
from hwgate.boots.saved import Saved, damaged, read_saved
from hwgate.core import flags
from hwgate.core.request import DEPTHS
from hwgate.core.result import TIERS, Result
from hwgate.errors import InputError


def identity(result: Result) -> tuple[object, ...]:
    """Equal for two answers to one question, whatever the order and spelling of the flags."""
    return (*subject(result), result.whole, result.every_rank)


def subject(result: Result) -> tuple[object, ...]:
    """The same, and also for a whole model and its reduced form."""
    if result.case and not result.model:
        return (result.case, result.tier, result.mode)
    options = _options(tuple(result.flags))
    cell = (result.model or "", device_spec(result), options, result.depth or "boot", result.driver)
    # Two deployments may differ only in their variables.
    return (*cell, result.deployment, result.with_values)


@functools.lru_cache(maxsize=1024)
def _options(given: tuple[str, ...]) -> tuple[flags.Option, ...]:
    return tuple(sorted(dict(flags.options(given)).items()))


def read_answers(path: Path) -> Saved:
    """The file, with one result for each cell."""
    saved = read_saved(path)
    results: dict[tuple[object, ...], Result] = {}
    for number, result in enumerate(saved.results, 1):
        if fault := _fault(result):
            raise damaged(saved.source, f"result {number} {fault}")
        if (first := results.setdefault(identity(result), result)).engine != result.engine:
            raise InputError(
                f"{path} answers one cell for both {first.engine[:40]!r} and {result.engine[:40]!r}. "
                "Save a run with a single --engine."
            )
        if first.verdict != result.verdict:
            raise InputError(f"{path} has two verdicts for the cell of result {number}. Save a single run.")
    return replace(saved, results=list(results.values()))


def _fault(result: Result) -> str | None:
    if result.tier not in TIERS or result.depth not in (None, *DEPTHS):
        return f"has an unknown `tier` or `depth` ({result.tier!r:.40}, {result.depth!r:.40})"
    if result.with_values and (result.tier, result.depth) != ("emulated", "boot"):
        return "has `with_values`, and is no boot on an emulated GPU"
    if not all(isinstance(name, str | None) for name in result.selected.values()):
        return "has a kernel in `selected` that is not text"
    return None if result.model or result.case else "names neither a model nor a case"

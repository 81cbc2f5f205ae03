"""Looks for flags with which a failed workload starts. Only what was seen to start is offered."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hwgate.boots.asker import Asker
from hwgate.commands.backends import BACKEND_FLAGS
from hwgate.core import flags
from hwgate.core.boot_spec import CHUNKED_PREFILL, PREFIX_HIT
from hwgate.core.request import Request
from hwgate.core.result import Result, Verdict

ENOUGH = 2
MOST_BOOTS = 6
_POINTS_AT = {
    "--kv-cache-dtype": r"kv.?cache|turboquant|cache dtype",
    "--moe-backend": r"moe|expert",
    "--linear-backend": r"linear|scaled_mm|gemm|marlin|quantization",
    "--attention-backend": r"attention|attn|flashinfer|mla",
    "--dtype": r"bfloat16|bf16|float16",
}
_AVOIDS = {
    CHUNKED_PREFILL: ("--no-enable-chunked-prefill", "--no-enable-prefix-caching"),
    PREFIX_HIT: ("--no-enable-prefix-caching",),
}
# These need no run-time build, so they are tried first.
_PREBUILT = re.compile(r"auto|marlin|triton|flash_attn|float16", re.IGNORECASE)


def suggest(asker: Asker, request: Request, failed: Result) -> list[dict[str, Any]]:
    trials = {
        change: replace(request, flags=(*flags.without(request.flags, change[0]), *change))
        for change in _changes(request.flags, failed, asker.choices())
    }
    selecting = [
        replace(trial, depth="select", whole=False, every_rank=False, values=False)
        for trial in trials.values()
    ]
    selections = asker.ask(selecting, controls=False)
    # Many values lead to the same kernels, and one boot answers for them all.
    distinct: dict[str, tuple[str, ...]] = {repr(failed.selected): ()} if failed.late else {}
    for change, seen in zip(trials, selections, strict=True):
        if seen.verdict is Verdict.SELECTED:
            distinct.setdefault(
                repr(seen.selected if change[0] in BACKEND_FLAGS.values() else change), change
            )
    found: list[dict[str, Any]] = []
    left = [change for change in distinct.values() if change][:MOST_BOOTS]
    while left and not found:
        now, left = left[:ENOUGH], left[ENOUGH:]
        boots = asker.ask([replace(trials[c], depth="boot") for c in now], controls=False)
        found += [
            {"flags": list(change), "selected": seen.selected, "command": seen.command}
            for change, seen in zip(now, boots, strict=True)
            if seen.verdict is Verdict.STARTS
        ]
    return found


def _changes(
    given: Sequence[str], failed: Result, listed: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, ...]]:
    """The flags that the error points at come first."""
    values: dict[str, Sequence[str]] = {
        flag: listed.get(flag, ())
        for role, flag in BACKEND_FLAGS.items()
        if role in failed.selected or role == "attention" or not failed.late
    }
    if flags.value(given, "--kv-cache-dtype") not in (None, "auto") or not failed.late:
        values["--kv-cache-dtype"] = ("auto", "fp8")
    values["--dtype"] = ("float16", "bfloat16")
    if avoiding := _AVOIDS.get(failed.request or ""):
        yield avoiding
    evidence = f"{failed.signature} {failed.raised_in}"
    blamed = [flag for flag in _POINTS_AT if re.search(_POINTS_AT[flag], evidence, re.IGNORECASE)]
    blamed.sort(key=lambda flag: not flags.has(given, flag))
    for flag in dict.fromkeys([*blamed, *filter(lambda flag: flags.has(given, flag), values), *values]):
        for value in sorted(values.get(flag, ()), key=lambda value: not _PREBUILT.search(value)):
            if value != (flags.value(given, flag) or "auto") and value != "CUSTOM":
                yield flag, value
    if failed.stage == "compile" and not flags.has(given, "--enforce-eager"):
        yield ("--enforce-eager",)

"""Looks for flags with which a deployment fits. The figures choose what to boot; only a boot is believed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from hwgate.boots.asker import Asker
from hwgate.boots.cells import EAGER
from hwgate.commands.check.suggest import suggest
from hwgate.core import flags, parallel
from hwgate.core.request import Request
from hwgate.core.result import FAILING, Memory, Result, Verdict
from hwgate.verdict import fit

CONTEXT, SHARE, FP8 = "--max-model-len", "--gpu-memory-utilization", ("--kv-cache-dtype", "fp8")
USUAL_SHARE, LARGEST_SHARE, ROOM_FOR_CACHE = 0.9, 0.97, 0.1
SHORTEST_CONTEXT = 1024
SMALL_STEPS = ("--max-num-batched-tokens", "512", "--max-num-seqs", "16")
Change = tuple[str, ...]


def suggest_smaller(asker: Asker, request: Request, failed: Result) -> list[dict[str, Any]]:
    """Flags for these GPUs, then the fewest GPUs that fit. Each comes with a fix for a gate that fails."""
    if not (memory := failed.memory):
        return []
    fix: Change = ()
    if memory["gates"] in FAILING:
        reduced = replace(request, whole=False)
        if not (fixes := suggest(asker, reduced, asker.ask([reduced])[0])):
            return []
        fix = tuple(fixes[0]["flags"])
    found = _on_these_gpus(asker, request, memory, fix) | _on_more_gpus(asker, request, memory, fix)
    return [
        {"flags": list(change), "selected": seen.selected, "command": seen.command, "memory": seen.memory}
        for change, seen in found.items()
        if seen.verdict is Verdict.STARTS and seen.memory
    ]


def _on_these_gpus(asker: Asker, request: Request, memory: Memory, fix: Change) -> dict[Change, Result]:
    """Each change alone, and if none is enough, all together."""
    if (memory["weights_bytes"] or 0) >= (memory["total_bytes"] or 0):
        return {}
    found = _try(asker, request, [(*change, *fix) for change in _alone(request.flags, memory)])
    if not any(seen.verdict is Verdict.STARTS for seen in found.values()):
        together = (*_larger_share(memory), EAGER, *SMALL_STEPS, *fix)
        found = _try(asker, request, [together])
        if shorter := _shorter_context(found[together].memory):
            found = _try(asker, request, [(*shorter, *together)])
    return found


def _on_more_gpus(asker: Asker, request: Request, memory: Memory, fix: Change) -> dict[Change, Result]:
    """Doubles the tensor-parallel size until it fits, or the stages where the shapes don't divide."""
    if memory["too_large"] == fit.SHARE:
        return {}
    ways = {kind: parallel.ways(request.flags, kind) for kind in ("tensor", "pipeline")}
    kind, weights = "tensor", memory["weights_bytes"] or 0
    # No split leaves a rank with less than an even share of the weights.
    room = memory["budget_bytes"] or memory["total_bytes"] or 0
    while True:
        more = ways | {kind: 2 * ways[kind]}
        sizes = {f"--{name}-parallel-size": size for name, size in more.items() if size > 1}
        change = (*(word for name, size in sizes.items() for word in (name, str(size))), *fix)
        trial = _changed(request, change)
        if asker.specs.too_many(trial):
            return {}
        if weights * request.ranks >= room * trial.ranks:
            ways = more
            continue
        (seen,) = asker.ask([trial], controls=False)
        if seen.verdict is Verdict.STARTS:
            return {change: seen}
        if seen.too_large:
            ways = more
        elif kind == "tensor":
            kind = "pipeline"
        else:
            return {}


def _try(asker: Asker, request: Request, changes: Sequence[Change]) -> dict[Change, Result]:
    trials = [_changed(request, change) for change in changes]
    return dict(zip(changes, asker.ask(trials, controls=False), strict=True))


def _changed(request: Request, change: Change) -> Request:
    names = [name for name, _ in flags.options(change)]
    changed = (*flags.without(request.flags, *names, *["--no-enforce-eager"] * (EAGER in names)), *change)
    return replace(request, flags=changed, every_rank=parallel.ranks(changed) > 1)


def _alone(given: Sequence[str], memory: Memory) -> Iterator[Change]:
    cache, total = memory["kv_cache_bytes"], memory["total_bytes"] or 0
    if shorter := _shorter_context(memory):
        yield shorter
    plain_cache = flags.value(given, FP8[0]) in (None, "auto", "float16", "bfloat16")
    if (
        memory["too_large"] == fit.CONTEXT
        and plain_cache
        and 2 * (cache or 0) >= (memory["context_bytes"] or 0)
    ):
        yield FP8
    if share := _other_share(memory):
        yield share
    if memory["too_large"] in (fit.BATCH, fit.PEAK):
        yield SMALL_STEPS[2:]
    # Graphs and the compiler take a few GiB at most.
    within_reach = (memory["short_bytes"] or 0) < max(total // 10, 4 << 30)
    if memory["too_large"] not in (fit.WEIGHTS, fit.SHARE) and within_reach and not flags.has(given, EAGER):
        yield (EAGER,)


def _shorter_context(memory: Memory | None) -> Change:
    """One that leaves the stated error to spare, if that is not most of the cache."""
    if not memory or memory["too_large"] != fit.CONTEXT:
        return ()
    kept = max(0.5, 1 - fit.ERROR * (memory["total_bytes"] or 0) / (memory["kv_cache_bytes"] or 1))
    length = int((memory["max_model_len"] or 0) * kept) // SHORTEST_CONTEXT * SHORTEST_CONTEXT
    return (CONTEXT, str(length)) if length else ()


def _other_share(memory: Memory) -> Change:
    if not (memory["budget_bytes"] and memory["total_bytes"]):
        return ()
    share, short = (
        size / memory["total_bytes"] for size in (memory["budget_bytes"], memory["short_bytes"] or 0)
    )
    if memory["too_large"] in (fit.SHARE, fit.PEAK):
        # What ran out lies outside the share.
        return SHARE, str(math.floor((share - short - fit.ERROR) * 100) / 100)
    if share + short > LARGEST_SHARE:
        return ()
    enough = share + short + fit.ERROR
    if memory["too_large"] != fit.CONTEXT:
        # The shortfall so far leaves nothing for the cache.
        enough = max(enough + ROOM_FOR_CACHE, USUAL_SHARE)
    return SHARE, str(min(math.ceil(enough * 100) / 100, LARGEST_SHARE))


def _larger_share(memory: Memory) -> Change:
    budget, total = memory["budget_bytes"], memory["total_bytes"] or 0
    return (SHARE, str(LARGEST_SHARE)) if budget and budget < LARGEST_SHARE * total else ()

"""Reads the record that a boot left. It is plain JSON, so it can be cached and judged again."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hwgate.core.result import RankReport, Verdict
from hwgate.emulator.trace import Trace
from hwgate.verdict.evidence import COMPILERS, Compiled, Evidence, Figures, NoCode, Raised
from hwgate.workload import Boot

Record = dict[str, Any]
"""`device`, `tier`, `altered`, `foreign_wheel`, `inputs`, `ending`, `signal`, `trace`, `events`.

A boot of several `ranks` also has each one's own among `traces`, and their events have a `rank`.
"""
Event = dict[str, Any]
_RANK_LOOPS = r"vllm/v1/(engine/core|executor/multiproc_executor)\.py"
OFFLINE = "kernels that FlashInfer downloads: NVIDIA's server was not reached, so others were chosen"
OTHER_BUILD = "what a build with code for this GPU would choose, as it may hold other kernels"
SHORTCUTS = {
    "uncalled": "FlashInfer's uncalled code",
    "unoptimised": "the register use of FlashInfer's kernels",
    "one_shape": "the workspace of other tile shapes",
    "first_candidate": "the autotuner's other candidates",
    "first_config": "the other configurations of Triton's autotuned kernels",
    "batch_sizes": "Humming's kernels for other batch sizes",
}
"""What each way of building faster leaves unchecked."""


def unstarted(device: str, tier: str, why: str) -> Record:
    """The record of a boot that left none."""
    facts = {"altered": [], "foreign_wheel": False, "inputs": {}, "trace": {}, "events": []}
    return {"device": device, "tier": tier, "ending": why, **facts}


def evidence_of(record: Record) -> Evidence:
    kinds = {event["kind"] for event in record["events"]}
    raised = raised_of(_failure(record))
    tokens, unbuilt = _last(record, "tokens").get("tokens"), next(_events(record, "unbuilt"), {})
    # Dummy weights are not logged as loaded until they have been processed too.
    processing = raised.passed_through(".*:process_weights_after_loading")
    traces = {rank: _own_trace(record, rank) for rank in _ranks(record)}
    faulted = (rank for rank, trace in traces.items() if trace.fatal or trace.stubs)
    return Evidence(
        device=record["device"],
        tier=record["tier"],
        stage=_stage(kinds, raised),
        loaded="loaded" in kinds or processing,
        served=bool(tokens and all(tokens)),
        stopped_at_select="selected_only" in kinds,
        stuck="stuck" in kinds,
        raised=raised,
        unknown_input=_last(record, "missing").get("feature"),
        quantized=_last(record, "configured").get("quantized", False),
        step_tokens=_last(record, "configured").get("step_tokens"),
        figures=_figures(record),
        stand_ins=tuple(event["what"] for event in _events(record, "stand_in")),
        built_unquantized="unquantized" in kinds,
        ranks=record.get("ranks", 1),
        failed_rank=next(faulted, _failure(record).get("rank")),
        trace=_trace(record),
        last_refusals=tuple(filter(None, (trace.last_refusal for trace in traces.values()))),
        gap=next(_events(record, "gap"), {}).get("what"),
        probed="probed" in kinds,
        other_target=_last(record, "other_target").get("what"),
        compiled=_compiled(record),
        kit_settings=tuple(_last(record, "changed").get("arguments", ())),
        altered=tuple(record["altered"]),
        unbuilt=unbuilt.get("name"),
        shortcuts=tuple(dict.fromkeys(event["what"] for event in _events(record, "shortcut"))),
        alternatives=tuple(map(tuple, _last(record, "alternatives").get("listed", ()))),
        ending=record["ending"],
        signal=record.get("signal"),
        foreign_wheel=record["foreign_wheel"],
        no_code=_no_code(record),
        offline=_offline(record) and not _last(record, "offline")["asked_for"],
        download_failed="download_failed" in kinds,
        missing_file=next(_events(record, "download_failed"), {}).get("file"),
        building=_last(record, "building").get("name"),
        build_failed=next(_events(record, "build_failed"), {}).get("name"),
    )


def raised_of(error: Event) -> Raised:
    facts = {name: error[name] for name in Raised.__dataclass_fields__ if name in error}
    listed: dict[str, Any] = {name: tuple(value) for name, value in facts.items() if isinstance(value, list)}
    return Raised(**facts | listed)


def describe(record: Record, seen: Evidence, verdict: Verdict) -> Boot:
    """What a person is shown of the boot."""
    trace, changed = seen.trace, _last(record, "changed")
    signature = _failure(record).get("signature")
    # Whichever call comes after an illegal access raises, so that error says nothing of the kernel.
    if trace.fatal and trace.fatal.reason == "illegal_address":
        signature = None
    if not signature and (trace.fatal or trace.stubs):
        signature = str(trace.fatal or f"empty kernel: {trace.stubs[0][:200]}")
    if not signature and trace.stall:
        signature = trace.stall.signature
    if seen.stuck:
        signature = "hang: the scheduler takes no request further"
    if failed := next(_events(record, "build_failed"), None):
        signature = failed["error"]
    files = [frame.partition(":")[0] for frame in seen.raised.frames]
    # The allocator frees its cache and tries again, so running out of memory is routine.
    refused = () if seen.raised else trace.refusals
    swallowed = [each for each in refused if each.reason != "out_of_memory" and each != trace.fatal]
    skipped = ", ".join(words for name, words in SHORTCUTS.items() if name in seen.shortcuts)
    mocked = ", ".join(sorted({event["what"] for event in _events(record, "mocked")}))
    return Boot(
        verdict,
        seen.device,
        seen.stage,
        signature=None if seen.unbuilt else signature,
        late=seen.loaded and verdict is not Verdict.STARTS,
        tokens=tuple(map(tuple, _last(record, "tokens").get("tokens", ()))),
        selected=_selected(record),
        changed={**changed.get("arguments", {}), **record["inputs"]},
        changes=changed.get("replaced", []),
        candidates=_candidates(record),
        left_out=[event["what"] for event in _events(record, "left_out")]
        + [f"what --full-builds adds ({skipped})"] * bool(skipped)
        + [OTHER_BUILD] * bool(seen.no_code)
        + [f"these calls, which were mocked: {mocked}"] * bool(mocked)
        + [OFFLINE] * (_offline(record) or seen.download_failed),
        request=_last(record, "request").get("what") if seen.raised or trace.stall or seen.stuck else None,
        failed_rank=seen.failed_rank,
        by_rank=[_report(record, rank) for rank in _ranks(record)],
        served=[event["what"] for event in _events(record, "served")],
        raised_in=next((file for file in reversed(files) if file.startswith("vllm/")), None),
        warnings=[f"the GPU refused a call, and the engine went on: {each}" for each in swallowed[:10]]
        + [f"an overrun, which a GPU lets pass as the memory is mapped: {it}" for it in trace.overruns[:10]],
    )


def _events(record: Record, kind: str) -> Iterator[Event]:
    return (event for event in record["events"] if event["kind"] == kind)


def _last(record: Record, kind: str) -> Event:
    return [{}, *_events(record, kind)][-1]


def _compiled(record: Record) -> Compiled | None:
    if not (kernels := list(_events(record, "compiled"))):
        return None
    largest = max(kernels, key=lambda kernel: kernel["shared"])
    return Compiled(
        len({each["name"] for each in kernels}), largest["shared"], largest["limit"], largest["by"]
    )


def _ranks(record: Record) -> list[int]:
    return sorted({event["rank"] for event in _events(record, "rank")})


def _of_rank(record: Record, rank: int) -> Record:
    """Without what only the other ranks did."""
    return record | {"events": [event for event in record["events"] if event.get("rank", rank) == rank]}


def _own_trace(record: Record, rank: int | None) -> Trace:
    return Trace.from_json(record.get("traces", {}).get(str(rank), record["trace"]))


def _trace(record: Record) -> Trace:
    """What happened just before an error is a matter of the failed rank alone."""
    own = _own_trace(record, _failure(record).get("rank"))
    whole = Trace.from_json(record["trace"])
    return replace(whole, guessed_last=own.guessed_last, last_refusal=own.last_refusal)


def _report(record: Record, rank: int) -> RankReport:
    own, stall = _of_rank(record, rank), Trace.from_json(record["trace"]).stall
    figures = _own_figures(own)
    errors = (e for e in _events(own, "error") if "rank" in e and raised_of(e).passed_through(_RANK_LOOPS))
    return RankReport(
        rank=rank,
        selected=_selected(own),
        launches=_own_trace(record, rank).launches,
        weights_bytes=figures.weights,
        kv_cache_bytes=figures.cache,
        error=next((error["signature"] for error in errors), None),
        stood_at=next((str(each) for each in stall.ranks if each.gpu == rank), None) if stall else None,
    )


def _figures(record: Record) -> Figures | None:
    if not _last(record, "memory"):
        return None
    failed = _failure(record).get("rank")
    each = {rank: _own_figures(_of_rank(record, rank)) for rank in _ranks(record) or [0]}
    # A rank that failed before its cache was planned is the one that the figures must explain.
    if failed in each and not any(figures.needed for figures in each.values()):
        return each[failed]
    return min(each.values(), key=_room)


def _room(figures: Figures) -> tuple[int, float]:
    """The least is the tightest. Stages of a pipeline need different amounts for one request."""
    if figures.cache is None:
        return 2, -(figures.weights or 0)
    return (0, figures.cache / figures.needed) if figures.needed else (1, figures.cache)


def _own_figures(record: Record) -> Figures:
    """A later figure replaces an earlier one, as when the engine sizes its cache again after the warm-up."""
    events = [event for event in record["events"] if event["kind"] in ("memory", "capacity")]
    return Figures(
        **{name: v for event in events for name, v in event.items() if name not in ("kind", "rank")}
    )


def _no_code(record: Record) -> NoCode | None:
    event = _last(record, "no_code")
    return NoCode(tuple(event["built_for"]), event["host"], event["asked"]) if event else None


def _offline(record: Record) -> bool:
    """vLLM asks for the server on every GPU, and has a use for it from Hopper on."""
    return bool(_last(record, "offline")) and not record["device"].startswith(("sm7", "sm8"))


def _failure(record: Record) -> Event:
    """The error that ended the boot. The engine also logs errors that it carries on from."""
    errors = list(_events(record, "error"))
    stalled = record["trace"].get("stall")
    if all(error["logged"] for error in errors) and not stalled:
        return {}
    # Of several ranks, the first to fail brings down the others.
    if "ranks" in record or stalled:
        return next((e for e in errors if not e["logged"] or raised_of(e).passed_through(_RANK_LOOPS)), {})
    # A core in a process of its own logs the real error. The front end only learns that the core died.
    in_core = [e for e in errors if e["logged"] and raised_of(e).passed_through("vllm/v1/engine/core.py")]
    return (in_core or [error for error in errors if not error["logged"]])[-1]


def _selected(record: Record) -> dict[str, str]:
    """The built model's own layers, or the log where the model was not built or not seen."""
    logged: dict[str, list[str]] = {}
    for event in _events(record, "selected"):
        logged.setdefault(event["role"], []).append(event["name"])
    # A draft model is built second. The stages of a pipeline may each have only some of the layers.
    built = {event.get("rank", 0): event["selected"] for event in reversed(list(_events(record, "built")))}
    roles: dict[str, list[str]] = {} if built else logged
    for role, names in (pair for _, selected in sorted(built.items()) for pair in selected.items()):
        roles.setdefault(role, []).extend(names)
    return {role: ", ".join(dict.fromkeys(names)) for role, names in sorted(roles.items())}


def _candidates(record: Record) -> list[dict[str, Any]]:
    """A kernel is asked several questions, and its first refusal stands."""
    reasons: dict[tuple[str, str], str | None] = {}
    for event in _events(record, "candidate"):
        key = event["role"], event["name"]
        reasons[key] = reasons.get(key) or event["reason"]
    return [{"role": role, "name": name, "reason": reason} for (role, name), reason in reasons.items()]


def _stage(kinds: set[str], raised: Raised) -> str:
    if "booted" in kinds:
        return "generate"
    if "imported" not in kinds:
        return "import"
    if raised.passed_through(COMPILERS):
        return "compile"
    if raised.passed_through(".*:initialize_model$") or "selected_only" in kinds:
        return "select"
    if raised.passed_through(".*:load_model$"):
        return "load"
    return "warmup" if "loaded" in kinds else "load" if "built" in kinds else "config"

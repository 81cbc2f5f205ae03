"""The one way from boots to verdicts: boot, boot again while that can help, then apply the rules."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hwgate.core.boot_spec import ONE_GPU, BootSpec
from hwgate.core.result import FAILING, PASSING, Verdict
from hwgate.verdict import controls, reading, retries, rules, values
from hwgate.verdict.evidence import Evidence, Showed
from hwgate.verdict.reading import Record
from hwgate.workload import Boot

FORMAT = 1
Findings = dict[str, Any]
"""`format`, the record of a `boot`, and the records of its `controls` by name.

If other backends stood in, `substituted` has their `words` and those boots' own `findings`.
"""
Booter = Callable[[list[BootSpec]], list[Record]]
"""Runs one round of boots."""


def alone(record: Record) -> Findings:
    return {"format": FORMAT, "boot": record, "controls": {}}


def investigate(
    boots: Sequence[tuple[BootSpec, Findings]],
    boot: Booter,
    first: str | None = None,
    *,
    with_controls: bool = True,
    confirm: bool = False,
) -> list[BootSpec]:
    """Completes each of the findings. Returns for each the boot that its verdict is about."""
    specs = _replace(boots, boot)
    judged = [(spec, findings) for spec, (_, findings) in zip(specs, boots, strict=True)]
    if with_controls:
        stood_in = _substitute(judged, boot)
        add_controls([*judged, *stood_in.values()], boot, first, confirm=confirm)
        for place, (spec, findings) in stood_in.items():
            specs[place] = spec if judge(findings).verdict in FAILING else specs[place]
    return specs


def _replace(boots: Sequence[tuple[BootSpec, Findings]], boot: Booter) -> list[BootSpec]:
    specs = [spec for spec, _ in boots]
    while wanted := {
        place: other
        for place, (_, findings) in enumerate(boots)
        if (other := retries.replacement(specs[place], evidence_of(findings)))
    }:
        for (place, other), record in zip(wanted.items(), boot(list(wanted.values())), strict=True):
            if specs[place].real_sampler and not other.real_sampler:
                note = {"kind": "left_out", "what": "FlashInfer's sampler, which could not be built"}
                record = record | {"events": [*record["events"], note]}
            specs[place], boots[place][1]["boot"] = other, record
    return specs


def _substitute(
    boots: Sequence[tuple[BootSpec, Findings]], boot: Booter
) -> dict[int, tuple[BootSpec, Findings]]:
    """Where a role's kernels could not be had, looks for a fault in the other roles.

    One backend can break another role, so a failure is kept only if no choice of backends starts.
    """
    queues: dict[int, list[tuple[retries.Substitute, ...]]] = {
        place: [(each,) for each in retries.substitutes(evidence_of(findings))]
        for place, (_, findings) in enumerate(boots)
        if "substituted" not in findings
    }
    found: dict[int, tuple[BootSpec, Findings]] = {}
    while tried := {place: queue.pop(0) for place, queue in queues.items() if queue}:
        specs = [
            functools.reduce(
                lambda spec, each: each.of(spec), chosen, replace(boots[place][0], real_sampler=False)
            )
            for place, chosen in tried.items()
        ]
        others = list(zip(specs, map(alone, boot(specs)), strict=True))
        for (place, chosen), spec, (_, findings) in zip(
            tried.items(), _replace(others, boot), others, strict=True
        ):
            seen, replaced = evidence_of(findings), {each.role for each in chosen}
            starts = rules.decide(seen)[0].verdict in PASSING
            if starts or (place not in found and retries.fails_elsewhere(seen, replaced)):
                found[place] = spec, findings
                boots[place][1]["substituted"] = {"words": " ".join(map(str, chosen)), "findings": findings}
            further = [(*chosen, each) for each in retries.substitutes(seen) if each.role not in replaced]
            queues[place] = [] if starts else further + queues[place]
    return found


def add_controls(
    failed: Sequence[tuple[BootSpec, Findings]],
    boot: Booter,
    first: str | None = None,
    *,
    confirm: bool = False,
) -> None:
    """Adds to each of the findings the controls that its verdict needs.

    With `confirm`, a kernel's own check gets a control too. It adds to a bug report and changes no verdict.
    """
    # These boots are smaller than the failed one, and need no kernels for another kind of GPU.
    quickest = [controls.NO_SPECULATION, *[ONE_GPU] * any(spec.ranks > 1 for spec, _ in failed)]
    for name in filter(None, (first, *quickest, *controls.GPUS, *controls.PLAINER)):
        control = controls.named(name)
        wanted = [
            (other, findings)
            for spec, findings in failed
            if wants_control(findings, confirm=confirm) and control.name not in findings["controls"]
            if (other := control.of(spec, evidence_of(findings)))
        ]
        for (_, findings), record in zip(wanted, boot([other for other, _ in wanted]), strict=True):
            findings["controls"][control.name] = record


def wants_control(findings: Findings, *, confirm: bool = False) -> bool:
    seen = evidence_of(findings)
    wanting = (*rules.WANTS_CONTROL, *["kernel-check"] * confirm)
    return rules.decide(seen)[0].name in wanting and not rules.explaining_control(seen)


def judge(findings: Findings) -> Boot:
    if findings["boot"].get("values"):
        return values.judge(findings["boot"])
    boot = _judge_one(findings)
    if not (substituted := findings.get("substituted")):
        return boot
    other, words = _judge_one(substituted["findings"]), substituted["words"]
    if other.verdict in FAILING:
        change = f"{words} stood in for kernels that could not be had, and the failure lies elsewhere"
        return replace(other, changes=[*other.changes, change])
    return (
        replace(boot, reason=f"{boot.reason}; with {words}, it starts") if other.verdict in PASSING else boot
    )


def starts_with_substitute(findings: Findings) -> bool:
    return "substituted" in findings and _judge_one(findings["substituted"]["findings"]).verdict in PASSING


def _judge_one(findings: Findings) -> Boot:
    seen = evidence_of(findings)
    rule, reason = rules.decide(seen)
    control = rules.explaining_control(seen) if rule.verdict is Verdict.CRASHES else None
    boot = reading.describe(findings["boot"], seen, rule.verdict)
    if rule.finds_error:
        boot = replace(boot, signature=str(rule.applies(seen)), raised_in=None)
    if rule.name in rules.WANTS_CONTROL and rule.verdict not in FAILING and (unbuilt := _unbuilt(findings)):
        reason = f"{reason}; the control {unbuilt} needs a run-time build, so leave out --no-builds"
    stage = "config" if rule.verdict is Verdict.SKIPPED else boot.stage
    return replace(
        boot, stage=stage, rule=rule.name, reason=reason, control=control.name if control else None
    )


def _unbuilt(findings: Findings) -> str | None:
    stopped = (name for name, record in findings["controls"].items() if reading.evidence_of(record).unbuilt)
    return next(filter(controls.could_build, stopped), None)


def evidence_of(findings: Findings) -> Evidence:
    if findings["format"] != FORMAT:
        raise ValueError(f"its format is not {FORMAT}")
    seen = reading.evidence_of(findings["boot"])
    others = {name: reading.evidence_of(record) for name, record in findings["controls"].items()}
    shown = {name: showed(other, seen) for name, other in others.items()}
    survived = (other.trace.guesses for name, other in others.items() if shown[name] is Showed.STARTS)
    return replace(seen, controls=shown, survived=frozenset().union(*survived))


def showed(control: Evidence, failed: Evidence) -> Showed:
    rule = rules.decide(control)[0]
    if rule.verdict in PASSING:
        return Showed.STARTS
    # Sharing the failure only ever weakens a verdict, so it counts even if the control got none.
    if control.raised and control.raised.identity == failed.raised.identity:
        return Showed.SAME_FAILURE
    return Showed.OTHER_FAILURE if rule.verdict in FAILING else Showed.NOTHING

"""Judges a values boot: whether the engine's logits are as near the reference as rounding allows.

An error is the distance between two vectors over the length of the reference's, so 0 is equal and about 1.4
is unrelated. The yardstick is the reference's own error when it is rounded as the format rounds.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from hwgate.core.result import NO_VALUES, WRONG_VALUES, RequestValues, Result, Values, Verdict
from hwgate.verdict import reading, rules
from hwgate.verdict.reading import Record
from hwgate.workload import Boot

TYPICAL_MARGIN = 2.5
"""Kernels round in more places than the reference does, and in another order."""
WORST_MARGIN = 4.0
"""The largest of some hundred errors varies much more than their median."""
BLIND = 1.0
"""Logits that are all zero have this error, so a tolerance that reaches it would pass anything."""
LONGEST_NAME = 120
"""A mangled kernel's runs to thousands of characters."""
STILL_UNSEEN = "speed, and races between threads"
Started = TypeVar("Started", Result, Boot)


@dataclass(frozen=True)
class Errors:
    """Of the logits, or of one layer's output, over the positions of one kind of request."""

    request: str
    positions: int
    typical: float
    """The median."""
    worst: float
    rounding_typical: float
    rounding_worst: float
    """Over all requests, since the largest of a few says little."""
    not_finite: int = 0
    """Positions with a NaN or an infinity, which the other figures leave out."""
    layer: str | None = None

    @property
    def tolerance(self) -> float:
        return TYPICAL_MARGIN * self.rounding_typical

    @property
    def worst_tolerance(self) -> float:
        return WORST_MARGIN * self.rounding_worst

    @property
    def departure(self) -> str | None:
        """In words, if rounding does not explain these errors."""
        if self.not_finite:
            return f"{self.not_finite} of {self.positions} positions hold a NaN or an infinity"
        if self.typical > self.tolerance:
            return f"the median error is {self.typical:.3g}, and rounding explains {self.tolerance:.3g}"
        if self.worst > self.worst_tolerance:
            return f"the largest error is {self.worst:.3g}, and rounding explains {self.worst_tolerance:.3g}"
        return None


def first_departing(measured: Iterable[Errors]) -> Errors | None:
    return next((each for each in measured if each.departure), None)


def judge(record: Record) -> Boot:
    """The values boot alone. It never crashes and is never rejected, since its model is the kit's."""
    seen = reading.evidence_of(record)
    boot = replace(reading.describe(record, seen, Verdict.INCONCLUSIVE), warnings=[])
    events = {event["kind"]: event for event in record["events"]}
    if not (compared := events.get("compared")):
        if "not_compared" in events:
            return replace(boot, rule="values-unsupported", reason=events["not_compared"]["reason"])
        rule, why = rules.decide(seen)
        cause = why if not seen.raised or seen.trace.fatal or rule.finds_error else None
        reason = f"the kit's small model did not run: {cause or boot.signature or 'see the log'}"
        return replace(boot, rule="values-not-run", reason=reason)
    logits = [Errors(**each) for each in compared["logits"]]
    wrong, layer = first_departing(logits), first_departing(Errors(**each) for each in compared["layers"])
    boot = replace(boot, signature=None, request=None, raised_in=None, values=_values(compared, logits, None))
    if doubt := _doubt(compared, bool(wrong)):
        return replace(boot, rule=doubt[0], reason=doubt[1])
    if wrong:
        where = f", first in {layer.layer}" if layer else ""
        return replace(
            boot,
            verdict=Verdict.WRONG,
            rule="values-depart",
            signature=f"{WRONG_VALUES}: the logits depart from the reference{where}",
            reason="; ".join(filter(None, [f"in {wrong.request}, {wrong.departure}", compared["no_layer"]])),
            request=wrong.request,
            values=_values(compared, logits, layer),
        )
    if count := compared["missampled"]:
        signature = f"{WRONG_VALUES}: greedy sampling did not take the likeliest token"
        reason = f"at {count} positions, by the engine's own logits"
        return replace(boot, verdict=Verdict.WRONG, rule="values-sampled", signature=signature, reason=reason)
    if max(each.tolerance for each in logits) >= BLIND:
        reason = "this format's own rounding moves the small model's logits too far to tell right from wrong"
        return replace(boot, rule="values-coarse", reason=reason)
    return replace(boot, verdict=Verdict.STARTS, rule="values-agree", late=False)


def joined(started: Started, judged: Boot) -> Started:
    """An ordinary boot that started, with the verdict of its values boot."""
    if judged.values and (moved := _other_kernels(started.selected, judged.selected)):
        reason = f"the small model selected other kernels than the real one ({moved})"
        judged = replace(
            judged, verdict=Verdict.INCONCLUSIVE, rule="values-other-kernels", reason=reason, signature=None
        )
    names = ("verdict", "rule", "reason", "signature", "request", "raised_in", "late", "values")
    taken = {name: getattr(judged, name) for name in names}
    taken["changes"] = [*started.changes, *(f"for --values, {change}" for change in judged.changes)]
    field = "not_checked" if isinstance(started, Result) else "left_out"
    before: list[str] = getattr(started, field)
    taken[field] = [STILL_UNSEEN if what == NO_VALUES and judged.values else what for what in before]
    taken[field] += [f"the values of {what}" for what in judged.left_out if what not in before]
    return replace(started, **taken)


def _other_kernels(real: Mapping[str, str], small: Mapping[str, str]) -> str:
    differing = [
        f"{role}: {small.get(role, 'none')} for {names}"
        for role, names in real.items()
        if not set(names.split(", ")) <= set(small.get(role, "").split(", "))
    ]
    return "; ".join(differing)


def _doubt(compared: Mapping[str, Any], departs: bool) -> tuple[str, str] | None:
    """A rule and its reason, if the errors say nothing of the engine."""
    if gap := compared["emulator_gap"]:
        return "values-unknown", gap
    if place := compared["unknown_read"]:
        if missing := [each[:LONGEST_NAME] for each in compared["operators"]["uncomputed"]]:
            return "values-unknown", f"the logits are unknown: no implementation of {', '.join(missing[:5])}"
        return "values-unknown", f"the logits are unknown: the engine read an uncomputed value at {place}"
    if departs and (layers := compared["misquantized"]):
        return "values-checkpoint", f"the kit and the engine disagree on whether {layers[0]} is quantized"
    return None


def _values(compared: Mapping[str, Any], logits: list[Errors], layer: Errors | None) -> Values:
    known = not compared["unknown_read"]
    requests = [
        RequestValues(
            request=each.request,
            positions=each.positions,
            error=None if each.not_finite else each.typical,
            tolerance=each.tolerance,
            worst_error=None if each.not_finite else each.worst,
            worst_tolerance=each.worst_tolerance,
        )
        for each in logits
        if known
    ]
    nearest = max(
        requests, key=lambda r: (r["error"] is None, (r["error"] or 0) / (r["tolerance"] or 1)), default=None
    )
    operators = compared["operators"]
    return Values(
        reference=compared["reference"],
        error=nearest["error"] if nearest else None,
        tolerance=nearest["tolerance"] if nearest else None,
        first_layer=layer.layer if layer else None,
        requests=requests,
        ranks=compared["ranks"],
        executed=operators["executed"],
        computed=operators["computed"],
        stood_in=operators["stood_in"],
        uncomputed=operators["uncomputed"],
    )

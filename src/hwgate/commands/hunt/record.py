"""What a hunt found: the state of each architecture, and its failures grouped by signature."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from hwgate.commands.hunt import triage
from hwgate.commands.hunt.cells import HuntCell
from hwgate.commands.hunt.journal import Answer, Step
from hwgate.core.result import BROKEN, FAILING, Result, Verdict
from hwgate.verdict.rules import WANTS_CONTROL


class State(StrEnum):
    STARTS = "starts"
    FAILS = "fails"
    NO_VERDICT = "no verdict"
    NOT_RUN = "not run"
    NOT_BUILDABLE = "not buildable"
    NO_CONFIGURATION = "no configuration"


class Kind(StrEnum):
    NEW = "new"
    KNOWN = "known"
    UNCONFIRMED = "unconfirmed"
    REFUSED = "refused"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Architecture:
    name: str
    lacks: str | None
    """Why it has no default configuration."""
    left: int
    """How many steps are still to be asked."""
    answers: Sequence[Answer]

    @cached_property
    def final(self) -> list[Answer]:
        """For each booted cell, the answer that says most. One with no values leaves its start standing."""
        best: dict[HuntCell, Answer] = {}
        for kind in ("boot", "controls", "values"):
            for each in self.answers:
                if each.step.kind == kind and (kind != "values" or each.result.checked):
                    best[each.step.cell] = each
        return list(best.values())

    @cached_property
    def outcome(self) -> tuple[State, str]:
        """Its state, and the reason for any but `starts`."""
        if self.lacks or not self.answers:
            return (State.NO_CONFIGURATION, self.lacks) if self.lacks else (State.NOT_RUN, "")
        if any(triage.started(each.result) for each in self.answers):
            return State.STARTS, ""
        results = {each.step: each.result for each in self.answers}
        cells = triage.plain_cells(self.name)
        plain = [results[Step(cell)] for cell in cells if Step(cell) in results]
        untouched = results.get(Step(cells[-1], "untouched"))
        if untouched and triage.fails_to_build(untouched):
            return State.NOT_BUILDABLE, cause(untouched)
        if (media := results.get(Step(cells[-1], "media"))) and media.rule == "config-key":
            return State.NOT_BUILDABLE, media.signature or cause(media)
        # An early refusal may be of the hunt's own changes, or hide what stops the model on a newer GPU.
        failed = [r for r in plain if r.verdict in (FAILING if r.late else BROKEN)]
        failed = [r for r in failed if not triage.fails_to_build(r)]
        if failed:
            return State.FAILS, cause(failed[0])
        if any(step not in results for step in triage.steps(cells[:1], results.get, values=False)):
            return State.NO_VERDICT, "its plainest cells are still to be run"
        if untouched and untouched.verdict is Verdict.SELECTED and triage.fails_to_build(plain[-1]):
            return State.NO_VERDICT, f"it builds only without the hunt's changes: {cause(plain[-1])}"
        return State.NO_VERDICT, cause(media or plain[-1])

    @property
    def state(self) -> State:
        return self.outcome[0]

    def kind_of(self, result: Result) -> Kind | None:
        if result.verdict is Verdict.STARTS or self.state is State.NOT_BUILDABLE:
            return None
        if self.state is not State.STARTS and triage.fails_to_build(result):
            return None  # The architecture's own reason covers it.
        if result.verdict in BROKEN and result.case:
            return Kind.KNOWN
        if result.verdict in BROKEN and any(triage.started(each.result) for each in self.final):
            return Kind.NEW
        if result.verdict in BROKEN or result.rule in WANTS_CONTROL:
            return Kind.UNCONFIRMED
        return Kind.REFUSED if result.verdict is Verdict.REJECTED else Kind.INCONCLUSIVE


@dataclass(frozen=True)
class Group:
    """Cells that ended alike."""

    kind: Kind
    answers: Sequence[Answer]

    @property
    def result(self) -> Result:
        return self.answers[0].result

    @property
    def text(self) -> str:
        return cause(self.result)


@dataclass(frozen=True)
class Record:
    facts: dict[str, Any]
    """The document's other fields."""
    architectures: Sequence[Architecture]
    gaps: Sequence[str] = ()
    """Why architectures may be missing."""

    @property
    def answers(self) -> list[Answer]:
        return [answer for each in self.architectures for answer in each.answers]

    @cached_property
    def groups(self) -> list[Group]:
        found: dict[tuple[Kind, str, str | None], list[Answer]] = {}
        for architecture in self.architectures:
            for answer in architecture.final:
                if kind := architecture.kind_of(answer.result):
                    # One fault names other sizes and layers in each model.
                    alike = answer.result.case or re.sub(r"\b\d+\b", "N", cause(answer.result))
                    place = None if kind in (Kind.KNOWN, Kind.INCONCLUSIVE) else answer.result.raised_in
                    found.setdefault((kind, alike, place), []).append(answer)
        groups = [Group(kind, answers) for (kind, *_), answers in found.items()]
        return sorted(groups, key=lambda group: (list(Kind).index(group.kind), -len(group.answers)))

    @cached_property
    def counts(self) -> dict[str, int]:
        states = Counter(each.state for each in self.architectures)
        configured = len(self.architectures) - states[State.NO_CONFIGURATION]
        return {
            "registered": len(self.architectures),
            "configured": configured,
            "run": configured - states[State.NOT_RUN],
            "buildable": configured - states[State.NOT_RUN] - states[State.NOT_BUILDABLE],
            "with_verdict": states[State.STARTS] + states[State.FAILS],
            "started": states[State.STARTS],
            "cells": sum(len(each.final) for each in self.architectures),
            "with_values": sum(a.step.kind == "values" and a.result.checked for a in self.answers),
            "left": sum(each.left for each in self.architectures),
        }

    @property
    def status(self) -> int:
        kinds = {group.kind for group in self.groups}
        if Kind.NEW in kinds:
            return 1
        unsure = kinds & {Kind.UNCONFIRMED, Kind.INCONCLUSIVE} or self.gaps or self.counts["left"]
        no_values = any(a.step.kind == "values" and not a.result.checked for a in self.answers)
        return (
            3 if unsure or no_values or not 0 < self.counts["with_verdict"] == self.counts["buildable"] else 0
        )


def cause(result: Result) -> str:
    """The error, unless the kit or the host was in the way."""
    own = result.checked or result.rule in WANTS_CONTROL
    return (result.signature if own else None) or result.reason or result.signature or result.verdict.value

"""Groups the cells that differ by what changed in them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from hwgate.boots.cells import device_label, device_spec
from hwgate.commands.diff.pairs import Kind, Move, Pair, is_good, standing
from hwgate.core.result import BROKEN, Result, Verdict, document


@dataclass
class Change:
    title: str
    moves: tuple[Move, ...]
    pairs: list[Pair] = field(default_factory=list)
    boots: list[Pair] = field(default_factory=list)
    """Cells of this change that were booted after their selections had been compared."""

    @property
    def kind(self) -> Kind:
        return min(self.by_device().values(), key=list(Kind).index)

    def by_device(self) -> dict[str, Kind]:
        """A boot overrules the selectors on its device, unless it could not tell."""
        kinds = {device_label(pair.new): pair.kind or Kind.CHANGED for pair in self.pairs}
        for boot in self.boots:
            device = device_label(boot.new)
            if kinds.get(device) is Kind.ADDED:
                continue
            if boot.old.checked and boot.new.checked:
                kinds[device] = boot.kind or Kind.CHANGED
            elif kinds.get(device) is not Kind.REGRESSION:
                kinds[device] = Kind.INCONCLUSIVE
        return kinds

    @property
    def not_booted(self) -> list[Pair]:
        booted = {(device_spec(boot.new), row_label(boot.new)) for boot in self.boots}
        selections = (pair for pair in self.pairs if pair.new.depth == "select")
        return [p for p in selections if (device_spec(p.new), row_label(p.new)) not in booted]

    def to_json(self) -> dict[str, Any]:
        kinds = self.by_device()
        return {
            "kind": self.kind,
            "title": self.title,
            "selected": [{"role": role, "old": old, "new": new} for role, old, new in self.moves],
            "devices": list(kinds),
            "regressed_on": [device for device, kind in kinds.items() if kind is Kind.REGRESSION],
            "rows": list(dict.fromkeys(row_label(pair.new) for pair in self.pairs)),
            "cells": [_pair_json(pair) for pair in self.pairs],
            "boots": [_pair_json(pair) for pair in self.boots],
            "not_booted": len(self.not_booted),
        }


@dataclass(frozen=True)
class Coverage:
    """What `--changed` asked and left out. docs/pull-requests.md explains each field."""

    files: list[str]
    widened: str | None = None
    cells: int = 0
    reached: int = 0
    asked: int = 0
    same_answers: int = 0
    after_selection: int = 0
    sampled: int = 0
    spared: int = 0


@dataclass(frozen=True)
class Diff:
    old: str
    new: str
    pairs: list[Pair]
    changes: list[Change]
    notes: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """Why the comparison is incomplete."""
    coverage: Coverage | None = None
    """Set by `--changed`, which fails only on what got worse."""

    @property
    def all_pairs(self) -> list[Pair]:
        pairs = [*self.pairs, *(boot for change in self.changes for boot in change.boots)]
        return list({id(pair): pair for pair in pairs}.values())

    @property
    def known(self) -> list[Pair]:
        """The cells that crash on both sides."""
        return [pair for pair in self.all_pairs if pair.old.verdict is pair.new.verdict in BROKEN]

    @property
    def results(self) -> list[Result]:
        pairs = self.all_pairs
        sides = [*(pair.old for pair in pairs), *(pair.new for pair in pairs)]
        return list({id(result): result for result in sides}.values())

    @property
    def status(self) -> int:
        kinds = {change.kind for change in self.changes}
        if Kind.REGRESSION in kinds:
            return 1
        if self.coverage:
            boots = (boot.new for change in self.changes for boot in change.boots)
            untried = any(result.verdict is Verdict.INCONCLUSIVE for result in boots)
            return 3 if self.gaps or untried or any(pair.may_be_worse for pair in self.all_pairs) else 0
        unsure = Kind.INCONCLUSIVE in kinds or any(r.verdict is Verdict.INCONCLUSIVE for r in self.results)
        return 3 if unsure or self.gaps or not any(pair.compared for pair in self.pairs) else 0

    def ordered(self) -> list[Change]:
        return sorted(self.changes, key=lambda change: list(Kind).index(change.kind))

    def document(self) -> dict[str, Any]:
        changes = [change.to_json() for change in self.ordered()]
        notes = [*self.gaps, *self.notes]
        more: dict[str, Any] = {}
        if self.coverage:
            more = {"changed": asdict(self.coverage), "known": list(map(_pair_json, self.known))}
        return document(self.results, old=self.old, new=self.new, notes=notes, changes=changes, **more)


def group(pairs: Sequence[Pair]) -> list[Change]:
    """A cell in which two roles moved belongs to two changes."""
    changes: dict[tuple[object, ...], Change] = {}
    for pair in pairs:
        for title, moves in _headings(pair):
            changes.setdefault((pair.kind, title), Change(title, moves)).pairs.append(pair)
    return list(changes.values())


def row_label(result: Result) -> str:
    if result.deployment:
        return result.deployment
    if result.row:
        return f"KV {result.row}" if result.axis == "kv_cache" else result.row
    if result.model:
        return " ".join([result.model, *result.flags])
    return f"{result.case} ({', '.join(filter(None, (result.tier, result.mode)))})"


def _headings(pair: Pair) -> list[tuple[str, tuple[Move, ...]]]:
    old, new, row = pair.old, pair.new, row_label(pair.new)
    if pair.kind is None:
        return []
    if side := pair.unmeasured:
        return [(f"{row}: {pair.verdicts}, but the fit on vLLM {side.engine} was not checked", ())]
    if pair.kind is Kind.INCONCLUSIVE:
        unsure = pair.telling
        return [(f"vLLM {unsure.engine}: {unsure.reason or unsure.signature or unsure.verdict}", ())]
    if not old.checked:
        return [(f"{row}: added, {standing(new)}", ())]
    if not new.checked:
        return [(f"{row}: removed, was {standing(old)}", ())]
    if is_good(old) and is_good(new):
        resized = [(f"{row}: {_resized(*tokens)}", ())] if (tokens := pair.cache_tokens) else []
        return [*((_moved(move), (move,)) for move in pair.moves), *resized]
    moves = tuple(pair.moves)
    return [("; ".join([f"{row}: {pair.verdicts}", *map(_moved, moves)]), moves)]


def _resized(old: int, new: int) -> str:
    way = "loses" if new < old else "gains"
    return f"the KV cache {way} {abs(new - old):,} tokens ({abs(new / old - 1):.1%}): {old:,} -> {new:,}"


def _moved(move: Move) -> str:
    return f"{move[0]}: {move[1] or 'none'} -> {move[2] or 'none'}"


def _pair_json(pair: Pair) -> dict[str, Any]:
    keys = ("verdict", "late", "signature", "reason", "command", "memory")
    old, new = ({key: getattr(side, key) for key in keys} for side in (pair.old, pair.new))
    return {"device": device_label(pair.new), "row": row_label(pair.new), "old": old, "new": new}

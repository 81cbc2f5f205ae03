"""Compares two engines: first the kernels that they choose, then a few boots to test each change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hwgate.boots.asker import Asker, open_asker
from hwgate.boots.cells import Cell, refuse_unknown
from hwgate.commands.diff import sampling
from hwgate.commands.diff.changed import diff_changed
from hwgate.commands.diff.changes import Change, Diff, group
from hwgate.commands.diff.pairs import Kind, Pair, is_good
from hwgate.commands.matrix.plan import Scope, assumed_axes, not_covered, plan
from hwgate.core.request import CPUS, refuse_values
from hwgate.core.settings import Settings
from hwgate.core.targets import Target, default_devices
from hwgate.system import progress

ONLY_CHANGES = "Values were compared only in the cells that were booted. Name a --model to compare its own."


@dataclass(frozen=True)
class Narrowing:
    models: tuple[str, ...] = ()
    targets: tuple[Target, ...] = ()
    flags: tuple[str, ...] = ()
    depth: str = "boot"
    reduce: bool = False
    changed: bool = False
    values: bool = False

    def __post_init__(self) -> None:
        if self.values:
            refuse_values(self.depth, self.devices)

    @property
    def devices(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(target.spec for target in self.targets))


def diff_engines(old_spec: str, new_spec: str, narrowing: Narrowing, settings: Settings) -> Diff:
    with open_asker(old_spec, settings) as old, open_asker(new_spec, settings) as new:
        old.always_values = new.always_values = narrowing.values
        # With one engine missing there is nothing to compare the other's answers with.
        if missing := old.fault or new.fault:
            gap = f"vLLM {old.name if old.fault else new.name} could not be run: {missing}"
            unasked = _deployment(narrowing) or plan(assumed_axes(Scope()), Scope(narrowing.devices))
            for asker in (old, new):
                asker.fault = asker.fault or f"not run, because {gap}"
            return Diff(old.name, new.name, sampling.ask_both(old, new, unasked), [], gaps=[gap])
        if narrowing.changed:
            own = _deployment(replace(narrowing, depth="select"))
            found = diff_changed(old, new, own, narrowing.devices, narrowing.depth)
            refuse_unknown(found.results if own else ())
            return found
        if cells := _deployment(narrowing):
            pairs = sampling.ask_both(old, new, cells)
            for model in dict.fromkeys(cell.request.model for cell in cells):
                refuse_unknown([r for pair in pairs for r in (pair.old, pair.new) if r.model == model])
            return Diff(old.name, new.name, pairs, group(pairs))
        return _survey(old, new, narrowing)


def _deployment(narrowing: Narrowing) -> list[Cell]:
    # With flags alone, a built-in model stands in for the user's, and its size says nothing.
    requests = (
        Target(target.spec, target.sized and bool(narrowing.models)).request(
            model,
            narrowing.flags,
            "select" if target.spec in CPUS else narrowing.depth,
            reduce=narrowing.reduce,
        )
        for model in narrowing.models or (("dense",) if narrowing.flags else ())
        for target in narrowing.targets or map(Target, default_devices(narrowing.depth))
    )
    return list(map(Cell, dict.fromkeys(requests)))


def _survey(old: Asker, new: Asker, narrowing: Narrowing) -> Diff:
    scope = Scope(narrowing.devices)
    first, second = (asker.axes() or assumed_axes(scope) for asker in (old, new))
    axes = sampling.both_axes(first, second)
    pairs = sampling.ask_both(old, new, plan(axes, scope))
    changes = group(pairs)
    if narrowing.depth == "boot":
        _boot_changes(old, new, changes)
    notes = [ONLY_CHANGES] * narrowing.values
    if uncovered := not_covered(axes, scope):
        notes.append(f"Not covered, because no built-in model uses them: {', '.join(uncovered)}.")
    for asker, own, other in ((old, first, second), (new, second, first)):
        if not (old.fault or new.fault) and (only := set(own.quantizations) - set(other.quantizations)):
            notes.append(f"Only vLLM {asker.name} has these quantization methods: {', '.join(sorted(only))}.")
    return Diff(old.name, new.name, pairs, changes, notes)


def _boot_changes(old: Asker, new: Asker, changes: Sequence[Change]) -> None:
    """Adds to each change the boots that test it. Two changes in one cell share its boot."""
    done: dict[Cell, Pair] = {}

    def boot(wanted: Sequence[tuple[Change, Cell]], why: str) -> None:
        if fresh := list(dict.fromkeys(cell for _, cell in wanted if cell not in done)):
            progress.say(f"Cells to boot on both engines, {why}: {len(fresh)}")
            done.update(zip(fresh, sampling.ask_both(old, new, fresh), strict=True))
        for change, cell in wanted:
            change.boots.append(done[cell])

    samples = sampling.samples(changes)
    boot([(change, found[0]) for change, found in samples], "one for each change")
    doubtful = [(change, cell) for change, found in samples if _in_doubt(change) for cell in found[1:]]
    boot(doubtful, "on the other GPUs of each change that failed")


def _in_doubt(change: Change) -> bool:
    """One GPU speaks for the rest only if all went well there: a fault of its own can hide a regression."""
    selection, boot = change.pairs[0], change.boots[0]
    return selection.kind is not Kind.ADDED and not (boot.old.checked and is_good(boot.new))

"""Compares saved results with other saved results, or with an engine that is asked the same cells."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hwgate.boots.answers import identity, subject
from hwgate.boots.asker import open_asker
from hwgate.boots.cells import Cell, device_spec
from hwgate.boots.saved import Saved
from hwgate.cases.records import find_case, load_cases
from hwgate.commands import repro
from hwgate.commands.diff.changes import Diff, group
from hwgate.commands.diff.engines import Narrowing
from hwgate.commands.diff.pairs import Pair
from hwgate.commands.matrix.plan import lists
from hwgate.core import flags
from hwgate.core.result import Result, Verdict
from hwgate.core.settings import Settings
from hwgate.core.targets import find_device
from hwgate.errors import InputError
from hwgate.system.redaction import without_credentials

RUN_CODE = (
    *("--trust-remote-code", "--config", "--middleware", "--logits-processors", "--model-class-overrides"),
    *("--worker-cls", "--worker-extension-cls", "--scheduler-cls", "--distributed-executor-backend"),
    *("--tool-parser-plugin", "--reasoning-parser-plugin", "--io-processor-plugin", "--kv-transfer-config"),
)
"""Flags that load code. A file may come from anywhere, so these are never passed on from one."""
Answers = dict[tuple[object, ...], Result]


def diff_files(old: Saved, new: Saved, narrowing: Narrowing) -> Diff:
    before, after = ({identity(r): r for r in _narrowed(saved, narrowing)} for saved in (old, new))
    after = _matched(before, after)
    pairs, alone = [], {id(old): 0, id(new): 0}
    for key in before | after:
        first = before.get(key) or _unlisted(old, after[key])
        second = after.get(key) or _unlisted(new, before[key])
        if first and second:
            pairs.append(Pair(first, second))
        else:
            alone[id(old if first else new)] += 1
    notes = [f"Cells only in {s.source}, not compared: {alone[id(s)]}." for s in (old, new) if alone[id(s)]]
    if mixed := sum(pair.old.whole != pair.new.whole for pair in pairs):
        notes.append(f"Cells with a whole model on one side only, so memory was not compared: {mixed}.")
    gaps = [f"{saved.source}: {gap}" for saved in (old, new) for gap in saved.gaps]
    if not before.keys() & after.keys():
        pairs = []
        gaps.append(_why_apart(list(before.values()), list(after.values())))
    return Diff(_name(old), _name(new), pairs, group(pairs), notes, gaps)


def diff_file_and_engine(
    saved: Saved, spec: str, narrowing: Narrowing, settings: Settings, *, file_is_old: bool
) -> Diff:
    if saved.fleet:
        raise InputError(
            f"{saved.source} is about a fleet, and does not hold its deployments' variables. "
            "Name two engines with --fleet, or compare two saved files."
        )
    known = _narrowed(saved, narrowing)
    if not known:
        raise InputError(f"{saved.source} has no result to compare. Check the file, --model and --gpu.")
    if narrowing.depth == "select" and any((r.depth or r.tier) not in ("select", "mocked") for r in known):
        raise InputError(f"{saved.source} was saved with --depth boot. Leave out --depth select.")
    workloads, cases = [r for r in known if r.model], [r for r in known if not r.model]
    if narrowing.reduce and any(result.whole or result.every_rank for result in known):
        raise InputError(
            f"{saved.source} is about whole models or all their ranks, and is compared as such. "
            "Leave out --reduce."
        )
    cells = [_cell(saved, result) for result in workloads]
    with open_asker(spec, settings) as asker:
        fresh = [*_reproduce(cases, spec, settings), *asker.answer(cells)]
    sides = zip([*cases, *workloads], fresh, strict=True)
    pairs = [Pair(kept, asked) if file_is_old else Pair(asked, kept) for kept, asked in sides]
    old, new = (_name(saved), asker.name) if file_is_old else (asker.name, _name(saved))
    return Diff(old, new, pairs, group(pairs), gaps=[f"{saved.source}: {gap}" for gap in saved.gaps])


def _matched(before: Answers, after: Answers) -> Answers:
    """A whole model answers for its reduced form, or the reverse, where the other file has only that."""
    alone = {subject(result): key for key, result in before.items() if key not in after}
    return {
        key if key in before else alone.get(subject(result), key): result for key, result in after.items()
    }


def _narrowed(saved: Saved, narrowing: Narrowing) -> list[Result]:
    return [
        result
        for result in saved.results
        if (not narrowing.models or result.model in narrowing.models)
        and (not narrowing.devices or device_spec(result) in narrowing.devices)
    ]


def _name(saved: Saved) -> str:
    engines = ", ".join(dict.fromkeys(result.engine for result in saved.results))
    file = Path(saved.source).name
    return f"{engines} ({file})" if engines else file


def _unlisted(saved: Saved, other: Result) -> Result | None:
    """A cell that a file lacks is missing from its engine only if that engine's lists say so."""
    if not saved.results or not saved.axes or lists(saved.axes, other):
        return None
    engine = saved.results[0].engine
    blank = Result(engine, other.device, other.tier, Verdict.SKIPPED, "", reason="this engine lacks it")
    place = ("model", "flags", "depth", "device_name", "axis", "row", "whole", "every_rank", "with_values")
    return replace(blank, **{key: getattr(other, key) for key in place})


def _why_apart(old: Sequence[Result], new: Sequence[Result]) -> str:
    first, second = ({result.depth for result in results if result.depth} for results in (old, new))
    if first and second and not first & second:
        return (
            f"The old results were saved with --depth {min(first)} and the new ones with --depth "
            f"{min(second)}, so they cannot be compared. Save both at one depth."
        )
    if any(r.with_values for r in old) != any(r.with_values for r in new):
        return "Only one file was saved with --values, so they cannot be compared. Save both with it."
    return "The files have no cell in common. Save both with the same models, devices and flags."


def _cell(saved: Saved, result: Result) -> Cell:
    cell = Cell.of(result)
    for name, _ in flags.options(result.flags):
        # argparse takes any unambiguous start of a flag's name.
        if name and any(risky.startswith(name.partition(".")[0]) for risky in RUN_CODE):
            raise InputError(
                f"{saved.source} asks for {name[:40]!r}, which can run code. "
                "Save the other engine's result yourself with `hwgate check --json`, and compare the files."
            )
    return replace(cell, request=replace(cell.request, device=find_device(cell.request.device)))


def _reproduce(known: Sequence[Result], spec: str, settings: Settings) -> list[Result]:
    if not known:
        return []
    records = load_cases(settings.case_folders)
    cases = {result.case: find_case(result.case or "", records) for result in known}
    found: dict[tuple[object, ...], Result] = {}
    for tier in dict.fromkeys(result.tier for result in known):
        wanted = list(dict.fromkeys(cases[result.case] for result in known if result.tier == tier))
        found |= {identity(result): result for result in repro.reproduce(wanted, [spec], [tier], settings)}
    name, gone = without_credentials(spec), "the case no longer has this tier and mode"
    return [
        found.get(identity(r))
        or Result(name, r.device, r.tier, Verdict.INCONCLUSIVE, "", reason=gone, mode=r.mode, case=r.case)
        for r in known
    ]

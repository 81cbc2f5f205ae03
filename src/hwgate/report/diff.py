"""A diff on the terminal and in Markdown, regressions first."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from hwgate.boots.cells import device_label
from hwgate.commands.diff.changes import Change, Diff, row_label
from hwgate.commands.diff.pairs import Kind, Pair, is_good, standing
from hwgate.core.result import BROKEN, Result
from hwgate.core.words import plural
from hwgate.report.coverage import coverage_lines
from hwgate.report.markdown import escaped, page
from hwgate.report.matrix_grid import cause
from hwgate.report.memory import brief
from hwgate.report.phrases import Place, basis, caveats, cell_lines, kernel_list
from hwgate.report.sections import Item, Section, markdown_sections, print_sections
from hwgate.report.terminal import print_line
from hwgate.report.values import values_summary

HEADINGS = {
    Kind.REGRESSION: ("Regressions", "bold red"),
    Kind.INCONCLUSIVE: ("Inconclusive", "bold yellow"),
    Kind.IMPROVEMENT: ("Improvements", "bold green"),
    Kind.CHANGED: ("Other changes", "bold"),
    Kind.ADDED: ("Added", "bold"),
    Kind.REMOVED: ("Removed", "bold"),
}
MAX_CAUSES = 3
MAX_ITEMS = 8
"""In each section of a pull request's summary."""


def print_diff(diff: Diff) -> None:
    print_line(_title(diff), "bold")
    print_line()
    print_sections(_sections(diff))
    for note in _notes(diff):
        print_line(note)
    print_line(_summary(diff), "bold")


def diff_markdown(diff: Diff) -> str:
    blocks = [f"## hwgate diff: {escaped(_title(diff))}", _summary(diff)]
    return page([*blocks, *markdown_sections(_sections(diff)), *map(escaped, _notes(diff))])


def _title(diff: Diff) -> str:
    return f"vLLM {diff.old} to {diff.new}"


def _summary(diff: Diff) -> str:
    compared = sum(pair.compared for pair in diff.pairs)
    if diff.coverage and not (diff.pairs or diff.gaps):
        return "No cell can run this change, so none was asked."
    if not compared:
        return "Nothing was compared."
    counts = Counter(change.kind for change in diff.changes)
    nouns = (Kind.REGRESSION, Kind.IMPROVEMENT)
    found = [plural(counts[k], k) if k in nouns else f"{counts[k]} {k}" for k in Kind if counts[k]]
    found = ["no regression", *found] if found and not counts[Kind.REGRESSION] else found
    unsure = " Some could not be checked." * (diff.status == 3)
    return f"{plural(compared, 'cell')} compared: {', '.join(found) or 'no change'}.{unsure}"


def _notes(diff: Diff) -> list[str]:
    notes = [*diff.gaps, *diff.notes, *(coverage_lines(diff) if diff.coverage else ())]
    same = sum(p.kind is None and p.new.depth == "select" and is_good(p.new) for p in diff.pairs)
    if same and not diff.coverage:
        notes.append(f"Cells with the same selections, not booted: {same}.")
    failing = [p for p in diff.pairs if p.kind is None and p.new.depth == "boot" and _fails(p)]
    if failing and not diff.coverage:
        notes.append(f"Failing on both engines: {'; '.join(_places(failing))}.")
    own = _sides(filter(_is_own, diff.pairs))
    pairs = diff.all_pairs
    every = _sides(pairs) if any(pair.old.warnings or pair.new.warnings for pair in pairs) else []
    for label, remarks in (
        ("Warning", [(place, result.warnings) for place, result in every if result.depth != "select"]),
        ("Changed to boot it", [(place, result.changes) for place, result in own]),
        ("Not checked", [(place, result.not_checked) for place, result in own]),
    ):
        notes += [f"{label}: {line}." for line in caveats(remarks)]
    return notes + basis(diff.results)


def _sides(pairs: Iterable[Pair]) -> list[tuple[Place, Result]]:
    return [
        ((f"for {row_label(result)}", f"on {device_label(result)}", f"with the {side} engine"), result)
        for pair in pairs
        for side, result in (("old", pair.old), ("new", pair.new))
    ]


def _is_own(pair: Pair) -> bool:
    """A user's workload, as against a cell of the matrix or a known failure."""
    return bool(pair.new.model) and not pair.new.axis


def _fails(pair: Pair) -> bool:
    """A matrix is full of refusals, but that of a user's own workload is worth a line."""
    return pair.new.verdict in BROKEN or (pair.new.verdict == "rejected" and _is_own(pair))


def _sections(diff: Diff) -> list[Section]:
    found: dict[Kind, list[Item]] = {}
    refused = []
    for change in diff.ordered():
        items = found.setdefault(kind := change.kind, [])
        if kind is Kind.ADDED and standing(change.pairs[0].new) == "rejected":
            refused.append(change)
        else:
            items.append(_item(change))
    # A new row that these devices refuse needs no more than its name.
    found.get(Kind.ADDED, []).extend(
        Item(f"{line}: added, rejected") for line in _places(p for c in refused for p in c.pairs)
    )
    counts = Counter(change.kind for change in diff.changes)
    sections = [Section(f"{HEADINGS[k][0]} ({counts[k]})", each, HEADINGS[k][1]) for k, each in found.items()]
    if diff.coverage:
        sections = list(map(_shortened, [*sections, *_known(diff)]))
    same = [_unchanged(pair) for pair in diff.pairs if pair.kind is None and pair.compared and _is_own(pair)]
    return sections + [Section(f"Unchanged ({len(same)})", same)] * bool(same)


def _known(diff: Diff) -> list[Section]:
    causes: dict[str, list[Pair]] = {}
    for pair in diff.known:
        causes.setdefault(cause(pair.new), []).append(pair)
    items = [Item(text, [("cells", line) for line in _places(pairs)]) for text, pairs in causes.items()]
    return [Section(f"Known, since the base crashes too ({len(items)})", items)] * bool(items)


def _shortened(section: Section) -> Section:
    if (more := len(section.items) - MAX_ITEMS) <= 0:
        return section
    return replace(section, items=[*section.items[:MAX_ITEMS], Item(f"and {more} more, which --json lists")])


def _unchanged(pair: Pair) -> Item:
    chosen = kernel_list(pair.new.selected)
    memory = brief(pair.new.memory) if pair.new.memory else ""
    values = values_summary(pair.new.values) if pair.new.values else ""
    known = (("kernels", chosen), ("memory", memory), ("values", values), ("error", cause(pair.new)))
    facts = [(label, text) for label, text in known if text]
    return Item(f"{_places([pair])[0]}: {standing(pair.new)} on both", facts)


def _item(change: Change) -> Item:
    facts = [("cells", line) for line in _places(change.pairs)]
    kinds, kind = change.by_device(), change.kind
    shown = sorted(change.boots or change.pairs, key=lambda pair: kinds.get(device_label(pair.new)) != kind)
    outcomes: dict[str, list[Pair]] = {}
    for pair in shown if change.boots else filter(_moved_and_starts, shown):
        outcomes.setdefault(pair.verdicts, []).append(pair)
    facts += [("booted", f"{text}: {'; '.join(_places(pairs))}") for text, pairs in outcomes.items()]
    if kind is Kind.REGRESSION and len(set(kinds.values())) > 1:
        facts.append(("worse on", ", ".join(device for device in kinds if kinds[device] is kind)))
    for label, results in (("before", [p.old for p in shown]), ("now", [p.new for p in shown])):
        failed = [r for r in results if cause(r) and cause(r) not in change.title]
        failed = [r for r in failed if not (label == "before" and kind is Kind.ADDED and r.axis)]
        causes = list(dict.fromkeys(cause(r) + (f" (at {r.stage})" if r.stage else "") for r in failed))
        facts += [(label, text) for text in causes[:MAX_CAUSES]]
        measured = dict.fromkeys(values_summary(r.values) for r in results if r.values)
        facts += [(label, f"values: {text}") for text in list(measured)[:MAX_CAUSES]]
        facts += [(label, f"and {len(causes) - MAX_CAUSES} more")] * (len(causes) > MAX_CAUSES)
    if left := change.not_booted:
        count = f"the other {plural(len(left), 'cell')}" if change.boots else plural(len(left), "cell")
        facts.append(("not booted", f"{count}; only the choice of kernels was compared"))
    return Item(change.title, facts, shown[0].telling.command)


def _moved_and_starts(pair: Pair) -> bool:
    """Such a change is titled by its kernels, and would not say that it starts."""
    return pair.old.verdict == pair.new.verdict == "starts"


def _places(pairs: Iterable[Pair]) -> list[str]:
    return cell_lines((row_label(pair.new), device_label(pair.new)) for pair in pairs)

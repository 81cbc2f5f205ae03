"""What a fleet's table says, in one shape for the terminal, Markdown and HTML."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hwgate.commands.diff.pairs import is_good, standing
from hwgate.commands.fleet.judging import changes_of
from hwgate.commands.fleet.table import FleetTable, Row
from hwgate.commands.merge.parts import EntryState
from hwgate.core.result import Verdict
from hwgate.core.words import plural
from hwgate.report.drivers import driver_facts
from hwgate.report.memory import brief, capacity_of
from hwgate.report.phrases import basis, caveats

_ON_UPGRADE = {
    EntryState.FAILED: "worse",
    EntryState.KNOWN: "failing on both",
    EntryState.SKIPPED: "not compared",
}


@dataclass(frozen=True)
class Line:
    label: str
    kind: EntryState
    state: str
    cells: list[list[str]]
    """One for each column of `header`, in parts."""
    facts: list[tuple[str, str]]
    """Empty unless something went wrong."""
    remarks: list[tuple[str, str]]
    """What was not used, was changed or was not checked."""
    command: str


def title(table: FleetTable) -> str:
    shard = f", shard {table.shards[0]}" if len(table.shards) == 1 else ""
    return table.file.file + (f" on vLLM {table.engine}" if table.engine else "") + shard


def header(table: FleetTable) -> list[str]:
    return ["deployment", "GPU", "result", "verdict", "fit", "kernels", *["what changed"] * table.compares]


def counts(table: FleetTable) -> dict[EntryState, str]:
    found = Counter(EntryState(row.deployment.state) for row in table.rows)
    return {kind: f"{found[kind]} {_state(table, kind)}" for kind in EntryState if found[kind]}


def summary(table: FleetTable) -> str:
    total = plural(table.file.deployments, "deployment")
    which = total if len(table.rows) == table.file.deployments else f"{len(table.rows)} of {total}"
    tally = ", ".join(counts(table).values())
    return f"{which}{': ' * bool(tally)}{tally}.{' The result is incomplete.' * bool(table.holes)}"


def notes(table: FleetTable) -> list[str]:
    return basis(result for row in table.rows for result in row.results)


def lines_of(table: FleetTable) -> list[Line]:
    names = Counter(row.deployment.name for row in table.rows)
    return [_line(table, row, names[row.deployment.name] > 1) for row in table.rows]


def _state(table: FleetTable, kind: EntryState) -> str:
    return _ON_UPGRADE.get(kind, kind.value) if table.compares else kind.value


def _line(table: FleetTable, row: Row, on_several: bool) -> Line:
    each, results = row.deployment, row.results
    kind = EntryState(each.state)
    cells = [
        [each.name],
        [each.gpu],
        [_state(table, kind)],
        [" -> ".join(dict.fromkeys(map(standing, results)))],
        [" -> ".join(dict.fromkeys(brief(result.memory) for result in results if result.checked))],
        [f"{role}: {name}" for result in results[-1:] for role, name in result.selected.items()],
        *[_changed(row)] * table.compares,
    ]
    remarks = [("not used", text) for text in each.unused]
    remarks += _of_sides("changed", [result.changes for result in results])
    remarks += _of_sides("unchecked", [result.not_checked for result in results])
    return Line(
        each.label if on_several else each.name,
        kind,
        _state(table, kind),
        cells,
        list(_facts(row)),
        list(dict.fromkeys(remarks)),
        (row.pair.telling if row.pair else results[0]).command if results else "",
    )


def _of_sides(label: str, sides: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
    places = [(f"with the {side} engine",) for side in ("old", "new")]
    remarks = caveats(list(zip(places, sides, strict=False)), None) if sides else []
    return [(label, text) for text in remarks]


def _changed(row: Row) -> list[str]:
    if not (pair := row.pair) or Verdict.INCONCLUSIVE in (pair.old.verdict, pair.new.verdict):
        return []
    titles = [change.title.removeprefix(f"{row.deployment.name}: ") for change in changes_of([pair])]
    return titles or ["nothing"] * pair.compared


def _facts(row: Row) -> Iterator[tuple[str, str]]:
    if EntryState(row.deployment.state) is not EntryState.PASSED:
        yield "reason", row.deployment.text
    for result in row.results[-1:]:
        yield from driver_facts(result)
        if result.stage and not is_good(result):
            yield "stage", ", serving ".join(filter(None, [result.stage, result.request]))
        if result.memory and result.too_large and (capacity := capacity_of(result.memory)):
            yield "memory", capacity
        yield from (("warning", text) for text in result.warnings)
        yield from [("log", result.log)] if result.log else []

"""A matrix laid out: its columns, a table for each axis, and the cells that need a look."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hwgate.boots.cells import device_label, device_spec
from hwgate.commands.diff.changes import row_label
from hwgate.commands.diff.pairs import LATE, standing
from hwgate.commands.matrix.mapping import Matrix
from hwgate.commands.matrix.plan import KV_CACHE, QUANTIZATION
from hwgate.core.request import CPUS
from hwgate.core.result import Result
from hwgate.core.words import plural
from hwgate.report.phrases import basis, cell_lines
from hwgate.report.sections import Item, Section

MARKS = {
    "starts": "+",
    "selected": "+",
    "rejected": "-",
    LATE: "!",
    "crashes": "X",
    "wrong": "W",
    "inconclusive": "?",
    "skipped": ".",
}
TITLES = {KV_CACHE: "KV cache dtype", QUANTIZATION: "Quantization"}
ROLES = {KV_CACHE: ("attention",), QUANTIZATION: ("linear", "moe")}
NOTABLE = (
    ("crashes", "Crashes", "bold red"),
    ("wrong", "Wrong values", "bold red"),
    (LATE, "Rejected only after loading weights", "bold yellow"),
    ("inconclusive", "Inconclusive", "bold yellow"),
)


@dataclass(frozen=True)
class Table:
    axis: str
    title: str
    rows: dict[str, list[Result | None]]
    """None is a cell of another shard."""


class Grid:
    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        order = {row: position for position, row in enumerate(matrix.facts.get("rows") or ())}
        by_row = sorted(matrix.results, key=lambda r: (r.axis or "", order.get(r.row, len(order))))
        found = {device_spec(r): r for r in sorted(by_row, key=_device_order)}
        self.columns = list(found.values())
        """A result from each column, which tells its device."""
        position = {spec: index for index, spec in enumerate(found)}
        tables: dict[str, Table] = {}
        for result in by_row:
            axis = result.axis or ""
            table = tables.setdefault(axis, Table(axis, TITLES.get(axis, axis), {}))
            row = table.rows.setdefault(result.row or "", [None] * len(found))
            row[position[device_spec(result)]] = result
        self.tables = list(tables.values())
        self.results = [r for table in self.tables for row in table.rows.values() for r in row if r]
        self.basis = basis(self.results)
        self.counts = Counter(map(standing, self.results))

    @property
    def title(self) -> str:
        engines = ", ".join(dict.fromkeys(result.engine for result in self.results))
        depths = " and ".join(dict.fromkeys(result.depth or "boot" for result in self.results))
        return f"vLLM {engines} at {depths} depth" if self.results else "No cell was asked"

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{self.counts[name]} {name}" for name in self.verdicts)
        return f"{plural(len(self.results), 'cell')}: {counts}." if counts else "Nothing was checked."

    @property
    def verdicts(self) -> list[str]:
        return [name for name in dict.fromkeys([*MARKS, *self.counts]) if self.counts[name]]

    @property
    def notes(self) -> list[str]:
        facts = self.matrix.facts
        notes = [f"Incomplete: {gap}" for gap in self.matrix.gaps]
        if facts.get("shard"):
            notes.append(f"This is shard {facts['shard']}; the empty cells belong to the others.")
        if uncovered := facts.get("not_covered"):
            notes.append(f"Not covered, because no built-in model uses them: {', '.join(uncovered)}.")
        warned = [(row_label(r), device_label(r)) for r in self.results if r.warnings]
        notes += [f"With warnings, which --html and --json show: {line}." for line in cell_lines(warned)]
        depths = {result.depth for result in self.results if result.verdict == "selected"}
        if "boot" in depths:
            notes.append(
                "On an AMD GPU, `selected` is the best verdict: its Triton kernels compiled and fit."
            )
        elif depths:
            notes.append(
                "`selected` means that vLLM chose kernels but was not started; --depth boot starts it."
            )
        return notes

    def sections(self) -> list[Section]:
        sections = []
        for verdict, heading, style in NOTABLE:
            groups: dict[str, list[Result]] = {}
            for result in (result for result in self.results if standing(result) == verdict):
                groups.setdefault(cause(result) or "no cause was recorded", []).append(result)
            items = [_item(*each) for each in sorted(groups.items(), key=lambda each: -len(each[1]))]
            if items:
                count = f"{plural(self.counts[verdict], 'cell')}, {plural(len(groups), 'cause')}"
                sections.append(Section(f"{heading} ({count})", items, style))
        return sections


def mark(result: Result) -> str:
    return MARKS.get(standing(result), "?")


def cause(result: Result) -> str:
    first, second = (result.signature, result.reason) if result.checked else (result.reason, result.signature)
    # vLLM prints an attention layer's every option, and those that are off say nothing.
    return re.sub(r", \w+=(False|None)\b", "", first or second or "")


def kernels(result: Result) -> dict[str, str]:
    """The choices that the cell's axis decides. A refusal has none to show."""
    if standing(result) == "rejected" or not result.checked:
        return {}
    roles = ROLES.get(result.axis or "", tuple(result.selected))
    return {role: str(result.selected[role]) for role in roles if result.selected.get(role)}


def _device_order(result: Result) -> tuple[int, int, bool, str]:
    digits, spec = result.device.removeprefix("sm")[:6], device_spec(result)
    if spec in CPUS:
        return (1, CPUS.index(spec), False, "")
    return (0, int(digits), spec != result.device, spec) if digits.isdecimal() else (2, 0, False, spec)


def _item(title: str, results: Sequence[Result]) -> Item:
    stages = ", ".join(dict.fromkeys(result.stage for result in results if result.stage))
    controls = ", ".join(dict.fromkeys(result.control for result in results if result.control))
    facts = [("stage", stages)] if stages else []
    facts += [("cells", line) for line in cell_lines((row_label(r), device_label(r)) for r in results)]
    facts += [("control", f"passes on {controls}")] if controls else []
    return Item(title, facts, results[0].command)

"""Asks an engine about each device against each KV cache dtype and quantization format."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hwgate.boots.answers import read_answers
from hwgate.boots.asker import open_asker
from hwgate.boots.cells import device_spec, refuse_unknown
from hwgate.commands.matrix.plan import Scope, assumed_axes, not_covered, plan
from hwgate.commands.merge.parts import job_fields
from hwgate.core.result import BROKEN, Result, document, exit_status
from hwgate.core.settings import Settings
from hwgate.core.shard import Shard
from hwgate.errors import InputError

MAX_DEVICES = 100
MAX_ROWS = 500


@dataclass(frozen=True)
class Matrix:
    results: list[Result]
    facts: dict[str, Any]
    """The document's other fields."""
    gaps: list[str]
    """Why cells may be missing."""

    @property
    def status(self) -> int:
        return exit_status(self.results, BROKEN) or 3 * bool(self.gaps)

    def document(self) -> dict[str, Any]:
        return document(self.results, **self.facts)


def run_matrix(spec: str, scope: Scope, settings: Settings, shard: Shard | None = None) -> Matrix:
    with open_asker(spec, settings) as asker:
        axes = asker.axes()
        cells = plan(axes or assumed_axes(scope), scope)
        mine = [c for c in cells if not shard or shard.holds(f"{c.axis} {c.row} {c.request.device}")]
        results = asker.answer(mine)
    if scope.flags or scope.model:
        refuse_unknown(results)
    facts = {
        **job_fields(settings, ["matrix", "--engine", asker.spec, *scope.words()], shard, scope.flags),
        "engine": asker.engine.version if asker.engine else None,
        "error": asker.fault,
        "axes": asdict(axes) if axes else None,
        "rows": list(dict.fromkeys(cell.row for cell in cells)),
        "not_covered": not_covered(axes, scope) if axes else [],
    }
    return Matrix(results, facts, [asker.fault] if asker.fault else [])


def read_matrix(path: Path) -> Matrix:
    saved = read_answers(path)
    cells = [result for result in saved.results if result.axis and result.row]
    if not cells and "rows" not in saved.data:
        raise InputError(f"{path} has no cell of a matrix. Save one with `hwgate matrix --json`.")
    places = {(r.axis, r.row, device_spec(r)) for r in cells}
    if len(places) < len(cells) or len({r.engine for r in cells if r.checked}) > 1:
        raise InputError(f"{path} holds more than one matrix. Merge only the shards of one run.")
    if len({place[2] for place in places}) > MAX_DEVICES or len({place[:2] for place in places}) > MAX_ROWS:
        raise InputError(f"{path} has over {MAX_DEVICES} devices or {MAX_ROWS} rows. Save a smaller matrix.")
    kept = ("job", "shard", "command", "engine", "error", "axes", "rows", "not_covered", "faults")
    return Matrix(cells, {key: saved.data[key] for key in kept if key in saved.data}, saved.gaps)

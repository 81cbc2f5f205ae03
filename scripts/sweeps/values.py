"""Runs `check --values` on each configuration known to work, and counts the verdicts.

Each answer is kept in a file of its own, so a stopped sweep resumes; delete one to ask again.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from hwgate.boots.asker import open_asker
from hwgate.boots.cells import Cell
from hwgate.core.result import FAILING
from hwgate.core.settings import Settings
from hwgate.report.markdown import table
from hwgate.report.values import values_summary
from hwgate.system.cache import cache_folder
from hwgate.system.files import read_toml, write_text
from sweeps.reports import REPORTS, working_request


def ask(entries: list[dict[str, Any]], settings: Settings, folder: Path) -> None:
    """Those of one engine and device are asked together, and share its import."""
    batches: dict[tuple[str, str, bool], list[dict[str, Any]]] = {}
    for entry in entries:
        builds = settings.builds and entry.get("builds", True)
        batches.setdefault((entry["engine"], entry["device"], builds), []).append(entry)
    for (engine, _, builds), batch in batches.items():
        cells = [Cell(replace(working_request(entry), values=True)) for entry in batch]
        with open_asker(engine, replace(settings, builds=builds)) as asker:
            for entry, result in zip(batch, asker.answer(cells), strict=True):
                write_text(folder / f"{entry['name']}.json", json.dumps(result.to_json()))


def row(name: str, result: dict[str, Any] | None) -> list[str]:
    if result is None:
        return [name, "not run", ""]
    measured = result["verdict"] != "inconclusive" and result["values"]
    return [name, result["verdict"], values_summary(measured) if measured else result["reason"] or ""]


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/sweep values", description=__doc__)
    parser.add_argument("names", nargs="*", help="ask only these, and show all")
    parser.add_argument("--out", type=Path, help="default: a folder in the cache")
    parser.add_argument("--no-builds", action="store_true", help="leave out boots that need nvcc")
    parser.add_argument("--show", action="store_true", help="only show the answers so far")
    options = parser.parse_args(words)
    folder, settings = options.out or cache_folder("sweeps", "values"), Settings(builds=not options.no_builds)
    entries = {entry["name"]: entry for entry in read_toml(REPORTS / "working.toml")["working"]}
    if strays := set(options.names) - entries.keys():
        parser.error(f"working.toml has no {min(strays)}")
    paths = {name: folder / f"{name}.json" for name in entries}
    if not options.show:
        ask(
            [entries[name] for name in options.names or entries if not paths[name].exists()], settings, folder
        )
    rows = [row(name, json.loads(p.read_text("utf-8")) if p.exists() else None) for name, p in paths.items()]
    counts = Counter(verdict for _, verdict, _ in rows)
    print(table(["Configuration", "Verdict", "Measured, or why not"], rows))
    print(f"\n{', '.join(f'{count} {verdict}' for verdict, count in counts.most_common())}")
    return int(any(counts[verdict] for verdict in FAILING))

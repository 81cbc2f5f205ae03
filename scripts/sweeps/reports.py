"""Holds the kit to fixtures/reports/: failures that people reported, and configurations known to work.

It writes docs/real-hardware.md. Verdicts are cached, so a stopped sweep resumes.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from hwgate.boots.asker import open_asker
from hwgate.boots.cells import Cell
from hwgate.cases.records import load_cases
from hwgate.commands import repro
from hwgate.commands.check.asked import Asked
from hwgate.core import flags
from hwgate.core.request import CPUS, Request
from hwgate.core.result import Result, Verdict
from hwgate.core.settings import Settings
from hwgate.core.targets import Target, find_device
from hwgate.engines import open_engine
from hwgate.errors import InputError
from hwgate.locations import DATA, FIXTURES
from hwgate.system.files import read_toml, write_text
from sweeps.reports_page import Reported, Working, render

REPORTS = FIXTURES / "reports"


def try_report(entry: dict[str, Any], settings: Settings) -> Reported:
    """As `hwgate check MODEL --from-report FILE` would, and then with the control's change."""
    folder = REPORTS / entry["name"]
    if entry["device"] in CPUS:
        case = load_cases()[entry["name"]]
        return Reported(entry, repro.reproduce([case], [entry["engine"]], ["mocked"], settings)[0], None)
    words = [str(folder / "model"), *entry.get("flags", ())]
    asked = Asked.of(words, [], entry["engine"], None, settings).completed_by(folder / "report.md")
    (request,) = asked.requests(entry.get("depth"), reduce=True)
    change = entry["control"]
    replaced = [name for name, _ in flags.options(change.get("flags", ()))]
    control = replace(
        request,
        device=find_device(change.get("gpu", request.device)),
        flags=(*flags.without(request.flags, *replaced), *change.get("flags", ())),
    )
    (seen,) = _ask(asked.spec, [request], asked.settings)
    (controlled,) = _ask(change.get("engine", asked.spec), [control], asked.settings)
    if not (undo := entry.get("undo")):
        return Reported(entry, seen, controlled)
    with tempfile.TemporaryDirectory() as folder:
        with open_engine(undo["engine"], settings) as engine:
            write_edited(engine.package, Path(folder), undo["file"], undo["old"], undo["new"])
        (undone,) = _ask(undo["engine"], [request], replace(asked.settings, overlay=Path(folder)))
    return Reported(entry, seen, controlled, undone)


def write_edited(package: Path, overlay: Path, file: str, old: str, new: str) -> None:
    source = (package / file).read_text()
    if old not in source:
        raise InputError(f"{package / file} does not hold {old!r}. Make the edit fit this release.")
    (overlay / "vllm" / file).parent.mkdir(parents=True, exist_ok=True)
    (overlay / "vllm" / file).write_text(source.replace(old, new))


def working_request(entry: dict[str, Any]) -> Request:
    return Target(find_device(entry["device"])).request(entry["model"], entry["flags"], "boot")


def try_working(entries: list[dict[str, Any]], settings: Settings) -> list[Working]:
    found: dict[str, Result] = {}
    batches: dict[tuple[str, bool], list[dict[str, Any]]] = {}
    for entry in entries:
        batches.setdefault((entry["engine"], settings.builds and entry.get("builds", True)), []).append(entry)
    for (engine, builds), batch in batches.items():
        requests = list(map(working_request, batch))
        results = _ask(engine, requests, replace(settings, builds=builds))
        found |= zip((entry["name"] for entry in batch), results, strict=True)
    return [Working(entry, found[entry["name"]]) for entry in entries]


def _ask(spec: str, requests: list[Request], settings: Settings) -> list[Result]:
    with open_asker(spec, settings) as asker:
        return asker.answer([Cell(request) for request in requests])


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/sweep reports", description=__doc__)
    parser.add_argument("names", nargs="*", help="only these entries, printed and not written")
    parser.add_argument("--out", type=Path, default=DATA / "docs" / "real-hardware.md")
    parser.add_argument("--no-builds", action="store_true", help="leave out boots that need nvcc")
    options = parser.parse_args(words)
    settings = Settings(builds=not options.no_builds)

    def entries(kind: str) -> list[dict[str, Any]]:
        listed = read_toml(REPORTS / f"{kind}.toml")[kind]
        return [entry for entry in listed if not options.names or entry["name"] in options.names]

    reported = [try_report(entry, settings) for entry in entries("reports")]
    working = try_working(entries("working"), settings)
    page = render(reported, working, load_cases(), builds=settings.builds)
    if options.names:
        print(page)
    else:
        write_text(options.out, page)
        print(f"Wrote {options.out}")
    missed = any(not each.reproduced and "unreleased" not in each.entry for each in reported)
    return int(missed or any(each.result.verdict is Verdict.CRASHES for each in working))

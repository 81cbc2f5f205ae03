"""A whole hunt: reads the engine's registry, plans the cells, and gathers the answers."""

import itertools
import shlex
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hwgate import signature
from hwgate.boots import pool
from hwgate.boots.asker import Asker, open_asker
from hwgate.cases.records import Case, load_cases
from hwgate.commands.hunt.hunter import Hunter
from hwgate.commands.hunt.journal import Answer, Journal
from hwgate.commands.hunt.plan import Scope, chosen, plan
from hwgate.commands.hunt.record import Architecture, Record
from hwgate.commands.merge.parts import job_fields
from hwgate.core.result import BROKEN, Verdict
from hwgate.core.settings import Settings
from hwgate.core.shard import Shard
from hwgate.engines.releases import parse_release
from hwgate.errors import Inconclusive
from hwgate.system import progress
from hwgate.system.cache import cache_folder
from hwgate.system.files import read_json

BOOT_SECONDS = 900.0
LACKS = {
    "draft": "it is a draft model, which runs only beside another",
    "adapter": "it is an adapter for any model of Transformers",
    "class": "neither vLLM nor Transformers has a configuration class for it",
    "defaults": "its class or its defaults could not be loaded",
}


def run_hunt(
    spec: str,
    scope: Scope,
    settings: Settings,
    *,
    shard: Shard | None = None,
    seconds: float = float("inf"),
    state: Path | None = None,
    retry: bool = False,
) -> Record:
    began, cases = time.monotonic(), load_cases(settings.case_folders).values()
    own = replace(settings, timeout=settings.timeout or BOOT_SECONDS)
    with open_asker(spec, own) as asker:
        if not (axes := asker.axes()):
            raise Inconclusive(asker.fault)
        registry = asker.listing("architectures", lambda: _read_registry(asker))
        names = chosen("architecture", scope.architectures, list(registry), "Name one that vLLM registers.")
        registry = {name: registry[name] for name in names or registry}
        defaults = {name: entry["config"] for name, entry in registry.items() if "config" in entry}
        mine = [name for name in registry if not shard or shard.holds(name)]
        rounds = [
            [cell for cell in each if cell.architecture in mine] for each in plan(defaults, axes, scope)
        ]
        subject = shlex.join([f"vLLM-{asker.name}", *settings.flags()])
        journal = Journal(state or cache_folder("hunts", asker.memo.fingerprint[:20]), subject)
        hunter = Hunter(asker, journal, defaults, retry=retry)
        hunter.run(rounds, seconds - (time.monotonic() - began), values=scope.values)
        architectures = []
        for name in mine:
            cells = [cell for cell in itertools.chain(*rounds) if cell.architecture == name]
            steps = hunter.steps(cells, values=scope.values) if cells else []
            answers = [
                _shown(each, asker, settings, cases) for step in steps if (each := hunter.answer(step))
            ]
            architectures.append(
                Architecture(name, _lacks(registry[name]), len(steps) - len(answers), answers)
            )
        facts = job_fields(settings, ["hunt", "--engine", asker.spec, *scope.words()], shard)
        return Record({**facts, "engine": asker.name}, architectures)


def _lacks(entry: Mapping[str, Any]) -> str | None:
    return ": ".join(filter(None, (LACKS[entry["lacks"]], entry.get("error")))) if "lacks" in entry else None


def _shown(answer: Answer, asker: Asker, settings: Settings, cases: Iterable[Case]) -> Answer:
    """With its command and its known case, neither of which the journal has to keep up to date."""
    step, result = answer.step, answer.result
    release = parse_release(asker.name) if asker.memo.engine.release else None
    # Signatures such as "out of resource" fit many faults, so a case speaks only for its own GPU.
    for case in (case for case in cases if result.verdict in BROKEN and case.device == result.device):
        # Every wrong output looks alike, so there it speaks only for its own architecture too.
        if result.verdict is Verdict.WRONG and step.cell.architecture not in _architectures(case):
            continue
        # A fixed case's error is a new failure, whatever it looks like.
        still_open = case.expected(release) is not Verdict.ABSENT if release else case.fixed is None
        if still_open and any(signature.matches(s.text, result.signature or "") for s in case.signatures):
            result = replace(result, case=case.id, title=case.headline, upstream=case.upstream)
    words = ["hunt", "--engine", asker.spec, *step.cell.words(), *["--values"] * (step.kind == "values")]
    return replace(answer, result=result, command=settings.command(*words))


def _architectures(case: Case) -> list[str]:
    if not (case.workload and (file := case.workload.model / "config.json").exists()):
        return []
    return list(read_json(file).get("architectures") or ())


def _read_registry(asker: Asker) -> dict[str, dict[str, Any]]:
    with progress.step(f"Reading the architectures of vLLM {asker.name}"):
        return pool.read_architectures(asker.memo.engine, asker.settings)

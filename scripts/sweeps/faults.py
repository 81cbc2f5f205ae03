"""Seeds each fault of faults.toml in a Triton kernel, runs a user's command on it, and prints a table.

It resumes. To run one again, delete its file in the results' folder.
"""

import argparse
import json
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hwgate.core.settings import Settings
from hwgate.engines import open_engine
from hwgate.errors import unknown
from hwgate.report.markdown import table
from hwgate.system import progress
from hwgate.system.cache import cache_folder, scratch_folder
from hwgate.system.files import read_json, read_toml, write_text
from sweeps.changes import edited
from sweeps.kernel_tests import unpack

CLEAN = ("starts", "passed")
CAUGHT = ("wrong", "crashes", "failed")


@dataclass(frozen=True)
class Fault:
    kind: str
    run: str
    file: str
    line: int
    old: str
    new: str


@dataclass(frozen=True)
class Seen:
    verdict: str
    text: str = ""
    overruns: int = 0


def load() -> tuple[str, dict[str, str], dict[str, Fault]]:
    data = read_toml(Path(__file__).with_suffix(".toml"))
    return data["release"], data["runs"], {name: Fault(**fields) for name, fields in data["faults"].items()}


def read(found: dict[str, Any]) -> Seen:
    """What the JSON of `check` or `test` comes to."""
    if "tests" in found:
        tests, overruns = found["tests"], len(found["emulated"]["overruns"])
        for test in tests:
            if test["outcome"] == "failed" and test["kind"] == "failed":
                return Seen("failed", test["text"], overruns)
        passed = found["status"] == 0 and any(test["kind"] == "passed" for test in tests)
        reason = next((test["text"] for test in tests if test["text"]), "")
        return Seen("passed", "", overruns) if passed else Seen("inconclusive", reason, overruns)
    for result in found.get("results", ()):
        overruns = sum("overrun" in warning.lower() for warning in result["warnings"])
        return Seen(result["verdict"], result["signature"] or result["reason"] or "", overruns)
    return Seen("inconclusive", "hwgate printed no result")


def outcome(control: Seen, seeded: Seen) -> str:
    if control.verdict not in CLEAN:
        return f"no control: {control.verdict}"
    if seeded.verdict in CAUGHT:
        return "caught"
    return "warning only" if seeded.overruns > control.overruns else "missed"


def _run(release: str, line: str, fault: Fault | None) -> dict[str, Any]:
    command, *words = shlex.split(line)
    argv = [sys.executable, "-m", "hwgate", command, "--engine", release, "--json", "--no-builds"]
    with scratch_folder(cache_folder("runs")) as overlay:
        if fault:
            with open_engine(release, Settings()) as engine:
                source = (engine.package / fault.file).read_text("utf-8")
            (target := overlay / "vllm" / fault.file).parent.mkdir(parents=True)
            target.write_text(edited(source, fault.line, fault.old, fault.new), "utf-8")
            argv += ["--overlay", str(overlay)]
        folder = unpack(release) if command == "test" else None
        began = time.monotonic()
        done = subprocess.run([*argv, *words], cwd=folder, stdout=subprocess.PIPE, check=False)
    return {**json.loads(done.stdout or "{}"), "seconds": time.monotonic() - began}


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/sweep faults", description=__doc__)
    parser.add_argument("names", nargs="*", help="only these faults")
    parser.add_argument("--out", type=Path, help="the folder of the results")
    options = parser.parse_args(words)
    release, runs, faults = load()
    for name in set(options.names) - faults.keys():
        raise unknown("fault", name, faults, "Name one from scripts/sweeps/faults.toml.")
    out = options.out or cache_folder("sweeps", "faults")
    out.mkdir(parents=True, exist_ok=True)

    def seen(name: str, run: str, fault: Fault | None) -> Seen:
        if not (path := out / f"{name}.json").exists():
            write_text(path, json.dumps(_run(release, runs[run], fault)))
        found = read_json(path, 64 << 20)
        progress.say(
            f"== {name}: {(result := read(found)).verdict} in {found['seconds']:.0f} s. {result.text}"
        )
        return result

    rows = []
    for name in options.names or faults:
        fault = faults[name]
        control = seen(f"unedited-{fault.run}", fault.run, None)
        seeded = seen(name, fault.run, fault) if control.verdict in CLEAN else Seen("not run")
        rows.append([f"`{name}`", fault.kind, fault.run, seeded.verdict, outcome(control, seeded)])
    print(table(["Fault", "Kind", "Run", "Verdict", "Outcome"], rows))
    outcomes = [row[-1] for row in rows]
    print(f"\nCaught {outcomes.count('caught')} of {len(rows)}.", end=" ")
    print(f"{outcomes.count('warning only')} more gave only an overrun warning.")
    return 0

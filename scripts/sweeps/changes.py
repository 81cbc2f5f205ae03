"""Puts the seeded changes of changes.toml through the pull-request gate, and prints a table. It resumes."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hwgate.core.settings import Settings
from hwgate.engines import open_engine
from hwgate.engines.trees import VERSION_FILE
from hwgate.errors import InputError, unknown
from hwgate.report.markdown import table
from hwgate.system import progress
from hwgate.system.cache import cache_folder, scratch_folder
from hwgate.system.files import read_json, read_toml, write_text

# A fixed author and date give the same commit each time, and so the same cached answers.
_GIT = {
    f"GIT_{role}_{name}": value
    for role in ("AUTHOR", "COMMITTER")
    for name, value in (("NAME", "hwgate"), ("EMAIL", "hwgate@invalid"), ("DATE", "2026-01-01T00:00:00Z"))
}


@dataclass(frozen=True)
class Seeded:
    area: str
    file: str
    line: int
    old: str
    new: str
    harmless: bool = False


def load() -> tuple[str, dict[str, Seeded]]:
    data = read_toml(Path(__file__).with_suffix(".toml"))
    return data["release"], {name: Seeded(**fields) for name, fields in data["changes"].items()}


@contextlib.contextmanager
def new_clone(release: str) -> Iterator[Path]:
    """The release's Python files as one tagged commit. hwgate takes all else from the installed wheel."""
    with scratch_folder(cache_folder("runs")) as folder:
        with open_engine(release, Settings()) as engine:
            for source in engine.package.rglob("*.py"):
                copy = folder / "vllm" / source.relative_to(engine.package)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)
        (folder / "vllm" / VERSION_FILE).unlink()
        for command in ("init -q -b main", "add -f .", "commit -q -m release", f"tag v{release}"):
            subprocess.run(["git", *command.split()], cwd=folder, env=os.environ | _GIT, check=True)
        (folder / ".git" / "info").mkdir(exist_ok=True)
        (folder / ".git" / "info" / "exclude").write_text("setup.py\n")
        (folder / "setup.py").touch()
        yield folder


def edited(source: str, line: int, old: str, new: str) -> str:
    lines = source.split("\n")
    if lines[line - 1].count(old) != 1:
        raise InputError(
            f"line {line} should hold {old!r} once: {lines[line - 1]}. Correct the sweep's list."
        )
    lines[line - 1] = lines[line - 1].replace(old, new)
    return "\n".join(lines)


@contextlib.contextmanager
def applied(change: Seeded, clone: Path) -> Iterator[None]:
    path = clone / "vllm" / change.file
    before = path.read_text("utf-8")
    path.write_text(edited(before, change.line, change.old, change.new), "utf-8")
    try:
        yield
    finally:
        path.write_text(before, "utf-8")


def run_diff(clone: Path, *options: str) -> dict[str, Any]:
    """The diff of the clone's commit and its work tree, with its `status` and its `seconds`."""
    argv = [sys.executable, "-m", "hwgate", "diff", "HEAD", ".", "--json", *options]
    began = time.monotonic()
    done = subprocess.run(argv, cwd=clone, stdout=subprocess.PIPE, check=False)
    return {**json.loads(done.stdout or "{}"), "status": done.returncode, "seconds": time.monotonic() - began}


def _row(name: str, change: Seeded, found: dict[str, Any]) -> list[str]:
    worse = [each for each in found.get("changes", ()) if each["kind"] == "regression"]
    devices = dict.fromkeys(device for each in worse for device in each["regressed_on"])
    depths = [result["depth"] for result in found.get("results", ())]
    counts = (str(depths.count(depth) // 2) for depth in ("select", "boot"))
    kind = "harmless" if change.harmless else change.area
    return [f"`{name}`", kind, str(found["status"]), ", ".join(devices), *counts]


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/sweep changes", description=__doc__)
    parser.add_argument("names", nargs="*", help="only these changes")
    parser.add_argument("--out", type=Path, help="the folder of each change's result; empty it to run again")
    options = parser.parse_args(words)
    release, changes = load()
    for name in set(options.names) - changes.keys():
        raise unknown("change", name, changes, "Name one from scripts/sweeps/changes.toml.")
    out, rows, flagged = options.out or cache_folder("sweeps", "changes"), [], {False: 0, True: 0}
    for name in options.names or changes:
        if not (path := out / f"{name}.json").exists():
            progress.say(f"== {name}")
            with new_clone(release) as clone, applied(changes[name], clone):
                # Builds take minutes, so they are made only where the answer depends on one.
                found = run_diff(clone, "--changed", "--no-builds")
                write_text(path, json.dumps(run_diff(clone, "--changed") if found["status"] == 3 else found))
        found = read_json(path, 64 << 20)
        progress.say(f"== {name}: status {found['status']} in {found['seconds']:.0f} s")
        # A harmless change must pass. Another counts only if a cell got worse.
        flagged[changes[name].harmless] += (
            found["status"] != 0 if changes[name].harmless else found["status"] == 1
        )
        rows.append(_row(name, changes[name], found))
    print(table(["Change", "Kind", "Exit status", "Worse on", "Cells asked", "Booted"], rows))
    print(f"\nFlagged: {flagged[False]} that break a gate, and {flagged[True]} harmless.")
    return 0

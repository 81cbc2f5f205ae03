"""Runs vLLM's own tests of its Triton kernels, from its sdist and unedited, on an emulated GPU.

kernel_tests.toml lists the tests. A run that is stopped goes on from where it was.
"""

import argparse
import contextlib
import io
import json
import math
import shutil
import signal
import subprocess
import tarfile
import time
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from packaging.version import Version
from uv import find_uv_bin

from hwgate.commands.test import run_tests
from hwgate.core.settings import Settings
from hwgate.engines import index
from hwgate.errors import Inconclusive, InputError
from hwgate.system import progress
from hwgate.system.cache import cache_folder
from hwgate.system.files import write_text

HERE = Path(__file__).parent
KINDS = tomllib.loads((HERE / "kernel_tests.toml").read_text("utf-8"))
FILES = {f"tests/{file}": {"kind": kind, **entry} for kind in KINDS for file, entry in KINDS[kind].items()}
# What vLLM's conftest.py imports and its wheel does not depend on.
TEST_DEPENDENCIES = ("tblib",)
OUTCOMES = ("passed", "failed", "skipped", "unknown values", "too slow", "not collected", "no Triton kernel")
CPU_SECONDS = 90
PLUGIN = "kernel_tests_plugin"

Results = dict[str, dict[str, Any]]
"""By test. A test that has been chosen and not run has no outcome."""


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/sweep kernel-tests", description=__doc__)
    parser.add_argument("--engine", default="0.35.0", help="a release")
    parser.add_argument("--gpu", default="H100")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no case after this long")
    parser.add_argument("--again", choices=("all", "unpassed"), help="forget these results first")
    options = parser.parse_args(words)
    deadline = time.time() + options.minutes * 60
    folder = unpack(options.engine)
    saved = folder / f"results-{options.gpu}.json"
    results: Results = json.loads(saved.read_text("utf-8")) if saved.exists() else {}
    if options.again == "all":
        results = {}
    elif options.again:
        results = {test: it if it.get("outcome") == "passed" else {} for test, it in results.items()}
    while (files := unfinished(results)) and time.time() < deadline:
        before = dict(results)
        run(folder, files, options.engine, options.gpu, deadline, results)
        write_text(saved, json.dumps(results, indent=1))
        if results == before and time.time() < deadline:
            raise Inconclusive(f"pytest ran no case. Its output is in {folder / 'pytest.log'}.")
    print(report(results))
    return int(bool(unfinished(results)) or any(it["outcome"] == "failed" for it in results.values()))


def unpack(release: str) -> Path:
    """Only tests/ is taken, so that `import vllm` finds the engine."""
    folder = cache_folder("vllm-tests", release)
    if (folder / f"{PLUGIN}.py").exists():
        return folder
    if not (url := index.find_sdist(Version(release))) or not (response := index.fetch(url)):
        raise InputError(f"the index has no sdist of vLLM {release}. Name another release with --engine.")
    with tarfile.open(fileobj=io.BytesIO(response.content)) as archive:
        for member in archive:
            name = member.name.partition("/")[2]
            if member.isfile() and (name.startswith("tests/") or name == "pyproject.toml"):
                archive.extract(member.replace(name=name), folder, filter="data")
    install = ["pip", "install", "--quiet", "--default-index", index.index_url(), "--target", str(folder)]
    subprocess.run([find_uv_bin(), *install, *TEST_DEPENDENCIES], check=True, cwd=folder.parent)
    (folder / f"{PLUGIN}.py").touch()
    return folder


def unfinished(results: Results) -> list[str]:
    def of(file: str) -> list[dict[str, Any]]:
        return [it for test, it in results.items() if test.partition("::")[0] == file]

    return [file for file in FILES if not of(file) or not all(of(file))]


def run(folder: Path, files: list[str], engine: str, gpu: str, deadline: float, results: Results) -> None:
    """One process, which runs until a case ends it or leaves the GPU unusable."""
    done = [test for test, result in results.items() if result]
    plan = {"files": FILES, "done": done, "deadline": deadline, "cpu_seconds": CPU_SECONDS}
    write_text(folder / "plan.json", json.dumps(plan))
    write_text(folder / "log.jsonl", "")
    shutil.copy(HERE / f"{PLUGIN}.py", folder)
    progress.say(f"{len(done)} cases are done. Running {len(files)} files.")
    # Those that are missing come out as not collected.
    present = [file for file in files if (folder / file).exists()]
    results |= {file: {"outcome": "not collected", "why": "no such file"} for file in {*files} - {*present}}
    with contextlib.chdir(folder), open("pytest.log", "w", buffering=1, encoding="utf-8") as log:
        arguments = [*present, "--continue-on-collection-errors", "-p", "no:cacheprovider", "--tb=short"]
        arguments += ["-o", f"pythonpath={folder}", "-p", PLUGIN]
        ran = run_tests(
            engine, arguments, Settings(timeout=86400), None, lambda line: print(line, file=log), gpu
        )
    notes = {note["test"]: note for note in ran["tests"]}
    rows = [json.loads(line) for line in (folder / "log.jsonl").read_text("utf-8").splitlines()]
    for test, row in {row["test"]: row for row in rows}.items():
        results[test] = results.get(test) or outcome(row, notes.get(test), ran)
    for test, note in notes.items():
        if note["kind"] == "uncollected":
            results[test] = {"outcome": "not collected", "why": note["text"]}


def outcome(row: dict[str, Any], note: dict[str, Any] | None, ran: dict[str, Any]) -> dict[str, Any]:
    """From the last that the plugin logged about a test, and what `hwgate test` said of it."""
    if row["event"] == "started":
        if ran["status"] in (-signal.SIGPROF, 128 + signal.SIGPROF):
            return {"outcome": "too slow", "why": f"over {CPU_SECONDS} s of CPU time"}
        if ran["error"]:
            return {"outcome": "too slow", "why": ran["error"]}
        return {"outcome": "failed", "why": f"the process ended with status {ran['status']}"}
    if not note or str(note.get("text")).startswith("not run:"):
        return {}
    facts = {"why": note.get("text") or "", "kernels": row["kernels"], "seconds": row["seconds"]}
    if note["outcome"] == "failed":
        return {**facts, "outcome": "failed", "detail": note.get("detail")}
    if note["outcome"] != "passed":
        return {**facts, "outcome": "unknown values" if note["kind"] == "inconclusive" else "skipped"}
    executed = set(row["kernels"]) & set(ran["emulated"]["executed"])
    return {**facts, "outcome": "passed" if executed else "no Triton kernel"}


def report(results: Results) -> str:
    counts: Counter[tuple[str, str]] = Counter()
    others = []
    for test, result in results.items():
        file, how = test.partition("::")[0], result.get("outcome", "")
        for row in (file, FILES[file]["kind"], "all"):
            counts[row, how] += 1
        if how and how != "passed":
            others.append(f"- {how}: `{test}`: {result['why'].strip().partition(chr(10))[0][:200]}")
    lines = [f"| Tests | {' | '.join(OUTCOMES)} |", "| --- " * (len(OUTCOMES) + 1) + "|"]
    for row in (*FILES, *KINDS, "all"):
        lines.append(f"| {row} | {' | '.join(str(counts[row, how]) for how in OUTCOMES)} |")
    kernels = {name for it in results.values() if it.get("outcome") == "passed" for name in it["kernels"]}
    totals = f"The passing cases ran {len(kernels)} kernels. {counts['all', '']} cases are still to run."
    return "\n".join([*lines, "", totals, "", *sorted(others)])

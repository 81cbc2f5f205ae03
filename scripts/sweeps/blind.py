"""Tries the kit on the reports in fixtures/blind/, and writes docs/blind.md.

Each try is recorded as it ends, so a stopped sweep resumes. With no names, only the page is written.
"""

import argparse
import json
import shlex
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from hwgate.core.result import FAILING
from hwgate.core.settings import Settings
from hwgate.engines import open_engine
from hwgate.engines.git import Clone
from hwgate.errors import InputError
from hwgate.locations import DATA, FIXTURES
from hwgate.system import progress
from hwgate.system.files import write_text
from sweeps import blind_page
from sweeps.blind_reports import MINUTES, Report, Try, is_hit, read_batches, read_reports, read_tries, record

BLIND = FIXTURES / "blind"
OUT_OF_TIME = "out of time"


def words_of(report: Report, folder: Path) -> list[str]:
    """What the reporter would have typed after `hwgate check`."""
    model = str(folder / str(report.number))
    options = ["--engine", report.engine, "--gpu", report.gpu, *["--values"] * report.values]
    options += [word for name, value in report.env.items() for word in ("--env", f"{name}={value}")]
    options += ["--memory", "10GiB", "--json"]
    return [model, *options, "--", *(flag.replace("{folder}", model) for flag in report.flags)]


def attempt(report: Report, kit: str) -> Try:
    with open_engine(report.engine, Settings()):
        pass  # The install is no part of the time.
    words, deadline = words_of(report, BLIND.relative_to(DATA)), time.monotonic() + 60 * MINUTES
    return climb(report, lambda options: _check([*options, *words], kit, deadline))


def climb(report: Report, check: Callable[[list[str]], Try]) -> Try:
    """The quicker checks come first, and a failure is the answer. A want of memory may hide another."""
    sizes = [*[["--reduce"]] * (report.symptom != "out of memory"), []]
    waiting = deque([*size, "--no-builds"] for size in sizes)
    while waiting:
        tried = check(options := waiting.popleft())
        beside_the_point = tried.rule == "does-not-fit" and report.symptom != "out of memory"
        if tried.verdict in (*FAILING, OUT_OF_TIME) and not beside_the_point:
            break
        if tried.rule == "build-skipped" and "--no-builds" in options:
            waiting.append(options[:-1])
    return tried


def _check(words: list[str], kit: str, deadline: float) -> Try:
    progress.say(shlex.join(["hwgate", "check", *words]))
    command, seconds = [sys.executable, "-m", "hwgate", "check", *words], deadline - time.monotonic()
    try:
        done = subprocess.run(command, capture_output=True, text=True, cwd=DATA, timeout=seconds)
    except subprocess.TimeoutExpired as expired:
        progress.say((expired.stderr or b"")[-600:].decode(errors="replace"))
        return Try(kit, OUT_OF_TIME)
    if done.returncode == 2:
        return Try(kit, "bad input", reason=done.stderr.rpartition("hwgate: ")[2].strip())
    if not done.stdout:
        raise InputError(f"hwgate gave no result. It said: {done.stderr[-2000:]}")
    (result,) = json.loads(done.stdout)["results"]
    progress.say(f"Its log: {result['log'] or 'none'}")
    return Try(kit, *(result[name] for name in ("verdict", "rule", "signature", "reason")))


def committed_kit(root: Path) -> str:
    clone = Clone(root)
    if changed := clone.read("status", "--porcelain", "--", "src", "fixtures", ":!fixtures/blind/tries"):
        raise InputError(f"a try is of the committed kit and inputs. Commit these first:\n{changed}")
    return clone.read("rev-parse", "--short=12", "HEAD:src")


def refuse_if_touched(folder: Path, batch: list[Report], kit: str) -> None:
    """What one report taught must not help with another's first try."""
    if others := {tries.first.kit for each in batch if (tries := read_tries(folder, each))} - {kit}:
        raise InputError(
            f"this batch was begun with another kit, whose `git rev-parse HEAD:src` is {min(others)}. "
            "Finish its first tries from such a commit."
        )


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/sweep blind", description=__doc__)
    parser.add_argument("names", nargs="*", help="a batch such as batch-1, `earlier`, or a report's number")
    parser.add_argument("--again", action="store_true", help="also try those that an older kit tried")
    parser.add_argument("--out", type=Path, default=DATA / "docs" / "blind.md")
    options = parser.parse_args(words)
    batches = read_batches(BLIND)
    lists = {**batches, "earlier": read_reports(BLIND / "earlier.toml")}
    known = {*lists, *(str(report.number) for listed in lists.values() for report in listed)}
    if unknown := set(options.names) - known:
        raise InputError(f"there is no {min(unknown)!r}. Name {', '.join(lists)} or a number in one of them.")
    for name, listed in lists.items():
        for report in (each for each in listed if {name, str(each.number)} & set(options.names)):
            kit, tries = committed_kit(DATA), read_tries(BLIND, report)
            if tries and (tries.latest.kit == kit or not options.again):
                continue
            if name in batches and not tries:
                refuse_if_touched(BLIND, listed, kit)
            record(BLIND, report, tried := attempt(report, kit))
            outcome = "hit" if is_hit(report, tried) else "miss"
            print(
                f"{report.number}: {outcome}, {tried.verdict}: {tried.signature} ({tried.reason})", flush=True
            )
    write_text(options.out, blind_page.render(BLIND))
    print(f"Wrote {options.out}")
    return 0

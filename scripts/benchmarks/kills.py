"""Kills each long command at random moments, and checks what each kill leaves."""

import argparse
import contextlib
import functools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hwgate.boots.fingerprint import kit_digest
from hwgate.errors import HwgateError
from hwgate.report.terminal import print_table
from hwgate.runners import daemon
from hwgate.system.cache import cache_folder

TESTS = Path(__file__).resolve().parents[2] / "tests"
sys.path += [str(TESTS), str(TESTS / "bisect")]

import histories  # noqa: E402
import toy  # noqa: E402

KILLS = {"add": 40, "bisect": 40, "matrix": 20, "hunt": 8, "check": 8}
ON_A_REAL_ENGINE = {
    "matrix": "--gpu sm80 --gpu sm86",
    "hunt": "--gpu sm89 --format unquantized --kv-dtype auto --parallel none --no-builds --architecture "
    "GemmaForCausalLM,GPT2LMHeadModel,LlamaForCausalLM,MistralForCausalLM,OPTForCausalLM,Qwen3ForCausalLM",
    "check": "dense --gpu sm80 --gpu sm86 --gpu sm89 --no-builds -- --tensor-parallel-size 2 --enforce-eager",
}
SIGNALS = {signal.SIGKILL: 8, signal.SIGTERM: 1, signal.SIGINT: 1}
GRACE_SECONDS, RUN_SECONDS = 8, 900


@dataclass
class Job:
    """One command, from nothing stored to its answer, however many runs that takes."""

    words: list
    env: dict[str, str]
    mark: str
    """Text that only this job's processes have in their arguments or their environment."""
    stored: Callable[[], dict]
    """Each thing that it has stored, with a value that changes if the thing is made again."""
    answer: Callable[[dict], object]
    containers: bool = False
    folders: set[str] = field(default_factory=set)


def toy_job(folder: Path, index: toy.Index, words: list, answer: Callable[[dict], object]) -> Job:
    cache = Path(tempfile.mkdtemp(dir=folder, prefix="cache-"))

    def stored() -> dict:
        found = {f"engine {p.parent.name}": p.stat().st_mtime_ns for p in cache.glob("engines/*/pyvenv.cfg")}
        # A bisection runs the culprit's parent again by design, which writes that verdict anew.
        found |= {f"verdict {path.stem}": None for path in cache.glob("verdicts/*.json")}
        for path in cache.glob("bisect/*.json"):
            with contextlib.suppress(FileNotFoundError):
                found |= {f"probe {key}": run for key, run in json.loads(path.read_text())["runs"].items()}
        return found

    env = {"HWGATE_CACHE": str(cache), "HWGATE_INDEX_URL": index.url, "HWGATE_WHEELS_URL": index.root}
    # With no daemon to reach, a toy job can leave no container.
    return Job(
        [*words, "--json"], env | {"DOCKER_HOST": f"unix://{folder}/no-daemon"}, str(cache), stored, answer
    )


def add_jobs(folder: Path, index: toy.Index) -> Callable[[], Job]:
    versions = [f"0.{minor}.0" for minor in range(1, 7)]
    for version in versions:
        index.add(version, toy.FIXED)
    words = ["engines", "add", *versions]
    return lambda: toy_job(folder, index, words, lambda data: [e["version"] for e in data["engines"]])


def bisect_jobs(folder: Path, index: toy.Index) -> Callable[[], Job]:
    history = histories.History(folder / "clone", index)
    history.filler(3)
    history.commit(histories.native(1))
    history.publish()
    history.commit(toy.BROKEN)
    history.filler(3)
    words = ["bisect", "toy-gate", "--cases", toy.write_case(folder / "cases"), "--tier", "mocked"]
    words += ["--good", "v0.1.0", "--bad", "main", "--repo", history.folder]

    def answer(data: dict) -> object:
        return data["first_bad"], [(probe["revision"], probe["state"]) for probe in data["probes"]]

    return lambda: toy_job(folder, index, words, answer)


def real_job(command: str, engine: str) -> Job:
    """The variable gives its verdicts new keys. Every new verdict counts as its own, so run nothing else."""
    nonce, folder = uuid.uuid4().hex, cache_folder("verdicts")
    earlier = set(folder.glob("*.json"))

    def stored() -> dict:
        own = set(folder.glob("*.json")) - earlier
        return {f"verdict {path.name}": path.stat().st_mtime_ns for path in own}

    def answer(data: dict) -> object:
        return [[r[name] for name in ("device", "row", "verdict", "selected")] for r in data["results"]]

    options = ON_A_REAL_ENGINE[command].split()
    words = [command, "--json", "--engine", engine, "--env", f"HWGATE_KILLS={nonce}", *options]
    return Job(words, {"HWGATE_KILLS": nonce}, nonce, stored, answer, containers=True)


def run_folders(pid: int) -> Iterator[str]:
    """Those that the process has locked. It also opens other runs' folders, to see if they are abandoned."""
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            locks = "lock:" in Path(f"/proc/{pid}/fdinfo/{link.name}").read_text()
            if locks and link.readlink().name.startswith("run-"):
                yield str(link.readlink())


def leftovers(job: Job, *, unstarted: bool) -> list[str]:
    """A container that was made and never started is the next run's to remove."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (process / "cmdline").read_text(errors="replace")
            text = words + (process / "environ").read_text(errors="replace")
            if any(mark in text for mark in (job.mark, *job.folders)):
                found.append(f"process {process.name} ({' '.join(words.split(chr(0)))[:100]})")
    with contextlib.suppress(HwgateError):
        api = daemon.connect().api if job.containers else None
        for box in api.containers(all=True, filters={"label": daemon.OWNER_LABEL}) if api else ():
            if box["Labels"][daemon.OWNER_LABEL] in job.folders and (unstarted or box["State"] != "created"):
                found.append(f"container {box['Id'][:12]} ({box['State']})")
    return found


class Series:
    """The kills of one command. Each run goes on from the one before, until one gives an answer."""

    def __init__(self, new_job: Callable[[], Job], chance: random.Random) -> None:
        self.new_job, self.chance = new_job, chance
        self.kills = self.alive = self.finished = 0
        self.faults: list[str] = []
        self.start_up = self.step = 0.0
        self.expected: object = None

    def measure(self, times: int, in_a_row: int) -> None:
        job, began = self.new_job(), time.monotonic()
        self.run(job, None)
        if self.faults or not job.stored():
            self.faults.append("the uninterrupted run stored nothing, or gave no answer to compare with")
            return
        self.step = (time.monotonic() - began - self.start_up) / len(job.stored())
        while self.kills < times:
            job = self.new_job()
            for _ in range(min(in_a_row, times - self.kills)):
                self.kills += 1
                if self.run(job, self.chance.choices(list(SIGNALS), list(SIGNALS.values()))[0]):
                    break
            else:
                self.run(job, None)
            self.finished += 1

    def run(self, job: Job, number: signal.Signals | None) -> bool:
        """Whether it answered."""
        before = job.stored()
        argv = [sys.executable, "-m", "hwgate", *map(str, job.words)]
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            with subprocess.Popen(argv, env=os.environ | job.env, stdout=out, stderr=err) as child:
                try:
                    self._wait(child, job, before, to_end=not number)
                    faults = self._signal(child, job, number)
                finally:
                    child.kill()
            out.seek(0)
            err.seek(0)
            output, said = out.read(), err.read().strip()
        name = f"{number.name} {self.kills}" if number else "a run to the end"
        answered = output.endswith("\n}\n")
        if answered:
            faults += self._judge(job, json.loads(output), before)
        elif not number or child.returncode not in (-number, 128 + number):
            faults.append(f"no answer, status {child.returncode}: {said[-200:]}")
        after = job.stored()
        for key, value in before.items():
            # The journal goes once the answer is out.
            if not (answered and key.startswith("probe ")) and after.get(key, "lost") != value:
                faults.append(f"{key} was {'worked out again' if key in after else 'lost'}")
        deadline = time.monotonic() + GRACE_SECONDS
        while (left := leftovers(job, unstarted=answered)) and time.monotonic() < deadline:
            time.sleep(0.1)
        self.faults += [f"{name}: {fault}" for fault in (*faults, *(f"left {each}" for each in left))]
        return answered

    def _wait(self, child: subprocess.Popen, job: Job, before: dict, *, to_end: bool) -> None:
        """Until a moment of its start-up, or one soon after it has stored something new."""
        began, starting = time.monotonic(), True
        early, share = self.chance.random() < 0.6, self.chance.random()
        moment = began + (share * self.start_up if early and not to_end else RUN_SECONDS)
        while child.poll() is None and time.monotonic() < moment:
            if starting and job.stored().keys() - before.keys():
                starting, self.start_up = False, time.monotonic() - began
                moment = moment if to_end else time.monotonic() + share * 3 * self.step
            time.sleep(0.02)

    def _signal(self, child: subprocess.Popen, job: Job, number: signal.Signals | None) -> list[str]:
        if child.poll() is not None:
            return []
        if not number:
            return [f"still running after {RUN_SECONDS} s"]
        # Stopped, it can make no folder between the look and the signal.
        child.send_signal(signal.SIGSTOP)
        with contextlib.suppress(OSError):
            job.folders |= set(run_folders(child.pid))
        self.alive += child.poll() is None
        child.send_signal(number)
        child.send_signal(signal.SIGCONT)
        try:
            child.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            return [f"still running {GRACE_SECONDS} s after the signal"]
        return []

    def _judge(self, job: Job, data: dict, before: dict) -> list[str]:
        self.expected = self.expected or job.answer(data)
        faults = ["the answer is not the uninterrupted run's"] * (job.answer(data) != self.expected)
        for probe in data.get("probes", ()):
            if not probe["resumed"] and (key := f"probe {probe['revision']} {probe['purpose']} 0") in before:
                faults.append(f"{key} was worked out again")
        return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=KILLS, action="append")
    parser.add_argument("--times", type=int, metavar="N", help="kills of each command [40, 40, 20, 8, 8]")
    parser.add_argument("--engine", default="0.35.0", help="the real engine of matrix, hunt and check")
    options = parser.parse_args()
    if options.times is not None and options.times < 1:
        parser.error("--times must be 1 or more")
    # A shell's background job ignores SIGINT, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    done: dict[str, Series] = {}
    kit = kit_digest()
    for name in dict.fromkeys(options.only or KILLS):
        times, chance = options.times or KILLS[name], random.Random(f"{name} {options.seed}")
        print(f"Killing {name} {times} times", file=sys.stderr, flush=True)
        if name in ON_A_REAL_ENGINE:
            done[name] = Series(functools.partial(real_job, name, options.engine), chance)
            done[name].measure(times, in_a_row=times)
            continue
        with tempfile.TemporaryDirectory(prefix="kills-") as scratch:
            folder = Path(scratch).resolve()
            with contextlib.closing(toy.Index(folder / "index")) as index:
                # A client that is killed in the middle of a request is no news here.
                index.server.handle_error = lambda *_: None
                done[name] = Series((add_jobs if name == "add" else bisect_jobs)(folder, index), chance)
                done[name].measure(times, in_a_row=8)
    rows = [[name, *map(str, (s.kills, s.alive, s.finished, len(s.faults)))] for name, s in done.items()]
    print_table(["command", "kills", "while alive", "answers compared", "faults"], rows)
    for name, series in done.items():
        for fault in series.faults:
            print(f"{name}, {fault}")
    if kit_digest.__wrapped__() != kit:
        print("The kit's files changed meanwhile, which voids what was stored. Run this again.")
    return int(any(series.faults for series in done.values()))


if __name__ == "__main__":
    sys.exit(main())

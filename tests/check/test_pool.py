"""The pool and its real lanes, around a stand-in for the engine."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from hwgate import runners
from hwgate.boots import pool
from hwgate.core.boot_spec import BootSpec
from hwgate.core.settings import Settings
from hwgate.device import find_gpu
from hwgate.errors import Unavailable
from hwgate.system import confinement, progress
from hwgate.system.processes import GIB, Ended
from hwgate.verdict import policy

# A cell's one flag is the code that runs in the engine's place.
LANES = """\
import os, signal, sys, time
from pathlib import Path
from hwgate.inside.boot import driver, events
from hwgate.inside.pool import lanes

def run_lane(*arguments, run=lanes.run_lane):
    global lane
    lane = os.getpid()
    run(*arguments)

def serve(spec, folder):
    events.emit("imported")
    exec(compile(spec.flags[0], "engine.py", "exec"), globals())
    driver.leave("tokens", tokens=[[1]])

driver.serve, lanes.run_lane = serve, run_lane
lanes.main(Path(sys.argv[1]), share=False)
"""


@pytest.fixture
def run(own_cache, monkeypatch):
    def run(cells, runner, **settings):
        monkeypatch.setattr(runners, "run", runner)
        ended = []
        pool.run_boots(
            None, cells, Settings(**settings), lambda spec: spec.device, lambda *each: ended.append(each)
        )
        assert len(ended) == len(cells)
        found = {
            id(spec): replace(policy.judge(policy.alone(record)), log=log) for spec, record, log in ended
        }
        return [found[id(spec)] for spec in cells]

    return run


def cell(code="", device="host", tier="host"):
    return BootSpec("dense", device, find_gpu("sm80") if tier == "emulated" else None, flags=(code,))


def real_lanes(engine, job, settings, space):
    argv = [sys.executable, "-c", LANES, job.argv[-1]]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    for line in done.stdout.splitlines():
        job.listener(line)
    return runners.JobOutcome(Ended(done.returncode, tail=tuple(done.stderr.splitlines())), None)


def test_cell_leaves_nothing_to_the_next_however_it_ends(run):
    codes = [
        "changed = True; print('answered 5'); 1 / 0",
        "os.kill(os.getpid(), signal.SIGKILL)",
        "driver.leave('missing', feature='--warp')",
        "time.sleep(60)",
        "os._exit(1)",
        "assert 'changed' not in globals()",
    ]
    boots = run(list(map(cell, codes)), real_lanes, timeout=1)
    verdicts = ["crashes", "inconclusive", "skipped", "inconclusive", "inconclusive", "starts"]
    assert [boot.verdict for boot in boots] == verdicts
    assert "ZeroDivisionError" in boots[0].log
    assert "SIGKILL" in boots[1].reason
    assert "--timeout" in boots[3].reason
    assert (boots[5].signature, boots[5].log) == (None, "")


def test_lane_that_dies_keeps_its_answers_and_spares_the_other_lanes(run):
    fatal = "assert os.getppid() == lane; os.kill(lane, signal.SIGKILL); os._exit(1)"
    boots = run([cell(), cell(fatal), cell(), cell(device="other")], real_lanes)
    assert [boot.verdict for boot in boots] == ["starts", "inconclusive", "inconclusive", "starts"]


def test_what_boots_report_side_by_side_names_the_boot_that_it_is_about(run, tmp_path, monkeypatch):
    monkeypatch.setenv(progress.REPORTS, str(tmp_path / "reports"))
    run([cell(f"events.progress.report('building {name}')", device=name) for name in "ab"], real_lanes)
    said = (tmp_path / "reports").read_text().splitlines()
    assert sorted(line for line in said if "building" in line) == ["a: building a", "b: building b"]


def test_job_that_cannot_run_leaves_each_cell_inconclusive(run):
    def refuse(*_):
        raise Unavailable("no cgroup")

    assert {(b.verdict, b.reason) for b in run([cell(), cell()], refuse)} == {("inconclusive", "no cgroup")}


@pytest.mark.parametrize(
    ("cores", "limit", "free", "workers"),
    [(2, 64, 64, 2), (16, 9, 64, 3), (16, 64, 7, 2), (16, 64, 1, 1), (16, 12, 0, 4)],
)
def test_workers_are_bounded_by_cores_the_limit_and_free_memory(monkeypatch, cores, limit, free, workers):
    monkeypatch.setattr(pool.os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setattr(confinement, "free_memory", lambda: free * GIB or None)
    assert pool.worker_count(limit * GIB) == workers


@pytest.mark.parametrize(
    ("tier", "devices", "workers", "lanes"),
    [
        ("emulated", "aaaaa", 2, [[0, 2, 4], [1, 3]]),
        ("emulated", "abcab", 2, [[0, 3], [1, 4], [2]]),
        ("emulated", "aA", 1, [[0], [1]]),
        ("emulated", "a", 8, [[0]]),
        ("host", "aaa", 8, [[0, 1, 2]]),
    ],
)
def test_lane_has_one_device_and_no_worker_stands_idle(run, monkeypatch, tier, devices, workers, lanes):
    """A capital is the same device with another driver."""
    planned = []

    def read_plan(engine, job, settings, space):
        planned.extend(json.loads((space / "pool.json").read_text())["lanes"])
        return runners.JobOutcome(Ended(1), None)

    monkeypatch.setattr(pool, "worker_count", lambda memory, ranks: workers)
    run(
        [replace(cell("", d.lower(), tier), driver="590" if d.isupper() else None) for d in devices],
        read_plan,
    )
    assert [[number for number, _ in lane["boots"]] for lane in planned] == lanes

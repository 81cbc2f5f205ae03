"""Triton's and Inductor's kernels on the emulated GPU. One engine process runs all the cases in programs/."""

import json
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.engine

PROGRAMS = Path(__file__).parent / "programs"
RELEASES = ["0.30.0", *["0.24.0", "0.35.0"] * (os.environ.get("HWGATE_EXHAUSTIVE") == "1")]


def cases(module):
    return re.findall(r"^def (case_\w+)", (PROGRAMS / f"{module}.py").read_text(), re.MULTILINE)


@pytest.fixture(scope="module", params=RELEASES)
def run(request, emulator_for):
    emulator = emulator_for(request.param)
    done = emulator.run("sm90", emulator.python, PROGRAMS / "run.py", touch_budget=128 << 20)
    assert done.status == 0, done.err
    outcomes = {row["case"]: row["outcome"] for row in map(json.loads, done.out.splitlines())}
    rows = emulator.rows()
    return SimpleNamespace(
        outcomes=outcomes,
        errors=done.err,
        named=lambda event: {row["name"]: row for row in rows if row["event"] == event},
    )


@pytest.mark.parametrize("case", cases("arithmetic") + cases("operations") + cases("knowledge"))
def test_case(run, case):
    assert run.outcomes[case] == "ok", run.errors


OVERFLOW = (
    "byte offset -4294967296 from `{}`, whose buffer has 4295098368 bytes from there (an int32 overflow"
)


@pytest.mark.parametrize(
    ("kernel", "code", "words"),
    [
        ("padded_grid", 700, OVERFLOW.format("logits")),
        ("long_loop", 700, OVERFLOW.format("cache")),
        ("middle_block", 700, OVERFLOW.format("cache")),
        ("middle_rounds", 700, OVERFLOW.format("cache")),
        ("null_entry", 700, "address 0 from `the pointer made at"),
        ("asserts", 710, "too many"),
    ],
)
def test_a_fault_names_its_line(run, kernel, code, words):
    lines = (PROGRAMS / "faults.py").read_text().splitlines()
    [line] = [number for number, text in enumerate(lines, 1) if text.endswith(f"# {kernel}")]
    refusal = run.named("refusal")[kernel]
    assert refusal["code"] == code
    assert f"faults.py:{line}: {words}" in refusal["detail"]
    assert "CUDA" in run.outcomes[f"case_{kernel}"]


def test_a_near_miss_is_the_only_warning(run):
    [overrun] = run.named("overrun").values()
    assert overrun["name"] == "overruns"
    assert overrun["detail"].endswith("byte offset 400 from `source`, whose buffer has 400 bytes from there")


def test_what_did_not_run_says_why(run):
    reasons = {name: row["detail"].split(" at ")[0] for name, row in run.named("uncomputed").items()}
    assert {name: reason for name, reason in reasons.items() if "::" not in name} == {
        "unrunnable": "cannot run inline assembly with red.global.inc.u32",
        "lanes": "inline assembly with %globaltimer",
        "fills_pages": "what it stores does not fit in the memory budget",
        "waits": "a loop does not end, as when it waits for another program or rank",
    }


def test_the_trace_says_how_each_kernel_ran(run):
    assert set(run.named("sampled")) == {
        "doubles",
        "padded_grid",
        "long_loop",
        "middle_block",
        "middle_rounds",
    }
    assert {"doubles", "product"} <= set(run.named("executed"))
    assert any(name.startswith("triton_") for name in run.named("executed"))

"""The blind record: what counts as a hit, and that a first try stays what it was."""

import shutil
import subprocess

import msgspec
import pytest

from hwgate.errors import InputError
from hwgate.locations import DATA
from sweeps import blind, blind_page
from sweeps.blind import BLIND
from sweeps.blind_reports import Report, Try, is_hit, read_batches, read_reports, read_tries, record

REPORT = Report(
    1,
    "https://example.com",
    "A title",
    "exception",
    "0.1.0",
    "sm80",
    "a/b",
    [],
    {},
    False,
    ["crashes"],
    "",
    "",
)


def report(**changes):
    return msgspec.structs.replace(REPORT, **changes)


@pytest.mark.parametrize(
    ("facts", "tried", "hit"),
    [
        ({"error": "No kernel"}, Try("k", "crashes", "control", "RuntimeError: no kernel image"), True),
        ({"error": "no kernel"}, Try("k", "crashes", "control", "KeyError: 'residual'"), False),
        ({"error": "no kernel"}, Try("k", "inconclusive", "unexplained", "RuntimeError: no kernel"), False),
        ({"symptom": "hang"}, Try("k", "crashes", "ranks-stall"), True),
        ({"symptom": "hang"}, Try("k", "crashes", "gpu-fault"), False),
        ({"symptom": "illegal access"}, Try("k", "crashes", "gpu-fault"), True),
        ({"symptom": "out of memory", "expected": ["rejected"]}, Try("k", "rejected", "refusal"), False),
        ({"symptom": "out of memory", "expected": ["rejected"]}, Try("k", "rejected", "does-not-fit"), True),
        ({"values": True, "expected": ["wrong", "crashes"]}, Try("k", "wrong"), True),
        ({"values": True, "expected": ["wrong", "crashes"]}, Try("k", "crashes", "control"), False),
        ({}, Try("k", "crashes"), False),
    ],
)
def test_only_the_reported_failure_is_a_hit(facts, tried, hit):
    assert is_hit(report(**facts), tried) is hit


def test_a_mend_changes_no_first_try_and_a_half_done_batch_gives_no_figure(tmp_path):
    shutil.copy(BLIND / "misses.toml", tmp_path)
    for name in ("earlier", "batch-1"):
        shutil.copy(BLIND / "earlier.toml", tmp_path / f"{name}.toml")
    first, *rest = reports = read_reports(tmp_path / "batch-1.toml")
    record(tmp_path, first, Try("old", "starts"))
    assert "latest batch" not in blind_page.render(tmp_path)
    with pytest.raises(InputError, match="begun with another kit"):
        blind.refuse_if_touched(tmp_path, reports, "new")
    for each in rest:
        record(tmp_path, each, Try("old", "inconclusive"))
    record(tmp_path, first, Try("new", "crashes", signature=first.error))
    assert read_tries(tmp_path, first).first.verdict == "starts"
    assert "| Batch 1 | 0 of 7 | 6 `inconclusive`, 1 `starts` | 1 |" in blind_page.render(tmp_path)


def test_nothing_is_tried_before_it_is_committed(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "fixtures").mkdir()
    (tmp_path / "fixtures" / "batch-9.toml").touch()
    with pytest.raises(InputError, match="Commit these first"):
        blind.committed_kit(tmp_path)


def test_each_batch_has_twelve_new_reports_with_their_inputs():
    batches = list(read_batches(BLIND).values())
    numbers = [each.number for listed in (*batches, read_reports(BLIND / "earlier.toml")) for each in listed]
    assert {len(batch) for batch in batches} == {12}
    assert len(set(numbers)) == len(numbers)
    assert [number for number in numbers if not any((BLIND / str(number)).glob("*.json"))] == []


def test_the_page_and_the_headline_are_those_of_the_record():
    assert (DATA / "docs" / "blind.md").read_text("utf-8") == blind_page.render(BLIND)
    for latest in list(blind_page.finished_batches(BLIND).values())[-1:]:
        assert f"**{blind_page.first_hits(latest)}**" in (DATA / "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("symptom", "answers", "asked"),
    [
        ("hang", ["crashes"], ["--reduce --no-builds"]),
        ("hang", ["out of time"], ["--reduce --no-builds"]),
        ("hang", ["starts", "starts"], ["--reduce --no-builds", "--no-builds"]),
        ("hang", ["build-skipped", "crashes"], ["--reduce --no-builds", "--no-builds"]),
        (
            "hang",
            ["build-skipped", "build-skipped", "starts", "wrong"],
            ["--reduce --no-builds", "--no-builds", "--reduce", ""],
        ),
        (
            "hang",
            ["build-skipped", "does-not-fit", "crashes"],
            ["--reduce --no-builds", "--no-builds", "--reduce"],
        ),
        ("out of memory", ["build-skipped", "rejected"], ["--no-builds", ""]),
    ],
)
def test_a_try_goes_from_quick_to_whole_and_ends_at_a_failure(symptom, answers, asked):
    left, seen = iter(answers), []

    def check(options):
        seen.append(" ".join(options))
        answer = next(left)
        verdicts = {"build-skipped": "inconclusive", "does-not-fit": "rejected"}
        return Try("k", verdicts[answer], answer) if answer in verdicts else Try("k", answer)

    assert blind.climb(report(symptom=symptom), check).verdict == answers[-1]
    assert seen == asked

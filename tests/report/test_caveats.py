"""A report that sums up several results says where each caveat holds."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from hwgate.commands.matrix.mapping import Matrix
from hwgate.core.result import Result, Verdict, document
from hwgate.report.check import print_check
from hwgate.report.matrix import matrix_markdown
from hwgate.report.matrix_html import render_html
from hwgate.report.phrases import caveats

SM80 = Result("1.0", "sm80", "emulated", Verdict.STARTS, "", model="dense", depth="boot", rule="served")
SM90 = replace(SM80, device="sm90")
WARNING = "a launch was refused"


@pytest.fixture
def check(capsys):
    def lines(*results, explain=False):
        print_check(results, explain=explain)
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return lines


@pytest.fixture(params=["terminal", "markdown"])
def diff(request, in_process, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def lines(old, new):
        for name, results in (("old.json", old), ("new.json", new)):
            Path(name).write_text(json.dumps(document(results)))
        done = in_process("diff old.json new.json --markdown diff.md")
        return done.lines if request.param == "terminal" else Path("diff.md").read_text().splitlines()

    return lines


def test_check_gives_each_gpu_its_own_caveats(check):
    first = replace(SM80, changes=["layers", "experts"], not_checked=["speed"], inputs={"A": 1})
    second = replace(SM90, changes=["layers"], not_checked=["sampler", "speed"], inputs={"A": 2})
    assert check(first, second)[-7:] == [
        "changed layers",
        "experts (only on sm80)",
        "settings A=1 (only on sm80)",
        "A=2 (only on sm90)",
        "not checked speed",
        "sampler (only on sm90)",
        "tier emulated: launches and Triton kernels' addresses are checked",
    ]


def test_check_shows_a_warning_under_its_gpu(check):
    lines = check(SM80, replace(SM90, warnings=[WARNING]))
    assert lines[lines.index("sm90: starts") + 1] == f"warning {WARNING}"
    assert "sm80: starts" not in lines


def test_check_names_the_rule_only_to_explain(check):
    assert "rule served" in check(SM80, explain=True)
    assert "rule served" not in check(SM80)


def test_diff_gives_each_gpu_its_own_caveats(diff):
    both = [replace(SM80, changes=["layers", "experts"]), replace(SM90, changes=["layers"])]
    lines = diff(both, both)
    assert "Changed to boot it: layers." in lines
    assert "Changed to boot it: experts (only on sm80)." in lines


def test_diff_gives_each_engine_its_own_caveats(diff):
    lines = diff([SM80, SM90], [replace(each, not_checked=["sampler"]) for each in (SM80, SM90)])
    assert "Not checked: sampler (only with the new engine)." in lines


def test_diff_shows_a_warning_though_the_verdict_stays(diff):
    lines = diff([SM80, SM90], [SM80, replace(SM90, warnings=[WARNING])])
    assert f"Warning: {WARNING} (only on sm90 with the new engine)." in lines


def test_a_matrix_shows_a_warning():
    cells = [replace(each, axis="kv_cache", row="fp8") for each in (SM80, replace(SM90, warnings=[WARNING]))]
    assert render_html(Matrix(cells, {}, [])).count(WARNING) == 1
    assert "With warnings, which --html and --json show: KV fp8 on sm90." in matrix_markdown(
        Matrix(cells, {}, [])
    )


def test_places_are_named_by_what_tells_them_apart():
    remarks = [((model, gpu), ["x"] * (model == "moe")) for model in ("dense", "moe") for gpu in ("a", "b")]
    assert caveats(remarks) == ["x (only moe)"]

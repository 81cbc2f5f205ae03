"""--values from the command line to the reports, on an engine that is a rule."""

import json
import tomllib
from pathlib import Path

import jsonschema
import made_up
import pytest

from hwgate.cases.records import read_case
from hwgate.commands.bisect.experiment import Experiment
from hwgate.core.settings import WITH_VALUES, Settings
from hwgate.locations import DATA

RIGHT = {"events": [made_up.compared()]}
WRONG = {
    "events": [
        made_up.compared(
            made_up.errors(typical=0.9), layers=[made_up.errors(typical=1, layer="layers.0.mlp")]
        )
    ]
}


def computes(world, outcome, on=None):
    world.rule = lambda spec: (outcome if on in (None, spec.device) else RIGHT) if spec.values else None


def only(ran):
    (result,) = json.loads(ran.out)["results"]
    return result


def test_wrong_is_never_given_without_the_flag(world, check):
    computes(world, WRONG)
    ran = check("dense --gpu sm80 --json")
    assert (ran.status, only(ran)["values"], [spec.values for spec in world.cells]) == (0, None, [False])


def test_the_values_boot_follows_the_ordinary_one_and_is_cached(world, check):
    computes(world, WRONG)
    ran = check("dense --gpu sm80 --values --json")
    result = only(ran)
    jsonschema.validate(json.loads(ran.out), json.loads((DATA / "docs/results.schema.json").read_text()))
    assert (ran.status, result["verdict"], result["values"]["first_layer"]) == (1, "wrong", "layers.0.mlp")
    assert "--values" in result["command"]
    assert "output values and speed" not in result["not_checked"]
    shown = check("dense --gpu sm80 --values").out
    assert all(words in shown for words in ("wrong (cached)", "error 0.9, tolerance 0.025", "_C::rms_norm"))
    assert [spec.values for spec in world.cells] == [False, True]
    assert "load_format" not in world.cells[1].kit_arguments


def test_a_crash_needs_no_values_boot(world, check):
    world.fail({"sm80"}, verdict="crashes", late=True)
    result = only(check("dense --gpu sm80 --values --json"))
    assert (result["verdict"], result["with_values"], result["values"]) == ("crashes", True, None)
    assert not any(spec.values for spec in world.cells)


@pytest.mark.parametrize("outcome", [RIGHT, WRONG])
def test_other_kernels_say_nothing_of_the_real_ones(world, check, outcome):
    computes(world, outcome | {"selected": {"attention": "TRITON_ATTN"}})
    ran = check("dense --gpu sm80 --values --json")
    assert ran.status == 3
    assert "attention: TRITON_ATTN for FLASH_ATTN" in only(ran)["reason"]


def test_one_rank_stands_in_where_the_small_model_does_not_run_on_all(world, check):
    world.rule = lambda spec: spec.values and (RIGHT if spec.ranks == 1 else {"verdict": "crashes"})
    result = only(check("dense --gpu sm80 --values --json --memory 10GiB -- -tp 2"))
    assert (result["verdict"], result["ranks"], result["values"]["ranks"]) == ("starts", 2, 1)
    assert any("one rank stands in" in change for change in result["changes"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("check dense --gpu sm80 --depth select", "--depth select"),
        ("check dense --gpu avx2", "needs an emulated GPU"),
        ("check dense --gpu host", "needs an emulated GPU"),
        ("check --fleet fleet.toml", "--values"),
        ("matrix --depth select", "--depth select"),
        ("diff 0.30.0 0.35.0 --gpu avx2", "needs an emulated GPU"),
        ("bisect cutlass-fp8-sm80 --good 0.24.0 --bad 0.30.0 --tier mocked", "needs an emulated GPU"),
        ("bisect true --good 0.24.0 --bad 0.30.0 --gpu sm80", "a command judges its own values"),
    ],
)
def test_it_is_refused_where_it_cannot_apply(world, in_process, line, words):
    ran = in_process(f"{line} --values")
    assert ran.status == 2
    assert words in ran.err
    assert not world.cells


def test_a_saved_case_asks_for_values(world, check):
    computes(world, WRONG)
    Path("cases").mkdir()
    assert check("dense --gpu sm80 --values --save-case garbage --cases cases").status == 1
    case = read_case(path := Path("cases/garbage.toml"))
    assert tomllib.loads(path.read_text())["workload"]["values"] is case.workload.values is True
    assert case.signatures[0].text.startswith("wrong values")


def test_bisect_asks_its_tests_for_values():
    experiment = Experiment(("case",), values=True)
    assert WITH_VALUES in experiment.applied_to(Settings()).env
    assert "--values" in experiment.flags()


def test_a_matrix_shows_it_in_every_format(world, in_process):
    computes(world, WRONG, on="sm89")
    ran = in_process("matrix --values --gpu sm80,sm89 --kv-dtype fp8 --markdown m.md --html m.html --json")
    assert ran.status == 1
    Path("m.json").write_text(ran.out)
    assert "Wrong values (1 cell" in Path("m.md").read_text()
    assert 'data-verdict="wrong"' in (page := Path("m.html").read_text())
    assert "tolerance 0.025" in page
    assert "W wrong" in in_process("matrix --from m.json").out
    assert in_process("merge m.json --out merged").status == 1
    assert "first in layers.0.mlp (in a prefill" in next(Path("merged").glob("*.xml")).read_text()


def test_wrong_is_a_regression(world, in_process, check):
    computes(world, RIGHT)
    Path("old.json").write_text(check("dense --gpu sm80 --values --json").out)
    Path("plain.json").write_text(check("dense --gpu sm80 --json").out)
    computes(world, WRONG)
    ran = in_process("diff old.json 0.35.0 --no-cache")
    assert ran.status == 1
    assert "starts -> wrong" in ran.out
    assert "Only one file was saved with --values" in in_process("diff old.json plain.json").out
    assert "saved without --values" in in_process("diff plain.json 0.35.0 --values").err
    assert (
        "wrong on both" in in_process("diff 0.30.0 0.35.0 --model dense --gpu sm80 --values --no-cache").out
    )

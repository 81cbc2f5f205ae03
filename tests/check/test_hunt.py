"""`hwgate hunt`, on an engine that is a rule."""

import itertools
import json
import multiprocessing
import os
import shlex
import signal
from pathlib import Path
from xml.etree import ElementTree

import made_up
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hwgate.boots import pool
from hwgate.commands.hunt import journal, record, running, triage
from hwgate.commands.hunt.plan import Scope, plan
from hwgate.core import flags
from hwgate.core.request import Axes
from hwgate.core.result import Result, Verdict
from hwgate.core.settings import Settings

SIZES = {"hidden_size": 512, "num_attention_heads": 4, "num_hidden_layers": 2, "vocab_size": 32000}
REGISTRY = {
    "Dense": {"config": {**SIZES, "architectures": ["Dense"], "pad_token_id": 31999}},
    "Mixture": {"config": {**SIZES, "architectures": ["Mixture"], "num_experts": 8}},
    "Latent": {"config": {**SIZES, "architectures": ["Latent"], "kv_lora_rank": 512}},
    "Draft": {"lacks": "draft"},
    "Broken": {"lacks": "defaults", "error": "ValueError: <b>needs</b> | a text_config"},
}
DEFAULTS = {name: entry["config"] for name, entry in REGISTRY.items() if "config" in entry}
FEW = "--gpu sm80,sm86 --format unquantized --kv-dtype auto,fp8 --parallel none"


def config_of(spec):
    return json.loads(Path(spec.model, "config.json").read_text())


def name_of(spec):
    return config_of(spec)["architectures"][0]


def has_fp8_cache(spec):
    return flags.value(spec.flags, "--kv-cache-dtype") == "fp8"


def states(run):
    return {each["name"]: each["state"] for each in run.json["hunt"]["architectures"]}


def groups(run):
    return [(group["kind"], group["signature"]) for group in run.json["hunt"]["groups"]]


@pytest.fixture
def hunt(world, in_process, monkeypatch):
    monkeypatch.setattr(pool, "read_architectures", lambda engine, settings: REGISTRY)
    return lambda line, **options: in_process(f"hunt {line}", **options)


@given(st.integers())
def test_the_first_round_has_each_architecture_and_the_rounds_together_every_pair(seed):
    axes = Axes(("auto", "float16", "fp8", "fp8_ds_mla"), ("fp8",))
    rounds = plan(DEFAULTS, axes, Scope(gpus=("sm80", "sm90"), seed=seed))
    assert [cell.architecture for cell in rounds[0]] == list(DEFAULTS)
    assert all(len({cell.architecture for cell in each}) == len(each) for each in rounds)
    cells = [tuple(vars(cell).values()) for each in rounds for cell in each]
    met = {pair for cell in cells for pair in itertools.combinations(cell, 2)}
    for name in DEFAULTS:
        dtypes = ["auto", "fp8", *["fp8_ds_mla"] * (name == "Latent")]
        modes = ["none", "tp2", "pp2", "dp2", *["ep2"] * (name == "Mixture")]
        rows = set(
            itertools.product([name], ["sm80", "sm90"], ["unquantized", "fp8", "block-fp8"], dtypes, modes)
        )
        assert {pair for row in rows for pair in itertools.combinations(row, 2)} <= met
        assert {cell for cell in cells if cell[0] == name} <= rows
    assert rounds == plan(DEFAULTS, axes, Scope(gpus=("sm80", "sm90"), seed=seed))


def test_a_sound_engine_passes_and_what_cannot_be_built_is_listed(hunt):
    run = hunt(f"{FEW} --json --markdown hunt.md --junit hunt.xml")
    assert run.status == 0
    assert states(run) == dict.fromkeys(DEFAULTS, "starts") | dict.fromkeys(
        ["Draft", "Broken"], "no configuration"
    )
    counts = run.json["hunt"]["counts"]
    assert [counts[key] for key in ("registered", "configured", "buildable", "with_verdict")] == [5, 3, 3, 3]
    assert "<b>needs</b> \\| a text_config` | Broken |" in Path("hunt.md").read_text()
    assert ElementTree.parse("hunt.xml").getroot().get("skipped") == "2"


def test_a_cell_boots_its_format_and_ranks_with_a_small_vocabulary(hunt, world):
    hunt("--architecture dense --gpu A100 --format Block_FP8 --kv-dtype FP8 --parallel TP2")
    (spec,) = world.cells
    config = config_of(spec)
    assert (spec.device, spec.ranks, has_fp8_cache(spec)) == ("sm80", 2, True)
    assert config["quantization_config"]["weight_block_size"] == [128, 128]
    assert config["pad_token_id"] < config["vocab_size"] == 512


def test_failures_are_grouped_and_their_command_repeats_them(hunt, world, in_process):
    def rule(spec):
        crash = {"verdict": "crashes", "signature": f"RuntimeError: bad tile {len(name_of(spec))}"}
        return crash if has_fp8_cache(spec) and name_of(spec) != "Latent" else None

    world.rule = rule
    run = hunt(f"{FEW} --json")
    (group,) = run.json["hunt"]["groups"]
    assert (run.status, group["kind"]) == (1, "new")
    assert {Path(run.json["results"][n]["model"]).name for n in group["results"]} == {"Dense", "Mixture"}
    again = in_process(shlex.join(shlex.split(group["command"])[1:]) + " --no-cache --json")
    assert (again.status, groups(again)) == (1, groups(run))


def test_a_default_that_is_no_valid_model_is_no_finding(hunt, world):
    invalid = {"verdict": "unexplained", "stage": "select", "signature": "TypeError: None"}
    world.rule = lambda spec: invalid if name_of(spec) == "Dense" else None
    run = hunt(f"{FEW} --json")
    assert (run.status, states(run)["Dense"], groups(run)) == (0, "not buildable", [])
    assert run.json["hunt"]["counts"]["buildable"] == 2
    # Its first cell, the plainest one and the untouched default, however many rounds there are.
    assert [name_of(spec) for spec in world.cells].count("Dense") == 3


@pytest.mark.parametrize(
    "rule",
    [
        lambda spec: (
            {"verdict": "rejected", "stage": "select"} if config_of(spec)["vocab_size"] == 512 else None
        ),
        lambda spec: {"verdict": "inconclusive"},
        lambda spec: {"verdict": "unexplained", "late": True},
    ],
    ids=["the hunt's own change", "a limit", "an error after loading"],
)
def test_an_architecture_that_may_be_buildable_stays_in_the_denominator(hunt, world, rule):
    world.rule = rule
    run = hunt(f"{FEW} --architecture Dense --json")
    counts = run.json["hunt"]["counts"]
    assert (run.status, states(run), counts["buildable"], counts["with_verdict"]) == (
        3,
        {"Dense": "no verdict"},
        1,
        0,
    )


@pytest.mark.parametrize(("rule", "expected"), [("unknown-input", True), ("refusal", False)])
def test_only_the_uncut_configuration_can_show_that_a_default_is_invalid(rule, expected):
    refused = Result("0.35.0", "sm90", "emulated", Verdict.REJECTED, "", stage="config", rule=rule)
    assert triage.fails_to_build(refused) == expected


def test_a_crash_is_not_new_unless_the_architecture_starts_somewhere(hunt, world):
    world.rule = lambda spec: {"verdict": "crashes", "late": True}
    run = hunt(f"{FEW} --architecture Dense --json")
    assert (run.status, states(run), groups(run)) == (
        3,
        {"Dense": "fails"},
        [("unconfirmed", "RuntimeError: no")],
    )


def test_an_architecture_that_needs_its_encoders_gets_them(hunt, world, monkeypatch):
    config = DEFAULTS["Dense"] | {"vision_dim": 64}
    monkeypatch.setattr(pool, "read_architectures", lambda *_: {"Dense": {"config": config}})
    text_only = {"verdict": "unexplained", "late": True}
    world.rule = lambda spec: text_only if "--language-model-only" in spec.flags else None
    assert states(hunt(f"{FEW} --json")) == {"Dense": "starts"}
    assert world.cells[-1].sizing == "whole"


@pytest.mark.parametrize(("rule", "state"), [("config-key", "not buildable"), ("kit-files", "no verdict")])
def test_a_default_that_lacks_its_processors_key_is_not_buildable(rule, state):
    older, newer = triage.plain_cells("Dense")
    rules = {journal.Step(older): "kit-setting", journal.Step(newer, "media"): rule}
    answers = [
        journal.Answer(step, Result("0.36.0", "sm90", "emulated", Verdict.INCONCLUSIVE, "", rule=each))
        for step, each in rules.items()
    ]
    assert record.Architecture("Dense", None, 0, answers).state == state


def test_an_error_with_no_cause_gets_the_usual_controls(hunt, world):
    world.fail(["sm86"], verdict="unexplained", late=True)
    run = hunt("--architecture Dense --gpu sm86 --format fp8 --kv-dtype auto --parallel none --json")
    (group,) = run.json["hunt"]["groups"]
    assert (group["kind"], run.json["results"][group["results"][0]]["control"]) == ("new", "sm89")


@pytest.mark.parametrize(
    ("gpu", "fixed", "status", "kind"),
    [("sm86", "", 0, "known"), ("sm86", 'fixed = "0.31.0"', 1, "new"), ("sm80", "", 1, "new")],
)
def test_a_known_case_is_named_on_its_gpu_until_it_is_fixed(hunt, world, gpu, fixed, status, kind):
    Path("cases").mkdir()
    Path("cases/bad-tile.toml").write_text(
        f'format = 1\ntitle = "A bad tile"\ndevice = "sm86"\n[affected]\nfirst = "0.30.0"\n{fixed}\n'
        '[[signatures]]\ntier = "emulated"\nstage = "warmup"\ntext = "bad tile"\n'
    )
    world.fail([gpu], verdict="crashes", signature="RuntimeError: bad tile 3")
    run = hunt(f"{FEW} --cases cases")
    assert run.status == status
    assert f"1 {kind}" in run.out
    assert ("case: bad-tile: A bad tile" in run.lines) == (kind == "known")


def test_a_case_of_wrong_values_speaks_only_for_its_own_architecture(hunt, world):
    Path("cases/model").mkdir(parents=True)
    Path("cases/model/config.json").write_text(json.dumps(DEFAULTS["Dense"]))
    Path("cases/garbage.toml").write_text(
        'format = 1\ntitle = "Garbage"\ndevice = "sm86"\n[affected]\nfirst = "0.30.0"\n'
        '[workload]\nmodel = "model"\nvalues = true\n'
        '[[signatures]]\ntier = "emulated"\nstage = "generate"\ntext = "wrong values"\n'
    )
    errors = {"sm80": 0.01, "sm86": 0.9}
    world.rule = lambda spec: {"events": [made_up.compared(made_up.errors(typical=errors[spec.device]))]}
    run = hunt(f"{FEW} --kv-dtype auto --values --cases cases --json")
    wrong = [result for result in run.json["results"] if result["verdict"] == "wrong"]
    assert {("Dense" in result["command"], result["case"]) for result in wrong} == {
        (True, "garbage"),
        (False, None),
    }
    assert run.status == 1


def test_values_follow_each_start_and_one_without_them_leaves_the_start_standing(hunt, world):
    world.rule = lambda spec: {"verdict": "inconclusive"} if spec.values else None
    run = hunt(f"{FEW} --rounds 1 --values --json")
    assert sorted(name_of(spec) for spec in world.cells if spec.values) == sorted(DEFAULTS)
    assert (run.status, run.json["hunt"]["counts"]["started"], run.json["hunt"]["counts"]["with_values"]) == (
        3,
        3,
        0,
    )


def test_a_hunt_out_of_time_says_so_and_goes_on(hunt, world, monkeypatch):
    monkeypatch.setattr(running.time, "monotonic", lambda: 40.0 * len(world.cells))
    cut = hunt(f"{FEW} --minutes 0.1 --json")
    assert (cut.status, list(states(cut).values()).count("not run")) == (3, 2)
    assert "Unfinished" in hunt(f"{FEW} --minutes 0").out
    assert hunt(FEW).status == 0
    assert len(world.cells) == len(set(map(repr, world.cells)))


@pytest.mark.parametrize("writes", [1, 2, 5])
def test_a_hunt_that_was_killed_while_writing_ends_as_one_that_was_not(hunt, world, writes):
    world.fail(["sm86"], verdict="crashes")
    scope = Scope((), ("sm80", "sm86"), ("unquantized",), ("auto", "fp8"), ("none",))

    def killed():
        count, write = itertools.count(1), journal.write_text

        def write_or_die(path, text):
            if next(count) == writes:
                os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
            write(path, text)

        journal.write_text = write_or_die
        running.run_hunt("latest", scope, Settings(), state=Path("state"))

    (child := multiprocessing.get_context("fork").Process(target=killed)).start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert hunt(f"{FEW} --state state").out == hunt(f"{FEW} --state other --no-cache").out


def test_a_damaged_answer_is_asked_again_and_an_inconclusive_one_only_on_request(hunt, world):
    line = f"{FEW} --rounds 1 --state state"
    world.rule = lambda spec: {"verdict": "inconclusive"}
    assert hunt(line).status == 3
    world.rule, world.cells = lambda spec: None, []
    assert (hunt(line).status, world.cells) == (3, [])
    assert hunt(f"{line} --retry").status == 0
    for path in Path("state/answers").iterdir():
        path.write_text('{"step": 3')
    assert hunt(line).status == 0


def test_shards_merge_into_the_whole_hunt_and_a_missing_one_is_no_pass(hunt, world, in_process):
    for index in (1, 2, 3):
        hunt(f"{FEW} --shard {index}/3 --json", save=f"{index}.json")
    assert len(world.cells) == len(set(map(repr, world.cells)))
    whole, merged = hunt(f"{FEW} --json"), in_process("merge 1.json 2.json 3.json --json --out out")
    assert (merged.status, merged.json["hunt"]["counts"]) == (0, whole.json["hunt"]["counts"])
    assert hunt("--from out/merged.json --json").json == merged.json
    partial = in_process("merge 1.json 2.json")
    assert partial.status == 3
    assert "Missing: shard 3/3" in partial.out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--architecture Dnese", "Nearest: Dense"),
        ("--format fp9", "Nearest: fp8"),
        ("--kv-dtype int3", "unknown KV cache dtype"),
        ("--parallel tp3", "Choose from none"),
        ("--gpu avx2", "needs emulated GPUs"),
        ("--minutes nan", "bad --minutes"),
        ("--state state --env A=1", "Give another --state"),
        ("--state saved.json", "Give another --state"),
        ("--from saved.json --seed 1", "--from shows the file"),
        ("--from newer.json", "not a hunt in format 1"),
        ("--from cut.json", "results that are not there"),
    ],
)
def test_bad_input_names_its_cause(hunt, line, words):
    saved = hunt(f"{FEW} --rounds 1 --state state --json", save="saved.json").json
    Path("newer.json").write_text(json.dumps(saved | {"hunt": {"format": 2}}))
    Path("cut.json").write_text(json.dumps(saved | {"results": []}))
    run = hunt(line)
    assert run.status == 2
    assert words in run.err

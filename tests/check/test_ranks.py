"""`check`, `diff` and saved cases with parallel flags, against an engine that is a rule."""

import shlex

import made_up
import pytest

from hwgate.cases.records import read_case
from hwgate.core import flags, parallel
from hwgate.system.processes import OUT_OF_MEMORY
from hwgate.workload import Workload


@pytest.fixture
def result(check):
    return lambda line: check(f"--json {line}").json["results"][0]


@pytest.mark.parametrize(
    ("line", "ranks"),
    [
        ("dense --gpu sm80 -- -tp 2", 2),
        ("dense --gpu A100 -- -tp 2 -pp 2", 4),
        ("moe --gpu sm80 -- -dp 2 -ep", 2),
        ("mla --gpu sm80 -- -tp 4 -dcp 2", 4),
        ("mla --gpu sm80 -- -tp 2 -pcp 2", 4),
        ("dense --gpu sm80 -- -tp 1", 1),
        ("dense --gpu sm80 --reduce -- -tp 2", 1),
        ("dense --gpu A100 --reduce -- -tp 2", 1),
        ("dense --gpu sm80 --depth select -- -tp 2", 1),
    ],
)
def test_the_flags_say_how_many_ranks_boot_and_the_command_asks_the_same(world, result, line, ranks):
    seen = result(line)
    assert [(spec.ranks, parallel.ranks(spec.flags)) for spec in world.cells] == [(ranks, ranks)]
    assert (seen["ranks"], seen["stood_in"]) == (ranks, False)
    assert result(shlex.join(shlex.split(seen["command"])[2:])) | {"cached": False} == seen


def test_one_rank_and_all_ranks_are_two_questions(world, result):
    result("dense --gpu sm80 --reduce -- -tp 2")
    assert not result("dense --gpu sm80 -- -tp 2")["cached"]


def test_ranks_of_several_machines_boot_on_one(world, result):
    seen = result("dense --gpu sm80 -- -tp 2 --nnodes 2 --distributed-executor-backend ray")
    assert world.cells[0].flags == ("--tensor-parallel-size", "2")
    assert any("Ray" in what for what in seen["not_checked"])


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("--gpu sm80 --memory 3GiB -- -tp 2", "2 ranks need --memory 4GiB"),
        ("--gpu A100 --memory 3GiB -- -tp 2", "2 ranks need --memory 4GiB"),
        ("--gpu sm80 -- -tp 2 -dp 16", "at most 16 are emulated"),
        ("--gpu sm80 -- -tp 2", OUT_OF_MEMORY),
        ("--gpu A100 -- -tp 2", OUT_OF_MEMORY),
    ],
)
def test_one_rank_stands_in_and_says_so(world, result, line, why):
    stopped = {"verdict": "inconclusive", "reason": OUT_OF_MEMORY}
    world.rule = lambda spec: stopped if spec.ranks > 1 else None
    seen = result(f"dense {line}")
    assert (seen["verdict"], seen["ranks"], seen["stood_in"], seen["memory"]) == ("starts", 1, True, None)
    assert any(each.startswith("one rank stands in") and why in each for each in seen["changes"][:2])


@pytest.mark.parametrize("gpu", ["sm90", "H100"])
@pytest.mark.parametrize(
    ("outcome", "named"),
    [
        (
            {"verdict": "as-told", "trace": {"unmodelled": ("cuGetExportTable from libnvshmem",)}},
            "libnvshmem",
        ),
        ({"verdict": "inconclusive", "reason": "stopped at the time limit"}, "time limit"),
    ],
)
def test_one_rank_hides_neither_a_library_nor_a_time_limit(world, result, gpu, outcome, named):
    world.rule = lambda spec: outcome if spec.ranks > 1 else None
    seen = result(f"moe --gpu {gpu} -- -dp 2 -ep")
    assert seen["verdict"] == "inconclusive"
    assert named in seen["reason"]


def test_an_error_that_one_gpu_does_not_show_is_the_engines(world, result):
    world.rule = lambda spec: {"verdict": "unexplained"} if spec.ranks > 1 else None
    seen = result("moe --gpu sm80 -- -dp 2 -ep --enable-eplb --enforce-eager")
    assert (seen["verdict"], seen["control"]) == ("crashes", "one-gpu")
    assert [spec.flags for spec in world.cells[1:]] == [("--enforce-eager",)]


def test_a_hang_is_shown_by_rank_and_saved_with_its_ranks(world, check, tmp_path):
    each_rank = [{"kind": "rank", "rank": rank} for rank in (0, 1)]
    world.rule = lambda spec: {"verdict": "as-told", "trace": made_up.hang(), "events": each_rank}
    done = check("dense --gpu sm80 --save-case stuck --cases mine -- -tp 2")
    assert done.status == 1
    assert "rank 1 no NCCL call; waits in torch.distributed.all_reduce at a/d.py:5 in agree" in done.lines
    assert "- Rank 0: `ncclAllGather of 8 int32" in done.out
    case = read_case(tmp_path / "mine/stuck.toml")
    assert case.signatures[0].text == "hang: the ranks stop in agree, draft"
    assert Workload(str(case.workload.model), flags=case.workload.flags).on(world.cells[0].gpu).ranks == 2


def test_diff_boots_every_rank_on_both_engines(world, in_process):
    done = in_process("diff 0.30.0 0.35.0 --model dense --gpu sm80 --json -- -pp 2")
    assert {each["ranks"] for each in done.json["results"]} == {2}


def weighing(gib, most_tensor):
    """A card of 24 GiB, on which a rank's share of the weights must leave 4 free."""

    def rule(spec):
        if spec.sizing != "whole":
            return None
        if parallel.ways(spec.flags, "tensor") > most_tensor:
            return {"verdict": "rejected"}
        counted = made_up.counted(weights=(own := gib / spec.ranks), cache=20 - own, needed=2, context=8192)
        return (
            {"events": [counted]}
            if own <= 18
            else {"verdict": "as-told", "events": [counted, made_up.no_room()]}
        )

    return rule


@pytest.mark.parametrize(
    ("gib", "most_tensor", "given", "offered", "booted"),
    [
        (30, 8, "", ["--tensor-parallel-size 2"], [2]),
        (42, 8, "", ["--tensor-parallel-size 4"], [2, 4]),
        (130, 8, "", ["--tensor-parallel-size 8"], [8]),
        (60, 8, "-pp 2", ["--tensor-parallel-size 2 --pipeline-parallel-size 2"], [4]),
        (60, 2, "", ["--tensor-parallel-size 2 --pipeline-parallel-size 2"], [4, 4]),
        (900, 8, "", [], []),
    ],
)
def test_the_fewest_gpus_that_were_seen_to_fit_are_suggested(
    world, result, gib, most_tensor, given, offered, booted
):
    world.rule = weighing(gib, most_tensor)
    seen = result(f"dense --gpu L4 --memory 8GiB --suggest -- {given}")
    assert [" ".join(each["flags"]) for each in seen["suggestions"]] == offered
    assert [spec.ranks for spec in world.cells if spec.ranks > seen["ranks"]] == booted
    assert all(
        flags.has(shlex.split(each["command"]), "--tensor-parallel-size") for each in seen["suggestions"]
    )

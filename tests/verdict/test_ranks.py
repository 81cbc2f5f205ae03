"""What is read from the record of several ranks."""

from dataclasses import asdict

from made_up import (
    IN_EXECUTOR,
    IN_WORKER,
    TRAP,
    counted,
    error,
    hang,
    no_room,
    of_ranks,
    record,
    refusal,
    started,
)

from hwgate.emulator.trace import Trace
from hwgate.verdict import policy

GIB = 1 << 30
CANCELLED = error("RuntimeError: cancelled", IN_EXECUTOR)


def judged(made, count=2):
    return policy.judge(policy.alone(of_ranks(made, count)))


def on(rank, event):
    return event | {"rank": rank}


def test_the_first_rank_to_fail_is_named_and_each_keeps_its_own_error():
    first = on(2, refusal("ValueError: no such split", place=IN_WORKER, logged=True))
    second = on(0, error("RuntimeError: peer closed", IN_WORKER, logged=True))
    handled = on(1, error("ImportError: optional", logged=True))
    seen = judged(record(handled, first, second, CANCELLED), 3)
    assert (seen.verdict, seen.failed_rank, seen.signature) == ("rejected", 2, "ValueError: no such split")
    assert [each["error"] for each in seen.by_rank] == [second["signature"], None, first["signature"]]


def test_an_error_that_leaves_the_others_waiting_outranks_their_hang():
    seen = judged(record(on(1, error("KeyError: 'x'", IN_WORKER, logged=True)), trace=hang()))
    assert (seen.signature, seen.failed_rank) == ("KeyError: 'x'", 1)


def test_a_hang_says_where_each_rank_stood():
    seen = judged(record({"kind": "request", "what": "a prefill"}, reached="generate", trace=hang()))
    assert (seen.verdict, seen.request) == ("crashes", "a prefill")
    assert seen.signature == "hang: the ranks stop in agree, draft"
    assert [each["stood_at"] for each in seen.by_rank] == [
        "ncclAllGather of 8 int32 at a/b.py:3 in draft, from a/c.py:9 in step",
        "no NCCL call; waits in torch.distributed.all_reduce at a/d.py:5 in agree",
    ]


def test_a_trap_belongs_to_the_rank_whose_gpu_recorded_it():
    traces = {"0": asdict(Trace(launches=4)), "1": asdict(Trace(launches=5, refusals=(TRAP,)))}
    seen = judged(record(CANCELLED, trace={"refusals": (TRAP,)}, traces=traces))
    assert (seen.rule, seen.failed_rank) == ("gpu-fault", 1)
    assert [each["launches"] for each in seen.by_rank] == [4, 5]


def test_kernels_are_those_of_all_stages():
    built = [{"attention": ["A"]}, {"attention": ["B", "A"], "moe": ["M"]}]
    seen = judged(started(*(on(n, {"kind": "built", "selected": built[n]}) for n in (1, 0))))
    assert seen.selected == {"attention": "A, B", "moe": "M"}
    assert seen.by_rank[0]["selected"] == {"attention": "A"}


def test_the_tightest_rank_is_the_one_that_holds_the_fewest_requests():
    roomy, tight = counted(weights=12, cache=4, needed=1), counted(weights=10, cache=6, needed=7)
    findings = policy.alone(of_ranks(record(on(0, roomy), on(1, tight), no_room())))
    assert policy.evidence_of(findings).figures.cache == 6 * GIB
    assert [each["weights_bytes"] for each in policy.judge(findings).by_rank] == [12 * GIB, 10 * GIB]

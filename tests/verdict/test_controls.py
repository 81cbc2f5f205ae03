"""Which controls are booted for a failure that shows no cause, and what they prove."""

from dataclasses import replace

import pytest
from made_up import GUESS, compiler_error, error, of_ranks, operator_error, record, refusal, started

from hwgate.core.boot_spec import BootSpec
from hwgate.device import find_gpu
from hwgate.verdict import policy
from hwgate.verdict.controls import GPUS
from hwgate.workload import quick

FP8_CACHE = ("--kv-cache-dtype", "fp8")
QUANTIZED = {"kind": "configured", "quantized": True}
CAPTURING = ["vllm/v1/worker/gpu/model_runner.py:capture_model", "vllm/a.py:f"]
STATIC = error("AttributeError: no such dtype")


def spec_on(gpu, *flags, **fields):
    return BootSpec("/model", gpu, find_gpu(gpu), flags=flags, **fields)


def settle(spec, fails, first=None, **facts):
    """`fails(spec)` gives a boot's events, or its whole record. It starts if that is empty."""
    booted = []

    def boot(spec):
        booted.append(spec)
        known = {"device": spec.device, "altered": list(spec.altered), "trace": GUESS} | facts
        found = fails(spec)
        return found if isinstance(found, dict) else record(*found, **known) if found else started(**known)

    findings = policy.alone(boot(spec))
    policy.add_controls([(spec, findings)], lambda specs: list(map(boot, specs)), first)
    return policy.judge(findings), booted[1:]


@pytest.mark.parametrize("failing", [("sm86",), ("sm86", GPUS[0]), GPUS[:1], ("sm86", *GPUS)])
def test_gpus_are_tried_until_one_starts(failing):
    control = next((gpu for gpu in GPUS if gpu not in failing), None)
    boot, controls = settle(spec_on(failing[0]), lambda spec: [error()] * (spec.device in failing))
    assert boot.verdict == ("crashes" if control else "inconclusive")
    assert boot.control == control
    assert [spec.device for spec in controls] == [*failing[1:], *filter(None, [control])]


def test_a_control_gpu_has_the_same_workload_as_much_memory_and_the_default_driver():
    failed = spec_on("sm90", "--enforce-eager", driver="580.65")
    _, (control,) = settle(failed, lambda spec: [error()] * (spec == failed))
    assert control == replace(failed, device="sm89", gpu=control.gpu, driver=None)
    assert control.gpu.memory_bytes == failed.gpu.memory_bytes


def test_a_control_gpu_takes_as_many_tokens_in_a_step_as_the_failed_one():
    configured = {"kind": "configured", "quantized": False, "step_tokens": 2048}
    _, (control,) = settle(spec_on("sm80"), lambda spec: [configured, error()] * (spec.device == "sm80"))
    assert control.arguments == {"max_num_batched_tokens": 2048}


@pytest.mark.parametrize("boot", [record(error(), ending="out of time"), record(compiler_error()), started()])
def test_no_control_is_booted_where_it_could_change_nothing(boot):
    assert settle(spec_on("sm86"), lambda spec: boot)[1] == []


@pytest.mark.parametrize(
    ("elsewhere", "rule"),
    [
        (record(refusal(), reached="config"), "kernel-check-here"),
        (record(compiler_error()), "kernel-check-here"),
        (record(operator_error("RuntimeError: in other words"), altered=["widths"]), "shared-failure"),
        (record(error("KeyError: 1")), "unexplained"),
        (record(error("MemoryError: ", exhausted=True)), "unexplained"),
        (record(error("KeyError: 1"), ending="killed for being out of memory"), "unexplained"),
        (record({"kind": "unbuilt", "name": "moe"}, error("KeyError: 1")), "unexplained"),
    ],
)
def test_a_control_that_gave_no_verdict_says_nothing(elsewhere, rule):
    here = record(operator_error(), device="sm120", reached="generate", trace=GUESS)
    boot, _ = settle(spec_on("sm120"), lambda spec: here if spec.device == "sm120" else elsewhere)
    assert boot.rule == rule


@pytest.mark.parametrize(("device", "advised"), [("sm80", True), ("sm90", False)])
def test_a_control_that_waits_for_a_build_is_named_unless_it_never_builds(device, advised):
    unbuilt = [{"kind": "unbuilt", "name": "moe"}, error("KeyError: 1")]
    answers = {"sm86": [error()], device: unbuilt}
    boot, _ = settle(spec_on("sm86"), lambda spec: answers.get(spec.device, [refusal()]))
    assert boot.rule == "unexplained"
    assert (f"the control {device} needs a run-time build" in boot.reason) is advised


def test_a_control_that_refuses_does_not_explain_any_other_error():
    boot, _ = settle(spec_on("sm86"), lambda spec: [error() if spec.device == "sm86" else refusal()])
    assert boot.rule == "unexplained"


@pytest.mark.parametrize(
    ("failure", "trace", "counts"),
    [
        (STATIC, GUESS, True),
        (refusal("AssertionError: no", reads=["head_size"]), GUESS, True),
        (refusal("AssertionError: no", reads=["page_size_bytes"]), GUESS, True),
        (error(), {}, True),
        (error(), GUESS, False),
        (error("RuntimeError: CUDA error: unknown"), {}, False),
        (error("TorchRuntimeError: 3 is not 4", ["torch/_dynamo/utils.py:get_fake_value"]), GUESS, True),
        (error("RuntimeError: 3 is not 4", ["torch/_dynamo/eval_frame.py:_fn", "vllm/a.py:f"]), GUESS, False),
        (error("AssertionError", CAPTURING, deliberate=True), GUESS, True),
        (error("AssertionError", CAPTURING[1:], deliberate=True), GUESS, False),
        (error("RuntimeError: CUDA error: unknown", CAPTURING), GUESS, False),
    ],
)
@pytest.mark.parametrize(
    ("flags", "control"),
    [(FP8_CACHE, "defaults"), (("--speculative-config.method", "mtp"), "no-speculation")],
)
@pytest.mark.parametrize("named", [False, True])
def test_a_failure_on_every_gpu_counts_if_no_guess_can_have_caused_it(
    failure, trace, counts, flags, control, named
):
    failed = spec_on("sm86", *flags, "--enforce-eager")
    boot, controls = settle(
        failed, lambda spec: [failure] * (flags[0] in spec.flags), named and control, trace=trace
    )
    assert boot.rule == ("control" if counts else "shared-failure")
    assert boot.control == (control if counts else None)
    assert (replace(failed, flags=("--enforce-eager",)) in controls) is counts


@pytest.mark.parametrize(
    ("failure", "own_reads", "rule"),
    [
        (error(), (), "control"),
        (error(), ("vllm/backend.py:3 in count",), "shared-failure"),
        (error("RuntimeError: CUDA error: unknown"), (), "shared-failure"),
    ],
)
def test_the_defaults_explain_a_failed_request_if_they_serve_with_the_same_guesses(failure, own_reads, rule):
    trace = {"unknown_reads": (*GUESS["unknown_reads"], *own_reads)}

    def fails(spec):
        return record(failure, device=spec.device, reached="generate", trace=trace) if spec.flags else []

    assert settle(spec_on("sm86", *FP8_CACHE), fails)[0].rule == rule


def test_speculation_is_dropped_before_any_other_gpu_is_tried():
    failed = spec_on("sm86", "--spec-method", "mtp")
    assert settle(failed, lambda spec: [STATIC] * bool(spec.flags))[1] == [replace(failed, flags=())]


def test_the_defaults_count_for_any_error_that_no_other_gpu_shares():
    def fails(spec):
        return [error() if spec.device == "sm86" else refusal()] * bool(spec.flags)

    assert settle(spec_on("sm86", *FP8_CACHE), fails)[0].control == "defaults"


def test_keyword_arguments_are_dropped_as_flags_are():
    failed = quick("dense", kv_cache_dtype="fp8").on(find_gpu("sm86"))
    boot, controls = settle(failed, lambda spec: [STATIC] * ("kv_cache_dtype" in spec.arguments))
    assert boot.control == "defaults"
    assert controls[-1].arguments == {"enforce_eager": True}


@pytest.mark.parametrize(("failure", "control"), [(operator_error(), "one-gpu"), (error(), None)])
def test_the_unsplit_model_explains_only_a_check_of_shapes(failure, control):
    failed = spec_on("sm86", has_unsplit_model=True, altered=("widths",))
    boot, _ = settle(failed, lambda spec: [failure] * (spec.model != "/model/one-gpu"), trace={})
    assert boot.control == control


@pytest.mark.parametrize(
    ("events", "altered", "control"),
    [
        ([QUANTIZED, STATIC], (), "unquantized"),
        ([QUANTIZED, error()], (), None),
        ([STATIC], (), None),
        ([QUANTIZED, STATIC], ("quantized layers",), None),
    ],
)
def test_plain_weights_are_a_control_unless_the_quantized_layers_were_assumed(events, altered, control):
    failed = spec_on("sm120", altered=altered)
    boot, controls = settle(failed, lambda spec: [] if "hf_overrides" in spec.arguments else events)
    assert boot.control == control
    assert [spec.device for spec in controls] == [*GPUS, *["sm89"] * bool(control)]
    assert not control or controls[-1].gpu.memory_bytes == 4 * failed.gpu.memory_bytes


def test_a_named_control_comes_first_and_the_others_still_follow():
    boot, controls = settle(spec_on("sm75"), lambda spec: [error()] * (spec.device != "sm80"), "A40")
    assert [spec.device for spec in controls] == ["sm86", "sm89", "sm80"]
    assert boot.control == "sm80"


@pytest.mark.parametrize(
    ("place", "control"), [("torch/_dynamo/utils.py:get_fake_value", "one-gpu"), ("torch/nn/a.py:f", None)]
)
def test_one_gpu_explains_an_error_in_tracing_but_none_that_cuda_may_have_raised(place, control):
    failure = of_ranks(record(error("RuntimeError: 3 is not 4", [place])))
    assert policy.judge(policy.alone(failure) | {"controls": {"one-gpu": started()}}).control == control

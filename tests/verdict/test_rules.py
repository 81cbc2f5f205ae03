"""Each rule, on made-up evidence."""

import re

import pytest
from made_up import (
    GUESS,
    IN_EXECUTOR,
    NO_IMAGE,
    OLD_DRIVER,
    TRAP,
    ZERO_GRID,
    compiler_error,
    counted,
    error,
    hang,
    no_code,
    no_room,
    of_ranks,
    operator_error,
    out_of_memory,
    record,
    refusal,
    refused,
    selected,
    set_by_kit,
    started,
)

from hwgate.emulator.trace import Refusal
from hwgate.locations import DATA
from hwgate.verdict import policy, rules

IN_SCHEDULER = "vllm/v1/core/sched/scheduler.py:update_from_output"
CUDA = error("RuntimeError: CUDA error: launch failed")
CANCELLED = error("RuntimeError: cancelled", IN_EXECUTOR)
OFFLINE = {"kind": "offline", "asked_for": False}
IN_SELECTOR = ["vllm/v1/attention/selector.py:get_attn_backend", "vllm/platforms/cuda.py:choose"]
IN_FLASHINFER = "vllm/v1/attention/backends/flashinfer.py:build"
NO_PTXAS = ["triton/backends/nvidia/compiler.py:get_ptxas", "triton/knobs.py:transform"]
FULL = Refusal("out_of_memory", "cudaMalloc", "9 GiB", 2)

IN_PROCESSOR = ["vllm/multimodal/processing.py:apply", "vllm/model_executor/models/a.py:count"]
IN_ENCODER = ["vllm/model_executor/models/a.py:embed_multimodal", "vllm/utils/tensor_schema.py:validate"]
MADE_UP = {"kind": "stand_in", "what": "processor"}

AMD = {"device": "gfx942", "tier": "mocked"}
GAP = {"kind": "gap", "what": "aiter.fused_moe"}
COMPILED = {"kind": "compiled", "name": "kernel", "shared": 1024, "limit": 65536, "by": "3.8.0"}
OTHER_TARGET = {"kind": "other_target", "what": "aiter.mla_gluon"}
IN_AITER = ["vllm/mla.py:forward", "hwgate/inside/boot/rocm/aiter.py:_refuse"]

EXAMPLES = [
    ("scheduler-stall", record(counted(), {"kind": "stuck"}, reached="generate")),
    ("stall-in-small-cache", record({"kind": "stuck"}, reached="generate")),
    ("does-not-fit", record(counted(), no_room())),
    ("does-not-fit", record(counted(), no_room("requested_memory"), reached="config")),
    ("does-not-fit", record(counted(), out_of_memory(), reached="generate")),
    ("does-not-fit", record(counted(), CUDA, trace=refused(FULL))),
    ("does-not-fit", record(counted(), out_of_memory() | {"frames": IN_PROCESSOR})),
    ("gpu-refusal", record(counted(), CUDA | {"frames": IN_PROCESSOR}, trace=refused(NO_IMAGE))),
    (
        "kit-outdated",
        record(refusal(place=["hwgate/inside/adapters/accounting.py:_checking", "vllm/a.py:f"])),
    ),
    ("gpu-memory", record(out_of_memory())),
    ("kit-setting", record(set_by_kit("kv_cache_memory_bytes"), no_room())),
    ("host-resources", record(counted(), error("MemoryError: no", exhausted=True))),
    ("refusal", record(counted(), refusal())),
    ("config-key", record(counted(), error(place=IN_PROCESSOR) | {"lacks_config_key": True})),
    ("kit-files", record(counted(), error(place=IN_PROCESSOR))),
    ("kit-files", record(counted(), MADE_UP, refusal(place=IN_PROCESSOR))),
    ("refusal", record(counted(), refusal(place=IN_PROCESSOR))),
    ("unexplained", record(counted(), MADE_UP, refusal(place=IN_ENCODER))),
    ("stopped", started(ending="out of time")),
    ("stopped", record({"kind": "missing", "feature": "--warp"}, ending="out of time")),
    ("unknown-input", record({"kind": "missing", "feature": "--warp"})),
    ("build-skipped", started({"kind": "unbuilt", "name": "prefill"})),
    ("build-skipped", record({"kind": "unbuilt", "name": "prefill"}, refusal())),
    ("compile-error", started({"kind": "build_failed", "name": "prefill", "error": "a.cu(1): error"})),
    ("mock-gap", started(GAP, **AMD)),
    ("mock-gap", record(GAP, refusal(), **AMD)),
    ("mock-gap", record(GAP, compiler_error(), **AMD)),
    ("mock-gap", started(trace={"refusals": (TRAP,)}, **AMD)),
    ("mock-gap", record({"kind": "probed"}, refusal() | {"reads": ["moe_supports_gate_mode"]}, **AMD)),
    ("refusal", record({"kind": "probed"}, refusal() | {"reads": ["num_heads"]}, **AMD)),
    ("compiled", started(COMPILED, **AMD)),
    ("compiled", started(**AMD)),
    ("compiled", started(OTHER_TARGET, **AMD)),
    ("compiler", record(compiler_error(), **AMD)),
    ("refusal", record(refusal(), **AMD)),
    ("mocks", record(operator_error(), **AMD)),
    ("mocks", record(OTHER_TARGET, error(), **AMD)),
    ("mocks", record(error(place=["torch/_inductor/compile_fx.py:compile"]), **AMD)),
    ("own-field", record(error("AttributeError: tokens") | {"lacks_own_field": True}, **AMD)),
    ("mocks", record(error("AttributeError: tokens"), **AMD)),
    ("other-target", record(OTHER_TARGET, error(place=IN_AITER), **AMD)),
    ("kit-outdated", record(error(place=IN_AITER), **AMD)),
    ("emulator-gap", started(trace={"unmodelled": ("cuNew",)})),
    ("emulator-gap", selected(trace={"over_budget": "3 GiB"})),
    ("host-resources", record(compiler_error() | {"exhausted": True})),
    ("no-code", selected(no_code())),
    ("no-code", record(no_code(), CUDA, trace=refused(NO_IMAGE))),
    ("no-code", record(no_code("select"), operator_error(), reached="config")),
    ("no-code", selected(no_code("select"), trace={"refusals": (TRAP,)})),
    ("refusal", record(no_code(), refusal(), reached="config")),
    ("selected-only", selected(no_code("select"))),
    ("arm-wheel", record(CUDA, trace=refused(NO_IMAGE), foreign_wheel=True)),
    ("arm-wheel", started(trace={"refusals": (TRAP,)}, foreign_wheel=True)),
    ("download", record({"kind": "download_failed"}, CUDA, trace=refused(NO_IMAGE))),
    ("download", record(refusal("RuntimeError: no", place="flashinfer/jit/cubin_loader.py:get_artifact"))),
    ("build-tool", record(refusal("RuntimeError: Cannot find ptxas", place=NO_PTXAS))),
    ("build-tool", record(error(types=["CalledProcessError", "SubprocessError"]))),
    (
        "build-tool",
        record(error("RuntimeError: no", "vllm/utils/deep_gemm.py:mm", native_file="compiler.hpp")),
    ),
    ("system-call", record(error("PermissionError: read-only", "triton/compiler/compiler.py:compile"))),
    ("library-missing", record(error("ModuleNotFoundError: nixl"))),
    ("library-missing", record(refusal(while_handling=["ImportError"]))),
    ("library-missing", record(refusal("RuntimeError: no", place="vllm/utils/deep_gemm.py:_missing"))),
    ("library-missing", record(error("TypeError: not subscriptable", "flashinfer/comm.py:<module>"))),
    (
        "kit-outdated",
        record(error("AttributeError: moved", "hwgate/inside/boot/traffic.py:_send"), tier="host"),
    ),
    ("kit-setting", record(set_by_kit("skip_tokenizer_init"), refusal(reads=["self", "tokenizer"]))),
    ("kit-setting", record(set_by_kit("skip_tokenizer_init"), refusal(place="vllm/multimodal/audio.py:f"))),
    ("kit-setting", record(set_by_kit("kv_cache_memory_bytes"), refusal(reads=["available_memory"]))),
    ("kit-setting", record(set_by_kit("kv_cache_memory_bytes"), refusal(reads=["num_blocks"]))),
    ("kit-setting", record(set_by_kit("max_model_len"), refusal(reads=["max_model_len"]), reached="config")),
    ("kit-request", record(refusal(place="vllm/v1/engine/llm_engine.py:add_request"), reached="generate")),
    ("gpu-memory", record(CUDA, trace=refused(FULL))),
    ("gpu-memory", record(refusal(reads=["free_memory"]), reached="config")),
    ("offline", record(OFFLINE, refusal(place=IN_SELECTOR), reached="config", device="sm90")),
    ("offline", record(OFFLINE, error(place=IN_FLASHINFER), device="sm100")),
    ("offline", record(OFFLINE, refusal(reads=["can_use_trtllm"]), device="sm120")),
    ("old-driver", record(CUDA, reached="import", trace=refused(OLD_DRIVER))),
    ("old-driver", record(error("ImportError: no"), reached="config", trace=refused(OLD_DRIVER))),
    ("import", record(error(), reached="import")),
    ("gpu-fault", started(trace={"refusals": (TRAP,)})),
    ("gpu-fault", record(refusal(), trace={"refusals": (TRAP,)})),
    ("empty-kernel", started(trace={"stubs": ("kernel",), "empty_kernels": ("kernel",)})),
    ("rank-vanished", of_ranks(record(CANCELLED))),
    ("rank-vanished", of_ranks(record(trace=hang(ended=True)))),
    ("refused-rank", of_ranks(record(CANCELLED, trace=refused(NO_IMAGE)))),
    ("rank-vanished", of_ranks(record(CANCELLED, trace=refused(NO_IMAGE), reached="config"))),
    ("rank-vanished", of_ranks(record(CANCELLED, trace=refused(ZERO_GRID)))),
    ("all-to-all-library", of_ranks(record(refusal("AssertionError: no", reads=["has_deep_ep_v2"])))),
    ("ranks-stall", of_ranks(record(trace=hang()))),
    ("emulator-gap", of_ranks(record(trace=hang() | {"unmodelled": ("ncclPutSignal",)}))),
    ("stopped", of_ranks(record(trace=hang(), ending="it hit the memory limit"))),
    ("not-quantized", started({"kind": "unquantized"})),
    ("not-quantized", selected({"kind": "unquantized"})),
    ("nothing-launched", started(trace={"launches": 0})),
    ("served", started()),
    ("served", started(trace={"empty_kernels": ("marker",)})),
    ("served", started(OFFLINE, device="sm100")),
    ("served", started(refusal() | {"logged": True})),
    ("served", started(trace={"refusals": (NO_IMAGE,)}, foreign_wheel=True)),
    ("selected", selected(trace={"launches": 0})),
    ("gpu-fault", record(signal="SIGABRT", trace=refused(TRAP))),
    ("signal", record(signal="SIGILL", tier="host")),
    ("silent-exit", record()),
    ("silent-exit", record(refusal() | {"logged": True})),
    ("mocks", record(error("AttributeError: op"), tier="mocked", reached="config")),
    ("compiler", record(compiler_error(), trace=GUESS | {"guessed_last": True})),
    ("guessed-size", record(CUDA, trace=refused(ZERO_GRID) | GUESS)),
    ("gpu-refusal", record(CUDA, trace=refused(ZERO_GRID))),
    ("gpu-refusal", record(CUDA, trace=refused(NO_IMAGE) | GUESS)),
    ("guessed-value", record(refusal("ValueError: the scale is zero"), trace=GUESS | {"guessed_last": True})),
    ("guessed-value", record(error(place=IN_SCHEDULER), reached="generate", trace=GUESS)),
    ("real-device", record(error(place=IN_SCHEDULER), reached="generate", tier="host")),
    ("refusal", record(refusal("ValueError: not supported on SM80"))),
    ("refusal", record(refusal("ValueError: not supported on this GPU"))),
    ("refusal", record(refusal(), tier="mocked", reached="config")),
    ("refusal", record(refusal("AssertionError: needs sm90"), reached="config")),
    (
        "refusal",
        record(error("ValueError: too small", "pydantic/_dataclasses.py:__init__"), reached="config"),
    ),
    ("refusal", record(refusal(reads=["max_model_len"]), reached="config")),
    ("refusal", record(OFFLINE, refusal(place=IN_SELECTOR), reached="config")),
    ("refusal", record(OFFLINE | {"asked_for": True}, refusal(place=IN_SELECTOR), device="sm100")),
    ("real-device", record(error(), tier="host")),
    ("kernel-check", record(operator_error(), trace=GUESS)),
    ("kernel-check", record(operator_error(), reached="generate")),
    ("unexplained", record(operator_error(), reached="generate", trace=GUESS)),
    ("unexplained", record(operator_error() | {"saw_empty_tensor": True})),
    ("kernel-check", record(refusal("BackendError: no", place="flashinfer/utils.py:wrapper"))),
    ("unexplained", record(operator_error(), altered=["widths"])),
    ("unexplained", record(CUDA, trace={"refusals": (NO_IMAGE,)})),
    ("unexplained", record(error(), trace=refused(NO_IMAGE))),
    ("unexplained", record(error("RuntimeError: Int8 not supported on SM80."))),
    ("unexplained", record(refusal("RuntimeError: needs sm90"))),
    ("unexplained", record(refusal("AssertionError", has_message=False), reached="config")),
    ("unexplained", record(refusal(), reached="generate")),
    ("unexplained", record(error("ValueError: too many values to unpack"))),
    ("unexplained", record(refusal(place="numpy/core.py:mean"))),
    ("unexplained", record(error("RuntimeError: bad", "triton/backends/nvidia/driver.py:__call__"))),
]


def judged(boot):
    return policy.judge(policy.alone(boot))


@pytest.mark.parametrize(("rule", "boot"), EXAMPLES)
def test_the_rule_that_decides(rule, boot):
    assert judged(boot).rule == rule


def test_each_rule_has_an_example_and_a_row_in_the_manual():
    by_controls = {"control", "shared-failure", "kernel-check-here"}  # See test_controls.py.
    assert {rule for rule, _ in EXAMPLES} | by_controls == {rule.name for rule in rules.RULES}
    rows = re.findall(r"^\| `([\w-]+)` \| `(\w+)` \|", (DATA / "docs/verdicts.md").read_text(), re.MULTILINE)
    assert rows == [(rule.name, rule.verdict) for rule in rules.RULES]


@pytest.mark.parametrize(
    ("boot", "stage", "late"),
    [
        (record(error(), reached="import"), "import", False),
        (record(refusal(), reached="config"), "config", False),
        (record(refusal(place="vllm/loader.py:initialize_model"), reached="config"), "select", False),
        (record(error(place=["vllm/w.py:load_model", "vllm/a.py:f"]), reached="config"), "load", False),
        (record(error(place="vllm/a.py:process_weights_after_loading"), reached="config"), "config", True),
        (record(compiler_error()), "compile", True),
        (record(refusal()), "warmup", True),
        (started(), "generate", False),
        (selected(), "select", False),
    ],
)
def test_stage(boot, stage, late):
    assert judged(boot).stage == stage
    assert judged(boot).late is late


def test_the_cores_own_error_outranks_the_front_ends_and_one_that_it_went_on_from():
    handled = refusal("ValueError: an optional kernel is missing") | {"logged": True}
    own = error("KeyError: 1", ["vllm/v1/engine/core.py:run", "vllm/mla.py:forward"], logged=True)
    boot = judged(record(handled, own, refusal("RuntimeError: the core did not start")))
    assert boot.signature == "KeyError: 1"
    assert boot.raised_in == "vllm/mla.py"


def test_the_call_that_a_rank_left_on_is_the_signature_only_if_it_decides():
    left = of_ranks(record(CANCELLED, trace=refused(NO_IMAGE)))
    assert (judged(left).signature, judged(left).raised_in) == (str(NO_IMAGE), None)
    assert judged(left | {"ending": "it hit the memory limit"}).signature == CANCELLED["signature"]


def test_a_swallowed_refusal_is_shown_and_a_swallowed_trap_is_the_signature():
    (warning,) = judged(started(trace={"refusals": (NO_IMAGE, FULL)})).warnings
    assert str(NO_IMAGE) in warning
    assert judged(started(trace={"refusals": (TRAP,)})).signature == str(TRAP)


def test_being_offline_is_noted_only_where_kernels_are_downloaded():
    assert judged(started(OFFLINE, device="sm100")).left_out
    assert not judged(started(OFFLINE, device="sm80")).left_out


def test_built_layers_outrank_the_log_and_a_kernels_first_refusal_stands():
    logged = {"kind": "selected", "role": "moe", "name": "C"}
    asked = [
        {"kind": "candidate", "role": "moe", "name": "C", "reason": r} for r in (None, "odd", "old", None)
    ]
    boot = judged(selected(logged, *asked, {"kind": "built", "selected": {"moe": ["A", "B"]}}))
    assert boot.selected == {"moe": "A, B"}
    assert boot.candidates == [{"role": "moe", "name": "C", "reason": "odd"}]
    assert judged(started(logged)).selected == {"moe": "C"}


@pytest.mark.parametrize(
    ("boot", "words"),
    [
        (record({"kind": "unbuilt", "name": "moe_{0}"}, error()), "build of moe_{0}; leave out --no-builds"),
        (record({"kind": "download_failed", "file": "a/b.cubin"}, error()), "be downloaded: a/b.cubin"),
        (record({"kind": "building", "name": "moe"}, ending="out of time"), "(it was building moe)"),
    ],
)
def test_what_could_not_be_had_is_named(boot, words):
    assert words in judged(boot).reason

"""How a boot's events and trace become a verdict."""

import pytest

from hwgate.device import find_gpu
from hwgate.emulator.trace import Refusal, Trace
from hwgate.inside.boot import launch
from hwgate.inside.boot.verdict import judge_boot
from hwgate.workload import NEEDS_CONTROL, Workload

SITE = "/env/site-packages"
CLEAN = Trace(launches=9)
REFUSED = Trace(launches=9, refusals=(Refusal("no image", "kernel", "sm_90a", 209),))
OLD_DRIVER = Trace(refusals=(Refusal("driver", "570", "too old for CUDA 13", 35),))
STARTED = [{"kind": kind} for kind in ("imported", "loaded", "booted")] + [
    {"kind": "tokens", "tokens": [[0]]}
]
SELECTED = [STARTED[0], {"kind": "built", "selected": {"moe": ["A", "B"]}}, {"kind": "selected_only"}]


def error(signature, path="vllm/layer.py", function="forward", statement="raise"):
    return {
        "kind": "error",
        "signature": signature,
        "types": [signature.partition(":")[0]],
        "frames": [[f"{SITE}/{path}", function]],
        "statement": statement,
    }


def failing(signature, reached=2, **where):
    relayed = error("RuntimeError: Engine core initialization failed")
    return [*STARTED[:reached], error(signature, **where), relayed, {"kind": "failed"}]


@pytest.mark.parametrize(
    ("events", "trace", "verdict", "stage"),
    [
        (STARTED, CLEAN, "starts", "generate"),
        (STARTED, Trace(), "inconclusive", "generate"),
        (STARTED, Trace(launches=9, unmodelled=("cuNew",)), "inconclusive", "generate"),
        (STARTED, Trace(launches=9, over_budget="3 GiB"), "inconclusive", "generate"),
        (failing("BackendError: mm does not support 'x' with capability 80"), CLEAN, "crashes", "warmup"),
        (failing("RuntimeError: Int8 not supported on SM80."), CLEAN, "crashes", "warmup"),
        (failing("RuntimeError: unsupported size in gemm_sm80_kernel"), CLEAN, "inconclusive", "warmup"),
        (failing("RuntimeError: Assertion (a.hpp): Unsupported architecture"), CLEAN, "crashes", "warmup"),
        (STARTED[:2], CLEAN, "inconclusive", "warmup"),
        (failing("ValueError: no fp8", function="initialize_model", reached=1), CLEAN, "rejected", "select"),
        (failing("ValueError: nan", path="numpy/core.py"), CLEAN, "inconclusive", "warmup"),
        (failing("ValueError: bad id", reached=3), CLEAN, "inconclusive", "generate"),
        (failing("ValueError: no fp8", path="triton/language/core.py"), CLEAN, "crashes", "compile"),
        (failing("RuntimeError: CUDA error: no kernel image"), REFUSED, "crashes", "warmup"),
        (failing("IndexError: out of range"), REFUSED, "inconclusive", "warmup"),
        (failing("RuntimeError: Failed to download cubin for CUDA"), REFUSED, "inconclusive", "warmup"),
        (failing("MemoryError: ", path="triton/compiler/c.py"), CLEAN, "inconclusive", "compile"),
        (failing("ImportError: libcudart", reached=0), CLEAN, "inconclusive", "import"),
        (failing("IndexError: out of range"), None, "crashes", "warmup"),
        (SELECTED, Trace(), "selected", "select"),
        (
            failing("RuntimeError: DeepGEMM backend is not available", reached=1),
            CLEAN,
            "inconclusive",
            "config",
        ),
        ([*SELECTED, {"kind": "unquantized"}], Trace(), "inconclusive", "select"),
        ([*STARTED, {"kind": "unquantized"}], CLEAN, "inconclusive", "generate"),
        (SELECTED, Trace(unmodelled=("cuNew",)), "inconclusive", "select"),
        (failing("RuntimeError: The driver is too old", reached=0), OLD_DRIVER, "rejected", "import"),
        (
            failing("RuntimeError: CUDA driver", path="torch/c.py", reached=1),
            OLD_DRIVER,
            "rejected",
            "config",
        ),
        (failing("RuntimeError: CUDA error: out of memory"), REFUSED, "inconclusive", "warmup"),
        (failing("RuntimeError: Ninja build failed."), CLEAN, "inconclusive", "warmup"),
        (failing("RuntimeError: needs sm90", reached=1), CLEAN, "rejected", "config"),
        (failing("AssertionError: needs sm90", reached=1, statement="assert"), CLEAN, "rejected", "config"),
        (failing("RuntimeError: needs sm90"), CLEAN, "inconclusive", "warmup"),
        (failing("RuntimeError: shapes differ", reached=1, statement="x"), CLEAN, "inconclusive", "config"),
        (failing("ValueError: too many values to unpack", statement="a,"), CLEAN, "inconclusive", "warmup"),
        (failing("ValueError: no", path="vllm/third_party/gemm.py"), CLEAN, "inconclusive", "warmup"),
        (failing("ValueError: no", path="vllm/lib/site-packages/a.py"), CLEAN, "inconclusive", "warmup"),
    ],
)
def test_verdict(events, trace, verdict, stage):
    boot = judge_boot("sm80", events, trace, None)
    assert (boot.verdict, boot.stage) == (verdict, stage)


def test_refusal_after_loading_is_late_and_keeps_the_cores_own_error():
    boot = judge_boot("sm80", failing("ValueError: no fp8"), CLEAN, None)
    assert (boot.verdict, boot.late, boot.signature) == ("rejected", True, "ValueError: no fp8")


def test_error_that_the_engine_went_on_from_is_not_the_failure():
    handled = error("ValueError: an optional kernel is missing") | {"logged": True}
    failed = judge_boot("sm80", [handled, *failing("IndexError: 7", path="vllm/mla.py")], CLEAN, None)
    assert (failed.reason, failed.signature, failed.raised_in) == (
        NEEDS_CONTROL,
        "IndexError: 7",
        "vllm/mla.py",
    )
    for events, verdict in ((STARTED, "starts"), (SELECTED, "selected")):
        boot = judge_boot("sm80", [handled, *events], CLEAN, None)
        assert (boot.verdict, boot.signature) == (verdict, None)


def test_built_layers_outrank_the_log_and_a_kernels_first_refusal_stands():
    logged = {"kind": "selected", "role": "moe", "name": "C"}
    asked = [
        {"kind": "candidate", "role": "moe", "name": "C", "reason": r} for r in (None, "odd", "old", None)
    ]
    boot = judge_boot("sm80", [logged, *asked, *SELECTED], CLEAN, None)
    assert (boot.selected, boot.candidates) == (
        {"moe": "A, B"},
        [{"role": "moe", "name": "C", "reason": "odd"}],
    )
    assert judge_boot("sm80", [logged, *STARTED], CLEAN, None).selected == {"moe": "C"}


@pytest.mark.parametrize("events", [STARTED, failing("ValueError: no fp8")])
def test_skipped_build_leaves_any_ending_in_doubt(events):
    boot = judge_boot("sm80", [{"kind": "unbuilt", "name": "prefill"}, *events], CLEAN, None)
    assert (boot.verdict, "--no-builds" in boot.reason) == ("inconclusive", True)


@pytest.mark.parametrize(("device", "verdict"), [("sm100", "inconclusive"), ("sm80", "rejected")])
def test_being_offline_matters_only_where_kernels_are_downloaded(device, verdict):
    offline = {"kind": "offline"}
    assert judge_boot(device, [offline, *failing("ValueError: needs TRTLLM")], CLEAN, None).verdict == verdict
    started = judge_boot(device, [offline, *STARTED], CLEAN, None)
    assert (started.verdict, bool(started.left_out)) == ("starts", device == "sm100")


@pytest.mark.parametrize(
    ("supplied", "guessed"), [((), False), (("fill",), False), (("fill", "zeros"), True), (("new",), True)]
)
def test_only_exact_values_are_no_guess(supplied, guessed):
    assert judge_boot("sm80", failing("KeyError: 1"), Trace(supplied=supplied), None).guessed == guessed


@pytest.mark.parametrize(
    ("paths", "native"),
    [
        (["vllm/_custom_ops.py", "torch/_ops.py"], True),
        (["torch/_ops.py", "vllm/layer.py"], False),
        (["torch/_inductor/graph.py", "torch/_ops.py"], False),
    ],
)
def test_error_is_an_operators_if_the_engine_called_it_last(paths, native):
    events = [*STARTED[:2], error("RuntimeError: no") | {"frames": [[f"{SITE}/{p}", "f"] for p in paths]}]
    assert judge_boot("sm80", events, CLEAN, None).in_operator == native


def test_recorded_control_with_plain_weights_has_room_for_them(mocker):
    boots = [judge_boot("sm", events, CLEAN, None) for events in (failing("TypeError: no"), STARTED)]
    booted = mocker.patch.object(launch, "_boot_once", side_effect=boots)
    assert (
        launch.boot(Workload("dense-nvfp4", flags=()), find_gpu("sm80"), "unquantized").verdict == "crashes"
    )
    workload, gpu = booted.call_args.args
    assert (gpu.id, gpu.memory_bytes) == ("sm89", 4 * find_gpu("sm80").memory_bytes)
    assert workload.flags[0] == "--hf-overrides"


@pytest.mark.parametrize(
    ("module", "ending"),
    [
        ("fused_moe_120", "try --moe-backend triton or marlin"),
        ("fp4_gemm_cutlass_sm120", "try --linear-backend cutlass or marlin"),
        ("rope", "leave out --no-builds"),
    ],
)
def test_a_large_build_names_a_way_around_it(module, ending):
    seen = judge_boot("sm120", [*STARTED, {"kind": "unbuilt", "name": module}], CLEAN, None)
    assert (seen.verdict, seen.reason.endswith(ending)) == ("inconclusive", True)


def test_limit_outranks_tokens():
    assert judge_boot("sm80", STARTED, CLEAN, "out of memory").verdict == "inconclusive"


@pytest.mark.parametrize(("control_starts", "verdict"), [(True, "crashes"), (False, "inconclusive")])
def test_failure_with_no_traced_cause_needs_a_control_that_starts(mocker, control_starts, verdict):
    failure = failing("RuntimeError: no kernel")
    boots = [
        judge_boot("sm", events, CLEAN, None) for events in (failure, STARTED if control_starts else failure)
    ]
    booted = mocker.patch.object(launch, "_boot_once", side_effect=boots)
    assert launch.boot(Workload("dense"), find_gpu("sm80"), find_gpu("sm89")).verdict == verdict
    control = booted.call_args.args[1]
    assert (control.id, control.memory_bytes) == ("sm89", find_gpu("sm80").memory_bytes)


@pytest.mark.parametrize(("there", "verdict"), [("KeyError: 1", "crashes"), (None, "inconclusive")])
def test_a_kernels_own_check_gets_a_control_unasked(mocker, there, verdict):
    here = "RuntimeError: dispatch_mm, helper.hpp"
    boots = [judge_boot("sm89", failing(text), CLEAN, None) for text in (here, there or here)]
    booted = mocker.patch.object(launch, "_boot_once", side_effect=boots)
    assert launch.boot(Workload("dense"), find_gpu("sm89")).verdict == verdict
    assert booted.call_args.args[1].id == "sm80"


def test_logged_error_alone_is_no_refusal():
    logged = error("ValueError: no fp8") | {"logged": True}
    assert judge_boot("sm80", [STARTED[0], logged], CLEAN, None).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("events", "trace"),
    [
        (failing("AssertionError: odd", function="process_weights_after_loading", reached=1), CLEAN),
        (failing("RuntimeError: bad", path="triton/backends/nvidia/driver.py"), CLEAN),
        (failing("ValueError: the scale is zero"), Trace(launches=9, guessed_last=True)),
        (failing("OSError: read-only", path="triton/compiler/compiler.py"), CLEAN),
        (failing("AttributeError: moved", path="hwgate/inside/boot/traffic.py"), None),
        (failing("ValueError: max_num_seqs exceeds available Mamba cache blocks"), CLEAN),
    ],
)
def test_failure_that_may_be_the_kits_own_is_inconclusive(events, trace):
    assert judge_boot("sm80", events, trace, None).verdict == "inconclusive"

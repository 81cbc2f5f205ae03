"""Real torch, Triton and vLLM kernels on the emulated GPU. HWGATE_EXHAUSTIVE=1 runs every row."""

import pytest

from hwgate.device import find_gpu

pytestmark = pytest.mark.engine

EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


@pytest.mark.parametrize(
    ("release", "gpu", "env", "always"),
    [("0.30.0", "sm90", {}, True), ("0.35.0", "sm89", EXPANDABLE, False), ("0.24.0", "sm86", {}, False)],
)
def test_torch(emulator_for, exhaustive, release, gpu, env, always):
    if not (always or exhaustive):
        pytest.skip("set HWGATE_EXHAUSTIVE=1")
    emulator, device = emulator_for(release), find_gpu(gpu)
    results, trace = emulator.results(gpu, emulator.python, emulator.programs / "torch_steps.py", env=env)
    identity = [device.name, device.major, device.minor, device.usable_bytes]
    assert results.pop("full_cache_mib") < 64
    assert results.pop("too_large").startswith("OutOfMemoryError")
    assert "during capture" in results.pop("wait_in_capture")
    if device.capability < 89:
        assert "compute capability" in results["fp8_product"]
    if device.shared_memory_optin < 128 << 10:
        assert results["triton_128_kib"].startswith("OutOfResources")
    assert results == {
        "properties": [*identity, device.multiprocessors],
        "nvml": identity,
        "round_trip": True,
        "operators": "ok",
        "products": "ok",
        "fp8_product": [64, 64] if device.capability >= 89 else results["fp8_product"],
        "graph_replay": [[0, 0], [1, 2]],
        "triton_128_kib": 128 << 10 if gpu == "sm90" else results["triton_128_kib"],
        "compiled": [64, 128],
        "one_rank": "nccl",
    }
    assert {refusal.reason for refusal in trace.refusals} == {"out_of_memory", "capture"}
    assert not trace.unmodelled


@pytest.mark.parametrize(
    ("release", "gpu", "always"),
    [
        ("0.30.0", "sm80", True),
        ("0.30.0", "sm90", False),
        ("0.30.0", "sm120", False),
        ("0.35.0", "sm100", False),
        ("0.24.0", "sm89", False),
    ],
)
def test_vllm_kernels(emulator_for, exhaustive, release, gpu, always):
    if not (always or exhaustive):
        pytest.skip("set HWGATE_EXHAUSTIVE=1")
    expected = {
        "layers": "ok",
        "pinned_view": [0, 1, 2],
        "marlin_fp8": [16, 256],
        "cutlass_fp8": [512, 256],
        "flash_attention_2": [4, 4, 128],
        "sampled_counts": [[1, 0], [0, 0]],
        "sequence_lengths": [4, 1, 0],
    }
    if find_gpu(gpu).capability < 100:
        expected["cutlass_int8"] = [512, 256]
    if gpu == "sm90":
        expected["flash_attention_3"] = [4, 4, 128]
    emulator = emulator_for(release)
    results, trace = emulator.results(gpu, emulator.python, emulator.programs / "vllm_steps.py", *expected)
    if gpu == "sm80":
        assert "cutlass_scaled_mm_sm80_epilogue" in results.pop("cutlass_fp8")
        del expected["cutlass_fp8"]
    assert results == expected
    assert (trace.refusals, trace.unmodelled, trace.empty_kernels) == ((), (), ())
    assert {"_get_num_sampled_and_rejected_kernel", "_prepare_pos_seq_lens_kernel"} <= set(trace.executed)


@pytest.mark.parametrize(("release", "gpu"), [("0.24.0", "sm90"), ("0.30.0", "sm90"), ("0.35.0", "sm100")])
def test_run_time_builds(emulator_for, exhaustive, release, gpu):
    if not exhaustive:
        pytest.skip("set HWGATE_EXHAUSTIVE=1")
    emulator = emulator_for(release)
    program = emulator.programs / "built_steps.py"
    results, trace = emulator.results(gpu, emulator.python, program, env={"FLASHINFER_NO_DOWNLOAD": "1"})
    assert results == {"flashinfer_nvcc": [8], "cute_dsl": [4, 4, 128]}
    assert (trace.launches, trace.refusals, trace.unmodelled) == (2, (), ())

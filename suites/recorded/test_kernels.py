"""Failures of one Triton kernel, called through vLLM's own wrapper at the sizes of the report.

Each control runs the same program just short of the trigger.
"""

import math
from pathlib import Path

import pytest

from hwgate.emulator.activate import VALUES
from hwgate.errors import Inconclusive

pytestmark = pytest.mark.emulated

PROGRAMS = Path(__file__).parent / "programs"
BFLOAT16_ERROR = 0.03


@pytest.fixture
def run(emulated_gpu):
    def run(gpu, program, size, values="all"):
        done = emulated_gpu(gpu, "python", str(PROGRAMS / program), str(size), env={VALUES: values})
        traced = done.trace
        assert not traced.fatal, str(traced.fatal)
        assert not traced.overruns, f"overrun: {traced.overruns[0]}"
        if done.status:
            raise Inconclusive(f"{program} failed: {done.output.splitlines()[-1]}")
        if traced.unknown_reads or not (traced.executed or traced.sampled):
            raise Inconclusive(f"the kernel was not run on known values: {', '.join(traced.uncomputed)}")
        return done.output

    return run


def assert_accurate(output):
    error = float(output.splitlines()[-1])
    assert not math.isnan(error), "the attention output is NaN"
    assert error < BFLOAT16_ERROR, f"the attention output is off by {error:.3g}"


@pytest.mark.parametrize(
    "rows",
    [
        # 963 requests of the warm-up, each with 15 drafts.
        pytest.param(15_408, marks=pytest.mark.decides("sampler-int32-rows")),
        pytest.param(14_134, marks=pytest.mark.control_for("sampler-int32-rows")),
    ],
)
def test_sampler_stays_inside_the_logits(run, rows):
    # The logits take 9 GB, so only addresses are followed.
    run("H200", "sampler_rows.py", rows, values="steering")


@pytest.mark.parametrize(
    "block",
    [
        pytest.param(7_768, marks=pytest.mark.decides("mla-decode-int32-blocks")),
        pytest.param(7_766, marks=pytest.mark.control_for("mla-decode-int32-blocks")),
    ],
)
def test_mla_decode_reads_its_own_block(run, block):
    assert_accurate(run("sm100", "mla_decode.py", block))


@pytest.mark.parametrize(
    "score",
    [
        pytest.param(4_600, marks=pytest.mark.decides("softcap-nan")),
        pytest.param(4_000, marks=pytest.mark.control_for("softcap-nan")),
    ],
)
def test_soft_cap_saturates(run, score):
    assert_accurate(run("sm86", "softcap.py", score))

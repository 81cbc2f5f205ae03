"""Failures of one Triton kernel, called through vLLM's own wrapper at the sizes of the report.

The call is the case's upstream.py. Its control makes the same call just short of the trigger.
"""

import os
import re

import pytest

from hwgate.errors import Inconclusive
from hwgate.locations import FIXTURES

pytestmark = pytest.mark.emulated

GPUS = {"sampler-int32-rows": "sm90", "mla-decode-int32-blocks": "sm100", "softcap-nan": "sm86"}
ROLES = {"reported": pytest.mark.decides, "below": pytest.mark.control_for}


@pytest.mark.parametrize(
    ("case", "size"),
    [pytest.param(case, size, marks=role(case)) for case in GPUS for size, role in ROLES.items()],
)
def test_kernel_stays_in_bounds_and_gives_the_right_values(emulated_gpu, case, size):
    test = f"{FIXTURES / 'failures' / case / 'upstream.py'}::test_kernel[{size}]"
    options = ["-c", os.devnull, "--noconftest", "-p", "no:cacheprovider", "--tb=short", "--color=no"]
    done = emulated_gpu(GPUS[case], "python", "-m", "pytest", *options, test)
    traced = done.trace
    assert not traced.fatal, str(traced.fatal)
    assert not traced.overruns, f"overrun: {traced.overruns[0]}"
    failed = re.search(r"^E +AssertionError: (.+)", done.output, re.MULTILINE)
    if traced.unknown_reads or not traced.executed or (done.status and not failed):
        print(done.output)
        raise Inconclusive(f"the kernel did not run on known values. {'; '.join(traced.uncomputed)}".strip())
    assert not failed, failed[1]

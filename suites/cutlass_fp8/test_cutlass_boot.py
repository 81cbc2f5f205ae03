"""A ModelOpt FP8 checkpoint in a whole engine, as its reporter ran it."""

import pytest

from hwgate.errors import MissingFeature
from hwgate.inside.adapters.linear import CUTLASS, MARLIN, first_name
from hwgate.workload import quick

pytestmark = [pytest.mark.emulated, pytest.mark.boot]

CASE = "cutlass-fp8-sm80"
MODEL = "dense-modelopt-fp8"


def on_an_a100(boot, workload):
    seen = boot(workload, gpu="sm80", control="sm89")
    if seen.verdict == "rejected" and "Minimum capability: 89" in seen.signature:
        raise MissingFeature("ModelOpt FP8 below sm89")
    return seen


@pytest.mark.parametrize(
    "eager",
    [
        pytest.param(True, id="eager", marks=pytest.mark.decides(CASE, mode="eager")),
        pytest.param(False, id="compiled", marks=pytest.mark.decides(CASE, mode="compiled")),
    ],
)
def test_fp8_checkpoint_starts_on_an_a100(boot, eager):
    seen = on_an_a100(boot, quick(MODEL, eager=eager))
    assert seen.verdict == "starts", str(seen)


def test_asking_for_marlin_starts_on_an_a100(boot):
    seen = on_an_a100(boot, quick(MODEL, linear_backend="marlin"))
    assert (seen.verdict, first_name(seen.selected.get("linear", ""))) == ("starts", MARLIN), str(seen)


@pytest.mark.parametrize("gpu", ["sm89", "sm90"])
def test_ada_and_hopper_start_on_cutlass(boot, gpu):
    seen = boot(quick(MODEL), gpu=gpu)
    assert (seen.verdict, first_name(seen.selected.get("linear", ""))) == ("starts", CUTLASS), str(seen)

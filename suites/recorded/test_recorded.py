"""Every known failure whose record has a [workload]. The plugin runs one of these tests for each."""

import pytest

from hwgate import signature
from hwgate.workload import Workload

pytestmark = pytest.mark.boot


@pytest.mark.emulated
def test_starts_or_is_refused_before_weights_load(boot, recorded_case):
    decide(boot, recorded_case, "emulated")


@pytest.mark.mocked
def test_is_selected_or_refused_on_an_amd_gpu(boot, recorded_case):
    decide(boot, recorded_case, "mocked")


def decide(boot, recorded_case, tier):
    asked, recorded = recorded_case.workload, recorded_case.signature(tier, None).text
    workload = Workload(
        str(asked.model), flags=asked.flags, env=asked.env, depth=asked.depth, values=asked.values
    )
    seen = boot(workload, gpu=asked.gpu, control=asked.control)

    assert not signature.names_a_choice(recorded, seen.selected), recorded
    in_time = not seen.late or signature.matches(asked.late_refusal or "", str(seen))
    refused = seen.verdict == "rejected" and in_time and not signature.matches(recorded, str(seen))
    assert seen.verdict in ("starts", "selected") or refused, str(seen)

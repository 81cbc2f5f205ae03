"""The list of seeded faults, and how their sweep counts."""

from collections import Counter

import pytest

from sweeps import faults
from sweeps.changes import edited
from sweeps.faults import Seen


def test_five_of_each_kind_lie_in_ten_files_or_more():
    _, runs, listed = faults.load()
    assert Counter(f.kind for f in listed.values()) == dict.fromkeys(("mask", "stride", "scale", "cast"), 5)
    assert len({fault.file for fault in listed.values()}) >= 10
    assert {fault.run for fault in listed.values()} == runs.keys()


def test_each_fault_still_applies(engine_python):
    release, _, listed = faults.load()
    package = next(engine_python(release).parents[1].glob("lib/python*/site-packages/vllm"))
    for fault in listed.values():
        source = (package / fault.file).read_text()
        seeded = edited(source, fault.line, fault.old, fault.new)
        assert seeded != source
        compile(seeded, fault.file, "exec")


@pytest.mark.parametrize(
    ("control", "seeded", "outcome"),
    [
        (Seen("starts"), Seen("wrong"), "caught"),
        (Seen("passed"), Seen("failed"), "caught"),
        (Seen("wrong"), Seen("wrong"), "no control: wrong"),
        (Seen("starts"), Seen("inconclusive"), "missed"),
        (Seen("starts"), Seen("starts", overruns=1), "warning only"),
        (Seen("starts", overruns=1), Seen("starts", overruns=1), "missed"),
    ],
)
def test_only_a_failure_beside_a_clean_control_is_a_catch(control, seeded, outcome):
    assert faults.outcome(control, seeded) == outcome

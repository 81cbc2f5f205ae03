"""Torch's values on the emulated GPU. One process works out all of them."""

import pytest

pytestmark = pytest.mark.engine

EXPECTED = {
    "departures": {},
    "random_views": "ok",
    "only_outputs_become_unknown": [True, True, True, False, True, True],
    "reads_are_counted": [[0, 1, 1, 1, 1], "programs/value_steps.py"],
    "graph_replays": [[2, 4, 6, 8], None, [0, 2, 6, 12]],
    "seeds": [True, False, False, True, True],
    "steers": [[3, 7], 1.5, [True, True, False, False], [True, True, 0]],
    "parts_of_a_cache": [2 * 4096 * 3, True, False],
    "freed_memory": True,
    "stale_values": [[0] * 4, [], [0] * 4],
    "kernel_errors": ["kernel_errors"],
    "guessed_index": [0, 0],
}


def test_values(emulator):
    program = emulator.programs / "value_steps.py"
    results, trace = emulator.results("sm86", emulator.python, program, touch_budget=256 << 20)
    assert "device-side assert triggered" in results.pop("bad_index")
    assert results == EXPECTED
    assert (trace.fatal.name, trace.fatal.code) == ("aten::index", 710)
    assert "aten::mm" in trace.computed
    assert "aten::_scaled_dot_product_efficient_attention" in trace.stood_in
    assert "aten::max: too large to compute" in trace.uncomputed
    assert any(" in reads_are_counted" in place for place in trace.unknown_reads)
    assert not trace.unmodelled

"""The order of the trace, errors that outlast their call, and which reads are guesses."""

import pytest

pytestmark = pytest.mark.engine

LAUNCH_FAILURE, BLAS_EXECUTION_FAILED = 719, 13


@pytest.fixture
def do(emulator):
    """Each step's result, and each line of the trace as one word."""

    def run(steps):
        program = emulator.programs / "events.py"
        results, _ = emulator.results("sm80", emulator.python, "-S", program, *steps.split())
        rows = [row for row in emulator.rows() if row["event"] != "uncomputed"]
        words = [str(row.get("reason", row.get("count", row["event"]))) for row in rows]
        return results, " ".join(words)

    return run


@pytest.mark.parametrize(
    ("steps", "lines"),
    [
        ("launch launch empty_grid", "2 grid_size"),
        ("empty_grid launch launch launch", "grid_size 1 2"),
        ("empty_grid begin_capture launch", "grid_size 0"),
        ("empty_grid last_error launch last_error", "grid_size 1"),
        ("empty_grid launch launch last_error last_error", "grid_size 1 1 grid_size"),
        ("empty_grid launch peek peek launch last_error", "grid_size 1 grid_size 1 grid_size"),
        ("empty_grid launch null_output last_error", "grid_size 1"),
        ("driver_empty_grid driver_launch null_output launch last_error", "grid_size 1 1"),
        ("launch read:a read:a empty_grid read:a launch", "1 unknown_read grid_size unknown_read 1"),
    ],
)
def test_the_trace_keeps_the_order(do, steps, lines):
    assert do(steps)[1] == lines


@pytest.mark.parametrize("trap", ["trap", "driver_trap"])
def test_a_trap_fails_every_later_use_of_the_device(do, trap):
    steps = (
        "last_error last_error peek launch driver_launch empty_grid trap wait driver_wait wait_for_stream "
        "record wait_for_event write:a:1:4 read:a fill:a:0 copy:a:b allocate driver_allocate pin free "
        "new_stream load replay begin_capture"
    )
    failing = steps.split()
    results, lines = do(f"begin_capture launch end_capture {trap} {steps} product count_devices")
    assert results[:4] == [0, 0, 0, LAUNCH_FAILURE]
    assert list(zip(failing, results[4:-2], strict=True)) == [(step, LAUNCH_FAILURE) for step in failing]
    assert results[-2:] == [BLAS_EXECUTION_FAILED, 0]
    assert lines == "trap"


def test_a_captured_trap_waits_for_the_replay(do):
    assert do("begin_capture trap end_capture launch wait") == ([0] * 5, "1")
    results, lines = do("begin_capture launch trap launch end_capture replay wait")
    assert results[-2:] == [LAUNCH_FAILURE, LAUNCH_FAILURE]
    assert lines == "1 trap"


@pytest.mark.parametrize(
    ("steps", "seen"),
    [
        ("launch read:a", [0]),
        ("launch read:a+70000", [0]),
        ("product read:b+512", [0]),
        ("fill:a:7 launch read:a:2048", [7]),
        ("fill:a:7 launch read:a+512", [7]),
        ("fill:a:7 launch read:a+70000", [7]),
        ("fill:a:7 launch:a+1024 read:a:2048", [7]),
        ("fill:a:7 fill:b:7 launch copy:b:a read:b+512", [7]),
        ("launch write:a+1024:5:4 read:a:2048", [0, 5]),
        ("launch write:a:5:4 read:a:8", [5, 0]),
        ("begin_capture launch end_capture fill:a:7 replay read:a", [7]),
    ],
)
def test_what_a_kernel_may_have_written_is_a_guess(do, steps, seen):
    results, lines = do(steps)
    assert results[-1] == seen
    assert lines.endswith("unknown_read")


@pytest.mark.parametrize(
    ("steps", "seen"),
    [
        ("fill:a:0 read:a:2048", [0]),
        ("write:a:0:16 write:a+16:5:16 read:a:32", [0, 5]),
        ("launch fill:a:0 read:a+512", [0]),
        ("launch write:a+512:0:4 read:a+512", [0]),
        ("fill:a:7 launch:a+1024 read:a:1024", [7]),
        ("fill:a:0 fill:b:0 launch:b read:a", [0]),
        ("fill:a:0 launch:b copy:b:a read:b", [0]),
        ("fill:a:7 begin_capture launch end_capture read:a", [7]),
    ],
)
def test_known_data_is_no_guess(do, steps, seen):
    results, lines = do(steps)
    assert results[-1] == seen
    assert "unknown_read" not in lines

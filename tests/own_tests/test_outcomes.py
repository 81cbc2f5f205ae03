"""The plugin's outcomes, with tests that write the emulator's trace themselves."""

import pytest

from hwgate.emulator.activate import TRACE

PRELUDE = f"""
import json, os, subprocess, sys, pytest

def record(pid=None, **row):
    with open(os.environ["{TRACE}"], "a") as file:
        print(json.dumps({{"format": 1, "pid": pid or os.getpid(), **row}}), file=file)

def child_reads():
    (child := subprocess.Popen(["true"])).wait()
    record(child.pid, event="uncomputed", name="_C::mystery", detail="no reference")
    record(child.pid, event="unknown_read", name="server.py:7")
"""
READS = "def test_reads():\n    child_reads()\n"
PASSES = "def test_passes():\n    pass\n"


@pytest.fixture
def run(pytester, monkeypatch):
    def run(body, *args):
        monkeypatch.setenv(TRACE, str(pytester.path / "trace.jsonl"))
        pytester.makepyfile(PRELUDE + body)
        return pytester.runpytest_subprocess("-p", "hwgate.inside.own_tests.plugin", *args)

    return run


@pytest.mark.parametrize("args", [(), ("-n", "1")])
def test_a_childs_unknown_read_names_the_place_and_the_operator(run, args):
    done = run(READS + PASSES, *args)
    assert (done.ret, done.parseoutcomes()) == (3, {"passed": 1, "inconclusive": 1})
    done.stdout.fnmatch_lines(["INCONCLUSIVE *test_reads - *server.py:7; not computed: _C::mystery*"])


def test_a_failure_decides_the_exit_status_and_only_it_stops_the_run(run):
    done = run(READS + "def test_fails():\n    assert 0\n" + PASSES, "-x")
    assert (done.ret, done.parseoutcomes()) == (1, {"failed": 1, "inconclusive": 1})


def test_a_read_at_import_reaches_every_test_of_the_file(run):
    assert run("child_reads()\n" + PASSES).parseoutcomes() == {"inconclusive": 1}


def test_a_call_that_is_not_modelled_is_no_failure(run):
    done = run("def test_it():\n    record(event='unmodelled', name='cuOdd')\n    assert 0\n")
    assert done.ret == 3
    done.stdout.fnmatch_lines(["INCONCLUSIVE *does not model cuOdd"])


def test_only_the_test_that_killed_the_context_fails(run):
    kills = "def test_kills():\n    record(event='refusal', reason='illegal_address', name='k', code=700)\n"
    done = run(kills + "def test_later():\n    assert 0\n")
    assert done.parseoutcomes() == {"failed": 1, "inconclusive": 1}
    done.stdout.fnmatch_lines(["INCONCLUSIVE *test_later - not run: *test_kills left the GPU unusable*"])


def test_a_gpu_needs_tests_of_the_users_own(in_process):
    done = in_process("test --gpu sm86 --engine 0.35.0 no_such_file.py")
    assert done.status == 2
    assert "Name one" in done.err

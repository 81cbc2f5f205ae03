"""`test --gpu` on a real engine's torch and Triton."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

TESTS = Path(__file__).parent / "programs" / "kernel_tests.py"


@pytest.mark.docker
def test_each_test_gets_the_outcome_that_its_name_gives(hwgate, engine_python, tmp_path):
    engine_python("0.30.0")
    shutil.copy(TESTS, tmp_path)
    options = ["--engine", "0.30.0", "--gpu", "RTX 3090", "--json"]
    done = hwgate("test", *options, TESTS.name, "--junitxml=report.xml", cwd=tmp_path)

    expected = dict(re.findall(r"def (test_([a-z]+)_\w+)", TESTS.read_text()))
    notes = {note["test"].partition("::")[2]: note for note in done.json["tests"]}
    assert {name: note["kind"] for name, note in notes.items()} == expected, done.stderr
    assert done.returncode == 1
    assert "kernel_tests.py" in notes["test_inconclusive_where_the_guess_passes"]["text"]
    assert "illegal_address: copy" in notes["test_failed_by_an_access_that_it_never_waits_for"]["text"]
    assert "--gpu 'RTX 3090' -- ./kernel_tests.py::" in notes["test_passed_triton"]["command"]
    assert "copy" in done.json["emulated"]["executed"]
    assert "2 failed, 3 passed, 6 inconclusive" in done.stderr
    assert "read unknown values at" in done.stderr

    for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase"):
        said = [each.get("message", "").partition(":")[0] for each in case.iter("skipped")]
        assert (said == ["inconclusive"]) == (expected[case.get("name")] == "inconclusive")

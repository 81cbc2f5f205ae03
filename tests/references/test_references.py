"""Each reference, reached through the real operator on an emulated GPU, against an answer from elsewhere."""

import shutil
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
OPERATORS = ("layers.py", "attention.py", "latents.py", "experts.py", "quantised.py")


@pytest.mark.parametrize(
    ("release", "gpu", "files", "always"),
    [
        ("0.30.0", "sm90", OPERATORS, True),
        ("0.35.0", "sm86", OPERATORS, False),
        ("0.24.0", "sm120", OPERATORS, False),
        # These build their kernels first, which takes minutes.
        ("0.35.0", "sm90", ("libraries.py",), False),
        ("0.35.0", "sm120", ("libraries.py",), False),
    ],
)
def test_references(hwgate, engine_python, exhaustive, tmp_path, release, gpu, files, always):
    if not (always or exhaustive):
        pytest.skip("set HWGATE_EXHAUSTIVE=1")
    engine_python(release)
    shutil.copytree(PROGRAMS, tmp_path, dirs_exist_ok=True)
    done = hwgate("test", "--engine", release, "--gpu", gpu, "--json", *files, cwd=tmp_path)

    assert [test for test in done.json["tests"] if test["kind"] not in ("passed", "skipped")] == []
    assert done.returncode == 0
    assert done.json["emulated"]["stood_in"]

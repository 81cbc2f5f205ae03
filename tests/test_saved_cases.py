"""From a result to a record, and from a record to a test. The `boot` here is a fake."""

import json
import shutil
from dataclasses import replace

import pytest
import toy
from packaging.version import Version
from typer.testing import CliRunner

from hwgate import signature
from hwgate.cases import writing
from hwgate.cases.new_record import stable_signature
from hwgate.cases.records import load_cases, read_case
from hwgate.cases.releases import choose_releases
from hwgate.cli import app
from hwgate.core.result import Result, Verdict
from hwgate.errors import InputError
from hwgate.locations import FIXTURES, PACKAGE, SUITES
from hwgate.report.upstream import upstream_block

ERROR = "RuntimeError: no kernel image is available for _ZN4vllm6kernelILi8EEEv"
CRASH = Result(
    "0.2.0+cu129",
    "sm86",
    "emulated",
    Verdict.CRASHES,
    "hwgate check /home/me/tiny --gpu A40 -- --dtype half --api-key hunter2",
    stage="warmup",
    signature=ERROR,
    selected={"attention": "FLASH_ATTN"},
    model="/home/me/tiny",
    flags=["--dtype", "half", "--api-key", "hunter2"],
    depth="boot",
    device_name="NVIDIA A40",
    control="sm90",
    suggestions=[{"flags": ["--linear-backend", "marlin"]}],
)
# The stand-in for the boot fixture: it answers with what the toy engine's gate.py says.
FAKE_BOOT = """
import pytest
from hwgate.errors import MissingFeature
from hwgate.core.result import Verdict
from hwgate.workload import Boot

@pytest.fixture
def boot():
    def run(workload, *, gpu, control):
        assert (workload.folder / "config.json").is_file()
        assert (workload.flags, workload.env) == (("--dtype", "half"), {"VLLM_MLA_DISABLE": "1"})
        assert (workload.depth, gpu, control) == ("boot", "NVIDIA A40", "sm90")
        import vllm
        with open(vllm.__path__[0] + "/gate.py") as file:
            verdict, rest = __import__("ast").literal_eval(file.read())
        if verdict == "missing":
            raise MissingFeature("--dtype half")
        return Boot(Verdict(verdict), "sm86", "warmup", **rest)
    return run
"""
STARTS = ("starts", {"selected": {"linear": "Fast, SlowKernel"}})
CRASHES = ("crashes", {"signature": ERROR.replace("8", "16")})


@pytest.fixture
def save(tmp_path):
    config = {"_name_or_path": "/home/me/big", "text_config": {"_name_or_path": "/home/me", "head_dim": 64}}
    model = toy.write_files(
        tmp_path / "tiny", {"config.json": json.dumps(config), "hf_quant_config.json": "{}"}
    )

    def save(name="mine", **changes):
        flags = [*CRASH.flags, "--chat-template", "/home/me/t.jinja"]
        env = {"VLLM_MLA_DISABLE": "1", "HF_TOKEN": "hunter2", "HF_HOME": "/home/me/hf"}
        return writing.save_case(name, replace(CRASH, **changes), model, flags, env, tmp_path / "new/cases")

    return save


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_saved_case_reads_back_and_holds_nothing_private(save, tmp_path):
    folder = save(" My_Case ").parent.rename(tmp_path / "moved")
    case = load_cases([folder])["my-case"]
    assert case.first == Version("0.2.0")
    assert case.measured is False
    assert case.emulated_only is True
    assert (case.title, case.workaround) == ("tiny crashes on sm86", "Pass --linear-backend marlin.")
    assert case.signatures[0].text == "RuntimeError: no kernel image is available for"
    files = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
    assert set(files) == {"my-case.toml", "my-case/config.json", "my-case/hf_quant_config.json"}
    assert not [text for text in files.values() if "/home" in text or "hunter2" in text]
    assert "--api-key --chat-template HF_TOKEN HF_HOME" in files["my-case.toml"]


@pytest.mark.parametrize("build", [{"engine": "0.3.1.dev4+gabc"}, {"engine": "unknown"}, {"overlay": "/x"}])
def test_a_case_seen_on_no_release_claims_none(save, build):
    case = read_case(save(**build))
    assert (case.first, case.expected(Version("0.2.0")), case.expected(None)) == (None, None, "absent")
    assert choose_releases([case], {Version("0.4.0")}) == {Version("0.4.0"): [case]}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"name": "MINE"}, "already exists"),
        ({"name": "cutlass_fp8_sm80"}, "already exists"),
        ({"name": "../up"}, "bad case name"),
        ({"name": ""}, "bad case name"),
        ({"name": "b", "verdict": Verdict.INCONCLUSIVE}, "no failure to save"),
        ({"name": "b", "tier": "mocked", "device": "cpu-avx2"}, "emulated GPU"),
        ({"name": "b", "stage": "lunch"}, "not one of import"),
    ],
)
def test_a_refused_save_changes_nothing(save, changes, words):
    folder = save().parent
    with pytest.raises(InputError, match=words):
        save(**changes)
    assert sorted(path.name for path in folder.iterdir()) == ["mine", "mine.toml"]


def test_with_no_folder_only_a_clone_has_a_place(monkeypatch):
    assert writing.check_name("new-one", None) == FIXTURES / "failures/new-one.toml"
    monkeypatch.setattr(writing, "DATA", PACKAGE / "data")
    with pytest.raises(InputError, match="--cases DIR"):
        writing.check_name("new-one", None)


@pytest.mark.parametrize(
    ("seen", "stable"),
    [
        (
            "OutOfResources: out of shared memory, Required: 114688, limit: 101376",
            "OutOfResources: out of shared memory, Required",
        ),
        ("ValueError: no backend for Config(head_size=96). Reasons: {A: [b]}", "ValueError: no backend for"),
        ("Error: _ZN3fooILi4EEv needs more shared memory", "needs more shared memory"),
        ("ValueError: head 96 is not among [32, 64, 128]", "ValueError: head 96 is not among"),
        ("RuntimeError: epilogue_sm80, /a/b/mm.cu:89, sm_86", "RuntimeError: epilogue_sm80, mm.cu sm_86"),
        ("AssertionError in forward", "AssertionError in forward"),
    ],
)
def test_the_saved_signature_is_the_part_that_lasts(seen, stable):
    assert stable_signature(seen) == stable
    assert signature.matches(stable, seen)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('model = "mine"', 'model = "gone"', "nor a built-in model"),
        ('model = "mine"', 'model = "../../tiny"', "inside the record's folder"),
        ('"half"', "16", "list of quoted words"),
        ('= "1"', "= 1", "table of quoted text"),
        ("NVIDIA A40", "T4", "`gpu` is an sm75"),
        ('"boot"', '"deep"', "not one of select"),
        ('"emulated"', '"mocked"', "tier emulated"),
        ("measured = false", 'measured = "no"', "true or false"),
        ('first = "0.2.0"', "", "`first` is missing"),
    ],
)
def test_a_wrong_workload_names_its_fault(save, old, new, words):
    edit(path := save(), old, new)
    with pytest.raises(InputError, match=words):
        read_case(path)


@pytest.fixture
def run(pytester, monkeypatch, save):
    def run(version, answer, *args):
        files = {
            "vllm/__init__.py": "",
            "vllm/_version.py": f"__version__ = '{version}'",
            "vllm-0.dist-info/x": "",
        }
        monkeypatch.syspath_prepend(
            toy.write_files(pytester.path / "site", files | {"vllm/gate.py": repr(answer)})
        )
        pytester.makeconftest(FAKE_BOOT)
        shutil.copy(SUITES / "recorded/test_recorded.py", pytester.path)
        plugin = ["-p", "hwgate.inside.plugin", f"--hwgate-cases={run.record.parent}", "--strict-markers"]
        return pytester.runpytest_inprocess(*plugin, "-k", "mine", *args)

    run.record = save()
    return run


@pytest.mark.parametrize(
    ("version", "answer", "outcome"),
    [
        ("0.2.0", CRASHES, "xfailed"),
        ("0.2.0", STARTS, "failed"),
        ("0.2.0", ("rejected", CRASHES[1]), "xfailed"),
        ("0.1.0", CRASHES, "xfailed"),
        ("0.3.0", STARTS, "passed"),
        ("0.3.0", ("selected", {}), "passed"),
        ("0.3.0", ("rejected", {"signature": "ValueError: needs sm89"}), "passed"),
        ("0.3.0", ("rejected", {"signature": "ValueError: needs sm89", "late": True}), "failed"),
        ("0.3.0", ("crashes", {"signature": "KeyError: x"}), "failed"),
        ("0.3.0.dev1", CRASHES, "failed"),
        ("0.1.0", ("missing", {}), "skipped"),
        ("0.3.0", ("missing", {}), "failed"),
    ],
)
def test_the_generic_test_decides_a_saved_case(run, version, answer, outcome):
    run(version, answer).assert_outcomes(**{outcome: 1})


@pytest.mark.parametrize(
    ("kernel", "outcome"),
    [
        ("SlowKernel", "xfailed"),
        ("SLOWScaledMMLinearKernel", "xfailed"),
        ("Slow", "passed"),
        ("SlowBlockKernel", "passed"),
    ],
)
def test_a_record_may_name_a_kernel_that_must_not_be_selected(run, kernel, outcome):
    edit(run.record, "RuntimeError: no kernel image is available for", f"selected {kernel}")
    run("0.3.0", STARTS).assert_outcomes(**{outcome: 1})


NODE = "test_recorded.py::test_starts_or_is_refused_before_weights_load[mine]"


@pytest.mark.parametrize("args", [(), ("--hwgate-all",), ("--hwgate-case=mine",), (NODE,)])
def test_a_case_on_request_runs_only_when_asked_for(run, args):
    edit(run.record, "format = 1", "format = 1\non_request = true")
    run("0.2.0", CRASHES, *args).assert_outcomes(xfailed=len(args))


def test_repro_pytest_and_bisect_pick_up_a_saved_case(hwgate, toy_index, save):
    for version in ("0.0.1", "0.1.0", "0.2.0", "0.3.0"):
        answer = CRASHES if version in ("0.1.0", "0.2.0") else STARTS
        toy_index.add(version, {"vllm/gate.py": repr(answer), "fake_boot.py": FAKE_BOOT})
    record = save()
    # A plugin that is loaded later replaces the fixture.
    options = ("--cases", record.parent, "--env", "PYTEST_PLUGINS=fake_boot", "--unconfined")
    done = hwgate("repro", "mine", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "still open" not in done.stdout
    for words in ("reproduced", "seen only under emulation", "seen on 0.2.0; range unmeasured"):
        assert words in done.stdout
    other = hwgate("repro", "mine", "--engine", "0.3.0", "--json", *options)
    assert (other.returncode, [(r["verdict"], r["expected"]) for r in other.json["results"]]) == (
        0,
        [("absent", None)],
    )
    assert (
        "1 xfailed" in hwgate("test", "--engine", "0.2.0", *options, "--", record.parent, "-k", "mine").stdout
    )
    found = hwgate("bisect", "mine", "--good", "0.0.1", "--bad", "0.2.0", *options)
    assert 'write first = "0.1.0"' in found.stdout, found.stdout + found.stderr


def test_a_bare_repro_counts_what_it_leaves_out(mocker, save):
    edit(record := save(), "format = 1", "format = 1\non_request = true")
    count = sum(case.on_request for case in load_cases([record.parent]).values())
    reproduce = mocker.patch("hwgate.commands.repro.reproduce", return_value=[])

    def invoke(*words):
        return CliRunner().invoke(app, [*words, "--cases", str(record.parent)]).output

    assert f"Left out: {count} case" in invoke("repro")
    assert "Left out" not in invoke("repro", "--all") + invoke("repro", "mine")
    bare, everything, named = ({case.id for case in call.args[0]} for call in reproduce.call_args_list)
    assert "mine" not in bare
    assert "mine" in everything
    assert "mine" in named
    (row,) = [line for line in invoke("cases").splitlines() if line.startswith("mine ")]
    assert all(words in row for words in ("range unmeasured", "on request", "only under emulation"))


def test_the_upstream_block_has_the_facts_and_nothing_private():
    block = upstream_block(replace(CRASH, signature="Error: `x` <b> @all in /home/me\n# y\x1b"))
    assert "- Root error: `` Error: `x` <b> @all in HOME # y ``\n" in block
    assert "hwgate check tiny --gpu A40 -- --dtype half --api-key '<hidden>'\n" in block
    for words in (
        "0.2.0",
        "A40 (sm86)`, emulated",
        "**crashes** at stage `warmup`",
        "FLASH_ATTN",
        "sm90",
        "marlin",
    ):
        assert words in block
    assert "hunter2" not in block
    assert "/home" not in block

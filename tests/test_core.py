"""Case files, signatures, shards, sizes and the choice of engines."""

import itertools
from dataclasses import replace

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from hwgate import signature
from hwgate.cases.records import load_cases, read_case
from hwgate.cases.releases import choose_releases
from hwgate.core.settings import Settings, parse_size
from hwgate.core.shard import Shard
from hwgate.errors import InputError
from hwgate.locations import SUITES
from hwgate.report.repro import affected_range
from hwgate.runners.pytest_args import relocate


@pytest.fixture(scope="module")
def case_file(tmp_path_factory):
    return tmp_path_factory.mktemp("cases") / "Toy Gate.TOML"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_case_file_reads_the_same_however_it_was_saved(case_file, encoding):
    text = toy.RECORD.replace("toy gate", "naïve gate")
    case_file.write_text(text, "utf-8")
    clean = read_case(case_file)
    case_file.write_bytes(text.replace("\n", " \r\n").replace('"mocked"', '" Mocked "').encode(encoding))
    assert read_case(case_file) == clean
    assert clean.id == "toy-gate"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("format = 1", "format = 2", "reads format 1"),
        ("title =", "titel =", "unknown key 'titel'"),
        ('"0.2.0"', "0.2", "`first` is missing or is not quoted text"),
        ('"0.2.0"', '"0.5.0"', "must come after"),
        ('"0.4.0"', '"0.4.0"\nagain = "0.5.0"', "`again` is not a list"),
        ('"0.4.0"', '"0.4.0"\nagain = [{ first = "0.3.0" }]', "does not come after a `fixed`"),
        ('fixed = "0.4.0"', 'again = [{ first = "0.5.0" }]', "does not come after a `fixed`"),
        ('"0.4.0"', '"0.4.0"\nagain = [{ first = "0.6.0", fixed = "0.5.0" }]', "must come after"),
        ('"mocked"', '"faked"', "not one of mocked"),
        ('"cpu"', '"sm81"', "unknown GPU"),
        ("[affected]", "[affected", "not valid TOML"),
        ("format = 1", "format = " + "[" * 5000, "nested too deeply"),
        ("format = 1", "#" * (2 << 20), "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_case_file_names_its_fault(case_file, old, new, words):
    case_file.write_text(toy.RECORD.replace(old, new))
    with pytest.raises(InputError, match="Toy Gate") as caught:
        read_case(case_file)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("added", "expected", "chosen", "shown"),
    [
        ("or_earlier = true", "?XX....", "0.2.0 0.35.0", "0.2.0 (or earlier) until the fix in 0.4.0"),
        (
            'again = [{ first = "0.5.0", fixed = "0.7.0" }]',
            ".XX.XX.",
            "0.2.0 0.35.0",
            "0.2.0 until the fix in 0.4.0; again 0.5.0 until the fix in 0.7.0",
        ),
        (
            'again = [{ first = "0.6.0" }]',
            ".XX..XX",
            "0.2.0 0.4.0",
            "0.2.0 until the fix in 0.4.0; again 0.6.0 and later: still open",
        ),
    ],
)
def test_a_range_may_be_older_than_its_first_or_come_back(case_file, added, expected, chosen, shown):
    case_file.write_text(toy.RECORD.replace('"0.4.0"', f'"0.4.0"\n{added}'))
    case = read_case(case_file)
    marks = {None: "?", "reproduced": "X", "absent": "."}
    assert "".join(marks[case.expected(Version(f"0.{n}.0"))] for n in range(1, 8)) == expected
    assert " ".join(map(str, choose_releases([case], set()))) == chosen
    assert affected_range(case) == shown


@given(st.integers(0, len(toy.RECORD)), st.integers(0, 30), st.binary(max_size=8))
def test_damaged_case_file_is_read_or_refused_in_one_line(case_file, start, length, insert):
    case_file.write_bytes(toy.RECORD[:start].encode() + insert + toy.RECORD[start + length :].encode())
    try:
        outcome = read_case(case_file).title
    except InputError as error:
        outcome = str(error)
    assert len(outcome.splitlines()) == 1


def test_signature_drops_paths_lines_and_addresses():
    text = "\x1b[31mcheck, /build/csrc/mm.cuh:62, at 0x7f12ab34cd56\n  see https://example.org/a/b"
    assert signature.normalise(text) == "check, mm.cuh at ADDRESS see https://example.org/a/b"


@pytest.mark.parametrize(
    ("first", "later", "same"),
    [
        ("CutlassFP8ScaledMMLinearKernel", "CutlassFp8LinearKernel", True),
        ("TritonFp8BlockScaledMMKernel", "TritonFp8BlockLinearKernel", True),
        ("FlashInferDeepGEMMBlockScaledKernel", "FlashInferDeepGemmBlockLinearKernel", True),
        ("CutlassFP8ScaledMMLinearKernel", "CutlassFp8BlockLinearKernel", False),
        ("MarlinLinearKernel", "MarlinExperts", False),
    ],
)
def test_a_respelled_kernel_is_still_the_recorded_choice(first, later, same):
    assert signature.names_a_choice(f"selected {first}", {"linear": f"Other, {later}"}) is same
    assert not signature.names_a_choice(f"refused {first}", {"linear": later})


def test_signature_is_that_of_the_root_cause():
    def convert():
        raise AssertionError

    try:
        convert()
    except AssertionError as cause:
        error = RuntimeError("initialization failed")
        error.__cause__ = cause
    assert signature.of_exception(error) == "AssertionError in convert"


def test_signature_of_a_pydantic_error_is_its_reason():
    text = "1 validation error for Config\n  Value error, needs sm89. [type=value_error, input=1]\n    See"
    error = type("ValidationError", (ValueError,), {})(text)
    assert signature.of_exception(error) == "ValidationError: needs sm89."


def test_signature_of_an_error_under_dynamo_holds_the_operators_words():
    text = "failed\n  Explanation: mm(*(Fake(),), **{}): got TypeError('bad dim (3)\\nmore')\n  Hint: no"
    assert signature.of_exception(RuntimeError(text)) == "RuntimeError: failed: bad dim (3)"


@given(st.text(), st.integers(1, 40))
def test_each_name_is_in_exactly_one_shard(name, count):
    assert sum(Shard(index, count).holds(name) for index in range(1, count + 1)) == 1


@pytest.mark.parametrize(("text", "size"), [("30GB", 30 * 10**9), (" 1.5 gib", 3 << 29), ("6g", 6 << 30)])
def test_size(text, size):
    assert parse_size(text) == size


def test_repeat_command_leaves_secrets_out():
    command = Settings(env={"HF_TOKEN": "hf_x", "VLLM_X": "a b"}).command("repro")
    assert command == "hwgate repro --env HF_TOKEN --env 'VLLM_X=a b'"


def test_pytest_paths_become_absolute_but_expressions_do_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cpu").mkdir()
    args = relocate(["-k", "cpu", "-mmocked", "--junitxml=a.xml"])
    assert args.argv == (str(SUITES), "-k", "cpu", "-mmocked", f"--junitxml={tmp_path}/a.xml")
    assert args.markers == "mocked"
    assert relocate(["-x", "suites/turboquant"]).argv == ("-x", str(SUITES / "turboquant"))


def test_built_in_cases_need_three_engines():
    usual = [case for case in load_cases().values() if not case.on_request]
    assert list(map(str, choose_releases(usual, set()))) == ["0.24.0", "0.30.0", "0.35.0"]


@given(st.lists(st.tuples(st.integers(1, 5), st.none() | st.integers(1, 3)), min_size=1, max_size=5))
def test_chosen_engines_show_both_sides_and_no_fewer_would(ranges):
    model = load_cases()["cutlass-fp8-sm80"]
    cases = [
        replace(model, id=str(n), first=Version(f"1.{a}"), fixed=b and Version(f"1.{a + b}"))
        for n, (a, b) in enumerate(ranges)
    ]

    def shown(case, releases):
        broken = any(case.expected(release) == "reproduced" for release in releases)
        return broken and (not case.fixed or any(release >= case.fixed for release in releases))

    chosen = choose_releases(cases, set())
    assert all(shown(case, [release for release in chosen if case in chosen[release]]) for case in cases)
    fewer = itertools.combinations([Version(f"1.{n}") for n in range(1, 9)], len(chosen) - 1)
    assert not any(all(shown(case, releases) for case in cases) for releases in fewer)

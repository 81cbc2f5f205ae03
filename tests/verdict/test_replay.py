"""The rules, on what real engines left when they booted. `scripts/sweep evidence` records these files.

What each boot should show comes from the case's record or from the configuration's source, never from a
verdict that the kit once gave.
"""

import copy
import json
from pathlib import Path

import pytest
from packaging.version import Version

from hwgate import signature
from hwgate.cases.records import load_cases
from hwgate.locations import FIXTURES
from hwgate.system.files import read_toml
from hwgate.verdict import policy, values

FOLDER = Path(__file__).parent / "evidence"
# These call one kernel, and boot nothing.
KERNEL_LEVEL = (
    "sampler-int32-rows",
    "mla-decode-int32-blocks",
    "softcap-nan",
    "grammar-int32-rows",
    "turboquant-key-range",
)
CASES = {
    name: case
    for name, case in load_cases().items()
    if any(s.tier == "emulated" for s in case.signatures) and name not in KERNEL_LEVEL
}
WORKING = read_toml(FIXTURES / "reports/working.toml")["working"]
FILES = sorted(FOLDER.glob("*/*.json"))


def boots_in(path):
    return json.loads(path.read_text())


def is_affected(path):
    """`undone` is a release with the fix taken out."""
    name, _, release = path.stem.partition("@")
    return release == "undone" or CASES[name].expected(Version(release)) == "reproduced"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("cases/*.json")), ids=lambda path: path.stem)
def test_a_case_fails_as_recorded_on_a_broken_release_and_not_on_a_fixed_one(path):
    case = CASES[path.stem.partition("@")[0]]
    # Of a test's several boots, the last decides.
    for boot in {boot["mode"]: boot for boot in boots_in(path)}.values():
        seen, recorded = policy.judge(boot["findings"]), case.signature("emulated", boot["mode"])
        if "values" in boot:
            seen = values.joined(seen, values.judge(boot["values"]))
        chosen = signature.names_a_choice(recorded.text, seen.selected)
        shown = chosen or signature.matches(recorded.text, str(seen))
        assert shown == is_affected(path), seen
        if not shown:
            assert seen.verdict in ("starts", "selected", "rejected"), seen.reason
        elif not chosen:
            assert seen.verdict in ("crashes", "wrong") or (seen.verdict == "rejected" and seen.late), (
                seen.reason
            )
            # Some releases compile a kernel during warm-up, and others at the first request.
            assert (recorded.stage, seen.stage) in [(seen.stage, seen.stage), ("compile", "generate")]


@pytest.mark.parametrize("name", CASES)
def test_each_case_that_boots_was_recorded_where_it_fails(name):
    assert [path for path in FOLDER.glob(f"cases/{name}@*.json") if is_affected(path)]


@pytest.mark.parametrize("entry", WORKING, ids=lambda entry: entry["name"])
def test_a_configuration_known_to_work_starts(entry):
    (boot,) = boots_in(FOLDER / "working" / f"{entry['name']}.json")
    seen = policy.judge(boot["findings"])
    if entry.get("downloads"):
        assert (seen.verdict, policy.evidence_of(boot["findings"]).download_failed) == ("inconclusive", True)
    else:
        assert seen.rule == ("served" if entry.get("builds", True) else "build-skipped"), seen.reason


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_no_real_verdict_rests_on_a_message(path):
    for boot in boots_in(path):
        reworded = copy.deepcopy(boot["findings"])
        for number, record in enumerate([reworded["boot"], *reworded["controls"].values()]):
            for event in (event for event in record["events"] if event["kind"] == "error"):
                event["signature"] = f"Error: in other words, {number}"
        assert policy.judge(reworded).rule == policy.judge(boot["findings"]).rule

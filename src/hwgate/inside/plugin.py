"""The pytest plugin: options, markers and the `observe` fixture."""

import importlib.util
import json
import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest
from packaging.version import Version

from hwgate.cases.records import load_cases
from hwgate.core import identity
from hwgate.core.settings import QUIET_ENGINE
from hwgate.errors import InputError, Unavailable
from hwgate.inside.expectations import OBSERVED, Expectations
from hwgate.inside.selection import Selection
from hwgate.locations import DATA, SUITES

pytest_plugins = ["hwgate.inside.fixtures", "hwgate.inside.boot.fixtures"]

MARKERS = (
    "mocked: vLLM's own selectors and kernels, with the device pinned by mocks",
    "emulated: runs vLLM on an emulated GPU",
    "host: runs vLLM on this machine's own hardware",
    "cpu: a host test of the CPU",
    "gpu: a host test that needs a real GPU",
    "boot: starts a whole engine, which it does only under a cgroup's limits",
    "decides(case, mode=None): this test gives the case's verdict for its tier",
    "symptom_of(case, signature, latent=False): may fail with this signature where the case is known to",
    "control_for(case): must pass on broken and fixed engines alike",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("hwgate").addoption
    add("--hwgate-case", action="append", default=[], help="run only this case's deciding tests and controls")
    add("--hwgate-all", action="store_true", help="also run the cases that run only on request")
    add("--hwgate-cases", action="append", default=[], type=Path, help="a further folder of case records")
    add("--hwgate-expect", choices=["absent"], help="fail on a known failure, even on an affected release")
    add("--hwgate-shard", metavar="I/N", help="run one of N stable parts")
    add("--hwgate-shuffle", metavar="SEED", type=int, help="run in a random order")
    add("--hwgate-chdir", metavar="DIR", help="run the tests in this folder")
    add("--hwgate-evidence", metavar="FILE", type=Path, help="append one JSON line for each boot")
    add("--hwgate-notes", metavar="FILE", type=Path, help="append one JSON line for each test")


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if folder := config.getoption("hwgate_chdir"):
        os.chdir(folder)
    package = identity.package_folder()
    if _runs_suites(config):
        _require_engine(package)
        os.environ.update(QUIET_ENGINE | dict(os.environ))
    strict = config.getoption("hwgate_expect") == "absent"
    release = identity.release(package) if package and not strict else None
    version = identity.version(package) if package else "unknown"
    try:
        cases = load_cases(config.getoption("hwgate_cases"))
        config.pluginmanager.register(Selection(cases, config))
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(Expectations(cases, version, Version(release) if release else None))
    if (path := config.getoption("hwgate_notes")) and not hasattr(config, "workerinput"):
        config.pluginmanager.register(NoteWriter(path, config.rootpath))


def pytest_report_header() -> str | None:
    package = identity.package_folder()
    if package is None:
        return None
    standing = "a release" if identity.release(package) else "not a release: any known failure fails"
    return f"engine: vLLM {identity.version(package)} ({standing}) in {package}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    call: pytest.CallInfo[None],
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Tells a skip for what the machine lacks from one for what the engine lacks."""
    report = yield
    report.unavailable = bool(call.excinfo and call.excinfo.errisinstance(Unavailable))  # type: ignore[attr-defined]
    return report


@pytest.fixture
def observe(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Record the device, what the engine selected and the inputs that it was given, for the result."""
    observed = request.node.stash.setdefault(OBSERVED, {})

    def record(
        *,
        device: str | None = None,
        stage: str | None = None,
        selected: dict[str, Any] | None = None,
        inputs: dict[str, Any] | None = None,
    ) -> None:
        observed.update({key: value for key, value in (("device", device), ("stage", stage)) if value})
        for key, values in (("selected", selected), ("inputs", inputs)):
            if values:
                observed.setdefault(key, {}).update(json.loads(json.dumps(values, default=str)))

    return record


class NoteWriter:
    """Writes each test's note as it ends, so that a later crash of the process loses none."""

    def __init__(self, path: Path, root: Path) -> None:
        self.path = path
        # Readers take a relative file to be in the kit's folder.
        self.root = Path() if root == DATA else root

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if note := getattr(report, "hwgate", None):
            outcome = "xfailed" if hasattr(report, "wasxfail") else report.outcome
            file = str(self.root / report.location[0])
            facts = {"outcome": outcome, "file": file, "seconds": round(report.duration, 3)}
            facts["unavailable"] = getattr(report, "unavailable", False)
            self._append(note | facts | ({"detail": report.longreprtext[-8000:]} if report.failed else {}))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            cause = report.longreprtext.strip().splitlines()[-1].removeprefix("E").strip()
            self._append({"test": report.nodeid, "kind": "uncollected", "text": cause, "outcome": "failed"})

    def _append(self, note: dict[str, Any]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(note) + "\n")


def _runs_suites(config: pytest.Config) -> bool:
    if config.getoption("help") or config.getoption("markers") or config.getoption("version"):
        return False
    paths = [(config.invocation_params.dir / arg.partition("::")[0]).resolve() for arg in config.args]
    return any(path.is_relative_to(SUITES) or SUITES.is_relative_to(path) for path in paths)


def _require_engine(package: Path | None) -> None:
    if package is None:
        raise pytest.UsageError(
            "vLLM is not installed in this interpreter. Activate an environment that has it, "
            "or let the kit install one: scripts/hwgate test --engine latest -- -m mocked"
        )
    if importlib.util.find_spec("pytest_mock") is None:
        raise pytest.UsageError(
            "the suites need pytest-mock. Run `pip install pytest-mock pytest-xdist`, "
            "or leave this environment as it is: scripts/hwgate test --engine current -- -m mocked"
        )

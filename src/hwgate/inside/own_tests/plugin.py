"""Reports a test as inconclusive where the emulated GPU could not give it true values.

pytest has no such outcome. To other plugins and in JUnit files the test is skipped, with the reason.
"""

import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from hwgate.emulator.activate import TRACE
from hwgate.errors import Inconclusive
from hwgate.inside.own_tests.watch import Watch

INCONCLUSIVE = "inconclusive"


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """`python -m pytest` would put this folder first, where a checkout of vLLM would hide the engine."""
    sys.path.append(os.getcwd())


def pytest_configure(config: pytest.Config) -> None:
    if path := os.environ.get(TRACE):
        watch = Watch(Path(path))
        if hasattr(config, "workerinput"):
            watch.join_workers()
        config.pluginmanager.register(Judge(watch))
        config.pluginmanager.register(Summary())


class Judge:
    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.dead: str | None = None
        self.fixtures: dict[pytest.FixtureDef[Any], str] = {}
        self.collectors: dict[pytest.Collector, str] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        began = self.watch.now()
        report = yield
        if doubt := self.watch.doubt_since(began):
            self.collectors[collector] = f"collecting {collector.name}: {doubt}"
        if fatal := self.watch.fatal_since(began):
            self.dead = self.dead or f"collecting {collector.name} left the GPU unusable ({fatal})"
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        """A fixture of a wider scope hands what it read to later tests too."""
        if fixturedef.scope == "function":
            return (yield)
        began = self.watch.now()
        try:
            return (yield)
        finally:
            self.fixtures.pop(fixturedef, None)
            if doubt := self.watch.doubt_since(began):
                self.fixtures[fixturedef] = f"the fixture {fixturedef.argname}: {doubt}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if self.dead:
            pytest.skip(self.dead)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """No phase is reported until all have run, since a fixture may check its results on the way out."""
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        began = self.watch.now()
        # pytest drops the request once the test has run, and it alone knows the fixtures asked for by name.
        request = getattr(item, "_request", None)
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        used = list(request._fixture_defs.values()) if request else []
        fatal = None if self.dead else self.watch.fatal_since(began)
        if self.dead:
            _set_inconclusive(reports, item, f"not run: {self.dead}")
        elif doubt := self.watch.doubt_since(began) or self._inherited(item, used):
            _set_inconclusive(reports, item, f"{doubt}; the GPU also failed ({fatal})" if fatal else doubt)
        else:
            _set_failure(reports[-2], str(fatal) if fatal else None)
        if fatal:
            self.dead = f"{item.nodeid} left the GPU unusable in this process ({fatal})"
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _inherited(self, item: pytest.Item, used: list[pytest.FixtureDef[Any]]) -> str | None:
        doubts = [*map(self.fixtures.get, used)]
        doubts += [doubt for node, doubt in self.collectors.items() if node in item.listchain()]
        return next(filter(None, doubts), None)


def _set_inconclusive(reports: list[pytest.TestReport], item: pytest.Item, reason: str) -> None:
    """The report before the teardown's is the one that decides: the call's, or a setup's that failed."""
    deciding, teardown = reports[-2:]
    deciding.outcome, teardown.outcome, teardown.longrepr = "skipped", "passed", None
    deciding.longrepr = (str(item.path), (item.location[1] or 0) + 1, f"{INCONCLUSIVE}: {reason}")
    vars(deciding).pop("wasxfail", None)
    vars(deciding)[INCONCLUSIVE] = reason
    vars(teardown).pop("hwgate", None)
    teardown.user_properties.append((INCONCLUSIVE, reason))
    if note := getattr(deciding, "hwgate", None):
        note.pop("error", None)
        note.update(kind=INCONCLUSIVE, text=reason)


def _set_failure(report: pytest.TestReport, fatal: str | None) -> None:
    """A GPU reports a fault at a later call, which a test that never waits for its kernel doesn't make."""
    note = getattr(report, "hwgate", {})
    if fatal and report.failed:
        report.sections.append(("The emulated GPU", fatal))
    elif fatal and report.passed:
        report.outcome, report.longrepr = "failed", f"the GPU failed during this test: {fatal}"
        vars(report).pop("wasxfail", None)
    # The suites take an error raised under the kit's own frames for a moved API. Here every launch is.
    if report.failed and (fatal or (note.get("kind") == INCONCLUSIVE and note.get("host_limit") is False)):
        note.update(kind="failed", text=fatal or note["error"])


class Summary:
    def __init__(self) -> None:
        self.reasons: dict[str, str] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, Any] | None:
        if hasattr(report, INCONCLUSIVE):
            return INCONCLUSIVE, "?", (INCONCLUSIVE.upper(), {"yellow": True})
        return None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if reason := getattr(report, INCONCLUSIVE, None):
            self.reasons[report.nodeid] = reason

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.reasons:
            terminalreporter.section("inconclusive on the emulated GPU", yellow=True)
        for test, reason in self.reasons.items():
            terminalreporter.line(f"{INCONCLUSIVE.upper()} {test} - {reason}")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.reasons and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = Inconclusive.exit_status

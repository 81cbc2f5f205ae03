"""Runs the case on one release or commit, or recalls that run from the journal."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from hwgate.commands.bisect.budget import open_within_budget
from hwgate.commands.bisect.criterion import Criterion, State
from hwgate.commands.bisect.experiment import Experiment
from hwgate.commands.bisect.journal import Journal
from hwgate.commands.bisect.trials import Trial
from hwgate.core.engine import Engine
from hwgate.core.result import Result, Verdict
from hwgate.core.settings import Settings
from hwgate.engines.commit_wheels import with_variant
from hwgate.engines.dependencies import Dependencies, dependencies_of
from hwgate.errors import HwgateError, InputError
from hwgate.system import progress


@dataclass(frozen=True)
class Probe:
    revision: str
    purpose: str  # end, search or confirm; signature in a step of `git bisect run`
    state: State
    detail: str
    runs: tuple[tuple[Result, ...], ...]
    resumed: bool = False
    dependencies: Dependencies | None = None

    @property
    def selected(self) -> dict[str, object]:
        return {kind: name for result in self.runs[0] for kind, name in result.selected.items()}

    @property
    def fails(self) -> bool:
        return any(result.verdict in (Verdict.REPRODUCED, Verdict.DIFFERENT) for result in self.runs[0])


class Flaky(InputError):
    """One revision was both good and bad, so no other verdict can be trusted either."""

    def __init__(self, seen: str) -> None:
        super().__init__(f"the case is flaky: {seen}. Make it fail every time, or never.")


@dataclass
class Prober:
    trial: Trial
    experiment: Experiment
    settings: Settings
    journal: Journal
    variant: str | None = None
    probes: list[Probe] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.criterion = Criterion(self.experiment.signature)

    def probe(
        self,
        revision: str,
        purpose: str,
        title: str,
        *,
        learn: bool = False,
        like: Dependencies | None = None,
    ) -> Probe:
        """With `learn`, the revision is the bad end, whose failure defines bad where no record does.

        With `like`, a commit runs with that Python and the dependencies of that day.
        """
        label = f"{purpose}-dependencies" if like else purpose
        keys = [f"{revision} {label} {number}" for number in range(self.experiment.repeat)]
        resumed = keys[0] in self.journal.runs
        progress.say(f"[{len(self.probes) + 1}] {short(revision)}: {title}")
        runs = tuple(map(tuple, self._runs(revision, purpose, keys, like)))
        if learn:
            self.criterion = self.criterion.learn([result for run in runs for result in run])
        judged = dict(map(self.criterion.judge, runs))
        state = State.SKIP if len(judged) > 1 else next(iter(judged))
        flaky = State.GOOD in judged and State.BAD in judged
        detail = "both good and bad" if flaky else judged[state]
        probe = Probe(revision, purpose, state, detail, runs, resumed, self.journal.dependencies.get(keys[0]))
        self.probes.append(probe)
        progress.say(f"    {state}{f': {detail}' if detail else ''}{' (from the interrupted run)' * resumed}")
        if flaky:
            raise Flaky(f"{short(revision)} was both good and bad in {len(runs)} runs")
        return probe

    def _runs(
        self, revision: str, purpose: str, keys: list[str], like: Dependencies | None
    ) -> Iterator[list[Result]]:
        spec = with_variant(revision, self.variant)
        cached = self.settings.use_cache and len(keys) == 1 and purpose != "confirm"
        settings = replace(self.experiment.applied_to(self.settings), use_cache=cached)
        engine: Engine | None = None
        with contextlib.ExitStack() as stack:
            for key in keys:
                if key not in self.journal.runs:
                    try:
                        engine = engine or stack.enter_context(
                            open_within_budget(spec, settings, self.journal, like)
                        )
                        results = [r.without(settings.secrets()) for r in self.trial.run(engine, settings)]
                    except HwgateError as error:
                        if purpose == "end" and isinstance(error, InputError):
                            raise
                        command = settings.command("test", "--engine", spec)
                        blank = Result(spec, "host", self.trial.tier, Verdict.INCONCLUSIVE, command)
                        results = [replace(blank, reason=str(error), runner=settings.runner)]
                    self.journal.add_run(key, results, dependencies_of(engine) if engine else None)
                yield self.journal.runs[key]
                if not any(result.checked for result in self.journal.runs[key]):
                    return


def short(revision: str) -> str:
    return revision[:10] if re.fullmatch(r"[0-9a-f]{40,}", revision) else revision

"""One job's saved result, or one shard of it, as a list of entries that passed, failed or neither."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from hwgate.boots.cells import device_label
from hwgate.boots.saved import Saved, SavedDeployment, SavedTest, damaged
from hwgate.core.result import BROKEN, Result, Verdict
from hwgate.core.settings import Settings
from hwgate.core.shard import Shard
from hwgate.errors import InputError
from hwgate.runners.suites import NO_TESTS


class EntryState(StrEnum):
    FAILED = "failed"
    UNREAD = "not read"
    INCONCLUSIVE = "inconclusive"
    PASSED = "passed"
    KNOWN = "known failure"
    SKIPPED = "skipped"


FAULTY = {EntryState.FAILED: 1, EntryState.UNREAD: 2, EntryState.INCONCLUSIVE: 3}
"""The gravest first, each with its exit status."""


@dataclass(frozen=True)
class Entry:
    """A test, a verdict, or a fault of the run itself."""

    job: str
    name: str
    state: EntryState
    text: str
    command: str
    detail: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class Part:
    saved: Saved
    job: str
    """Equal among the shards of one run."""
    shard: Shard
    engine: str
    entries: tuple[Entry, ...]

    @classmethod
    def of(cls, saved: Saved) -> "Part":
        if "merged" in saved.data:
            raise InputError(f"{saved.source} is already merged. Give the shards' own files.")
        if "changes" in saved.data and not saved.fleet:
            raise InputError(f"{saved.source} is a diff, which cannot be merged. Leave it out.")
        try:
            job, shard = saved.job or saved.source, Shard.parse(saved.shard or "1/1")
        except InputError:
            raise damaged(saved.source, "its `shard` is not I/N") from None
        entries = [_of_deployment(job, saved, each) for each in saved.deployments]
        entries += [_of_result(job, result) for result in saved.results if not saved.fleet]
        entries += [_of_test(job, test) for test in saved.tests]
        if fault := saved.error or _unexplained(saved.status, entries):
            entries.append(Entry(job, f"shard {shard}", EntryState.INCONCLUSIVE, fault, saved.command or ""))
        return cls(saved, job, shard, saved.engine or "", tuple(entries))


def job_fields(
    settings: Settings, words: Sequence[str], shard: Shard | None, passed_on: tuple[str, ...] = ()
) -> dict[str, str | None]:
    """What a command writes in its document, so that `merge` can tell which job and shard it is."""
    part = ["--shard", str(shard)] if shard else []
    return {
        "job": settings.command(*words, passed_on=passed_on),
        "shard": str(shard) if shard else None,
        "command": settings.command(*words, *part, passed_on=passed_on),
    }


def gist(result: Result) -> str:
    """The one line that best explains a verdict."""
    selected = ", ".join(f"{role}: {name}" for role, name in result.selected.items())
    if result.verdict is Verdict.WRONG:
        return f"{result.signature} ({result.reason})"
    return result.reason or result.signature or selected


def _of_result(job: str, result: Result) -> Entry:
    # A refusal fails a check, but is a sound answer in a matrix.
    failing = result.verdict in BROKEN or (result.verdict is Verdict.REJECTED and not result.axis)
    if not result.checked:
        state = EntryState(result.verdict.value)
    elif failing or (result.unexpected and result.verdict is not Verdict.STARTS):
        state = EntryState.FAILED
    else:
        state = EntryState.KNOWN if result.verdict is Verdict.REPRODUCED else EntryState.PASSED
    device = device_label(result) if result.model else result.device
    facts = (result.case, result.model, result.row, f"vLLM {result.engine}", device, result.tier, result.mode)
    verdict = result.verdict + (f", expected {result.expected}" if result.expected else "")
    text = f"{verdict}: {gist(result)}" if result.unexpected or result.model else gist(result)
    return Entry(job, ", ".join(filter(None, facts)), state, text, result.command)


def _of_deployment(job: str, saved: Saved, each: SavedDeployment) -> Entry:
    if len(each.results) > 2 or not all(0 <= number < len(saved.results) for number in each.results):
        raise damaged(saved.source, f"the deployment {each.name[:60]!r} points at results that are not there")
    command = saved.results[each.results[-1]].command if each.results else ""
    return Entry(job, each.label, EntryState(each.state), each.text, command)


def _of_test(job: str, test: SavedTest) -> Entry:
    if test.kind in ("inconclusive", "uncollected"):
        state = EntryState.INCONCLUSIVE
    else:
        state = EntryState.KNOWN if test.outcome == "xfailed" else EntryState(test.outcome)
    trace = test.detail or ""
    text = test.text or trace.partition("\n")[0]
    return Entry(job, test.test, state, text, test.command or "", trace, test.seconds or 0.0)


def _unexplained(status: int, entries: list[Entry]) -> str:
    """A crash, or a failure of a test that has no tier, leaves no entry."""
    if status in (0, NO_TESTS) or (status == 1 and any(entry.state in FAULTY for entry in entries)):
        return ""
    if status == 3 and any(entry.state is EntryState.INCONCLUSIVE for entry in entries):
        return ""
    return f"pytest ended with status {str(status)[:20]}, so tests may be missing; the job's log says why"

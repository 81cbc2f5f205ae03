"""What `diff --changed` asked and what it left out, in words."""

from collections.abc import Iterator

from hwgate.commands.diff.changes import Diff
from hwgate.core.result import Verdict
from hwgate.core.words import plural

MAX_FILES = 5


def coverage_lines(diff: Diff) -> Iterator[str]:
    found = diff.coverage
    assert found
    if found.files:
        more = len(found.files) - MAX_FILES
        yield f"Changed: {', '.join(found.files[:MAX_FILES])}{f' and {more} more' * (more > 0)}."
    if found.widened:
        yield f"Every cell was asked, because {found.widened}."
    elif not found.cells:
        what = "Only comments, layout or text differ" if found.files else "No file under vllm/ differs"
        yield f"Left out: every cell. {what}."
    if unreached := found.cells - found.reached:
        yield f"Left out: {unreached} of {plural(found.cells, 'cell')}, which cannot run the changed code."
    if found.same_answers:
        yield f"Left out: {plural(found.same_answers, 'cell')} in which each changed gate answers as it did."
    if unbooted := found.after_selection - found.sampled:
        others = f" {found.sampled} others stand for them." * bool(found.sampled)
        yield f"Not booted: {plural(unbooted, 'cell')} that the change can affect after selection.{others}"
    if found.spared:
        yield f"Not run: {found.spared} more selections and boots, since a regression had been found."
    if unanswered := sum(pair.old.verdict is Verdict.INCONCLUSIVE for pair in diff.all_pairs):
        yield f"Not compared: {plural(unanswered, 'cell')} with no verdict on the base. --json says why."

"""What the answers about one architecture show, and what to ask next. Pure functions of those answers."""

from collections.abc import Callable, Iterator, Sequence

from hwgate.commands.hunt.cells import HuntCell
from hwgate.commands.hunt.journal import Step
from hwgate.core.result import PASSING, Result, Verdict
from hwgate.verdict.rules import WANTS_CONTROL

PLAIN_GPUS = ("sm89", "sm90")
"""The plainest cell is on the first. Some architectures need the second."""
ABOUT_THE_MODEL = ("unknown-input", "refusal", "kernel-check", *WANTS_CONTROL)
"""Under any other rule, the kit or the host stopped a boot, or the fault is beyond doubt."""
WANTS_FILES = ("config-key", "kit-setting", "kit-request", "system-call")
ANY_GPU = ("unknown-input", "refusal", "library-missing", *WANTS_FILES, *WANTS_CONTROL)
TEXT_ONLY = "--language-model-only"
Lookup = Callable[[Step], Result | None]


def plain_cells(architecture: str) -> list[HuntCell]:
    return [HuntCell(architecture, gpu) for gpu in PLAIN_GPUS]


def started(result: Result | None) -> bool:
    return result is not None and result.verdict in (Verdict.STARTS, Verdict.WRONG)


def fails_to_build(result: Result | None) -> bool:
    if result is None or result.verdict in PASSING:
        return False
    # The uncut configuration is read first, and fails as `unknown-input`. This may be the cut one's fault.
    if result.stage == "config" and result.rule != "unknown-input":
        return False
    return not result.late and result.rule in ABOUT_THE_MODEL


def needs_media(result: Result) -> bool:
    """Whether it may have failed for want of a tokenizer, or of its encoders."""
    text_only = any(TEXT_ONLY in change for change in result.changes)
    return result.rule in WANTS_FILES or (text_only and result.rule in WANTS_CONTROL)


def steps(cells: Sequence[HuntCell], answer: Lookup, *, values: bool) -> Iterator[Step]:
    """Every step that these cells of one architecture call for, as far as the answers so far tell."""
    yield from map(Step, cells)
    booted = {cell: result for cell in cells if (result := answer(Step(cell)))}
    if not booted:
        return
    if not any(map(started, booted.values())):
        plain = plain_cells(cells[0].architecture)
        yield from _plain_steps(plain[0], plain[1], answer)
        booted |= {cell: result for cell in plain if (result := answer(Step(cell)))}
    for cell, result in booted.items() if any(map(started, booted.values())) else ():
        if result.rule in WANTS_CONTROL:
            yield Step(cell, "controls")
        elif values and started(result):
            yield Step(cell, "values")


def _plain_steps(older: HuntCell, newer: HuntCell, answer: Lookup) -> Iterator[Step]:
    yield Step(older)
    if not (result := answer(Step(older))) or started(result):
        return
    if fails_to_build(result):
        yield Step(newer, "untouched")
        if not (result := answer(Step(newer, "untouched"))):
            return
        if result.rule in ANY_GPU and not needs_media(result):
            return
    if needs_media(result):
        yield Step(newer, "media")
    elif result.rule != "library-missing":
        yield Step(newer)


def is_hopeless(architecture: str, answer: Lookup) -> bool:
    """The plain steps ended in errors that owe nothing to the GPU, so further cells would repeat them."""
    older, newer = plain_cells(architecture)
    plain = [answer(step) for step in _plain_steps(older, newer, answer) if step.kind != "media"]
    return all(each and each.rule in ANY_GPU for each in plain)

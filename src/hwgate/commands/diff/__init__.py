"""What changed between two engines, two saved results, or one of each."""

from pathlib import Path

from hwgate.boots.answers import read_answers
from hwgate.boots.saved import is_file
from hwgate.commands.diff.changes import Diff
from hwgate.commands.diff.engines import Narrowing, diff_engines
from hwgate.commands.diff.files import diff_file_and_engine, diff_files
from hwgate.core.settings import Settings
from hwgate.errors import InputError

__all__ = ["Diff", "Narrowing", "run_diff"]


def run_diff(old: str, new: str, narrowing: Narrowing, settings: Settings) -> Diff:
    first, second = (read_answers(Path(s.strip()).expanduser()) if is_file(s) else None for s in (old, new))
    if (first or second) and narrowing.changed:
        raise InputError("--changed compares the code of two engines, and a saved result has none. Name two.")
    if (first or second) and narrowing.flags:
        raise InputError("a saved result has its own flags. Leave out those after `--`, or name two engines.")
    for saved in filter(None, (first, second)):
        if narrowing.values and not any(result.with_values for result in saved.results):
            raise InputError(f"{saved.source} was saved without --values. Save it again, or leave that out.")
    if first and second:
        return diff_files(first, second, narrowing)
    if first:
        return diff_file_and_engine(first, new, narrowing, settings, file_is_old=True)
    if second:
        return diff_file_and_engine(second, old, narrowing, settings, file_is_old=False)
    return diff_engines(old, new, narrowing, settings)

"""Rewrites a caller's pytest arguments for a child that starts in another folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hwgate.cases.records import read_case, record_paths
from hwgate.locations import DATA, SUITES

OUTPUT_OPTIONS = (
    *("--junitxml", "--junit-xml", "--log-file", "--basetemp", "--debug"),
    *("--hwgate-notes", "--hwgate-evidence", "--hwgate-executed"),
)
INPUT_OPTIONS = ("-c", "--config-file", "--rootdir", "--confcutdir", "--ignore", "--hwgate-cases")
# Their values are never paths, even when a file of that name exists.
TEXT_OPTIONS = ("-k", "-m", "-n", "-p", "-o", "-r", "-W", "--deselect", "--hwgate-case", "--tb", "--dist")


@dataclass(frozen=True)
class PytestArgs:
    argv: tuple[str, ...]
    reads: tuple[Path, ...]
    writes: tuple[Path, ...]
    markers: str
    """The -m expression, if any."""
    names_tests: bool


def relocate(arguments: Sequence[str], folders: Sequence[Path] = ()) -> PytestArgs:
    """Make paths absolute. If no test is named, name the suites and `folders`."""
    argv: list[str] = []
    reads: list[Path] = []
    writes: list[Path] = []
    named: list[str] = []
    markers = ""
    for argument in arguments:
        if argument.startswith("--") and "=" in argument:
            option, _, value = argument.partition("=")
            prefix = f"{option}="
        elif argument.startswith("-m") and len(argument) > 2:
            option, value, prefix = "-m", argument[2:], "-m"
        elif argument.startswith("-"):
            argv.append(argument)
            continue
        else:
            option, value, prefix = argv[-1] if argv else "", argument, ""
        if option in OUTPUT_OPTIONS:
            value = _absolute(value)
            writes.append(Path(value).parent)
        elif option in INPUT_OPTIONS:
            value = _absolute(value) if _test_path(value) is None else str(_test_path(value))
            reads.append(Path(value))
        elif option == "-m":
            markers = value
        elif not prefix and option not in TEXT_OPTIONS and (path := _test_path(value.partition("::")[0])):
            value = "".join((str(path), *value.partition("::")[1:]))
            reads.append(path if path.is_dir() else path.parent)
            named.append(value)
        argv.append(prefix + value)
    if not named:
        argv[:0] = map(str, (SUITES, *folders))
    elif any(_has_workloads(folder) for folder in folders if folder in (Path(a).resolve() for a in named)):
        # Such records have no test in their own folder.
        argv.insert(0, str(SUITES / "recorded"))
    return PytestArgs(tuple(argv), tuple(reads), tuple(writes), markers, bool(named))


def _has_workloads(folder: Path) -> bool:
    return any(read_case(path).workload for path in record_paths(folder))


def _absolute(text: str) -> str:
    return os.path.abspath(os.path.expanduser(text))


def _test_path(text: str) -> Path | None:
    """A path from the caller's folder or, as in the node ids that results show, from the kit's."""
    found = (_absolute(text), DATA / text) if text.startswith("suites") else (_absolute(text),)
    return next((Path(path) for path in found if text and os.path.exists(path)), None)

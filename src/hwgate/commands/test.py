"""Runs the suites or a user's tests in an engine, and gives each result a command that repeats it."""

import itertools
import os
from collections.abc import Sequence
from typing import Any

from hwgate.cases.records import load_cases
from hwgate.commands.emulated import account, choose_gpu, facts
from hwgate.core.result import document
from hwgate.core.settings import Settings
from hwgate.core.shard import Shard
from hwgate.engines import open_engine
from hwgate.errors import InputError
from hwgate.locations import DATA, SUITES
from hwgate.runners.pytest_args import OUTPUT_OPTIONS, relocate
from hwgate.runners.suites import run_own_tests, run_suites
from hwgate.system import progress
from hwgate.system.processes import Listener
from hwgate.system.redaction import hide

# Of pytest's arguments, these change what a single test comes to.
_VERDICT_OPTIONS = ("--hwgate-expect", "--hwgate-cases")
# The parts of a note that may repeat a credential.
_QUOTING = ("text", "error", "detail", "inputs")


def run_tests(
    spec: str,
    arguments: Sequence[str],
    settings: Settings,
    shard: Shard | None,
    listener: Listener | None = None,
    gpu_name: str | None = None,
    count: int = 1,
) -> dict[str, Any]:
    """The document that `test --json` prints and `hwgate merge` reads."""
    # A bad case file is refused before an engine is installed.
    load_cases(settings.case_folders)
    gpu, settings = choose_gpu(gpu_name, count, settings)
    passed_on = [f"--hwgate-shard={shard}"] * bool(shard) + [*arguments]
    if gpu and not relocate(passed_on).names_tests:
        raise InputError(
            "--gpu runs your own tests, and was given no file or folder that exists. "
            "Name one, as in: hwgate test --gpu sm86 tests/test_kernel.py"
        )
    with open_engine(spec, settings) as engine:
        if gpu:
            run = run_own_tests(engine, relocate(passed_on), settings, gpu, count, listener)
        else:
            run = run_suites(engine, passed_on, settings, listener)
    where: list[str] = []
    emulated = {}
    if gpu and gpu_name:
        where = ["--gpu", gpu_name, *(["--gpu-count", str(count)] if count > 1 else [])]
        emulated = {"emulated": {"gpu": gpu.label, "count": count, **facts(run.traced)}}
        for line in account(gpu, count, run.traced):
            progress.say(line)
    options = _options(arguments)
    selection = [word for name, words in options if name not in OUTPUT_OPTIONS for word in words]
    kept = [word for name, words in options if name in (*_VERDICT_OPTIONS, "--noconftest") for word in words]
    tests = [
        note
        | hide({key: note[key] for key in _QUOTING if key in note}, settings.secrets())
        | {"command": repeat_command(engine.spec, settings, [*kept, _node(note)], gpu=where)}
        for note in run.notes
    ]
    return document(
        [],
        job=repeat_command(engine.spec, settings, selection, gpu=where),
        shard=str(shard) if shard else None,
        command=repeat_command(engine.spec, settings, selection, shard, where),
        engine=engine.version,
        status=run.outcome.ended.status,
        error=run.outcome.limit or run.traced.doubt,
        tests=tests,
        **emulated,
    )


def repeat_command(
    spec: str,
    settings: Settings,
    arguments: Sequence[str],
    shard: Shard | None = None,
    gpu: Sequence[str] = (),
) -> str:
    """Paths under the current folder lose that prefix: the reader's clone is somewhere else."""
    words = ["test", "--engine", spec, *gpu, *(["--shard", str(shard)] if shard else [])]
    if settings.memory:
        words += ["--memory", f"{settings.memory / (1 << 30):g}GiB"]
    command = settings.command(*words, passed_on=tuple(arguments))
    here = os.path.join(os.getcwd(), "")
    return command if here == os.sep else command.replace(f" {here}", " ./").replace(f" '{here}", " './")


def _node(note: dict[str, Any]) -> str:
    """pytest's ids lack the folder of a test that is outside its root."""
    path, separator, name = str(note["test"]).partition("::")
    file = os.path.normpath(DATA / note.get("file", path))
    return (path if file.startswith(os.path.join(SUITES, "")) else file) + separator + name


def _options(arguments: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each argument with its option's name. Those of interest take their value along."""
    words, options = iter(arguments), []
    for word in words:
        value = itertools.islice(words, int(word in (*OUTPUT_OPTIONS, *_VERDICT_OPTIONS)))
        options.append((word.partition("=")[0], [word, *value]))
    return options

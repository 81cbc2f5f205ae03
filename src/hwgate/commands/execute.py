"""Runs any command in an engine, on an emulated GPU if one is named."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hwgate import runners
from hwgate.commands.emulated import account, choose_gpu
from hwgate.core.settings import Settings
from hwgate.emulator import trace
from hwgate.engines import open_engine
from hwgate.errors import Inconclusive, InputError
from hwgate.system import progress

SECONDS = 3600


def execute(
    spec: str,
    argv: Sequence[str],
    gpu_name: str | None,
    settings: Settings,
    keep_trace: Path | None,
    count: int = 1,
) -> int:
    """The command's status. It runs in the caller's folder, under a boot's limits, since it may be one."""
    gpu, settings = choose_gpu(gpu_name, count, settings)
    if keep_trace and not gpu:
        raise InputError("--trace records an emulated GPU. Add --gpu, such as --gpu sm86.")
    if keep_trace and not os.access(keep_trace.absolute().parent, os.W_OK):
        raise InputError(f"cannot write {keep_trace}. Name a file in a folder that exists.")
    here = Path.cwd()
    named = (Path(word.rpartition("=")[2]) for word in argv)
    env = {"PYTHONSAFEPATH": "1"} if (here / "vllm").exists() or (here / "vllm.py").exists() else {}
    with open_engine(spec, settings) as engine, runners.new_space() as space:
        if runners.runner_name(engine, settings) == "local":
            settings = replace(settings, network=True)
        job = runners.Job(
            argv,
            SECONDS,
            boots=True,
            env=env,
            cwd=here,
            reads=[
                Path(os.path.abspath(path)) for path in named if os.path.exists(path) and not _system(path)
            ],
            writes=[here],
            gpu=gpu,
            gpu_count=count,
            trace_launches=bool(keep_trace),
        )
        outcome = runners.run(engine, job, settings, space)
        traced = trace.read(space / runners.TRACE_FILE)
        if keep_trace:
            (space / runners.TRACE_FILE).touch()
            shutil.copyfile(space / runners.TRACE_FILE, keep_trace)
    if gpu:
        for line in account(gpu, count, traced):
            progress.say(line)
    if doubt := traced.doubt or outcome.limit:
        raise Inconclusive(f"inconclusive: {doubt}")
    if traced.stall:
        progress.say(f"crashes: {traced.stall}")
        for rank in traced.stall.ranks:
            progress.say(f"  GPU {rank.gpu}: {rank}")
        return 1
    return outcome.ended.status


def _system(path: Path) -> bool:
    """Mounting the host's over these would break a container's own programs."""
    return path.is_absolute() and path.parts[1:2] in ((), ("usr",), ("bin",), ("sbin",), ("lib",), ("etc",))

"""Starting a command under the supervisor, and reading how it ended."""

import contextlib
import json
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hwgate.locations import PACKAGE
from hwgate.system.cache import locked

GIB = 1 << 30
OUT_OF_MEMORY = "killed for being out of memory"
SUPERVISOR = PACKAGE / "system" / "supervisor.py"
Listener = Callable[[str], None]


@dataclass(frozen=True)
class Limits:
    seconds: float | None = None
    memory: int | None = None
    processes: int = 2048


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path
    limits: Limits = field(default_factory=Limits)
    inherit: Sequence[str] = ()
    """Variables taken from wherever the supervisor runs, such as an image's own."""


@dataclass(frozen=True)
class Ended:
    status: int
    limit: str | None = None  # time, memory or processes
    peak_memory: int | None = None  # of the largest single process
    tail: tuple[str, ...] = ()

    def last_words(self) -> str:
        return next(
            (line.strip() for line in reversed(self.tail) if line.strip()), f"exit status {self.status}"
        )

    def limit_reason(self, limits: Limits) -> str | None:
        memory = f" of {limits.memory / GIB:.2g} GiB" if limits.memory else ""
        return {
            None: None,
            "time": f"stopped at the time limit of {limits.seconds or 0:g} s; raise it with --timeout",
            "memory": f"{OUT_OF_MEMORY} at the limit{memory}; raise it with --memory",
            "processes": f"hit the limit of {limits.processes} processes; raise it with --processes",
        }[self.limit]


@contextlib.contextmanager
def job_file(
    command: Command, folder: Path, *, own_cgroup: bool, shares_kernel: bool = True
) -> Iterator[Path]:
    """The supervisor's instructions. It ends the command as soon as this context is left."""
    # A folder only its owner can read: the environment may hold a token.
    path = Path(tempfile.mkdtemp(dir=folder, prefix="job-")) / "job.json"
    lifeline = path.with_suffix(".lock")
    job = {
        "argv": list(command.argv),
        "env": dict(command.env),
        "inherit": list(command.inherit),
        "cwd": str(command.cwd),
        "timeout": command.limits.seconds,
        "data_limit": None if own_cgroup else command.limits.memory,
        "own_cgroup": own_cgroup,
        "shares_kernel": shares_kernel,
        "lifeline": str(lifeline),
    }
    path.write_text(json.dumps(job), "utf-8")
    with locked(lifeline):
        yield path


def read_ending(job: Path, status: int) -> Ended:
    try:
        return Ended(**json.loads(job.with_suffix(".ended").read_text()))
    except (OSError, ValueError):
        # The supervisor itself was killed. Short of a person, only the out-of-memory killer does that.
        return Ended(status, "memory" if status in (137, -9) else None)


def run_command(
    command: Command, folder: Path, listener: Listener | None = None, scope: Sequence[str] = ()
) -> Ended:
    """Run on this host, in the cgroup that the `scope` command makes, if any.

    With a `listener`, output goes to it line by line; without, the command has the caller's streams.
    """
    tail: deque[str] = deque(maxlen=60)
    with contextlib.ExitStack() as outer, job_file(command, folder, own_cgroup=bool(scope)) as job:
        child = outer.enter_context(
            subprocess.Popen(
                [*scope, sys.executable, "-I", "-S", str(SUPERVISOR), str(job)],
                stdin=subprocess.DEVNULL if listener else None,
                stdout=subprocess.PIPE if listener else None,
                stderr=subprocess.STDOUT if listener else None,
                start_new_session=True,
            )
        )
        # Runs once the lifeline is dropped, so that Ctrl-C returns only when the command is gone.
        outer.callback(child.communicate)
        if listener and child.stdout:
            for raw in child.stdout:
                tail.append(line := raw.decode(errors="replace").rstrip("\n"))
                listener(line)
        child.wait()
    return replace(read_ending(job, child.returncode), tail=tuple(tail))


def ignore(line: str) -> None:
    """A listener for commands of which only the tail matters."""

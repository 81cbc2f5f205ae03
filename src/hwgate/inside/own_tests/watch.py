"""Tells what happened on the emulated GPU since a given moment. It imports neither torch nor vLLM."""

import contextlib
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hwgate.emulator import trace

MOST_NAMED = 3


@dataclass(frozen=True)
class Moment:
    trace_bytes: int
    reads: int


class Watch:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.readers: dict[int, str] = {}
        """Other processes that have read an unknown value, and where."""
        # xdist's workers share one trace, and what one reads says nothing about another's tests.
        self.testers = path.with_name(f"{path.name}.testers")

    def join_workers(self) -> None:
        with self.testers.open("a", encoding="utf-8") as file:
            file.write(f"{os.getpid()}\n")

    def now(self) -> Moment:
        device = _device()
        size = self.path.stat().st_size if self.path.exists() else 0
        return Moment(size, device.unknown_reads() if device else 0)

    def fatal_since(self, moment: Moment) -> trace.Refusal | None:
        return trace.read(self.path, os.getpid(), moment.trace_bytes).fatal

    def doubt_since(self, moment: Moment) -> str | None:
        """Why what ran since then proves nothing, if so."""
        device = _device()
        traced = trace.read(self.path, os.getpid(), moment.trace_bytes)
        if device and device.unknown_reads() > moment.reads:
            # An operator is traced only the first time that it goes uncomputed.
            cause = _cause(traced.uncomputed) or _cause(device.uncomputed(), "so far in this process")
            return f"read an unknown value at {device.last_unknown_read()}{cause}"
        if place := self._read_by_child(moment):
            return f"a child process read an unknown value at {place}"
        return traced.doubt

    def _read_by_child(self, moment: Moment) -> str | None:
        """A process traces each place only once, so one that has read counts for as long as it lives."""
        self.readers = {pid: place for pid, place in self.readers.items() if _alive(pid)}
        testers = {os.getpid(), *map(int, self.testers.read_text().split() if self.testers.exists() else ())}
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(moment.trace_bytes)
            for row in (json.loads(line) for line in file if b'"unknown_read"' in line):
                if row["pid"] not in testers:
                    cause = _cause(trace.read(self.path, row["pid"]).uncomputed)
                    self.readers[row["pid"]] = row["name"] + cause
        return next(iter(self.readers.values()), None)


def _device() -> Any:
    """The emulator loads this module when the process first uses the GPU."""
    return sys.modules.get("hwgate.inside.values.device")


def _cause(uncomputed: Sequence[str], when: str = "") -> str:
    names = uncomputed[-MOST_NAMED:]
    return f"; not computed{when and f' {when}'}: {'; '.join(names)}" if names else ""


def _alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False

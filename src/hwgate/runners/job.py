"""What a runner is asked to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hwgate.device import Device
from hwgate.system.processes import Listener

TRACE_FILE = "trace.jsonl"


@dataclass(frozen=True)
class Job:
    argv: Sequence[str]
    """`python` means the engine's interpreter."""
    seconds: float
    """The time limit unless the user gave one."""
    boots: bool = False
    """It may start a whole engine, so it runs only under a cgroup."""
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    """None for an empty folder."""
    reads: Sequence[Path] = ()
    writes: Sequence[Path] = ()
    """Paths outside the engine and the workspace that a container must see."""
    gpu: Device | None = None
    """Emulate this GPU. Its trace is TRACE_FILE in the job's space."""
    gpu_count: int = 1
    trace_launches: bool = False
    listener: Listener | None = None
    """Gets each line of output. With none, the job writes to the caller's streams."""
    expected_memory: int | None = None
    """What to reserve of the machine's budget for its boots. With None, all that the limit allows."""

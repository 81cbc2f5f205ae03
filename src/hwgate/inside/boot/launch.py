"""Boots an engine in a fresh process, on this host or on an emulated GPU, and gathers what it left."""

import json
import platform
import signal
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from hwgate.core.boot_spec import BootSpec
from hwgate.emulator import trace
from hwgate.errors import Inconclusive
from hwgate.inside import confined, emulation
from hwgate.inside.boot import events
from hwgate.inside.boot.builds import surroundings
from hwgate.system import confinement
from hwgate.verdict.reading import Record


def boot(spec: BootSpec) -> tuple[Record, str]:
    """The boot's record and its log."""
    confined.require_limits()
    with tempfile.TemporaryDirectory(prefix="boot-") as name:
        folder = Path(name)
        (folder / "spec.json").write_text(json.dumps(asdict(spec)), "utf-8")
        env = confined.child_environment(folder) | logging_environment(folder)
        if spec.gpu:
            env = emulation.environment(spec.gpu, folder / "trace", env, count=spec.ranks)
            env = surroundings.environment(env, folder)
        log: list[str] = []
        argv = [sys.executable, "-m", "hwgate.inside.boot.driver", str(folder)]
        expected = confinement.boot_needs(spec.ranks) if spec.gpu else None
        ended, limit = confined.run_confined(argv, env | spec.variables, folder, log.append, expected)
        return record_of(spec, folder, ended.status, limit), "\n".join(log)


def record_of(spec: BootSpec, folder: Path, status: int, ending: str | None) -> Record:
    """`status` is as a shell gives it. `ending` names the limit that stopped the boot, if one did."""
    happened = events.read(folder / "events")
    try:
        traced = trace.read(folder / "trace")
        ranks = {e["rank"]: trace.read(folder / "trace", e["pid"]) for e in happened if e["kind"] == "rank"}
    except Inconclusive as error:
        traced, ranks, ending = trace.Trace(), {}, ending or str(error)
    several = {"ranks": spec.ranks, "traces": {str(rank): asdict(each) for rank, each in ranks.items()}}
    return {
        "device": spec.device,
        "tier": spec.tier,
        "altered": list(spec.altered),
        "foreign_wheel": bool(spec.gpu and spec.gpu.integrated and platform.machine() != "aarch64"),
        "inputs": {**spec.arguments, **spec.variables},
        "ending": ending,
        "signal": signal.Signals(status - 128).name if status - 128 in set(signal.Signals) else None,
        "trace": asdict(traced),
        "events": happened,
        **({"values": True} if spec.values else {}),
        **(several if spec.ranks > 1 else {}),
    }


def logging_environment(folder: Path) -> dict[str, str]:
    (folder / "logging.json").write_text(json.dumps(events.logging_config()))
    return {
        events.VARIABLE: str(folder / "events"),
        "VLLM_LOGGING_CONFIG_PATH": str(folder / "logging.json"),
    }

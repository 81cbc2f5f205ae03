"""Runs one engine in a fork of the values boot, which may need several in turn."""

import contextlib
import json
import os
import pickle
import signal
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from hwgate.core.boot_spec import BootSpec
from hwgate.errors import Inconclusive, MissingFeature
from hwgate.inside import forking
from hwgate.inside.boot import events
from hwgate.inside.boot.comparison import probe
from hwgate.verdict import reading
from hwgate.verdict.rules import CACHE_SIZE

Start = Callable[[BootSpec, Path, Path], Any]
"""Starts an engine from a spec, a model's folder and a working folder."""
STEPS = (256, 1024, 4096)
"""Tokens in one step. Warm-up computes that many, so the first that the engine accepts is taken."""
CACHES = (128 << 20, 512 << 20)
"""Bytes of KV cache, which are real memory here."""


@dataclass(frozen=True)
class Ran:
    value: Any
    """What the work returned, or None if the engine failed."""
    events: list[dict[str, Any]]

    def failed_on(self, name: str) -> bool:
        """Whether it failed, and the code that raised the error was testing something of this name."""
        errors = (reading.raised_of(event) for event in self.events if event["kind"] == "error")
        return self.value is None and any(error.tested(name) for error in errors)

    def report(self) -> None:
        """Makes its events the boot's own."""
        with open(os.environ[events.VARIABLE], "a", encoding="utf-8") as file:
            file.writelines(json.dumps(event) + "\n" for event in self.events)


@dataclass(frozen=True)
class Engines:
    start: Start
    model: Path
    folder: Path

    def run(self, spec: BootSpec, work: Callable[[Any], Any]) -> Ran:
        steps, caches = list(STEPS), list(CACHES)
        while True:
            sizes = {"max_num_batched_tokens": steps[0], "max_model_len": 2 * max(steps[0], 512)}
            own = {**sizes, "kv_cache_memory_bytes": caches[0], "worker_extension_cls": probe.NAME}
            ran = self._once(replace(spec, kit_arguments={**spec.kit_arguments, **own}), work)
            if steps[1:] and ran.failed_on("max_num_batched_tokens"):
                del steps[0]
            elif caches[1:] and ran.failed_on(CACHE_SIZE):
                del caches[0]
            else:
                return ran

    def _once(self, spec: BootSpec, work: Callable[[Any], Any]) -> Ran:
        log, result = self.folder / "engine-events", self.folder / "engine-result"
        for path in (log, result):
            path.unlink(missing_ok=True)

        def child() -> None:
            os.environ[events.VARIABLE] = str(log)
            # The engine keys what it compiles by the model's path, which has to be the same next time.
            os.chdir(self.folder)
            try:
                result.write_bytes(pickle.dumps(work(self.start(spec, Path(self.model.name), self.folder))))
            except MissingFeature as error:
                events.emit("missing", feature=error.feature)
            except Inconclusive as error:
                events.emit("not_compared", reason=str(error))
            except Exception as error:
                traceback.print_exc()
                events.emit_error(error)
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    process.kill()

        status = os.waitstatus_to_exitcode(
            os.waitpid(forking.start(child, keep_cuda=forking.CAN_KEEP_CUDA), 0)[1]
        )
        happened = events.read(log)
        if status < 0:
            reason = (
                f"the kit's small model did not run: the engine was ended by {signal.Signals(-status).name}"
            )
            happened.append({"kind": "not_compared", "reason": reason})
        return Ran(pickle.loads(result.read_bytes()) if result.exists() else None, happened)

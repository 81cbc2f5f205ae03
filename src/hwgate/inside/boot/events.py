"""What a boot's processes report, as lines of one file.

The engine's core may run in a process of its own, which sends back only "initialization failed". It logs the
real exception, so a log handler, installed through vLLM's own logging configuration, sees it whole.
"""

import functools
import json
import logging
import os
import re
import traceback
from pathlib import Path
from typing import Any

from hwgate.inside.boot import raised
from hwgate.system import progress

VARIABLE = "HWGATE_BOOT_EVENTS"
_SELECTIONS = {
    "attention": re.compile(r"^Using (?:AttentionBackendEnum\.)?([A-Z][A-Z0-9_]+) (?:attention )?backend\b"),
    "linear": re.compile(r"^(?:Selected|Using) (\w+Kernel) for "),
}
_CAPACITY = {
    "tokens": (re.compile(r"KV cache size: ([\d,]+) tokens"), int),
    "concurrency": (re.compile(r"Maximum concurrency for [\d,]+ tokens per request: ([\d.]+)x"), float),
}
_NEXT_STAGE = {
    "imported": "configuring",
    "configured": "building the model",
    "built": "loading dummy weights",
    "loaded": "compiling and warming up",
    "request": "serving requests",
}
own: dict[str, int] = {}
"""Goes with each event of this process: its `rank`, if it is one of several."""


def emit(kind: str, **fields: Any) -> None:
    if kind in _NEXT_STAGE:
        progress.report(_NEXT_STAGE[kind])
    with open(os.environ[VARIABLE], "a", encoding="utf-8") as file:
        file.write(json.dumps({"kind": kind, **own, **fields}) + "\n")


def emit_error(error: BaseException, *, logged: bool = False) -> None:
    emit("error", logged=logged, **raised.describe(error))


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n")[:-1]] if path.exists() else []


def logging_config() -> dict[str, Any]:
    """Selections are logged at DEBUG level in some releases."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "handlers": {
            "events": {"class": f"{__name__}.EventHandler"},
            "text": {"class": "logging.StreamHandler", "level": "INFO"},
        },
        "loggers": {"vllm": {"handlers": ["events", "text"], "level": "DEBUG", "propagate": False}},
    }


@functools.cache
def _watch_downloads() -> None:
    """FlashInfer's logger takes no handler from outside, but its records are made like any other's."""
    make = logging.getLogRecordFactory()

    def noting(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make(*arguments, **options)
        if record.levelno >= logging.ERROR and record.module == "cubin_loader":
            frames = (frame.f_locals for frame, _ in traceback.walk_stack(None))
            emit(
                "download_failed", file=next((str(f["file_name"]) for f in frames if "file_name" in f), None)
            )
        elif record.levelno >= logging.WARNING and any(
            frame.f_code.co_name == "has_nvidia_artifactory" for frame, _ in traceback.walk_stack(None)
        ):
            # A mirror may answer on the user's own host. An address with no host in it answers nowhere.
            address = os.environ.get("FLASHINFER_CUBINS_REPOSITORY")
            emit("offline", asked_for=address is not None and "://" not in address)
        return record

    logging.setLogRecordFactory(noting)


class EventHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        _watch_downloads()

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1] and record.levelno >= logging.ERROR:
            emit_error(record.exc_info[1], logged=True)
        if "KV cache size" in str(record.msg) or "Maximum concurrency" in str(record.msg):
            found = {name: pattern.search(record.getMessage()) for name, (pattern, _) in _CAPACITY.items()}
            emit("capacity", **{n: _CAPACITY[n][1](m[1].replace(",", "")) for n, m in found.items() if m})
        if not str(record.msg).startswith(
            ("Using ", "Selected ", "Model loading took", "Loading weights took")
        ):
            return
        message = record.getMessage()
        if " took " in message:
            emit("loaded")
        for role, pattern in _SELECTIONS.items():
            if chosen := pattern.search(message):
                emit("selected", role=role, name=chosen[1])

"""The emulator's functions for values (c/model/views.c and claim.c), and what a program can ask it."""

import ctypes
import functools
import gc
import itertools
import os
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from hwgate.emulator import trace
from hwgate.emulator.activate import TRACE, VALUES

_CALLBACK = ctypes.CFUNCTYPE(None, c_void_p)
# Each has its result, and then its arguments.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "claimed": (c_bool,),
    "claim": (None,),
    "unclaim": (c_uint,),
    "view_has_known": (c_bool, c_char_p),
    "view_move": (c_bool, c_char_p, c_void_p, c_size_t, c_void_p, c_bool, c_bool),
    "view_fill": (None, c_char_p, c_uint64, c_uint, c_bool, c_void_p, c_bool),
    "buffer": (None, c_size_t, c_size_t, c_bool, c_void_p),
    "in_turn": (c_bool, c_void_p),
    "in_its_turn": (None, c_void_p, _CALLBACK, c_size_t),
    "budget_allows": (c_bool, c_size_t),
    "trace": (None, c_char_p, c_char_p, c_char_p),
    "note_unknown_read": (None,),
    "assert_fails": (None, c_char_p, c_char_p),
    "unknown_reads": (c_size_t,),
    "last_unknown_read": (c_char_p,),
}
_queued: dict[int, tuple[Callable[[], None], bool]] = {}
_tickets = itertools.count(1)


@functools.cache
def library() -> ctypes.CDLL:
    """Its calls keep the interpreter's lock, since most take less time than handing that over."""
    handle = ctypes.PyDLL("libcuda.so.1")
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(handle, f"hwgate_{name}")
        function.restype, function.argtypes = result, arguments
    return handle


def computes_everything() -> bool:
    return os.environ.get(VALUES) != "steering"


def record(event: str, name: str, detail: str | None = None) -> None:
    library().hwgate_trace(event.encode(), name.encode(), detail and detail.encode())


def in_turn(stream: int, task: Callable[[], None]) -> None:
    """Runs the task when the stream comes to it, and at each launch of a graph that is being captured."""
    import torch

    if library().hwgate_in_turn(stream):
        task()
        return
    _queued[ticket := next(_tickets)] = task, torch.cuda.is_current_stream_capturing()
    library().hwgate_in_its_turn(stream, _run_queued, ticket)


@_CALLBACK  # type: ignore[untyped-decorator]
def _run_queued(ticket: int) -> None:
    task, repeats = _queued[ticket]
    if not repeats:
        del _queued[ticket]
    # To free a tensor takes the allocator's lock, whose holder may be waiting for this very stream.
    collecting = gc.isenabled()
    gc.disable()
    try:
        task()
    finally:
        if collecting:
            gc.enable()


def unknown_reads() -> int:
    """How often this process has read a value that is not known."""
    return int(library().hwgate_unknown_reads())


def last_unknown_read() -> str:
    return str(library().hwgate_last_unknown_read().decode(errors="replace"))


def uncomputed() -> list[str]:
    """What has left its results unknown in this process, each as `name: why`."""
    return list(trace.read(Path(os.environ[TRACE]), os.getpid()).uncomputed)

"""Forks a process that has already used the emulated GPU."""

import ctypes
import os
import sys
import traceback
from collections.abc import Callable

_LIBC = ctypes.PyDLL(None, use_errno=True)
CAN_KEEP_CUDA = hasattr(_LIBC, "_Fork")


def start(work: Callable[[], object], *, keep_cuda: bool = False) -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    if pid := _fork_quietly() if keep_cuda else os.fork():
        return pid
    status = 1
    try:
        work()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def _fork_quietly() -> int:
    """torch's fork handler forbids CUDA in the child, as a real driver's state can't be copied.

    The emulator's state is plain memory, and glibc's `_Fork` runs no handlers.
    """
    ctypes.pythonapi.PyOS_BeforeFork()
    pid = int(_LIBC._Fork())
    (ctypes.pythonapi.PyOS_AfterFork_Parent if pid else ctypes.pythonapi.PyOS_AfterFork_Child)()
    if pid < 0:
        raise OSError(ctypes.get_errno(), "cannot fork")
    return pid

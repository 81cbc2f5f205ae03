"""Tells the emulator when a Python program's main thread waits for another rank outside CUDA, as in Gloo.

c/model/python.c runs `follow` in a thread of its own. It only looks at the stack, so nothing is patched.
"""

import ctypes
import linecache
import re
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from types import FrameType

TICK_SECONDS = 0.2
IDLE_IN: list[str] = []
"""Parts of the paths of files that only wait for a message from another process. A boot adds the engine's."""
_TORCH = "torch/distributed/distributed_c10d.py"
# Making a group is not among these: it can wait for a name server, with every rank idle.
_COLLECTIVES = re.compile(
    r"(all_)?(reduce|gather|scatter|to_all)\w*|broadcast|(monitored_)?barrier|send|recv"
)
_MEANS_OF_WAITING = re.compile(
    r"/(threading|queue|selectors)\.py$|/(asyncio|concurrent|multiprocessing|zmq)/"
)
Place = tuple[FrameType, int]


def main_thread_wait() -> tuple[str, str, bool] | None:
    """What it waits in, where that was called, and whether it is a collective."""
    tops = sys._current_frames()
    top = tops.get(threading.main_thread().ident or 0)
    # With this frame among them they would form a cycle, and keep the program's tensors until a collection.
    tops.clear()
    if not (stack := list(traceback.walk_stack(top)) if top else []):
        return None
    code, line = stack[0][0].f_code, stack[0][1] or 0
    if code.co_filename.endswith(_TORCH) and _COLLECTIVES.fullmatch(code.co_name):
        return f"torch.distributed.{code.co_name}", _place(stack), True
    own = [each for each in stack if not _MEANS_OF_WAITING.search(each[0].f_code.co_filename)]
    if own and any(part in own[0][0].f_code.co_filename for part in IDLE_IN):
        return "the engine's queue of messages", "", False
    # The standard library's waits have frames of their own, and the handle of a collective has none.
    if own[:1] == stack[:1] and _world_size() and ".wait()" in linecache.getline(code.co_filename, line):
        return "a collective's wait()", _place(stack), True
    return None


def _place(stack: Sequence[Place]) -> str:
    """The same as `python_frames` in c/model/python.c."""
    places = (
        f"{'/'.join(frame.f_code.co_filename.split('/')[-2:])}:{line} in {frame.f_code.co_name}"
        for frame, line in stack
        if not re.search("/torch/|/vllm/distributed/|/hwgate/inside/values/", frame.f_code.co_filename)
    )
    return ", from ".join(list(places)[:2])


def _world_size() -> int:
    try:
        return int(sys.modules["torch.distributed"].get_world_size())
    except (KeyError, AttributeError, ValueError, RuntimeError):  # It has no default group.
        return 0


def follow() -> None:
    """Until the process ends."""
    report = ctypes.CDLL(None).hwgate_main_thread_waits
    while True:
        before = time.process_time()
        time.sleep(TICK_SECONDS)
        # A busy process is not waiting, and before Python 3.11.9 a look at a changing stack can crash.
        if time.process_time() - before < TICK_SECONDS / 10 and (wait := main_thread_wait()):
            name, place, collective = wait
            report(name.encode(), place.encode(errors="replace"), collective, _world_size() * collective)
        else:
            report(None, None, False, 0)

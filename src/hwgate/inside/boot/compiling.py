"""Names the kernel that a library is compiling, for the progress line.

It looks at the stacks from a thread of its own. A wrapper would add the kit's frames to the engine's errors.
"""

import gc
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from hwgate.system import progress

LOOK_EVERY_SECONDS = 1.0
# By the end of a file's path and a function in it: the library, and the kernel's name from that one's locals.
_COMPILERS: dict[tuple[str, str], tuple[str, Callable[[dict[str, Any]], object]]] = {
    ("compiler/compiler.py", "compile"): ("Triton", lambda names: getattr(names.get("src"), "name", "")),
    ("base_dsl/dsl.py", "generate_mlir"): ("CuTe", lambda names: names.get("function_name", "")),
    ("jit/runtime.py", "prepare"): ("Humming", lambda names: type(names.get("self")).__name__),
}
_FUNCTIONS = {function for _, function in _COMPILERS}


def current() -> str | None:
    tops = sys._current_frames()
    # With this frame among them they would form a cycle, and keep the engine's tensors until a collection.
    del tops[threading.get_ident()]
    frames = (each for top in tops.values() for each, _ in traceback.walk_stack(top))
    for frame in (each for each in frames if each.f_code.co_name in _FUNCTIONS):
        place = "/".join(frame.f_code.co_filename.split(os.sep)[-2:])
        if known := _COMPILERS.get((place, frame.f_code.co_name)):
            library, name_in = known
            return f"{library}'s {str(name_in(frame.f_locals))[:60] or 'kernel'}"
    return None


def announce() -> None:
    """Until the process ends."""

    def follow() -> None:
        last = None
        while True:
            time.sleep(LOOK_EVERY_SECONDS)
            # A collection that starts while Python makes another thread's frames can free them under it.
            collects = gc.isenabled()
            gc.disable()
            now = current()
            if collects:
                gc.enable()
            if now != last:
                progress.report(f"building {now}" if now else f"running {last}")
            last = now

    threading.Thread(target=follow, daemon=True).start()

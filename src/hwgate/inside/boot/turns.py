"""Ranks meet a new Triton kernel together. One compiles it, and the others then find it in the cache."""

import contextlib
import time
from pathlib import Path
from typing import Any

from hwgate.system.cache import try_lock

MOST_SECONDS = 120
"""A rank whose compilation failed may hold on to its turn, so the others do not wait for ever."""


def install() -> None:
    from triton import knobs
    from triton.runtime.cache import FileCacheManager

    class TakingTurns(FileCacheManager):  # type: ignore[misc]
        def get_group(self, filename: str) -> Any:
            self.turn, deadline = contextlib.ExitStack(), time.monotonic() + MOST_SECONDS
            while not super().get_group(filename) and time.monotonic() < deadline:
                if self.turn.enter_context(try_lock(Path(self.cache_dir))):
                    break
                self.turn.close()
                time.sleep(0.05)
            return super().get_group(filename)

        def put_group(self, filename: str, group: dict[str, str]) -> Any:
            with getattr(self, "turn", contextlib.nullcontext()):
                return super().put_group(filename, group)

    knobs.cache.manager_class = knobs.cache.manager_class or TakingTurns

"""Progress goes to standard error, so that standard output holds only results."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

REPORTS = "HWGATE_PROGRESS"
"""The variable that names the file in which an engine's processes say what they are doing."""
SUBJECT = "HWGATE_PROGRESS_OF"
"""The variable that says which of several boots a process belongs to."""
LOG_EVERY_SECONDS = 10
LONGEST_SILENCE = 30
TICK_SECONDS = 0.2


@dataclass
class _Step:
    title: str
    began: float = field(default_factory=time.monotonic)
    detail: str = ""
    activity: str = ""

    def show(self, detail: str) -> None:
        self.detail = detail.strip()[:160] or self.detail

    @property
    def doing(self) -> str:
        return "; ".join(filter(None, (self.detail, self.activity))) or self.title

    def __str__(self) -> str:
        return "{}:{:02} {}".format(*divmod(int(time.monotonic() - self.began), 60), self.doing)


_current = threading.local()
_terminal = threading.Lock()


def say(text: str) -> None:
    sys.stderr.write(f"{text}\n")
    sys.stderr.flush()


@contextlib.contextmanager
def step(title: str) -> Iterator[Callable[[str], None]]:
    """Announce a long step, and yield a function that shows its detail: live on a terminal, else rarely."""
    say(title)
    state = _Step(title)
    with contextlib.ExitStack() as stack:
        stack.callback(setattr, _current, "step", getattr(_current, "step", None))
        _current.step = state
        # Only one step at a time can have the terminal's last line.
        live = sys.stderr.isatty() and _terminal.acquire(blocking=False)
        if live:
            stack.callback(_terminal.release)
        stack.enter_context(_ticking(stack.enter_context(_live(state)) if live else _logger(state)))
        yield state.show


def report(activity: str) -> None:
    """For code that runs in an engine, whose own streams go to a log."""
    with contextlib.suppress(KeyError, OSError), open(os.environ[REPORTS], "a", encoding="utf-8") as file:
        file.write(": ".join(filter(None, (os.environ.get(SUBJECT), activity))) + "\n")


@contextlib.contextmanager
def following(reports: Path) -> Iterator[None]:
    """Shows what is reported in that file as a part of this thread's step."""
    state = getattr(_current, "step", None) or _Step("")

    with reports.open("w+", encoding="utf-8", errors="replace") as file:

        def read() -> None:
            for line in file.read().splitlines()[-1:]:
                state.activity = "".join(filter(str.isprintable, line[:200]))

        with _ticking(read):
            yield
    state.activity = ""


@contextlib.contextmanager
def _live(state: _Step) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda: status.update(Text(str(state), no_wrap=True, overflow="ellipsis"))


def _logger(state: _Step) -> Callable[[], None]:
    last, said = state.began, state.doing

    def log() -> None:
        nonlocal last, said
        if time.monotonic() - last >= (LONGEST_SILENCE if state.doing == said else LOG_EVERY_SECONDS):
            last, said = time.monotonic(), state.doing
            say(f"  {state}")

    return log


@contextlib.contextmanager
def _ticking(tick: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def loop() -> None:
        with contextlib.suppress(OSError):  # The reader of standard error has gone.
            while not done.wait(TICK_SECONDS):
                tick()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()

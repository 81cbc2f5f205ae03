"""Argument parsing. Features are imported inside each command, so that --help stays quick."""

import io
import os
import signal
import sys

import typer

from hwgate import __version__
from hwgate.cli import bisect, check, ci, engines, info, matrix, running
from hwgate.errors import HwgateError

app = typer.Typer(
    help="Reproduce vLLM's hardware-gate failures on real builds, with no GPU.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (running.app, check.app, matrix.app, bisect.app, ci.app, info.app):
    app.add_typer(group)
app.add_typer(engines.app, name="engines")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"hwgate {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A title or an engine's message may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        try:
            app(prog_name="hwgate")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again while it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except HwgateError as error:
        print(f"hwgate: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"hwgate: {error}. Check the free space and the permissions there.", file=sys.stderr)
        sys.exit(HwgateError.exit_status)

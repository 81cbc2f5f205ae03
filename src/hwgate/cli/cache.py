"""`hwgate cache`."""

from collections import Counter
from pathlib import Path

import typer
from typer import Argument

from hwgate.cli.options import Json, print_document

app = typer.Typer(help="Share compiled kernels and verdicts between machines.", no_args_is_help=True)


@app.command("export")
def export_cache(file: Path = Argument(help="The ZIP file to write."), as_json: Json = False) -> None:
    """Write this machine's compiled kernels and verdicts to one file."""
    from hwgate.commands import sharing
    from hwgate.report.outputs import check_outputs

    check_outputs([file])
    _print("Exported", sharing.export_cache(file.expanduser().resolve()), as_json)


@app.command("import")
def import_cache(file: Path = Argument(help="A file from `cache export`."), as_json: Json = False) -> None:
    """Add an export to this machine's cache. It holds code that will run, so take only one that you trust."""
    from hwgate.commands import sharing

    _print("Added", sharing.import_cache(file.expanduser()), as_json)


def _print(verb: str, counts: Counter[str], as_json: bool) -> None:
    from hwgate.core.words import plural

    if as_json:
        print_document(kernel_files=counts["kernel"], verdicts=counts["verdict"])
    else:
        print(f"{verb} {plural(counts['kernel'], 'kernel file')} and {plural(counts['verdict'], 'verdict')}.")

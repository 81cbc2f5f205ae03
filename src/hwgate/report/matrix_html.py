"""A matrix as one HTML page that needs no other file."""

import re
from pathlib import Path

import jinja2

from hwgate.boots.cells import device_label
from hwgate.commands.diff.pairs import standing
from hwgate.commands.matrix.mapping import Matrix
from hwgate.core.request import CPUS, HOST
from hwgate.core.result import Result
from hwgate.report.matrix_grid import MARKS, Grid, cause, kernels, mark
from hwgate.report.values import values_facts

# What most of vLLM's class names end in; the details give the whole name.
_BOILERPLATE = re.compile(r"(?<=\w)(?:(?:ScaledMM)?(?:Linear)?(?:Kernel|Method)|Backend)\b")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])|(?<=_)")
_VENDOR_OR_BOARD = re.compile(r"NVIDIA |GeForce |[ -](?:SXM|PCIe|\d+GB).*")


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name)


def render_html(matrix: Matrix) -> str:
    helpers = {"standing": standing, "mark": mark, "short_kernel": _short_kernel, "details": _details}
    page = template("matrix.html")
    return page.render(grid=Grid(matrix), marks=MARKS, heading=_heading, label=device_label, **helpers)


def _heading(column: Result) -> tuple[str, str]:
    if column.tier == HOST:
        return column.device, "real device"
    if column.device in CPUS:
        return column.device.removeprefix("cpu-"), "CPU"
    return column.device, _VENDOR_OR_BOARD.sub("", column.device_name or "")


def _short_kernel(result: Result) -> list[str]:
    """The cell's last choice, in pieces between which a line may break."""
    names = list(kernels(result).values())
    return _WORD_START.split(_BOILERPLATE.sub("", names[-1])) if names else []


def _details(result: Result) -> dict[str, object]:
    facts = [
        ("Verdict", f"{standing(result)} ({result.tier})"),
        ("Stage", result.stage),
        ("Request", result.request),
        ("Raised in", result.raised_in),
        ("Reason", cause(result)),
        ("Note", result.reason if result.reason != cause(result) else None),
        *((role.capitalize(), name) for role, name in result.selected.items()),
        *((label.capitalize(), text) for label, text in values_facts(result.values)),
        *(("Warning", text) for text in result.warnings),
        ("Control", result.control and f"passes on {result.control}"),
        ("Device", result.device_name),
        ("Model", " ".join([result.model or "", *result.flags])),
        ("Not checked", "; ".join(result.not_checked)),
    ]
    title = f"{result.row} on {device_label(result)}"
    return {"title": title, "facts": [fact for fact in facts if fact[1]], "command": result.command}

"""The page of the kit's first tries at reports that it had not seen."""

from collections import Counter
from pathlib import Path

from hwgate.report.markdown import code_span, escaped, page, table
from hwgate.system.files import read_toml
from sweeps.blind_reports import MINUTES, Report, Tries, Try, is_hit, read_batches, read_reports, read_tries

METHOD = f"""\
`scripts/sweep blind` writes this page from `fixtures/blind/`, whose [README](../fixtures/blind/README.md)
says how the reports were chosen. The reporters ran real GPUs, and hwgate ran emulated ones. A batch's list,
inputs and expected answers are committed before any of it is run, and one version of the kit makes all of
its first tries. The entries are model-labelled, and each model's configuration was written from public
facts, so some of it is assumed.

A try is `hwgate check` with the reporter's release, GPU, flags and variables, and `--values` if the output
was wrong. It begins with `--reduce`, unless the report is of memory, and goes on to the whole model if that
shows no failure. Both have `--no-builds`, and each that needs a [build](builds.md) is then run without it.
First tries differed from this: all ended at a model that does not fit, batch 1 began with the whole model,
and batches 2 and 3 did the reduced model's builds before the whole model.
It has no network, 10 GiB of memory and {MINUTES} minutes in all, on two x86 cores that other work shares.
It is a *hit* if it gives the reported failure: the expected verdict with the reported error or, where there
is no message, the same kind of fault. Anything else is a miss, even `inconclusive` or another failure.

The kit is then mended, so only a first try tells you how it will do on your bug. Twelve reports give a
rough figure.\
"""
EARLIER = """\
These were missed before the batches began, and the kit was developed against them. No figure counts them.\
"""
Rows = list[tuple[Report, Tries]]


def tried(folder: Path, reports: list[Report]) -> Rows:
    return [(report, tries) for report in reports if (tries := read_tries(folder, report))]


def finished_batches(folder: Path) -> dict[str, Rows]:
    batches = read_batches(folder)
    return {name: rows for name, each in batches.items() if len(rows := tried(folder, each)) == len(each)}


def first_hits(rows: Rows) -> str:
    return f"{sum(is_hit(report, tries.first) for report, tries in rows)} of {len(rows)}"


def render(folder: Path) -> str:
    batches = {name.replace("-", " ").capitalize(): rows for name, rows in finished_batches(folder).items()}
    why = read_toml(folder / "misses.toml")["why"]
    blocks = ["# First tries at unseen reports"]
    if batches:
        hits = first_hits([*batches.values()][-1])
        blocks += [f"**On the latest batch, the first try gave the reported failure for {hits}.**"]
    blocks += [METHOD]
    if batches:
        header = ["", "Hits at the first try", "Its misses said", "Hits at the latest try, developed against"]
        blocks += [table(header, [_totals(name, rows) for name, rows in batches.items()])]
    if waiting := len(read_batches(folder)) - len(batches):
        blocks += [f"Batches that are chosen and not yet tried: {waiting}."]
    for name, rows in batches.items():
        blocks += [f"## {name}", _table(rows, why, firsts=True)]
    rows = tried(folder, earlier := read_reports(folder / "earlier.toml"))
    blocks += ["## Earlier misses", EARLIER, _table(rows, why, firsts=False)]
    untried = [f"[{each.number}]({each.link})" for each in earlier if not read_tries(folder, each)]
    return page([*blocks, f"Not yet tried again: {', '.join(untried)}." * bool(untried)])


def _totals(name: str, rows: Rows) -> list[str]:
    misses = Counter(tries.first.verdict for report, tries in rows if not is_hit(report, tries.first))
    said = ", ".join(f"{count} `{verdict}`" for verdict, count in misses.most_common())
    return [name, first_hits(rows), said, str(sum(is_hit(report, tries.latest) for report, tries in rows))]


def _table(rows: Rows, why: dict[str, str], *, firsts: bool) -> str:
    header = ["Report", "Symptom", "vLLM, GPU", *["First try"] * firsts, "Latest try", "Why it was missed"]
    lines = [
        [
            f"[{escaped(report.title)}]({report.link})",
            report.symptom,
            escaped(f"{report.engine}, {report.gpu.removeprefix('NVIDIA ').removeprefix('GeForce ')}"),
            *[_outcome(report, tries.first)] * firsts,
            _outcome(report, tries.latest),
            why.get(str(report.number), ""),
        ]
        for report, tries in rows
    ]
    return table(header, lines)


def _outcome(report: Report, tried: Try) -> str:
    return "**hit**" if is_hit(report, tried) else code_span(tried.verdict)

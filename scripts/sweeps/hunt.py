"""Runs the hunt that docs/hunt.md reports, and rewrites its last section. A stopped sweep resumes."""

import argparse
import math
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from hwgate.commands.hunt.cells import AUTO, ONE_GPU, UNQUANTIZED
from hwgate.commands.hunt.journal import Step
from hwgate.commands.hunt.plan import Scope
from hwgate.commands.hunt.record import Architecture, Record, State
from hwgate.commands.hunt.running import run_hunt
from hwgate.commands.hunt.triage import PLAIN_GPUS, plain_cells
from hwgate.core.settings import Settings
from hwgate.locations import DATA
from hwgate.report.hunt import hunt_markdown
from hwgate.report.markdown import code_span, escaped, page, table
from hwgate.system.files import write_text

ENGINE = "0.36.0"
SCOPE = Scope(rounds=1)
PLAINEST = Scope(gpus=PLAIN_GPUS[:1], formats=(UNQUANTIZED,), kv_dtypes=(AUTO,), parallel=(ONE_GPU,))
PAGE = DATA / "docs" / "hunt.md"
HEADING = "## Measured"
LONGEST_REASON = 110


def section(record: Record) -> str:
    n, states = record.counts, Counter(each.state for each in record.architectures)
    have, buildable = n["with_verdict"], n["buildable"]
    cells = [answer.step.cell for each in record.architectures for answer in each.final]
    varied = {
        f"on another GPU than {PLAIN_GPUS[0]}": sum(cell.gpu != PLAIN_GPUS[0] for cell in cells),
        "quantized": sum(cell.format != UNQUANTIZED for cell in cells),
        "with another KV cache dtype": sum(cell.kv_dtype != AUTO for cell in cells),
        "on two ranks": sum(cell.parallel != ONE_GPU for cell in cells),
    }
    unsure: dict[str, list[str]] = {}
    for each in record.architectures:
        if each.state is State.NO_VERDICT:
            text = each.outcome[1]
            unsure.setdefault(text[:LONGEST_REASON] + "..." * (len(text) > LONGEST_REASON), []).append(
                each.name
            )
    left = f" The sweep is unfinished: at least {n['left']} boots are left." if n["left"] else ""
    rows = {
        "in the registry": n["registered"],
        "with a default configuration": n["configured"],
        "run": n["run"],
        "buildable: run, and not shown to be `not buildable`": n["buildable"],
        **{f"`{state}`": states[state] for state in (State.STARTS, State.FAILS, State.NO_VERDICT)},
    }
    return page(
        [
            HEADING,
            f"On vLLM {ENGINE}, **{have} of {buildable} buildable architectures got a verdict** "
            f"({have / max(buildable, 1):.0%}): `starts` or `fails`.\n"
            "**The kit was mended against this same sweep** as it ran, so expect fewer on the next release.",
            "`scripts/sweep hunt --state DIR` runs this hunt and writes this section:",
            f"```sh\n{record.facts['job']} --no-builds\n```",
            "Where that leaves an architecture waiting for a build, its plainest cell is run with builds.\n"
            f"It booted {n['cells']} cells: {', '.join(f'{count} {what}' for what, count in varied.items())}."
            f"{left}\nThis is one round, so most pairs have not met, and it checks no values.",
            table(["Architectures", "Count"], [[text, str(count)] for text, count in rows.items()]),
            table(
                ["Why there was no verdict", "Architectures"],
                [[code_span(reason), escaped(", ".join(names))] for reason, names in unsure.items()],
            ),
        ]
    )


def _waits_for_a_build(architecture: Architecture) -> bool:
    plainest = Step(plain_cells(architecture.name)[0])
    skipped = (each.step for each in architecture.answers if each.result.rule == "build-skipped")
    return architecture.state is State.NO_VERDICT and plainest in skipped


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/sweep hunt", description=__doc__)
    parser.add_argument("--state", type=Path, required=True, help="keeps the answers, and the full report.md")
    parser.add_argument("--minutes", type=float, default=math.inf, help="as for `hwgate hunt`")
    parser.add_argument("--retry", action="store_true", help="as for `hwgate hunt`")
    given = parser.parse_args(words)
    settings, deadline = Settings(builds=False), time.monotonic() + 60 * given.minutes

    def hunt(scope: Scope, settings: Settings, *, retry: bool = False) -> Record:
        seconds = deadline - time.monotonic()
        return run_hunt(ENGINE, scope, settings, seconds=seconds, state=given.state, retry=retry)

    record = hunt(SCOPE, settings, retry=given.retry)
    if waiting := tuple(each.name for each in record.architectures if _waits_for_a_build(each)):
        hunt(replace(PLAINEST, architectures=waiting), Settings())
        record = hunt(SCOPE, settings)
    write_text(given.state / "report.md", hunt_markdown(record))
    manual = PAGE.read_text("utf-8").partition(HEADING)[0].rstrip()
    write_text(PAGE, f"{manual}\n\n{section(record)}")
    return 3 if record.counts["left"] else 0

"""Runs the hunt that docs/hunt.md reports, and rewrites its last section. A stopped sweep resumes."""

import argparse
import math
from collections import Counter
from pathlib import Path

from hwgate.commands.hunt.cells import UNQUANTIZED
from hwgate.commands.hunt.plan import Scope
from hwgate.commands.hunt.record import Record, State
from hwgate.commands.hunt.running import run_hunt
from hwgate.core.settings import Settings
from hwgate.locations import DATA
from hwgate.report.hunt import hunt_markdown
from hwgate.report.markdown import code_span, escaped, page, table
from hwgate.system.files import write_text

ENGINE = "0.36.0"
SCOPE = Scope(rounds=1)
PAGE = DATA / "docs" / "hunt.md"
HEADING = "## Measured"
LONGEST_REASON = 110


def section(record: Record) -> str:
    n, states = record.counts, Counter(each.state for each in record.architectures)
    have, buildable = n["with_verdict"], n["buildable"]
    quantized = sum(a.step.cell.format != UNQUANTIZED for each in record.architectures for a in each.final)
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
            f"It booted {n['cells']} cells, {quantized} of them quantized.{left}\n"
            "It checks no values, and no other GPU, KV cache dtype or parallel mode.",
            table(["Architectures", "Count"], [[text, str(count)] for text, count in rows.items()]),
            table(
                ["Why there was no verdict", "Architectures"],
                [[code_span(reason), escaped(", ".join(names))] for reason, names in unsure.items()],
            ),
        ]
    )


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/sweep hunt", description=__doc__)
    parser.add_argument("--state", type=Path, required=True, help="keeps the answers, and the full report.md")
    parser.add_argument("--minutes", type=float, default=math.inf, help="as for `hwgate hunt`")
    parser.add_argument("--retry", action="store_true", help="as for `hwgate hunt`")
    given = parser.parse_args(words)
    settings, seconds = Settings(builds=False), 60 * given.minutes
    record = run_hunt(ENGINE, SCOPE, settings, seconds=seconds, state=given.state, retry=given.retry)
    write_text(given.state / "report.md", hunt_markdown(record))
    manual = PAGE.read_text("utf-8").partition(HEADING)[0].rstrip()
    write_text(PAGE, f"{manual}\n\n{section(record)}")
    return 3 if record.counts["left"] else 0

"""The page that sets each report from real hardware beside the kit's verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hwgate import signature
from hwgate.cases.records import Case
from hwgate.core.result import FAILING, Result, Verdict
from hwgate.report.markdown import code_span, table
from hwgate.report.repro import affected_range

INTRODUCTION = """\
# Against real hardware

`{command}` writes this page from the entries in `fixtures/reports/`. The reporters ran real
GPUs, and hwgate ran emulated ones. Each entry retells a report, with a model configuration written from the
report's facts, and its `note` says what was assumed. The entries are model-labelled. hwgate was developed
against these same entries, so the counts do not tell you how it will do on new reports or configurations.
"""
BEYOND = """\
hwgate was developed against these reports. One counts as reproduced if hwgate shows the reported error and
the entry's control starts: the same model with the change in the Control column. For reports that it had
not seen, see [first tries](blind.md).
"""


@dataclass(frozen=True)
class Reported:
    entry: dict[str, Any]
    result: Result
    control: Result | None
    undone: Result | None = None
    """Of a release with the fix taken out, for a fault that no release has. It is not counted."""

    @property
    def reproduced(self) -> bool:
        if self.result.tier == "mocked":
            return self.result.verdict is Verdict.REPRODUCED
        error, result = self.entry["error"], self.result
        failed = result.verdict in FAILING and signature.matches(error, result.signature or "")
        controlled = self.control is not None and self.control.verdict in (Verdict.STARTS, Verdict.SELECTED)
        return controlled and (failed or signature.names_a_choice(error, result.selected))


@dataclass(frozen=True)
class Working:
    entry: dict[str, Any]
    result: Result


def render(
    reported: Sequence[Reported], working: Sequence[Working], cases: Mapping[str, Case], *, builds: bool
) -> str:
    gpu = [each for each in reported if each.result.tier != "mocked"]
    cpu = [each for each in reported if each.result.tier == "mocked"]
    unreleased = [each for each in gpu if "unreleased" in each.entry]
    counts = Counter(each.result.verdict for each in working)
    header = ["Report", "vLLM", "Device", "Reported", "The kit", "Control", "Affects"]
    parts = [
        INTRODUCTION.format(command="scripts/sweep reports" + " --no-builds" * (not builds)),
        "## Reported failures\n",
        f"**{sum(each.reproduced for each in gpu)} of {len(gpu)} GPU failures are reproduced.** "
        f"{len(unreleased)} of the {len(gpu)} were reported on builds that were never released.\n",
        BEYOND,
        table(header, [_reported(each, cases) for each in gpu]) + "\n",
        *map(_unreleased, unreleased),
        "\nThe CPU reports need CPU builds of vLLM. Their tests only choose kernels, on a mocked CPU.\n",
        table(header, [_reported(each, cases) for each in cpu]) + "\n",
        "## Configurations known to work\n",
        f"**{counts[Verdict.CRASHES] + counts[Verdict.REJECTED]} of {len(working)} are false alarms.** "
        f"{counts[Verdict.STARTS]} start and {counts[Verdict.INCONCLUSIVE]} are inconclusive. "
        "hwgate was developed against these too. "
        "Each runs on the built-in model with the source's architecture and format.\n",
        table(["Source", "vLLM", "GPU", "Model and flags", "The kit"], [_working(each) for each in working]),
    ]
    return "\n".join(parts) + "\n"


def _reported(each: Reported, cases: Mapping[str, Case]) -> list[str]:
    entry, control, case = each.entry, each.control, cases.get(each.entry["name"])
    changed = [" ".join(v) if isinstance(v, list) else v for v in entry["control"].values()]
    return [
        f"[{entry['name']}]({entry['links'][0]})",
        each.result.engine,
        each.result.device,
        code_span(entry["error"]),
        _verdict(each.result) + ("" if each.reproduced else " (**missed**)"),
        f"{code_span(' '.join(changed))} {control.verdict}" if control else "",
        affected_range(case) if case else "",
    ]


def _unreleased(each: Reported) -> str:
    line = f"- `{each.entry['name']}`: {each.entry['unreleased']}"
    if each.undone:
        line += f" With the fix taken out of {each.undone.engine}, which is not counted, the kit says "
        line += f"{_verdict(each.undone)}."
    return line


def _working(each: Working) -> list[str]:
    entry, result = each.entry, each.result
    linked = entry["source"].startswith("https://")
    return [
        f"[{entry['name']}]({entry['source'].split()[0]})" if linked else code_span(entry["source"]),
        result.engine,
        f"{(result.device_name or '').removeprefix('NVIDIA ')} ({result.device})",
        code_span(" ".join([entry["model"], *entry["flags"]])),
        _verdict(result),
    ]


def _verdict(result: Result) -> str:
    kernels = ", ".join(result.selected.values())
    detail = result.reason if not result.checked else result.signature or kernels
    return f"{result.verdict}{' late' * (result.late and result.verdict is Verdict.REJECTED)}: " + code_span(
        (detail or "")[:160]
    )

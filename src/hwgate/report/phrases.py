"""The wording that several reports share."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from hwgate.core.result import Result

Place = tuple[str, ...]
"""The names that tell one result from the others in a report, such as its model and its GPU."""
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


def one_line(text: str) -> str:
    """An engine's or a test's text must not pose as a command to the terminal or the CI service."""
    return _CONTROLS.sub(" ", text)


def kernel_list(selected: Mapping[str, object]) -> str:
    return "; ".join(f"{role}: {name}" for role, name in selected.items())


def device_title(result: Result) -> str:
    return f"{result.device_name} ({result.device})" if result.device_name else result.device


def cell_lines(cells: Iterable[tuple[str, str]]) -> list[str]:
    """From rows and devices, a line for each set of rows that share their devices."""
    devices: dict[str, dict[str, None]] = {}
    for row, device in cells:
        devices.setdefault(row, {})[device] = None
    rows: dict[str, list[str]] = {}
    for row, its_devices in devices.items():
        rows.setdefault(", ".join(its_devices), []).append(row)
    return [f"{', '.join(names)} on {where}" for where, names in rows.items()]


def caveats(remarks: Sequence[tuple[Place, Sequence[str]]], separator: str | None = "; ") -> list[str]:
    """The remarks that hold in every place, then the others, each followed by where it holds.

    Remarks that hold in the same places share a line, unless there is no `separator`.
    """
    groups: dict[str, list[str]] = {"": []}
    holding: dict[str, dict[int, Place]] = {}
    for number, (place, texts) in enumerate(remarks):
        for text in texts:
            holding.setdefault(text, {})[number] = place
    naming = _Naming([place for place, _ in remarks])
    for text, inside in holding.items():
        where = f" (only {naming.of(list(inside.values()))})" if len(inside) < len(remarks) else ""
        groups.setdefault(where, []).append(text)
    if separator is None:
        return [text + where for where, texts in groups.items() for text in texts]
    return [separator.join(texts) + where for where, texts in groups.items() if texts]


class _Naming:
    def __init__(self, everywhere: Sequence[Place]) -> None:
        self.counts = functools.cache(lambda kept: Counter(self._names(everywhere, kept)))

    def of(self, inside: Sequence[Place]) -> str:
        """Names these places by as few of their parts as tell them from the others."""
        parts = range(len(inside[0]))
        for kept in (kept for size in parts for kept in itertools.combinations(parts, size + 1)):
            names = Counter(self._names(inside, kept))
            if all(self.counts(kept)[name] == count for name, count in names.items()):
                break
        return ", ".join(names)

    @staticmethod
    def _names(places: Sequence[Place], kept: tuple[int, ...]) -> list[str]:
        return [" ".join([place[n] for n in kept]) for place in places]


def basis(results: Iterable[Result]) -> list[str]:
    """What the verdicts rest on."""
    checked = [result for result in results if result.checked]
    notes = []
    if tiers := sorted({result.tier for result in checked} - {"host"}):
        values = "No computed value was checked."
        if any(result.values for result in checked):
            values = "Values are a small model's, computed on the CPU with stand-ins for CUDA kernels."
        notes.append(
            f"{' and '.join(tiers).capitalize()} verdicts come from vLLM's own code, not from the real "
            f"device. {values}"
        )
    return notes + [f"With the overlay {o}." for o in dict.fromkeys(r.overlay for r in checked) if o]


def rank_summary(result: Result) -> str:
    notes = [f"{result.ranks} were booted"]
    notes += [f"rank {result.failed_rank} failed"] * (result.failed_rank is not None)
    notes += ["memory is the tightest one's"] * bool(result.memory)
    return "; ".join(notes)

"""Read what the emulator recorded."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hwgate.errors import Inconclusive

FORMAT = 1
MAX_LINE = 1 << 16
NAMED_EVENTS = (
    *("unmodelled", "over_budget", "supplied", "empty_kernel", "stub", "launch"),
    *("executed", "sampled", "computed", "stood_in", "uncomputed", "overrun", "unknown_read"),
)
# NVRTC looks for the driver's cache of compiled code, and compiles anyway if there is none.
_GOES_ON_WITHOUT = "cuGetExportTable from libnvrtc."
# An illegal address, a device-side assert, a fault of the hardware and a trap leave the context dead.
_FATAL_CODES = (700, 710, *range(714, 720))
_NO_DEVICE = 100
# Traces of the first release name the values that it made up, and these two among them were exact.
_EXACT = {"fill", "running sum"}


@dataclass(frozen=True)
class Refusal:
    """A call that the hardware would have refused. The program may have handled the error."""

    reason: str
    name: str
    detail: str
    code: int

    def __str__(self) -> str:
        return f"{self.reason}: {self.name[:200]} ({self.detail})"


@dataclass(frozen=True)
class Standing:
    """Where one rank stood when the ranks could not go on. A text is empty where there is nothing to say."""

    gpu: int
    ended: bool
    collective: str
    frame: str
    waits_in: str
    waits_at: str

    def __str__(self) -> str:
        parts = [" at ".join(filter(None, [self.collective or "no NCCL call", self.frame]))]
        parts += ["its process has ended"] * self.ended
        parts += [" at ".join(filter(None, [f"waits in {self.waits_in}", self.waits_at]))] * bool(
            self.waits_in
        )
        return "; ".join(parts)


_STANDING = tuple(Standing.__dataclass_fields__)


@dataclass(frozen=True)
class Stall:
    """The ranks disagreed on a collective (`mismatch`), or all waited for each other (`hang`)."""

    reason: str
    detail: str
    ranks: tuple[Standing, ...] = ()

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"

    @property
    def signature(self) -> str:
        """The functions that the ranks stop in. The sizes in a mismatch would vary with the input."""
        hang = self.reason == "hang"
        places = ((hang and rank.waits_at) or rank.frame for rank in self.ranks if not rank.ended)
        functions = sorted({place.partition(", from ")[0].rpartition(" in ")[2] for place in places if place})
        return f"{self.reason}: the ranks stop in {', '.join(functions)}" if functions else str(self)


@dataclass(frozen=True)
class Trace:
    """All processes together. Each tuple is in order of first appearance, without repeats."""

    launches: int = 0
    refusals: tuple[Refusal, ...] = ()
    unmodelled: tuple[str, ...] = ()
    over_budget: str | None = None
    supplied: tuple[str, ...] = ()
    empty_kernels: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    """The kernels launched, if each launch was traced."""
    guessed_last: bool = False
    """The host read an unknown value, and launched nothing afterwards."""
    last_refusal: Refusal | None = None
    """The refusal after which the GPU accepted no launch."""
    stubs: tuple[str, ...] = ()
    """The launched kernels that are empty on this architecture, and have code on another."""
    stall: Stall | None = None
    executed: tuple[str, ...] = ()
    """The Triton kernels that ran whole."""
    sampled: tuple[str, ...] = ()
    """The Triton kernels whose addresses were followed in a sample of the grid."""
    computed: tuple[str, ...] = ()
    """Torch's operators that ran on the CPU, where everything is computed."""
    stood_in: tuple[str, ...] = ()
    uncomputed: tuple[str, ...] = ()
    """What left its results unknown, as `name: why`."""
    overruns: tuple[str, ...] = ()
    """Accesses outside a tensor that stayed in mapped memory, as `kernel: where`."""
    unknown_reads: tuple[str, ...] = ()
    """The places where the host read an unknown value."""
    needs_cuda: int | None = None
    """If the driver was too old for a call: the CUDA version that it lacks, as cuDriverGetVersion counts."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Trace":
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in data.items()
        }
        fields["refusals"] = tuple(Refusal(**each) for each in data.get("refusals", ()))
        fields["last_refusal"] = (last := data.get("last_refusal")) and Refusal(**last)
        if stall := data.get("stall"):
            fields["stall"] = Stall(**stall | {"ranks": tuple(Standing(**each) for each in stall["ranks"])})
        return cls(**fields)

    @property
    def fatal(self) -> Refusal | None:
        return next((refusal for refusal in self.refusals if refusal.code in _FATAL_CODES), None)

    @property
    def gpu_unknown_to_driver(self) -> bool:
        return any((refusal.reason, refusal.code) == ("driver", _NO_DEVICE) for refusal in self.refusals)

    @property
    def guesses(self) -> frozenset[str]:
        """Each place where the host read a guess, and each kind of value that was made up."""
        return frozenset(self.unknown_reads) | (frozenset(self.supplied) - _EXACT)

    @property
    def guessed(self) -> bool:
        return bool(self.guesses)

    @property
    def doubt(self) -> str | None:
        """Why nothing can be concluded from the run, if so."""
        if self.over_budget:
            return f"the emulator's budget for touched memory ran out: {self.over_budget}"
        return f"the emulator does not model {', '.join(self.unmodelled[:5])}" if self.unmodelled else None


def read(path: Path, pid: int | None = None, start: int = 0) -> Trace:
    """The trace of all processes, or of one. A program that never used the GPU leaves an empty one."""
    launches, guessed, last = 0, False, None
    stalls: list[Stall] = []
    needs: list[int] = []
    refusals: dict[Refusal, None] = {}
    names: dict[str, dict[str, str]] = defaultdict(dict)
    try:
        with path.open("rb") as file:
            file.seek(start)
            while line := file.readline(MAX_LINE):
                match json.loads(line):
                    case {"format": version} if version != FORMAT:
                        raise ValueError(f"its format is not {FORMAT}")
                    case {"pid": int(other)} if pid not in (None, other):
                        pass
                    case {"event": "stall", "reason": str(reason), "detail": str(detail)}:
                        stalls.append(Stall(reason, detail))
                    case {"event": "rank"} as row if stalls and row.keys() >= set(_STANDING):
                        standing = Standing(*(row[name] for name in _STANDING))
                        stalls[-1] = replace(stalls[-1], ranks=(*stalls[-1].ranks, standing))
                    case {"event": "needs_cuda", "name": str(version)}:
                        needs.append(int(version))
                    case {"event": "launches", "count": int(count)}:
                        launches, guessed, last = launches + count, False, None
                    case {
                        "event": "refusal",
                        "reason": str(reason),
                        "name": str(name),
                        "code": int(code),
                    } as row:
                        refusals[last := Refusal(reason, name, str(row.get("detail", "")), code)] = None
                    case {"event": event, "name": str(name)} as row if event in NAMED_EVENTS:
                        names[event].setdefault(name, str(row.get("detail", "")))
                        guessed |= event == "unknown_read" or (event, name) == ("supplied", "zeros")
                    case _:
                        raise ValueError("a line is not a known record")
    except FileNotFoundError:
        return Trace()
    except (OSError, ValueError, RecursionError) as error:
        # The unreadable line may have been a refusal, so the rest cannot be trusted.
        raise Inconclusive(f"cannot read the emulator's trace {path}: {error}. Run it again.") from None
    return Trace(
        launches=launches,
        refusals=tuple(refusals),
        unmodelled=tuple(name for name in names["unmodelled"] if not name.startswith(_GOES_ON_WITHOUT)),
        over_budget=next(iter(names["over_budget"]), None),
        supplied=tuple(names["supplied"]),
        empty_kernels=tuple(names["empty_kernel"]),
        kernels=tuple(names["launch"]),
        guessed_last=guessed,
        last_refusal=last,
        stubs=tuple(names["stub"]),
        stall=next(iter(stalls), None),
        executed=tuple(names["executed"]),
        sampled=tuple(names["sampled"]),
        computed=tuple(names["computed"]),
        stood_in=tuple(names["stood_in"]),
        uncomputed=_detailed(names["uncomputed"]),
        overruns=_detailed(names["overrun"]),
        unknown_reads=tuple(names["unknown_read"]),
        needs_cuda=max(needs, default=None),
    )


def _detailed(details: dict[str, str]) -> tuple[str, ...]:
    return tuple(f"{name}: {detail}" if detail else name for name, detail in details.items())

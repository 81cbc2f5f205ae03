"""When one rank, with its shapes divided by the kit, stands in for all of them."""

from dataclasses import replace

from hwgate.boots.whole import Answer
from hwgate.core.result import Result
from hwgate.emulator.activate import MOST_GPUS
from hwgate.system import confinement
from hwgate.system.processes import GIB, OUT_OF_MEMORY


def obstacle(ranks: int, memory: int) -> str | None:
    """Why so many ranks are not even tried under this limit."""
    if ranks > MOST_GPUS:
        return f"it takes {ranks} GPUs, and at most {MOST_GPUS} are emulated"
    if (needed := confinement.boot_needs(ranks)) > max(memory, confinement.boot_needs(1)):
        return f"{ranks} ranks need --memory {-(-needed // GIB)}GiB, and the limit is {memory / GIB:.3g} GiB"
    return None


def is_needed(answer: Answer) -> bool:
    """Only for want of memory. Ranks that run out of time may have hung, which one rank would hide."""
    no_room = OUT_OF_MEMORY in (answer.seen.ending or "") or answer.result.rule == "host-resources"
    return answer.spec.ranks > 1 and answer.spec.sizing != "whole" and no_room


def standing_in(one: Result, why: str) -> Result:
    return replace(one, stood_in=True, changes=[f"one rank stands in for all: {why}", *one.changes])

"""What `exec` and `test --gpu` share: the GPU that was asked for, and the account of what ran on it."""

from collections.abc import Sequence
from dataclasses import replace

from hwgate.core.amd import AmdGpu, emulated, find_amd, find_any_gpu
from hwgate.core.request import HOST
from hwgate.core.settings import Settings
from hwgate.core.words import plural
from hwgate.device import Device
from hwgate.device.catalog import assumptions
from hwgate.emulator.activate import check_count
from hwgate.emulator.trace import Trace
from hwgate.errors import InputError

MOST_NAMED = 5


def gpu_for_command(name: str, count: int) -> Device:
    gpu = find_any_gpu(name)
    if isinstance(gpu, AmdGpu) and count != 1:
        raise InputError("only one AMD GPU can be mocked. Leave out --gpu-count.")
    return emulated(gpu)


def choose_gpu(name: str | None, count: int, settings: Settings) -> tuple[Device | None, Settings]:
    if name and name.strip().lower() == HOST:
        name, settings = None, replace(settings, gpus=settings.gpus or "all")
    gpu = None if name is None else gpu_for_command(name, count)
    check_count(count, gpu)
    return gpu, settings


def account(gpu: Device, count: int, traced: Trace) -> list[str]:
    cards = f"{count} x {gpu.label}, {gpu.link}" if count > 1 else gpu.label
    kernels = plural(len(traced.executed), "Triton kernel")
    done = f"{kernels} and {plural(len(traced.computed), 'torch operator')}"
    lines = [f"Emulated {cards}: {plural(traced.launches, 'launch', 'launches')} checked, {done} computed."]
    lines += [f"  {assumed}"] if (assumed := assumptions(gpu)) else []
    if amd := find_amd(gpu.name):
        lines = [f"Mocked {amd.label}: {done} computed. ROCm's native code and torch.compile did not run."]
    for label, names in (
        ("addresses followed in a sample", traced.sampled),
        ("stood in for by a reference", traced.stood_in),
        ("not computed", [name.partition(": ")[0] for name in traced.uncomputed]),
    ):
        lines += [f"  {label}: {_some(names)}"] * bool(names)
    lines += [f"  warning: overrun in mapped memory: {overrun}" for overrun in traced.overruns]
    lines += [f"  refused: {refusal}" for refusal in traced.refusals[-MOST_NAMED:]]
    if traced.unknown_reads:
        lines.append(f"  read unknown values at: {_some(traced.unknown_reads)}")
        lines.append("  Whatever came from those reads is a guess, not what a GPU would give.")
    return lines


def facts(traced: Trace) -> dict[str, object]:
    """The same account in full, for JSON."""
    lists = ("executed", "sampled", "computed", "stood_in", "uncomputed", "overruns", "unknown_reads")
    return {
        "launches": traced.launches,
        **{name: list(getattr(traced, name)) for name in lists},
        "refusals": [str(refusal) for refusal in traced.refusals],
    }


def _some(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(name[:200] for name in names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")

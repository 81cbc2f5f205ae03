"""Brings a deployment on several GPUs to one machine, or to one GPU that has the shapes of one rank."""

from collections.abc import Sequence

from hwgate.core import flags as vllm_flags
from hwgate.core import parallel, shapes
from hwgate.core.shapes import Config
from hwgate.core.widths import Widths
from hwgate.errors import InputError
from hwgate.models.arguments import Notes, switched_on

_EXECUTOR = "--distributed-executor-backend"


def on_one_machine(flags: Sequence[str], notes: Notes) -> tuple[str, ...]:
    """The flags with which every rank is booted."""
    dropped = parallel.placing(flags)
    if dropped == [_EXECUTOR] and vllm_flags.value(flags, _EXECUTOR) == "mp":
        return tuple(flags)
    if dropped:
        notes.changes.append(
            f"all ranks on one machine, with vLLM's own processes: dropped {', '.join(dropped)}"
        )
        notes.not_checked.append("Ray, other launchers, and the network between machines")
    return vllm_flags.without(flags, *dropped)


def reduce(text: Config, flags: Sequence[str], notes: Notes) -> tuple[str, ...]:
    ways = {kind: parallel.ways(flags, kind) for kind in parallel.KINDS}
    dropped = parallel.given(flags)
    by_expert = switched_on(flags, "--enable-expert-parallel")
    if by_expert and not shapes.size(text, shapes.EXPERTS):
        raise InputError("--enable-expert-parallel needs a model with experts. Drop the flag.")
    if dropped:
        notes.changes.append(f"one GPU with one rank's shapes: dropped {', '.join(dropped)}")
    if max(ways.values()) > 1:
        notes.not_checked.append("communication between GPUs, and kernels that only several GPUs use")
        _check_context(text, ways)
        widths = Widths(text)
        _split(
            widths, ways["tensor"], ways["tensor"] * ways["data"] * ways["prefill-context"], by_expert, notes
        )
        notes.changes += widths.lines("one rank")
    return vllm_flags.without(flags, *dropped)


def _check_context(text: Config, ways: dict[str, int]) -> None:
    tensor, decode = ways["tensor"], ways["decode-context"]
    if decode == 1 or ways["prefill-context"] > 1:
        return
    kv_heads = 1 if text.get("kv_lora_rank") else shapes.size(text, shapes.KV_HEADS + shapes.HEADS) or 1
    if tensor % decode or decode > tensor // kv_heads:
        raise InputError(
            f"--decode-context-parallel-size {decode} does not suit --tensor-parallel-size {tensor} and "
            f"{kv_heads} KV heads. Choose a divisor of the number of ranks that share a KV head."
        )


def _split(widths: Widths, tensor: int, ranks: int, by_expert: bool, notes: Notes) -> None:
    text = widths.text

    def share(name: str, total: int, ways: int = tensor) -> int:
        if total % ways:
            raise InputError(
                f"vLLM cannot split {name} = {total} over {ways} GPUs. Choose parallel sizes that divide it."
            )
        return total // ways

    routed: tuple[str, ...] = ()
    if experts := shapes.size(text, shapes.EXPERTS):
        routed = shapes.EXPERT_MLP if shapes.size(text, shapes.EXPERT_MLP) else shapes.MLP
    if tensor > 1:
        widths.spell_out_mlp()
        pinned = widths.pin_head_size()
        widths.change(shapes.HEADS + shapes.OTHER_HEADS, share)
        # With fewer KV heads than ranks, each rank has a copy of one.
        copied = shapes.KV_HEADS + shapes.OTHER_KV_HEADS
        widths.change(copied, lambda name, total: 1 if tensor % total == 0 else share(name, total))
        widths.change(shapes.GROUPS, lambda name, total: 1 if total == 1 else share(name, total))
        mlps = (*shapes.MLP, *shapes.DENSE_MLP, *shapes.SHARED_MLP, "mamba_d_ssm")
        widths.change(tuple(name for name in mlps if name not in routed), share)
        if not pinned and widths.change(shapes.HIDDEN, share):
            notes.not_checked.append("the real hidden size: this model ties it to the number of heads")
    if by_expert:
        widths.set_experts(-(-experts // ranks))
    else:
        widths.change(routed, lambda name, total: share(name, total, ranks))

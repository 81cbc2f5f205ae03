"""Steps that each about halve some of a model's widths, and return whether any moved."""

from hwgate.core import shapes
from hwgate.core.shapes import size
from hwgate.core.widths import Widths

# A width keeps its remainder by this, so it meets and misses the same block and tile sizes as before.
ALIGNMENT = 512
MLPS = shapes.EXPERT_MLP + shapes.MLP + shapes.DENSE_MLP + shapes.SHARED_MLP
COUNTS = (
    *(*shapes.HEADS, *shapes.KV_HEADS, *shapes.OTHER_HEADS, *shapes.OTHER_KV_HEADS),
    *(*shapes.GROUPS, "mamba_d_ssm"),
)


def fewer_experts(widths: Widths) -> bool:
    # Fused routers take experts in multiples of 4 or 8, and some need more experts than they choose.
    fewest = max(size(widths.text, shapes.EXPERTS) // 2, size(widths.text, shapes.TOP_K) + 1)
    return widths.set_experts(-(-fewest // 8) * 8)


def _halved(_: str, width: int) -> int:
    return width - width // ALIGNMENT // 2 * ALIGNMENT


def narrower_mlps(widths: Widths) -> bool:
    return widths.change(MLPS, _halved)


def narrower_model(widths: Widths) -> bool:
    text = widths.text
    even = all(n % 2 == 0 for table, name in shapes.places(text, COUNTS) for n in shapes.sizes(table[name]))
    hidden = size(text, shapes.HIDDEN)
    if even and hidden % (2 * ALIGNMENT) == 0 and not text.get("kv_lora_rank"):
        return widths.change(COUNTS + shapes.HIDDEN, lambda _, total: total // 2)
    return narrower_hidden(widths)


def narrower_hidden(widths: Widths) -> bool:
    text = widths.text
    hidden = size(text, shapes.HIDDEN)
    # transformers wants the heads to divide the hidden size of some families, even with a head size given.
    heads = size(text, shapes.HEADS) or 1
    divides = hidden % heads or _halved("", hidden) % heads == 0
    return bool(divides) and widths.pin_head_size() and widths.change(shapes.HIDDEN, _halved)


STEPS = (fewer_experts, narrower_mlps, narrower_model)

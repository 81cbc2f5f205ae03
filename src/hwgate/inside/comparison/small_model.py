"""Shrinks a reduced model until its values can be computed. Head, group and block sizes stay."""

from hwgate.core import narrowing, shapes
from hwgate.core.shapes import Config, size
from hwgate.core.widths import Widths

VOCABULARY = 512
WINDOW = 128
"""The longest prompt has to pass a sliding window."""
LATENT_HEADS = 16
_WINDOWS = ("sliding_window", "attention_chunk_size", "sliding_window_size")
_COUNTS = shapes.HEADS + shapes.KV_HEADS


def shrink(config: Config, ranks: int) -> list[str]:
    """Changes it in place, and returns the changes in words. Each of the `ranks` keeps a whole head."""
    text = shapes.text_part(config)
    widths = Widths(text)
    widths.change(("vocab_size", "vocab_size_per_layer_input"), lambda _, count: min(count, VOCABULARY))
    widths.change(_WINDOWS, lambda _, length: min(length, WINDOW))
    for table in (config, text):
        for name, token in (("pad_token_id", 0), ("bos_token_id", 1), ("eos_token_id", 2)):
            table.update({name: token} if table.get(name) is not None else {})
    # Sparse attention picks its kernels by the number of heads.
    if text.get("kv_lora_rank") and not text.get("index_topk"):
        widths.change(_COUNTS, lambda _, count: min(count, max(LATENT_HEADS, ranks)))
    while narrowing.fewer_experts(widths):
        pass
    while size(text, shapes.MLP + shapes.EXPERT_MLP) and _widest_mlp(text) > 2 * narrowing.ALIGNMENT * ranks:
        narrowing.narrower_mlps(widths)
    while size(text, shapes.HIDDEN) > 2 * narrowing.ALIGNMENT and size(text, shapes.HEADS) >= 4 * ranks:
        if not (narrowing.narrower_model(widths) or _halve_heads(widths)):
            break
    return widths.lines("the small model")


def _widest_mlp(text: Config) -> int:
    return max(size(text, (name,)) for name in narrowing.MLPS)


def _halve_heads(widths: Widths) -> bool:
    """Where the hidden size follows from the heads. It stays a multiple of the usual group."""
    text = widths.text
    if size(text, shapes.HIDDEN) % 256 or any(
        table[name] % 2 for table, name in shapes.places(text, _COUNTS)
    ):
        return False
    return widths.change(_COUNTS + shapes.HIDDEN, lambda _, total: total // 2)

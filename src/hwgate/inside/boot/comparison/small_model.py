"""Shrinks a reduced model until its values can be computed. Head, group and block sizes stay."""

from hwgate.core import narrowing, shapes
from hwgate.core.shapes import Config, size
from hwgate.core.widths import Widths

VOCABULARY = 512
WINDOW = 128
"""The longest prompt has to pass a sliding window."""
LATENT_HEADS = 16
WIDEST = 1024
_WINDOWS = ("sliding_window", "attention_chunk_size", "sliding_window_size")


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
    if (latent := text.get("kv_lora_rank")) and not text.get("index_topk"):
        widths.change(shapes.HEADS + shapes.KV_HEADS, lambda _, count: min(count, max(LATENT_HEADS, ranks)))
    while narrowing.fewer_experts(widths):
        pass
    while max(size(text, (name,)) for name in narrowing.MLPS) > WIDEST * ranks:
        narrowing.narrower_mlps(widths)
    if widths.pin_head_size():
        # With two KV heads left, a wrong stride between heads still shows.
        while not latent and size(text, shapes.KV_HEADS + shapes.HEADS) >= 4 * ranks:
            if not _halve(widths, narrowing.COUNTS):
                break
        while narrowing.narrower_hidden(widths):
            pass
    while not latent and size(text, shapes.HIDDEN) > WIDEST and size(text, shapes.HEADS) >= 4 * ranks:
        # What remains has to be a multiple of the usual quantization group.
        if size(text, shapes.HIDDEN) % 256 or not _halve(widths, narrowing.COUNTS + shapes.HIDDEN):
            break
    if size(text, shapes.EXPERTS) * size(text, shapes.HIDDEN) >= 16 * WIDEST * ranks:
        narrowing.narrower_mlps(widths)
    for _, tower in shapes.towers(config):
        _shrink_tower(tower)
    return widths.lines("the small model")


def _halve(widths: Widths, names: tuple[str, ...]) -> bool:
    # A Mamba layer's only group is shared by its heads, however many are left.
    names = tuple(name for name in names if name not in shapes.GROUPS or size(widths.text, (name,)) != 1)
    counts = (n for table, name in shapes.places(widths.text, names) for n in shapes.sizes(table[name]))
    return not any(count % 2 for count in counts) and widths.change(names, lambda _, count: count // 2)


def _shrink_tower(tower: Config) -> None:
    """It gets no input, but the engine may load it."""
    if not any(isinstance(value, list) and value for key, value in tower.items() if "size" not in key):
        tower |= {name: min(tower[name], 2) for name in (*shapes.LAYERS, "depth") if tower.get(name)}
    tower |= {name: 256 for name in shapes.MLP if tower.get(name)}

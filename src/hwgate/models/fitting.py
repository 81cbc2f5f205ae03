"""Narrows a model that does not fit the GPU even with few layers."""

import json
import re
from collections.abc import Sequence

from hwgate.core import narrowing, shapes
from hwgate.core.shapes import Config, size
from hwgate.core.widths import Widths
from hwgate.models.arguments import Notes

# The rest is left for activations, workspaces, repacking and the KV cache.
SHARE = 0.6


def fit(
    text: Config, quantization: Sequence[Config], memory: int, plain: int, drafts: bool, notes: Notes
) -> None:
    """`plain` is the bytes of an unquantized weight, and `drafts` says that MTP layers are loaded too."""
    packed = _packed_bytes(quantization) or plain
    widths = Widths(text)
    for step in narrowing.STEPS:
        while _weight_bytes(text, packed, plain, drafts) > SHARE * memory and step(widths):
            pass
    if lines := widths.lines(f"to fit {memory / (1 << 30):.0f} GiB"):
        notes.changes += lines
        notes.not_checked.append("kernels that are chosen only at the real widths or number of experts")


def _packed_bytes(quantization: Sequence[Config]) -> float:
    """Bytes for a weight, with an allowance for scales. 0 where the checkpoint is not quantized."""
    widest = 0
    for document in quantization:
        weights = re.sub(r'"(input|output)_activations": \{[^{}]*', "", json.dumps(document).lower())
        found = re.findall(r'"(?:num_|w_)?bits?": (\d{1,2})\b', weights)
        found = found or re.findall(r'"(?:quant_method|quant_algo|qformat_weight)": "[^"\d]*([48])', weights)
        widest = max([widest, *map(int, found)])
    return widest / 8 * 1.125


def _weight_bytes(text: Config, packed: float, plain: int, drafts: bool) -> float:
    """An estimate that takes every layer as attention with a gated MLP, so it errs high for hybrids."""
    hidden, heads, experts = size(text, shapes.HIDDEN), size(text, shapes.HEADS), size(text, shapes.EXPERTS)
    kinds: Sequence[object] = next(
        (text[key] for key in shapes.LAYER_LISTS if isinstance(text.get(key), list | str)), []
    )
    layers = size(text, shapes.LAYERS) or len(kinds)
    sparse = layers - size(text, ("first_k_dense_replace", "num_dense_layers"))
    sparse //= size(text, ("interleave_moe_layer_step", "decoder_sparse_step", "expert_layer_period")) or 1
    sparse = max(sum(kind in ("E", "moe") for kind in kinds) or sparse, 1) if experts else 0
    extra = size(text, shapes.MTP) if drafts else 0
    attention = 2 * hidden * shapes.head_size(text) * (heads + (size(text, shapes.KV_HEADS) or heads))
    dense = 3 * hidden * (size(text, shapes.DENSE_MLP + shapes.MLP) or 4 * hidden)
    expert = 3 * (size(text, ("moe_latent_size",)) or hidden) * size(text, shapes.EXPERT_MLP + shapes.MLP)
    mixture = experts * expert + 3 * hidden * size(text, shapes.SHARED_MLP)
    body = (
        (layers + extra) * attention
        + (layers - sparse) * dense
        + sparse * mixture
        + extra * (mixture or dense)
    )
    embeddings = size(text, ("vocab_size",)) * hidden * (1 if text.get("tie_word_embeddings") else 2)
    return body * packed + embeddings * plain

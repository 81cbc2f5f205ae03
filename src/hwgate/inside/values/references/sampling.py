"""FlashInfer's sampler. Tokens come from the right distribution, but a GPU would draw others."""

import math
import zlib
from typing import Any

import torch
from torch import Tensor

from hwgate.inside.values.references.registry import reference, refuse


def _top_k(scores: Tensor, each: Tensor | None, common: int) -> Tensor:
    """Which scores stay. Those that tie with the last one do."""
    counts = (torch.full((len(scores),), common) if each is None else each).long()
    counts = torch.where(counts > 0, counts.clamp(max=scores.shape[1]), scores.shape[1])
    return scores >= scores.sort(descending=True).values.gather(1, counts[:, None] - 1)


def _top_p(probs: Tensor, each: Tensor | None, common: float) -> Tensor:
    ordered = probs.sort(descending=True).values
    needed = ordered.cumsum(1) - ordered < (common if each is None else each[:, None])
    return probs >= ordered.gather(1, needed.sum(1, keepdim=True).clamp(min=1) - 1)


@reference("flashinfer.top_k_mask_logits")
def top_k_mask_logits(logits: Tensor, maybe_top_k_arr: Tensor | None, top_k_val: int) -> Tensor:
    return logits.masked_fill(~_top_k(logits, maybe_top_k_arr, top_k_val), -math.inf)


@reference("flashinfer.renorm_probs")
def renorm_probs(
    probs: Tensor,
    maybe_top_k_arr: Tensor | None = None,
    top_k_val: int = 0,
    maybe_top_p_arr: Tensor | None = None,
    top_p_val: float = math.inf,
) -> Tensor:
    probs = probs.float()
    kept = probs * (_top_k(probs, maybe_top_k_arr, top_k_val) & _top_p(probs, maybe_top_p_arr, top_p_val))
    return kept / kept.sum(1, keepdim=True)


@reference("flashinfer.sampling_from_probs")
def sampling_from_probs(
    probs: Tensor,
    indices: Tensor | None,
    state: Tensor,
    seed: Any = None,
    maybe_top_k_arr: Tensor | None = None,
    top_k_val: int = 0,
    maybe_top_p_arr: Tensor | None = None,
    top_p_val: float = math.inf,
) -> tuple[Tensor, Tensor]:
    """`state` is that of the GPU's generator before the call. Returns the tokens, and which rows had any."""
    refuse(indices=indices, seed=seed)
    kept = renorm_probs(probs, maybe_top_k_arr, top_k_val, maybe_top_p_arr, top_p_val).nan_to_num(0)
    generator = torch.Generator().manual_seed(zlib.crc32(bytes(state.tolist())))
    return (kept / torch.empty_like(kept).exponential_(generator=generator)).argmax(1).int(), kept.any(1)

"""Attention over one sequence, on which each kernel's reference is built, and the merging of two results."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hwgate.inside.values.references.formats import scalar, store
from hwgate.inside.values.references.registry import Paged, reference

MAX_SCORES = 1 << 24
"""Queries are taken in slices, so that a long prompt's scores stay within 64 MiB."""


@dataclass(frozen=True)
class Scoring:
    scale: float
    left: int = -1
    """How many keys before its own position a query sees. A negative number means all of them."""
    right: int = -1
    """The same for keys after it, so 0 is causal."""
    softcap: float = 0.0
    slopes: Tensor | None = None
    """ALiBi's slope for each head."""
    sinks: Tensor | None = None
    """For each head, one more logit in the softmax, with no value."""


def attend(
    query: Tensor, key: Tensor, value: Tensor, scoring: Scoring, distances: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The output [token, head, dimension] and the log-sum-exp [token, head], in float32.

    `distances` gives each key's position relative to the first query. By default the queries are the last of
    the keys. A query that sees no key gets zeros, and minus infinity.
    """
    if distances is None:
        distances = torch.arange(len(key)) - (len(key) - len(query))
    key, value = key.float(), value.float()
    step = max(1, MAX_SCORES // max(1, len(key) * query.shape[1]))
    slices = [
        _attend(query[start : start + step].float(), key, value, scoring, distances - start)
        for start in range(0, len(query), step)
    ]
    return torch.cat([output for output, _ in slices]), torch.cat([lse for _, lse in slices])


def _attend(
    query: Tensor, key: Tensor, value: Tensor, scoring: Scoring, distances: Tensor
) -> tuple[Tensor, Tensor]:
    groups = (key.shape[1], query.shape[1] // key.shape[1])
    scores = torch.einsum("qhgd,khd->hgqk", query.unflatten(1, groups), key).flatten(0, 1) * scoring.scale
    if scoring.softcap > 0:
        scores = (scores / scoring.softcap).tanh() * scoring.softcap
    ahead = distances - torch.arange(len(query))[:, None]
    if scoring.slopes is not None:
        scores -= scoring.slopes.float()[:, None, None] * ahead.abs()
    if scoring.left >= 0:
        scores.masked_fill_(ahead < -scoring.left, -math.inf)
    if scoring.right >= 0:
        scores.masked_fill_(ahead > scoring.right, -math.inf)
    lse = scores.logsumexp(-1)
    if scoring.sinks is not None:
        lse = torch.logaddexp(lse, scoring.sinks.float()[:, None])
    weights = (scores - lse.masked_fill(lse == -math.inf, 0)[..., None]).exp()
    return torch.einsum("hgqk,khd->qhgd", weights.unflatten(0, groups), value).flatten(1, 2), lse.T


def first_seen(keys: int, queries: int, left: int) -> int:
    """The first key in any query's window. The blocks before it may have been freed, so are not read."""
    return max(0, keys - queries - left) if left >= 0 else 0


def cached(cache: Paged, blocks: Tensor, start: int, end: int, heads_first: bool = False) -> Tensor:
    """Tokens `start` to `end` of the sequence that has these blocks of a cache.

    The cache is [block, place, ...], or with `heads_first` [block, head, place, dimension].
    """
    positions, block_size = torch.arange(start, end), cache.shape[2 if heads_first else 1]
    if end > len(blocks) * block_size:
        raise NotImplementedError("a sequence that is longer than its block table")
    owners, places = blocks.long()[positions // block_size], positions % block_size
    if heads_first:
        return cache.take(owners[:, None], torch.arange(cache.shape[1]), places[:, None])
    return cache.take(owners, places)


@reference("_C::merge_attn_states", outputs=("output", "output_lse"))
def merge_attn_states(
    output: Tensor,
    output_lse: Tensor | None,
    prefix_output: Tensor,
    prefix_lse: Tensor,
    suffix_output: Tensor,
    suffix_lse: Tensor,
    prefill_tokens_with_context: int | None = None,
    output_scale: Tensor | None = None,
) -> None:
    both = len(output) if prefill_tokens_with_context is None else prefill_tokens_with_context
    lses = torch.stack([prefix_lse[:, :both], suffix_lse[:, :both]])
    lses = lses.masked_fill(lses.isinf(), -math.inf)
    total = lses.logsumexp(0)
    prefix_share, suffix_share = (lses - total).exp().transpose(1, 2)[..., None]
    prefix, merged = prefix_output[:both].float(), suffix_output[: len(output)].float().clone()
    mixed = prefix * prefix_share + merged[:both] * suffix_share
    merged[:both] = torch.where(total.T.isinf()[..., None], prefix, mixed)
    store(output, merged if output_scale is None else merged / scalar(output_scale))
    if output_lse is not None:
        output_lse[:, : len(output)] = torch.cat([total, suffix_lse[:, both : len(output)]], 1)


@reference(
    "_vllm_fa3_C::get_scheduler_metadata",
    "_flashmla_extension_C::get_mla_decoding_metadata_dense_fp8",
    "deep_gemm.get_paged_mqa_logits_metadata",
)
def schedule() -> None:
    """A schedule only divides the work among thread blocks. It stays unknown, and no reference reads it."""

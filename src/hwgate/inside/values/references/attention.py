"""Attention over one sequence, which every attention kernel's reference is built on."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hwgate.inside.values.references.registry import Paged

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


def cached(cache: Paged, blocks: Tensor, start: int, end: int) -> Tensor:
    """Tokens `start` to `end` of the sequence that has these blocks of a [block, place, ...] cache."""
    positions, block_size = torch.arange(start, end), cache.shape[1]
    if end > len(blocks) * block_size:
        raise NotImplementedError("a sequence that is longer than its block table")
    return cache.take(blocks.long()[positions // block_size], positions % block_size)

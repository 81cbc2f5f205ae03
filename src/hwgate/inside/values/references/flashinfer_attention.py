"""FlashInfer's attention: its own kernels take lists of pages, and TensorRT-LLM's take block tables."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hwgate.inside.values.references.attention import Scoring, attend, cached, first_seen
from hwgate.inside.values.references.formats import store
from hwgate.inside.values.references.registry import Paged, reference, refuse

CAUSAL, HEADS_FIRST = 1, 1
PAGES = ("paged_k_cache", "paged_v_cache", "paged_kv_indices")

Keys = Callable[[int, int], tuple[Tensor, ...]]
"""Gives the keys and values of a sequence, from its number and how many queries it has."""


def _run(q: Tensor, offsets: Tensor, keys: Keys, scoring: Scoring, lse: Tensor | None, width: int) -> Tensor:
    out = torch.zeros(*q.shape[:2], width)
    for number, (first, last) in enumerate(itertools.pairwise(offsets.tolist())):
        if last > first:
            key, value = keys(number, last - first)
            out[first:last], sums = attend(q[first:last], key, value, scoring)
            if lse is not None:
                lse[first:last] = sums / math.log(2)
    return out


def _listed(
    caches: tuple[Paged, Paged], offsets: Tensor, pages: Paged, last_lengths: Tensor, layout: int, left: int
) -> Keys:
    if caches[0].dtype == torch.uint8:
        raise NotImplementedError("an NVFP4 cache")

    def keys(number: int, queries: int) -> tuple[Tensor, ...]:
        own = pages.take(torch.arange(offsets[number], offsets[number + 1]))
        size = caches[0].shape[2 if layout == HEADS_FIRST else 1]
        length = (len(own) - 1) * size + int(last_lengths[number]) if len(own) else 0
        start = first_seen(length, queries, left)
        return tuple(cached(cache, own, start, length, layout == HEADS_FIRST) for cache in caches)

    return keys


def _right(mask_mode: int) -> int:
    refuse(custom_mask=mask_mode > CAUSAL)
    return 0 if mask_mode == CAUSAL else -1


@reference("flashinfer.paged_run", outputs=("o", "maybe_lse"), paged=PAGES)
def paged_run(
    q: Tensor,
    paged_k_cache: Paged,
    paged_v_cache: Paged,
    qo_indptr: Tensor,
    paged_kv_indptr: Tensor,
    paged_kv_indices: Paged,
    paged_kv_last_page_len: Tensor,
    o: Tensor,
    maybe_lse: Tensor | None,
    mask_mode: int,
    layout: int,
    window_left: int,
    logits_soft_cap: float,
    sm_scale: float,
    encoding: int,
    scale_q: Any = None,
    scale_k: Any = None,
    scale_v: Any = None,
    key_block_scales: Any = None,
) -> None:
    """It takes `sinks` too, but does not pass them to these kernels."""
    refuse(scale_q=scale_q, scale_k=scale_k, scale_v=scale_v, block_scales=key_block_scales)
    refuse(positional_encoding=encoding != 0)
    caches = (paged_k_cache, paged_v_cache)
    keys = _listed(caches, paged_kv_indptr, paged_kv_indices, paged_kv_last_page_len, layout, window_left)
    scoring = Scoring(sm_scale, window_left, _right(mask_mode), logits_soft_cap)
    store(o, _run(q, qo_indptr, keys, scoring, maybe_lse, o.shape[-1]))


@reference("flashinfer.paged_run_with_sinks", outputs=("o", "maybe_lse"), paged=PAGES)
def paged_run_with_sinks(
    q: Tensor,
    paged_k_cache: Paged,
    paged_v_cache: Paged,
    qo_indptr: Tensor,
    paged_kv_indptr: Tensor,
    paged_kv_indices: Paged,
    paged_kv_last_page_len: Tensor,
    o: Tensor,
    maybe_lse: Tensor | None,
    mask_mode: int,
    layout: int,
    window_left: int,
    args: list[Any],
) -> None:
    caches = (paged_k_cache, paged_v_cache)
    keys = _listed(caches, paged_kv_indptr, paged_kv_indices, paged_kv_last_page_len, layout, window_left)
    _, sinks, scale = args
    scoring = Scoring(scale, window_left, _right(mask_mode), sinks=sinks)
    store(o, _run(q, qo_indptr, keys, scoring, maybe_lse, o.shape[-1]))


@reference("flashinfer.decode_run", outputs=("o", "maybe_lse"), paged=PAGES)
def decode_run(
    q: Tensor,
    paged_k_cache: Paged,
    paged_v_cache: Paged,
    paged_kv_indptr: Tensor,
    paged_kv_indices: Paged,
    paged_kv_last_page_len: Tensor,
    o: Tensor,
    maybe_lse: Tensor | None,
    kv_layout_code: int,
    window_left: int,
    logits_soft_cap: float,
    sm_scale: float,
    encoding: int,
) -> None:
    refuse(positional_encoding=encoding != 0)
    pages = (paged_kv_indptr, paged_kv_indices, paged_kv_last_page_len)
    keys = _listed((paged_k_cache, paged_v_cache), *pages, kv_layout_code, window_left)
    scoring = Scoring(sm_scale, window_left, softcap=logits_soft_cap)
    store(o, _run(q, torch.arange(len(q) + 1), keys, scoring, maybe_lse, o.shape[-1]))


@reference("flashinfer.ragged_run", outputs=("o", "maybe_lse"))
def ragged_run(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    qo_indptr: Tensor,
    kv_indptr: Tensor,
    o: Tensor,
    maybe_lse: Tensor | None,
    mask_mode: int,
    layout: int,
    window_left: int,
    logits_soft_cap: float,
    sm_scale: float,
    encoding: int,
    scale_q: Any = None,
    scale_k: Any = None,
    scale_v: Any = None,
) -> None:
    refuse(scale_q=scale_q, scale_k=scale_k, scale_v=scale_v, nvfp4=k.dtype == torch.uint8)
    refuse(positional_encoding=encoding != 0)
    both = [part.transpose(0, 1) if layout == HEADS_FIRST else part for part in (k, v)]

    def keys(number: int, _: int) -> tuple[Tensor, ...]:
        return tuple(part[kv_indptr[number] : kv_indptr[number + 1]] for part in both)

    scoring = Scoring(sm_scale, window_left, _right(mask_mode), logits_soft_cap)
    store(o, _run(q, qo_indptr, keys, scoring, maybe_lse, o.shape[-1]))


@reference(
    *(f"flashinfer.{name}" for name in ("xqa_batch_decode", "trtllm_batch_decode", "trtllm_batch_context")),
    outputs=("out", "lse"),
    paged=("k_cache", "v_cache"),
)
def with_block_tables(
    query: Tensor,
    k_cache: Paged,
    v_cache: Paged,
    block_tables: Tensor,
    seq_lens: Tensor,
    bmm1_scale: float | Tensor,
    bmm2_scale: float | Tensor,
    window_left: int,
    out: Any,
    sinks: Tensor | None,
    kv_layout: str = "HND",
    q_len_per_req: int | None = 1,
    cum_seq_lens_q: Tensor | None = None,
    q_cu_seq_lens: Tensor | None = None,
    causal: bool = True,
    lse: Tensor | None = None,
    mask: Tensor | None = None,
    kv_cache_sf: Any = None,
    variable_window_token_starts: Tensor | None = None,
    skip_softmax_threshold_scale_factor: float | None = None,
) -> None:
    refuse(mask=mask, nvfp4_cache=kv_cache_sf, variable_windows=variable_window_token_starts)
    refuse(skipped_softmax=skip_softmax_threshold_scale_factor, separate_tables=block_tables.dim() != 2)
    if not isinstance(out, Tensor):
        raise NotImplementedError("an NVFP4 output, or one that the function allocates")

    def keys(number: int, queries: int) -> tuple[Tensor, ...]:
        length = int(seq_lens[number])
        span = (first_seen(length, queries, window_left), length, kv_layout == "HND")
        return tuple(cached(cache, block_tables[number], *span) for cache in (k_cache, v_cache))

    offsets = q_cu_seq_lens if cum_seq_lens_q is None else cum_seq_lens_q
    offsets = torch.arange(0, len(query) + 1, q_len_per_req) if offsets is None else offsets
    scoring = Scoring(float(bmm1_scale), window_left, 0 if causal else -1, sinks=sinks)
    store(out, _run(query, offsets, keys, scoring, lse, out.shape[-1]) * float(bmm2_scale))

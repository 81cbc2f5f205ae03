"""FlashAttention 2, 3 and 4, over sequences of different lengths."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from hwgate.inside.values.references.attention import Scoring, attend, cached, first_seen
from hwgate.inside.values.references.registry import Paged, reference, refuse


def sequences(
    k: Paged,
    v: Paged,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor | None,
    seqused_k: Tensor | None,
    table: Tensor | None,
    left: int,
) -> Iterator[tuple[int, slice, Tensor, Tensor]]:
    """For each sequence that has queries: its number, their rows, and the keys and values that they see."""
    for number, (first, last) in enumerate(itertools.pairwise(cu_seqlens_q.tolist())):
        if last <= first:
            continue
        if seqused_k is not None:
            length = int(seqused_k[number])
        elif cu_seqlens_k is not None:
            length = int(cu_seqlens_k[number + 1] - cu_seqlens_k[number])
        else:
            raise NotImplementedError("keys with no lengths")
        start = first_seen(length, last - first, left)
        if table is not None:
            key, value = (cached(cache, table[number], start, length) for cache in (k, v))
        elif cu_seqlens_k is not None:
            key, value = (cache.take(torch.arange(start, length) + cu_seqlens_k[number]) for cache in (k, v))
        else:
            raise NotImplementedError("keys with neither offsets nor a block table")
        yield number, slice(first, last), key, value


@reference("_vllm_fa2_C::varlen_fwd", outputs=("out",), paged=("k", "v", "cu_seqlens_k"))
def flash_attention_2(
    q: Tensor,
    k: Paged,
    v: Paged,
    out: Tensor | None,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Paged,
    seqused_k: Tensor | None,
    leftpad_k: Tensor | None,
    block_table: Tensor | None,
    alibi_slopes: Tensor | None,
    max_seqlen_q: int,
    max_seqlen_k: int,
    p_dropout: float,
    softmax_scale: float,
    is_causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
) -> list[Tensor]:
    refuse(leftpad_k=leftpad_k, dropout=p_dropout or None)
    if (cu_seqlens_q.diff() > max_seqlen_q).any():
        raise NotImplementedError("a sequence with more queries than max_seqlen_q, which sizes the grid")
    # With a block table, vLLM passes offsets that it has never written.
    offsets = cu_seqlens_k.take(torch.arange(len(cu_seqlens_q))) if block_table is None else None
    # The kernel drops a window that max_seqlen_k says no sequence can fill.
    left = -1 if window_size_left >= max_seqlen_k else window_size_left
    scoring = Scoring(softmax_scale, left, 0 if is_causal else window_size_right, softcap)
    out, lse = _results(q, v, out)
    for number, rows, key, value in sequences(k, v, cu_seqlens_q, offsets, seqused_k, block_table, left):
        if alibi_slopes is not None:
            scoring = replace(scoring, slopes=alibi_slopes.expand(len(cu_seqlens_q) - 1, -1)[number])
        out[rows], lse.T[rows] = attend(q[rows], key, value, scoring)
    # This version marks a query that saw no key with plus infinity.
    return [out, lse.masked_fill(lse == -math.inf, math.inf)]


@reference("_vllm_fa3_C::fwd", outputs=("out",), paged=("k", "v"))
def flash_attention_3(
    q: Tensor,
    k: Paged,
    v: Paged,
    k_new: Tensor | None,
    q_v: Tensor | None,
    out: Tensor | None,
    cu_seqlens_q: Tensor | None,
    cu_seqlens_k: Tensor | None,
    seqused_q: Tensor | None,
    seqused_k: Tensor | None,
    max_seqlen_k: int | None,
    page_table: Tensor | None,
    kv_batch_idx: Tensor | None,
    leftpad_k: Tensor | None,
    rotary_cos: Tensor | None,
    q_descale: Tensor | None,
    k_descale: Tensor | None,
    v_descale: Tensor | None,
    softmax_scale: float,
    is_causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    s_aux: Tensor | None = None,
    cp_world_size: int = 1,
    cp_rank: int = 0,
    cp_tot_seqused_k: Tensor | None = None,
) -> list[Tensor | None]:
    refuse(
        k_new=k_new, seqused_q=seqused_q, kv_batch_idx=kv_batch_idx, leftpad_k=leftpad_k, rotary=rotary_cos
    )
    if cu_seqlens_q is None:
        raise NotImplementedError("a batch of equal lengths")
    left = -1 if max_seqlen_k is not None and window_size_left >= max_seqlen_k - 1 else window_size_left
    scoring = Scoring(softmax_scale, left, 0 if is_causal else window_size_right, softcap, sinks=s_aux)
    out, lse = _results(q, v, out)
    for number, rows, key, value in sequences(k, v, cu_seqlens_q, cu_seqlens_k, seqused_k, page_table, left):
        query, distances = q[rows], None
        if q.element_size() == 1:
            query = _descaled(query, q_descale, number)
            key, value = _descaled(key, k_descale, number), _descaled(value, v_descale, number)
        if q_v is not None:
            query, key = torch.cat([query, q_v[rows]], -1), torch.cat([key, value], -1)
        if cp_world_size > 1 and cp_tot_seqused_k is not None:
            # Under context parallelism the ranks hold the keys in turn.
            refuse(window=left if left >= 0 else None)
            positions = torch.arange(len(key)) * cp_world_size + cp_rank
            distances = positions - (cp_tot_seqused_k[number] - len(query))
        out[rows], lse.T[rows] = attend(query, key, value, scoring, distances)
    # The last two are the accumulators of a split, which vLLM discards.
    return [out, lse, None, None]


@reference("flash_attention_4.forward", outputs=("out", "lse"), paged=("k", "v"))
def flash_attention_4(
    q: Tensor,
    k: Paged,
    v: Paged,
    cu_seqlens_q: Tensor | None,
    cu_seqlens_k: Tensor | None,
    seqused_q: Tensor | None,
    seqused_k: Tensor | None,
    page_table: Tensor | None,
    softmax_scale: float | None,
    causal: bool,
    softcap: float | None,
    window_size_left: int | None,
    window_size_right: int | None,
    learnable_sink: Tensor | None,
    out: Tensor | None,
    lse: Tensor | None,
    score_mod: object,
    mask_mod: object,
    block_sparse_tensors: object,
    qv: Tensor | None = None,
    dynamic_causal: Tensor | None = None,
    gather_kv_indices: Tensor | None = None,
    output_scale: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
) -> list[Tensor]:
    refuse(score_mod=score_mod, mask_mod=mask_mod, block_sparse_tensors=block_sparse_tensors, qv=qv)
    refuse(dynamic_causal=dynamic_causal, gather_kv_indices=gather_kv_indices, output_scale=output_scale)
    refuse(seqused_q=seqused_q, lse=lse)
    if cu_seqlens_q is None:
        raise NotImplementedError("a batch of equal lengths")
    left, right = (-1 if side is None else side for side in (window_size_left, window_size_right))
    scale = softmax_scale or q.shape[-1] ** -0.5
    scoring = Scoring(scale, left, 0 if causal else right, softcap or 0, sinks=learnable_sink)
    out, sums = _results(q, v, out)
    for number, rows, key, value in sequences(k, v, cu_seqlens_q, cu_seqlens_k, seqused_k, page_table, left):
        key, value = _descaled(key, k_descale, number), _descaled(value, v_descale, number)
        out[rows], sums.T[rows] = attend(_descaled(q[rows], q_descale, number), key, value, scoring)
    return [out, sums]


def _results(q: Tensor, v: Paged, out: Tensor | None) -> tuple[Tensor, Tensor]:
    """Room for the output, unless the caller gave it, and for the log-sum-exp."""
    if out is None:
        out = torch.zeros(
            *q.shape[:2], v.shape[-1], dtype=torch.bfloat16 if q.element_size() == 1 else q.dtype
        )
    return out, torch.zeros(q.shape[1], len(q))


def _descaled(heads: Tensor, descale: Tensor | None, sequence: int) -> Tensor:
    """`descale` is [sequence, key head]."""
    if descale is None:
        return heads.float()
    return heads.float() * descale[sequence].repeat_interleave(heads.shape[1] // descale.shape[1])[:, None]

"""The indexer of sparse attention, which scores every cached token and keeps the best for each query.

A block of its cache holds the FP8 keys of all its tokens, and then a float32 scale for each.
"""

import itertools
import math
from typing import Any

import torch
from torch import Tensor

from hwgate.inside.values.references.caches import slots
from hwgate.inside.values.references.formats import FP8, FP8_MAX, power_of_two_above, to_fp8
from hwgate.inside.values.references.registry import Paged, reference, refuse
from hwgate.inside.values.references.routing import best

SCALE_BYTES = 4


def _entries(cache: Paged, blocks: Tensor, places: Tensor) -> list[Tensor]:
    """Indices into the cache for the bytes of each token: its key's, and then its scale's."""
    size, width = cache.shape[1], cache.shape[-1]
    key = places[:, None] * (width - SCALE_BYTES) + torch.arange(width - SCALE_BYTES)
    scale = size * (width - SCALE_BYTES) + places[:, None] * SCALE_BYTES + torch.arange(SCALE_BYTES)
    offsets = torch.cat([key, scale], 1)
    head = [torch.tensor(0)] * (len(cache.shape) - 3)
    return [blocks[:, None], offsets // width, *head, offsets % width]


def _read(cache: Paged, blocks: Tensor, length: int) -> tuple[Tensor, Tensor]:
    positions, size = torch.arange(length), cache.shape[1]
    entries = cache.view(torch.uint8).take(*_entries(cache, blocks[positions // size], positions % size))
    return entries[:, :-SCALE_BYTES], entries[:, -SCALE_BYTES:]


@reference("_C_cache_ops::indexer_k_quant_and_cache", paged=("kv_cache",))
def indexer_k_quant_and_cache(
    k: Tensor, kv_cache: Paged, slot_mapping: Tensor, quant_block_size: int, kv_cache_dtype: str
) -> None:
    refuse(mx_scales=kv_cache_dtype == "mxfp8", several_scales=quant_block_size != k.shape[1])
    tokens, blocks, places = slots(slot_mapping[: len(k)], kv_cache.shape[1])
    scales = k[tokens].float().abs().amax(1, keepdim=True).clamp(min=1e-4) / FP8_MAX
    scales = power_of_two_above(scales) if kv_cache_dtype == "ue8m0" else scales
    entries = torch.cat([to_fp8(k[tokens] / scales).view(torch.uint8), scales.view(torch.uint8)], 1)
    kv_cache.view(torch.uint8).put(*_entries(kv_cache, blocks, places), value=entries)


@reference("_C_cache_ops::cp_gather_indexer_k_quant_cache", paged=("kv_cache", "dst_k", "dst_scale"))
def cp_gather_indexer_k_quant_cache(
    kv_cache: Paged, dst_k: Paged, dst_scale: Paged, block_table: Tensor, cu_seq_lens: Tensor
) -> None:
    offsets = cu_seq_lens[: len(block_table) + 1].clamp(max=dst_k.shape[0]).tolist()
    for blocks, (first, last) in zip(block_table, itertools.pairwise(offsets), strict=True):
        for to, part in zip((dst_k, dst_scale), _read(kv_cache, blocks, last - first), strict=True):
            to.view(torch.uint8).put(torch.arange(first, last), value=part)


def _logits(query: Tensor, keys: Tensor, scales: Tensor, weights: Tensor) -> Tensor:
    return weights.float() @ (query.float() @ keys.float().T).relu() * scales.flatten()


def _queries(q: Any) -> Tensor:
    values, scales = q if isinstance(q, list) else (q, None)
    refuse(mx_scales=scales)
    return values


@reference("deep_gemm.fp8_fp4_mqa_logits")
def mqa_logits(
    q: Any, kv: list[Tensor], weights: Tensor, starts: Tensor, ends: Tensor, max_seqlen_k: int
) -> Tensor:
    """Given `max_seqlen_k`, each row starts at its own first key."""
    queries, (keys, scales) = _queries(q), kv
    out = torch.full((len(queries), max_seqlen_k or len(keys)), -math.inf)
    for row, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        at = slice(end - start) if max_seqlen_k else slice(start, end)
        out[row, at] = _logits(queries[row], keys[start:end], scales[start:end], weights[row])
    return out


@reference("deep_gemm.fp8_fp4_paged_mqa_logits", paged=("kv_cache",))
def paged_mqa_logits(
    q: Any,
    kv_cache: Paged,
    weights: Tensor,
    lengths: Tensor,
    table: Tensor,
    longest: int,
    indices: Any = None,
) -> Tensor:
    refuse(indices=indices)
    queries = _queries(q)
    steps = queries.shape[1]
    out = torch.full((len(queries) * steps, longest), -math.inf)
    for row, length in enumerate(_row_lengths(lengths, steps).tolist()):
        keys, scales = _read(kv_cache, table[row // steps], length)
        scales = scales.contiguous().view(torch.float32)
        out[row, :length] = _logits(queries[row // steps, row % steps], keys.view(FP8), scales, weights[row])
    return out


def _row_lengths(lengths: Tensor, steps: int) -> Tensor:
    """One length for a sequence is that of its last speculative step."""
    each = lengths if lengths.dim() == 2 else lengths[:, None] - torch.arange(steps - 1, -1, -1)
    return each.flatten().clamp(min=0)


def _keep(indices: Tensor, logits: Paged, starts: Tensor, ends: Tensor) -> None:
    """Counts from each row's start. The kernels promise no order, and fill a short row with -1."""
    indices.fill_(-1)
    for row in range(min(len(indices), logits.shape[0])):
        columns = torch.arange(max(0, int(ends[row] - starts[row])))
        if len(columns) > indices.shape[1]:
            columns = best(logits.take(row, columns + starts[row]), indices.shape[1])
        indices[row, : len(columns)] = columns


@reference("_C::top_k_per_row_prefill", outputs=("indices",), paged=("logits",))
def top_k_per_row_prefill(logits: Paged, rowStarts: Tensor, rowEnds: Tensor, indices: Tensor) -> None:
    _keep(indices, logits, rowStarts, rowEnds)


@reference("_C::top_k_per_row_decode", outputs=("indices",), paged=("logits",))
def top_k_per_row_decode(logits: Paged, next_n: int, seq_lens: Tensor, indices: Tensor) -> None:
    ends = _row_lengths(seq_lens, next_n)
    _keep(indices, logits, torch.zeros_like(ends), ends)


@reference("_C::persistent_topk", "_C::cooperative_topk", outputs=("output",), paged=("logits",))
def persistent_topk(logits: Paged, lengths: Tensor, output: Tensor) -> None:
    _keep(output, logits, torch.zeros(lengths.numel(), dtype=torch.int32), lengths.flatten())

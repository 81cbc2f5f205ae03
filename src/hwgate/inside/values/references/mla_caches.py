"""The cache of multi-head latent attention, which has one entry for each token and no heads."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from hwgate.inside.values.references.attention import cached
from hwgate.inside.values.references.caches import encoded, slots
from hwgate.inside.values.references.formats import cache_format, scalar
from hwgate.inside.values.references.registry import Paged, reference
from hwgate.inside.values.references.rotary import rotate


@reference("_C_cache_ops::concat_and_cache_mla", paged=("kv_cache",))
def concat_and_cache_mla(
    kv_c: Tensor,
    k_pe: Tensor,
    kv_cache: Paged,
    slot_mapping: Tensor,
    kv_cache_dtype: str,
    scale: Tensor,
    skip_scale: bool = False,
) -> None:
    tokens, blocks, places = slots(slot_mapping, kv_cache.shape[1])
    entries = torch.cat([kv_c[tokens], k_pe[tokens].flatten(1)], 1)
    divisor = torch.ones(()) if skip_scale else scalar(scale)
    kv_cache.put(blocks, places, value=encoded(entries, kv_cache, kv_cache_dtype, divisor))


@reference(
    "_C_cache_ops::concat_and_cache_mla_rope_fused",
    updates=("q_pe", "k_pe"),
    paged=("kv_cache", "cos_sin_cache"),
)
def concat_and_cache_mla_rope_fused(
    positions: Tensor,
    q_pe: Tensor,
    k_pe: Tensor,
    kv_c: Tensor,
    cos_sin_cache: Paged,
    is_neox: bool,
    slot_mapping: Tensor,
    kv_cache: Paged,
    kv_cache_dtype: str,
    kv_cache_scale: Tensor,
) -> None:
    angles = cos_sin_cache.take(positions)
    rotate(q_pe, angles, is_neox)
    rotate(k_pe.view(len(k_pe), 1, -1), angles, is_neox)
    concat_and_cache_mla(kv_c, k_pe, kv_cache, slot_mapping, kv_cache_dtype, kv_cache_scale)


@reference("_C_cache_ops::concat_mla_q", outputs=("q_out",))
def concat_mla_q(ql_nope: Tensor, q_pe: Tensor, q_out: Tensor) -> None:
    q_out.copy_(torch.cat([ql_nope, q_pe], -1))


def _gathered(
    cache: Paged, table: Tensor, offsets: Tensor, starts: Tensor | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each sequence, the rows to fill and the entries for them."""
    for number, (first, last) in enumerate(itertools.pairwise(offsets.tolist())):
        start = 0 if starts is None else int(starts[number])
        if last > first:
            yield torch.arange(first, last), cached(cache, table[number], start, start + last - first)


@reference("_C_cache_ops::gather_and_maybe_dequant_cache", paged=("src_cache", "dst"))
def gather_and_maybe_dequant_cache(
    src_cache: Paged,
    dst: Paged,
    block_table: Tensor,
    cu_seq_lens: Tensor,
    num_tokens: int,
    kv_cache_dtype: str,
    scale: Tensor,
    seq_starts: Tensor | None,
) -> None:
    dtype = cache_format(kv_cache_dtype)
    for rows, entries in _gathered(src_cache, block_table, cu_seq_lens.clamp(max=num_tokens), seq_starts):
        values = entries.view(dtype).float() * scalar(scale) if dtype else entries.view(dst.dtype)
        dst.put(rows, value=values.to(dst.dtype).view(len(rows), *dst.shape[1:]))


@reference("_C_cache_ops::cp_gather_cache", paged=("src_cache", "dst"))
def cp_gather_cache(
    src_cache: Paged,
    dst: Paged,
    block_table: Tensor,
    cu_seq_lens: Tensor,
    batch_size: int,
    seq_starts: Tensor | None,
) -> None:
    for rows, entries in _gathered(src_cache, block_table, cu_seq_lens[: batch_size + 1], seq_starts):
        dst.put(rows, value=entries.view(dst.dtype).view(len(rows), *dst.shape[1:]))

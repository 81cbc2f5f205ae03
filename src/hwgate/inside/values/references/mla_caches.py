"""The cache of multi-head latent attention, which has one entry for each token and no heads."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from hwgate.inside.values.references.attention import cached
from hwgate.inside.values.references.caches import encoded, slots
from hwgate.inside.values.references.formats import (
    FP8,
    FP8_MAX,
    cache_format,
    power_of_two_above,
    scalar,
    to_fp8,
)
from hwgate.inside.values.references.registry import Paged, reference, refuse
from hwgate.inside.values.references.rotary import rotate

LATENT, TILE, ROTARY = 512, 128, 64
TILED_BYTES = (LATENT, 4 * LATENT // TILE, 2 * ROTARY)
"""An entry of an fp8_ds_mla cache: FP8 latents, a float32 scale for each tile, and bfloat16 rotary values."""


def _to_tiles(entries: Tensor) -> Tensor:
    refuse(no_rotary_part=entries.shape[1] != LATENT + ROTARY)
    tiles = entries[:, :LATENT].float().unflatten(1, (-1, TILE))
    scales = power_of_two_above((tiles.abs().amax(2) / FP8_MAX).clamp(min=1e-4))
    parts = (to_fp8(tiles / scales[..., None]).flatten(1), scales, entries[:, LATENT:])
    return torch.cat([part.view(torch.uint8) for part in parts], 1)


def from_tiles(entries: Tensor) -> Tensor:
    refuse(this_cache_format=entries.shape[-1] != sum(TILED_BYTES))
    latents, scales, rotary = entries.view(torch.uint8).split(TILED_BYTES, -1)
    values = latents.view(FP8).float() * scales.view(torch.float32).repeat_interleave(TILE, -1)
    return torch.cat([values, rotary.view(torch.bfloat16)], -1)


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
    if kv_cache_dtype == "fp8_ds_mla":
        kv_cache.view(torch.uint8).put(blocks, places, value=_to_tiles(entries))
        return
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


@reference("_C_cache_ops::cp_gather_and_upconvert_fp8_kv_cache", paged=("src_cache", "dst"))
def cp_gather_and_upconvert_fp8_kv_cache(
    src_cache: Paged,
    dst: Paged,
    block_table: Tensor,
    workspace_starts: Tensor,
    batch_size: int,
    seq_starts: Tensor | None = None,
    host_row_ids: Tensor | None = None,
) -> None:
    refuse(host_cache=host_row_ids)
    offsets = torch.tensor([*workspace_starts[:batch_size].tolist(), dst.shape[0]])
    for rows, entries in _gathered(src_cache, block_table, offsets, seq_starts):
        dst.put(rows, value=from_tiles(entries).to(dst.dtype))

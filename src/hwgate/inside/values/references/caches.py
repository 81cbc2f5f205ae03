"""Writes to the KV cache of ordinary attention."""

import torch
from torch import Tensor

from hwgate.inside.values.references.formats import cache_format, floats, scalar, to_fp8
from hwgate.inside.values.references.registry import Paged, reference


def slots(slot_mapping: Tensor, block_size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The tokens that are not padding, with the block and the place in it of each."""
    (tokens,) = (slot_mapping >= 0).nonzero(as_tuple=True)
    return tokens, slot_mapping[tokens] // block_size, slot_mapping[tokens] % block_size


def encoded(values: Tensor, cache: Paged, kv_cache_dtype: str, scale: Tensor) -> Tensor:
    """The bits that the kernel writes. It goes by the name of the type, and not by the cache's own type."""
    if dtype := cache_format(kv_cache_dtype):
        values = to_fp8(values.float() / scale, dtype)
    if values.element_size() != cache.dtype.itemsize:
        raise NotImplementedError(f"{values.dtype} written to a cache of {cache.dtype}")
    return values.view(cache.dtype)


@reference("_C_cache_ops::reshape_and_cache_flash", paged=("key_cache", "value_cache"))
def reshape_and_cache_flash(
    key: Tensor,
    value: Tensor,
    key_cache: Paged,
    value_cache: Paged,
    slot_mapping: Tensor,
    kv_cache_dtype: str,
    k_scale: Tensor,
    v_scale: Tensor,
) -> None:
    tokens, blocks, places = slots(slot_mapping, key_cache.shape[1])
    for new, cache, scale in ((key, key_cache, k_scale), (value, value_cache, v_scale)):
        if new.shape[1:] != cache.shape[2:]:
            raise NotImplementedError("a cache whose heads differ in shape from those written to it")
        per_head = floats(scale)[:, None] if cache_format(kv_cache_dtype) else scale
        cache.put(blocks, places, value=encoded(new[tokens], cache, kv_cache_dtype, per_head))


@reference("_C_cache_ops::reshape_and_cache", paged=("key_cache", "value_cache"))
def reshape_and_cache(
    key: Tensor,
    value: Tensor,
    key_cache: Paged,
    value_cache: Paged,
    slot_mapping: Tensor,
    kv_cache_dtype: str,
    k_scale: Tensor,
    v_scale: Tensor,
    interleaved_v: bool = False,
) -> None:
    """Keys are [block, head, dimension / x, place, x], and values [block, head, dimension, place]."""
    if interleaved_v:
        raise NotImplementedError("interleaved values")
    tokens, blocks, places = slots(slot_mapping, key_cache.shape[3])
    for new, cache, scale in ((key, key_cache, k_scale), (value, value_cache, v_scale)):
        heads, parts = torch.arange(cache.shape[1])[:, None], torch.arange(cache.shape[2])
        index = torch.broadcast_tensors(blocks[:, None, None], heads, parts, places[:, None, None])
        bits = encoded(new[tokens], cache, kv_cache_dtype, scalar(scale))
        cache.put(*(part.flatten() for part in index), value=bits.reshape(-1, *cache.shape[4:]))


@reference("_C_cache_ops::convert_fp8", outputs=("dst_cache",))
def convert_fp8(dst_cache: Tensor, src_cache: Tensor, scale: float, kv_cache_dtype: str) -> None:
    if not (dtype := cache_format(kv_cache_dtype)):
        raise NotImplementedError(f"a conversion to or from {kv_cache_dtype}")
    if src_cache.element_size() == 1:
        dst_cache.copy_(src_cache.view(dtype).float() * scale)
    else:
        dst_cache.view(dtype).copy_(to_fp8(src_cache.float() / scale, dtype))

"""Rotations: position embeddings, and the Hadamard transform that evens out values for a quantiser."""

import torch
from torch import Tensor

from hwgate.inside.values.references.norms import normalised
from hwgate.inside.values.references.registry import Paged, reference


def rotate(heads: Tensor, angles: Tensor, is_neox: bool, inverse: bool = False) -> None:
    """Turns the start of each of [token, head, dimension] in place. `angles` has cosines, then sines."""
    cos, sin = angles.float().unsqueeze(1).chunk(2, -1)
    sin = -sin if inverse else sin
    turned = heads[..., : angles.shape[-1]]
    first, second = turned.chunk(2, -1) if is_neox else (turned[..., 0::2], turned[..., 1::2])
    new_first, new_second = first * cos - second * sin, second * cos + first * sin
    first.copy_(new_first)
    second.copy_(new_second)


@reference("_C::rotary_embedding", updates=("query", "key"), paged=("cos_sin_cache",))
def rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Paged,
    is_neox: bool,
    rope_dim_offset: int = 0,
    inverse: bool = False,
) -> None:
    if not positions.numel():
        return
    angles = cos_sin_cache.take(positions.flatten())
    for tensor in (query, key):
        if tensor is not None:
            rotate(tensor.view(len(angles), -1, head_size)[..., rope_dim_offset:], angles, is_neox, inverse)


@reference("_C::rotary_embedding_out", outputs=("query_out", "key_out"), paged=("cos_sin_cache",))
def rotary_embedding_out(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    query_out: Tensor,
    key_out: Tensor | None,
    head_size: int,
    cos_sin_cache: Paged,
    is_neox: bool,
) -> None:
    query_out.copy_(query.view(query_out.shape))
    if key is not None and key_out is not None:
        key_out.copy_(key.view(key_out.shape))
    rotary_embedding(positions, query_out, key_out, head_size, cos_sin_cache, is_neox)


@reference("_C::fused_qk_norm_rope", updates=("qkv",), paged=("cos_sin_cache",))
def fused_qk_norm_rope(
    qkv: Tensor,
    num_heads_q: int,
    num_heads_k: int,
    head_dim: int,
    eps: float,
    q_weight: Tensor,
    k_weight: Tensor,
    cos_sin_cache: Paged,
    is_neox: bool,
    position_ids: Tensor,
) -> None:
    heads = qkv.unflatten(-1, (-1, head_dim))
    query, key = heads[:, :num_heads_q], heads[:, num_heads_q : num_heads_q + num_heads_k]
    angles = cos_sin_cache.take(position_ids)
    for part, weight in ((query, q_weight), (key, k_weight)):
        values = normalised(part, weight, eps)
        rotate(values, angles, is_neox)
        part.copy_(values)


@reference("_C::hadacore_transform", updates=("x",))
def hadacore_transform(x: Tensor, inplace: bool) -> Tensor:
    values, size = x.float(), x.shape[-1]
    for level in range(size.bit_length() - 1):
        first, second = values.reshape(-1, 2, 1 << level).unbind(1)
        values = torch.stack([first + second, first - second], 1)
    values = (values.view(x.shape) / size**0.5).to(x.dtype)
    # Any other number of elements is padded, and the operator then works in that copy.
    return x.copy_(values) if inplace and x.numel() % 256 == 0 else values

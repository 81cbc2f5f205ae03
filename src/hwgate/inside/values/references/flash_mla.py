"""FlashMLA: attention to latents, dense or over chosen tokens. A latent's first values are its value too."""

import torch
from torch import Tensor

from hwgate.inside.values.references.attention import Scoring, attend, cached
from hwgate.inside.values.references.formats import scalar
from hwgate.inside.values.references.mla_caches import from_tiles
from hwgate.inside.values.references.registry import Paged, reference, refuse


def _room(q: Tensor, width: int, out: Tensor | None) -> Tensor:
    dtype = torch.bfloat16 if q.element_size() == 1 else q.dtype
    return torch.zeros(*q.shape[:-1], width, dtype=dtype) if out is None else out


@reference(
    "_flashmla_C::dense_decode_fwd",
    "_flashmla_extension_C::fwd_kvcache_mla_fp8",
    outputs=("out_",),
    paged=("kcache",),
)
def dense_decode(
    q: Tensor,
    kcache: Paged,
    head_size_v: int,
    seqlens_k: Tensor,
    block_table: Tensor,
    softmax_scale: float,
    is_causal: bool,
    out_: Tensor | None = None,
    descale_q: Tensor | None = None,
    descale_k: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    q_scale, k_scale = (1.0 if scale is None else float(scalar(scale)) for scale in (descale_q, descale_k))
    out, lse = _room(q, head_size_v, out_), torch.zeros(q.shape[:3])
    scoring = Scoring(softmax_scale * q_scale, right=0 if is_causal else -1)
    for number, length in enumerate(seqlens_k.tolist()):
        latents = cached(kcache.view(q.dtype), block_table[number], 0, length).float() * k_scale
        out[number], lse[number] = attend(q[number], latents, latents[..., :head_size_v], scoring)
    return out, lse.transpose(1, 2)


def _chosen(indices: Tensor, length: Tensor | None, tokens: int) -> Tensor:
    indices = indices.flatten()[:length].long()
    return indices[(indices >= 0) & (indices < tokens)]


@reference("_flashmla_C::sparse_prefill_fwd", outputs=("out_",), paged=("kv",))
def sparse_prefill(
    q: Tensor,
    kv: Paged,
    indices: Tensor,
    sm_scale: float,
    d_v: int,
    attn_sink: Tensor | None,
    topk_length: Tensor | None,
    out_: Tensor | None,
) -> Tensor:
    """The largest logits and the log-sum-exp stay unknown, since releases differ in their base."""
    out, scoring = _room(q, d_v, out_), Scoring(sm_scale, sinks=attn_sink)
    for token in range(len(q)):
        latents = kv.take(
            _chosen(indices[token], None if topk_length is None else topk_length[token], kv.shape[0])
        )
        out[token] = attend(q[token, None], latents, latents[..., :d_v], scoring)[0]
    return out


@reference("_flashmla_C::sparse_decode_fwd", outputs=("out_",), paged=("kv",))
def sparse_decode(
    q: Tensor,
    kv: Paged,
    indices: Tensor,
    topk_length: Tensor | None,
    attn_sink: Tensor | None,
    extra_indices: Tensor | None,
    d_v: int,
    sm_scale: float,
    out_: Tensor | None,
) -> tuple[Tensor, Tensor | None]:
    refuse(second_cache=extra_indices)
    out, lse, scoring = _room(q, d_v, out_), torch.zeros(q.shape[:3]), Scoring(sm_scale, sinks=attn_sink)
    blocks, size = kv.shape[:2]
    for number in range(len(q)):
        for token in range(q.shape[1]):
            slots = _chosen(
                indices[number, token], None if topk_length is None else topk_length[number], blocks * size
            )
            latents = from_tiles(kv.take(slots // size, slots % size))
            out[number, token], lse[number, token] = attend(
                q[number, token, None], latents, latents[..., :d_v], scoring
            )
    # The kernel leaves the sinks out of its log-sum-exp.
    return out, lse.transpose(1, 2) if attn_sink is None else None

"""The prefill of gated delta networks, the linear attention of Qwen3-Next and its successors."""

import itertools

import torch
from torch import Tensor
from torch.nn.functional import silu, softplus

from hwgate.inside.values.references.registry import Paged, reference, refuse


def _unit(heads: Tensor) -> Tensor:
    return heads * (heads.square().sum(-1, keepdim=True) + 1e-6).rsqrt()


@reference("_C::gdn_prefill_conv", outputs=("q", "k", "v", "g", "beta"), paged=("conv_states",))
def gdn_prefill_conv(
    x: Tensor,
    weight: Tensor,
    conv_states: Paged,
    query_start_loc: Tensor,
    cache_indices: Tensor,
    has_initial_state: Tensor,
    a: Tensor,
    b: Tensor,
    A_log: Tensor,
    dt_bias: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    output_g_exp: bool,
    beta_scale: float,
    null_block_id: int,
) -> None:
    """A causal convolution, whose last inputs are kept as [slot, channel, token], and the gates."""
    channels, kept = torch.arange(len(weight)), torch.arange(weight.shape[1] - 1)[:, None]
    for number, (first, last) in enumerate(itertools.pairwise(query_start_loc.tolist())):
        slot = cache_indices[number].flatten()[0]
        if last <= first or slot == null_block_id >= 0:
            continue
        earlier = torch.zeros(len(kept), len(channels), dtype=x.dtype)
        if has_initial_state[number]:
            earlier = conv_states.take(slot, channels, kept)
        inputs = torch.cat([earlier, x[first:last]])
        conv_states.put(slot, channels, kept, value=inputs[-len(kept) :])
        heads = silu((inputs.float().unfold(0, weight.shape[1], 1) * weight).sum(-1)).unflatten(
            1, (-1, q.shape[2])
        )
        query, key, v[first:last] = heads.split([q.shape[1], k.shape[1], v.shape[1]], 1)
        q[first:last], k[first:last] = _unit(query), _unit(key)
    decay = -A_log.exp() * softplus(a.float() + dt_bias)
    g.copy_(decay.exp() if output_g_exp else decay)
    beta.copy_(beta_scale * b.float().sigmoid())


@reference(
    "flashinfer.chunk_gated_delta_rule", outputs=("output",), updates=("output_state", "state_checkpoints")
)
def chunk_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None,
    beta: Tensor | None,
    scale: float | None,
    initial_state: Tensor | None,
    cu_seqlens: Tensor,
    use_qk_l2norm_in_kernel: bool,
    output: Tensor | None,
    output_state: Tensor | None,
    state_checkpoints: Tensor | None = None,
    state_indices: Tensor | None = None,
    gate_domain: str = "linear",
    use_gate_in_kernel: bool = False,
    beta_is_logit: bool = False,
) -> tuple[Tensor, Tensor]:
    """A state is [head, value, key]."""
    refuse(checkpoints=state_checkpoints, pooled_states=state_indices, norm=use_qk_l2norm_in_kernel)
    refuse(raw_gates=gate_domain != "linear" or use_gate_in_kernel or beta_is_logit)
    heads = max(q.shape[1], v.shape[1])
    query, key, value = (part.float().repeat_interleave(heads // part.shape[1], 1) for part in (q, k, v))
    decay, strength = (torch.ones(len(q), heads) if gate is None else gate for gate in (g, beta))
    shape = (len(cu_seqlens) - 1, heads, v.shape[2], k.shape[2])
    states = torch.zeros(shape) if initial_state is None else initial_state.float().clone()
    out = torch.zeros_like(value)
    for state, span in zip(states, itertools.pairwise(cu_seqlens.tolist()), strict=True):
        for token in range(*span):
            state *= decay[token, :, None, None]
            error = value[token, :, :, None] - state @ key[token, :, :, None]
            state += strength[token, :, None, None] * error * key[token, :, None]
            out[token] = (state @ query[token, :, :, None])[..., 0]
    out *= scale or q.shape[2] ** -0.5
    return (out if output is None else output.copy_(out)), (
        states if output_state is None else output_state.copy_(states)
    )

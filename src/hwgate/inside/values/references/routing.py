"""The choice of experts for each token."""

import math

import torch
from torch import Tensor

from hwgate.inside.values.references.formats import floats
from hwgate.inside.values.references.registry import reference


def best(scores: Tensor, count: int) -> Tensor:
    """The kernels take the lowest index in a tie, which torch.topk does not promise."""
    return scores.argsort(dim=-1, descending=True, stable=True)[..., :count]


def _choose(
    weights: Tensor,
    experts: Tensor,
    places: Tensor,
    scores: Tensor,
    renormalize: bool,
    bias: Tensor | None,
    is_padding: Tensor | None,
) -> None:
    scores = scores.nan_to_num(0, 0, 0)
    tokens, count = weights.shape
    chosen = best(scores if bias is None else scores + floats(bias), count)
    weights.copy_(scores.gather(1, chosen))
    if renormalize:
        total = weights.sum(1, keepdim=True)
        weights /= torch.where(total > 0, total, 1)
    experts.copy_(chosen if is_padding is None else chosen.masked_fill(is_padding[:tokens, None], -1))
    places.copy_(torch.arange(tokens * count).view(count, tokens).T)


@reference("_moe_C::topk_softmax", outputs=("topk_weights", "topk_indices", "token_expert_indices"))
def topk_softmax(
    topk_weights: Tensor,
    topk_indices: Tensor,
    token_expert_indices: Tensor,
    gating_output: Tensor,
    renormalize: bool,
    bias: Tensor | None = None,
    is_padding: Tensor | None = None,
) -> None:
    scores = gating_output.float().softmax(-1)
    _choose(topk_weights, topk_indices, token_expert_indices, scores, renormalize, bias, is_padding)


@reference("_moe_C::topk_sigmoid", outputs=("topk_weights", "topk_indices", "token_expert_indices"))
def topk_sigmoid(
    topk_weights: Tensor,
    topk_indices: Tensor,
    token_expert_indices: Tensor,
    gating_output: Tensor,
    renormalize: bool,
    bias: Tensor | None = None,
    routed_scaling_factor: float = 1.0,
    is_padding: Tensor | None = None,
) -> None:
    scores = gating_output.float().sigmoid()
    _choose(topk_weights, topk_indices, token_expert_indices, scores, renormalize, bias, is_padding)
    topk_weights *= routed_scaling_factor


@reference("_moe_C::grouped_topk")
def grouped_topk(
    scores: Tensor,
    n_group: int,
    topk_group: int,
    topk: int,
    renormalize: bool,
    routed_scaling_factor: float,
    bias: Tensor,
    scoring_func: int,
    is_padding: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    if scoring_func not in (0, 1):
        raise NotImplementedError(f"scoring function {scoring_func}")
    scores = scores.float().sigmoid() if scoring_func else scores.float()
    groups = (scores + bias.float()).nan_to_num(-math.inf).unflatten(1, (n_group, -1))
    strengths = groups.topk(min(2, groups.shape[-1])).values.sum(-1)
    shut = torch.ones_like(strengths, dtype=torch.bool).scatter(1, best(strengths, topk_group), False)
    chosen = best(groups.masked_fill(shut[..., None], -math.inf).flatten(1), topk)
    weights = scores.gather(1, chosen)
    if renormalize:
        weights /= weights.sum(1, keepdim=True) + 1e-20
    if is_padding is not None:
        weights[is_padding[: len(scores)]], chosen[is_padding[: len(scores)]] = 0, -1
    return weights * routed_scaling_factor, chosen.int()

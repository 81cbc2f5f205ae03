"""Sorting tokens by expert, and adding up what the experts return."""

from collections.abc import Iterator

import torch
from torch import Tensor

from hwgate.inside.values.references.registry import reference

ALIGNED = ("sorted_token_ids", "experts_ids", "num_tokens_post_pad")


def _local(topk_ids: Tensor, expert_map: Tensor | None, experts: int | None = None) -> Tensor:
    """This rank's number for each chosen expert, or -1."""
    ids = topk_ids.int().long()
    if experts is not None:
        ids = ids.masked_fill(ids >= experts, -1)
    return ids if expert_map is None else torch.where(ids < 0, -1, expert_map[ids.clamp(min=0)].long())


def _align(
    members: Tensor, owners: Tensor, block_size: int, filler: int, rows: Tensor, blocks: Tensor, total: Tensor
) -> None:
    """Gives each expert whole blocks. `members` are sorted by `owners`, their experts."""
    counts = owners.bincount()
    sizes = (counts + block_size - 1) // block_size
    gaps = sizes * block_size - counts
    rows.fill_(filler)
    rows[torch.arange(len(members)) + (gaps.cumsum(0) - gaps)[owners]] = members.to(rows.dtype)
    blocks.fill_(-1)
    blocks[: int(sizes.sum())] = torch.arange(len(sizes)).repeat_interleave(sizes)
    total.fill_(int(sizes.sum()) * block_size)


def rows_by_expert(
    sorted_ids: Tensor, expert_ids: Tensor, total: Tensor, block_size: int, rows: int
) -> Iterator[tuple[int, Tensor]]:
    """Reads what `moe_align_block_size` wrote, in which a number from `rows` on is padding."""
    members = sorted_ids[: int(total)].long()
    owners = expert_ids.repeat_interleave(block_size)[: len(members)].masked_fill(members >= rows, -1)
    for expert in owners[owners >= 0].unique().tolist():
        yield expert, members[owners == expert]


@reference("_moe_C::moe_align_block_size", outputs=(*ALIGNED, "scatter_idx"))
def moe_align_block_size(
    topk_ids: Tensor,
    num_experts: int,
    block_size: int,
    sorted_token_ids: Tensor,
    experts_ids: Tensor,
    num_tokens_post_pad: Tensor,
    maybe_expert_map: Tensor | None = None,
    scatter_idx: Tensor | None = None,
) -> None:
    ids = _local(topk_ids.flatten(), maybe_expert_map, num_experts)
    owners, members = ids.sort(stable=True)
    here = owners >= 0
    _align(
        members[here], owners[here], block_size, len(ids), sorted_token_ids, experts_ids, num_tokens_post_pad
    )
    if scatter_idx is not None:
        scatter_idx.view(-1)[: len(ids)] = torch.where(ids >= 0, torch.arange(len(ids)), -1)


@reference("_moe_C::batched_moe_align_block_size", outputs=ALIGNED)
def batched_moe_align_block_size(
    max_tokens_per_batch: int,
    block_size: int,
    expert_num_tokens: Tensor,
    sorted_token_ids: Tensor,
    experts_ids: Tensor,
    num_tokens_post_pad: Tensor,
) -> None:
    used = torch.arange(max_tokens_per_batch) < expert_num_tokens[:, None]
    owners, places = used.nonzero(as_tuple=True)
    members = owners * max_tokens_per_batch + places
    _align(members, owners, block_size, used.numel(), sorted_token_ids, experts_ids, num_tokens_post_pad)


@reference("_moe_C::moe_sum", outputs=("output",))
def moe_sum(
    input: Tensor, output: Tensor, topk_ids: Tensor | None = None, expert_map: Tensor | None = None
) -> None:
    values = input.float()
    if topk_ids is not None:
        values = values.masked_fill(_local(topk_ids, expert_map)[..., None] < 0, 0)
    output.copy_(values.sum(1).view(output.shape))


@reference("_moe_C::shuffle_rows", outputs=("output_tensor",))
def shuffle_rows(input_tensor: Tensor, dst2src_map: Tensor, output_tensor: Tensor) -> None:
    output_tensor.view(torch.uint8).copy_(input_tensor.view(torch.uint8)[dst2src_map[: len(output_tensor)]])

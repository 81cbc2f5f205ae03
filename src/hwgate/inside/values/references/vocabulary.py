"""Operators on token ids and logits."""

import torch
from torch import Tensor

from hwgate.inside.values.references.registry import Paged, reference


@reference("_C::vocab_parallel_embedding", outputs=("out",), paged=("weight",))
def vocab_parallel_embedding(
    out: Tensor,
    input_ids: Tensor,
    weight: Paged,
    org_vocab_start_index: int,
    org_vocab_end_index: int,
    num_org_vocab_padding: int,
    added_vocab_start_index: int,
    added_vocab_end_index: int,
) -> None:
    ids = input_ids.flatten().long()
    original = (ids >= org_vocab_start_index) & (ids < org_vocab_end_index)
    added = (ids >= added_vocab_start_index) & (ids < added_vocab_end_index)
    first_added_row = org_vocab_end_index - org_vocab_start_index + num_org_vocab_padding
    rows = torch.where(original, ids - org_vocab_start_index, ids - added_vocab_start_index + first_added_row)
    here = original | added
    out.zero_()
    out.view(-1, out.shape[-1])[here] = weight.take(rows[here])


@reference("_C::apply_repetition_penalties_", updates=("logits",))
def apply_repetition_penalties(
    logits: Tensor, prompt_mask: Tensor, output_mask: Tensor, repetition_penalties: Tensor
) -> None:
    penalties = torch.where(prompt_mask | output_mask, repetition_penalties[:, None], 1)
    logits.copy_(torch.where(logits > 0, logits / penalties, logits * penalties))

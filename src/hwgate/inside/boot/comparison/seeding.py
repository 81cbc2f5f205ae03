"""Gives a model weights under which every part of it moves the logits, and none swamps the others."""

import re
from typing import Any

import torch
from torch import Tensor

from hwgate.inside.boot.comparison.formats.quantizing import in_half, seeded
from hwgate.inside.boot.comparison.routing import Routing

SCORE_SPREAD = 1.5
"""Of attention's scores. Much less averages the values away, and much more makes rounding chaotic."""
LAYER = re.compile(r"(?:^|\.)(?:layers|h|blocks)\.(\d+)\.")


def value_for(name: str, initial: Tensor, gain: float = 1.0) -> Tensor:
    """`initial` is what the model's own code put there, and `gain` the size of a norm's weights."""
    normal = torch.randn(initial.shape, generator=seeded(name))
    end = name.rpartition(".")[2]
    if end == "A_log":
        # A recurrent state that decays slowly reaches across chunks.
        return in_half(normal / 2 - 3)
    if end == "dt_bias":
        return in_half(normal / 2)
    if "bias" in end:
        return in_half(normal / (50 if "correction" in end else 10))
    if initial.ndim > 1:
        return in_half(normal / initial.shape[-1] ** 0.5)
    if end == "sinks":
        return in_half(normal + 2)
    weight = gain * (1 + (normal / 5).clamp(-0.5, 0.5))
    if not LAYER.search(name) and "embed" not in name and "per_layer" not in name:
        # With tied embeddings, a last norm of one sign would have each token predict itself.
        weight *= torch.randn(initial.shape, generator=seeded(f"{name} sign")).sign()
    # Some families add 1 to a norm's weight, and start it at 0.
    return in_half(weight if initial.any() else weight - 1)


def fill(model: Any, routing: Routing) -> None:
    # Branches that are normed to the size of the residual stream would each multiply its rounding errors.
    norms_branches = any("post_feedforward" in name for name, _ in model.named_parameters())
    for name, parameter in model.named_parameters():
        if parameter.is_floating_point():
            gain = 0.4 if norms_branches and ".post_" in name else 1
            parameter.copy_(routing.layer(name, value_for(name, parameter, gain)))
    for name, buffer in model.named_buffers():
        if name.endswith("correction_bias"):
            buffer.copy_(value_for(name, buffer))
    embedding = model.get_input_embeddings()
    embedding.weight.copy_(routing.embedding(embedding.weight))
    embedding.weight.copy_(in_half(embedding.weight / embedding(torch.arange(3, 99)).std()))


def sharpen(attention: Any, spread: float, adds_one: bool) -> None:
    """Scales the queries of a layer whose scores have this spread."""
    names = ("q_norm", "q_layernorm", "q_b_proj", "q_proj")
    owners = [(name, getattr(attention, name, None)) for name in names]
    name, owner = next((each for each in owners if getattr(each[1], "weight", None) is not None), ("", None))
    if owner is not None and spread > 0:
        one = float(adds_one and "norm" in name)
        owner.weight.copy_(in_half((owner.weight + one) * (SCORE_SPREAD / spread) - one))

"""Has each token of a seeded model choose its experts by a wide margin.

With random routers, rounding changes some tokens' experts, and that moves the logits as much as a fault does.
So each expert gets a direction of the residual stream. A token's embedding points along those of its experts,
the routers read these directions, and no layer writes to them.
"""

import re

import torch
from torch import Tensor

from hwgate.core import shapes
from hwgate.core.shapes import Config, size
from hwgate.inside.boot.comparison.formats.quantizing import in_half, seeded

MARGIN = 5.0
"""In units of an embedding's usual element."""
_ROUTER = re.compile(r"router|\bgate\b")
_WRITES = re.compile(r"\b(o_proj|out_proj|down_proj|output_linear|w2|w2_weight)(\.weight)?$")


class Routing:
    def __init__(self, config: Config) -> None:
        text = shapes.text_part(config)
        self.experts, self.hidden = size(text, shapes.EXPERTS), size(text, shapes.HIDDEN)
        self.chosen = size(text, shapes.TOP_K) or 1
        self.groups = size(text, shapes.EXPERT_GROUPS) or 1
        self.top_groups = min(size(text, shapes.TOP_GROUPS) or self.groups, self.groups)
        normal = torch.randn(self.hidden, self.experts, generator=seeded("experts"), device="cpu")
        self.directions = torch.linalg.qr(normal).Q.T

    def layer(self, name: str, weight: Tensor) -> Tensor:
        if not self.experts:
            return weight
        if _ROUTER.search(name) and weight.shape == self.directions.shape:
            return in_half(self.directions / 2)
        if _WRITES.search(name) and weight.ndim > 1:
            # Some families keep a matrix transposed, and a square one does not show it.
            weight = self._without(weight.mT).mT if weight.shape[-2] == self.hidden else weight
            return in_half(self._without(weight) if weight.shape[-1] == self.hidden else weight)
        return weight

    def embedding(self, weight: Tensor) -> Tensor:
        if not self.experts or weight.shape[-1] != self.hidden:
            return weight
        random, each = seeded("choices"), self.experts // self.groups
        amounts = torch.zeros(len(weight), self.experts)
        for row in amounts:
            groups = torch.randperm(self.groups, generator=random)[: self.top_groups]
            members = torch.stack([torch.randperm(each, generator=random) + group * each for group in groups])
            chosen = members.T.flatten()[: self.chosen]
            # Unequal amounts give the chosen experts unequal weights.
            row[chosen] = MARGIN * (1 + torch.rand(len(chosen), generator=random))
        return in_half(self._without(weight) + weight.std() * amounts @ self.directions)

    def _without(self, vectors: Tensor) -> Tensor:
        return vectors - vectors @ self.directions.T @ self.directions

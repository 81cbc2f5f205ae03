"""A tensor that is too large to copy, such as a KV cache, of which an operator touches a few parts."""

from dataclasses import dataclass
from typing import Any

import torch

from hwgate.inside.values.view import View


@dataclass
class Knowledge:
    """Whether all that one operator has read so far is known."""

    whole: bool = True


class Paged:
    def __init__(self, view: View, knowledge: Knowledge) -> None:
        self._view, self._knowledge = view, knowledge
        self.shape, self.dtype = torch.Size(view.shape), view.dtype
        self._strides = view.strides or torch.empty(view.shape, device="meta").stride()

    def stride(self) -> tuple[int, ...]:
        return tuple(self._strides)

    def view(self, dtype: Any) -> "Paged":
        like = torch.empty_strided(self.shape, self._strides, dtype=self.dtype, device="meta").view(dtype)
        return Paged(View(self._view.start, dtype, like.shape, like.stride()), self._knowledge)

    def take(self, *indices: Any) -> Any:
        """As `tensor[indices]`, with a tensor of integers for each of the leading dimensions."""
        part, offsets, shape = self._parts(indices)
        values, known = part.read(offsets)
        self._knowledge.whole &= known
        return values.contiguous().view(shape)

    def put(self, *indices: Any, value: Any) -> None:
        part, offsets, shape = self._parts(indices)
        part.write(value.expand(shape).reshape(len(offsets), *part.shape), self._knowledge.whole, offsets)

    def _parts(self, indices: tuple[Any, ...]) -> tuple[View, Any, tuple[int, ...]]:
        offsets = torch.zeros((), dtype=torch.int64)
        for given, size, stride in zip(indices, self.shape, self._strides, strict=False):
            index = torch.as_tensor(given).long()
            if index.numel() and not (-size <= index.min() and index.max() < size):
                raise IndexError(f"an index is out of bounds for a dimension of size {size}")
            offsets = offsets + index % max(size, 1) * (stride * self.dtype.itemsize)
        rest = len(indices)
        part = View(self._view.start, self.dtype, self.shape[rest:], self._strides[rest:])
        return part, offsets.reshape(-1).contiguous(), (*offsets.shape, *part.shape)

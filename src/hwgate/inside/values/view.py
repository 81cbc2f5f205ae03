"""Where a tensor's elements lie in device memory. Like a kernel, it does not keep the tensor alive."""

import math
import struct
from typing import Any, NamedTuple

import torch

from hwgate.inside.values.device import library

_pack_run = struct.Struct("3Q").pack


class View(NamedTuple):
    start: int
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """In elements. None if the tensor is contiguous."""

    @classmethod
    def of(cls, tensor: Any) -> "View":
        strides = None if tensor.is_contiguous() else tensor.stride()
        return cls(tensor.data_ptr(), tensor.dtype, tensor.shape, strides)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        return int(self.elements * self.dtype.itemsize)

    def has_known(self) -> bool:
        """False only if nothing in the memory that it spans is known."""
        return not self.elements or bool(library().hwgate_view_has_known(self._layout()[0]))

    def read(self, offsets: Any = None) -> tuple[Any, bool]:
        """A host copy, and whether all of it is known. With offsets in bytes, one copy for each, stacked."""
        packed, host, laid_out = self._staging(offsets)
        return laid_out, self._move(packed, offsets, host, writes=False, known=True)

    def write(self, value: Any, known: bool, offsets: Any = None) -> None:
        if offsets is None and self.strides is None:
            packed, host = self._layout()[0], value.to(self.dtype).resolve_conj().resolve_neg().contiguous()
        else:
            packed, host, laid_out = self._staging(offsets)
            laid_out.copy_(value)
        self._move(packed, offsets, host, writes=True, known=known)

    def fill(self, pattern: int, known: bool, stream: int | None = None) -> None:
        """Gives every element these bits, in the stream's order, or at once if no stream is named."""
        self._change(pattern, min(self.dtype.itemsize, 8), known, stream)

    def forget(self, stream: int | None = None) -> None:
        """The elements stay, as a guess."""
        self._change(0, 0, False, stream)

    def _change(self, pattern: int, width: int, known: bool, stream: int | None) -> None:
        if self.elements:
            library().hwgate_view_fill(self._layout()[0], pattern, width, known, stream, stream is None)

    def _move(self, packed: bytes, offsets: Any, host: Any, *, writes: bool, known: bool) -> bool:
        if not host.numel():
            return True
        at, count = (None, 1) if offsets is None else (offsets.data_ptr(), offsets.numel())
        return bool(library().hwgate_view_move(packed, at, count, host.data_ptr(), writes, known))

    def _staging(self, offsets: Any) -> tuple[bytes, Any, Any]:
        """Host memory for the elements in the order that they have on the device, flat and in shape."""
        packed, order = self._layout()
        count = () if offsets is None else (offsets.numel(),)
        if self.strides is None or not self.elements:
            host = torch.empty((*count, *self.shape), dtype=self.dtype, device="cpu")
            return packed, host, host
        strides, size = [0] * len(self.shape), 1
        for axis in order:
            strides[axis], size = size, size * self.shape[axis]
        host = torch.empty((*count, size), dtype=self.dtype, device="cpu")
        return packed, host, host.as_strided((*count, *self.shape), [size] * len(count) + strides)

    def _layout(self) -> tuple[bytes, list[int]]:
        """The `struct view` of views.c, and the axes that take room, from the innermost."""
        shape, strides, item = self.shape, self.strides, self.dtype.itemsize
        if strides is None:
            return _pack_run(self.start, self.size, 0), []
        order = [axis for axis in range(len(shape)) if shape[axis] > 1 and strides[axis]]
        order.sort(key=strides.__getitem__)
        run = item
        outer: list[int] = []
        for axis in order:
            if not outer and strides[axis] * item == run:
                run *= shape[axis]
            else:
                outer[:0] = shape[axis], strides[axis] * item
        return struct.pack(f"{3 + len(outer)}Q", self.start, run, len(outer) // 2, *outer), order


def is_known(tensor: Any) -> bool:
    """Whether every element holds what a GPU would. Asking does not count as reading it."""
    torch.cuda.synchronize(tensor.device)
    return View.of(tensor).read()[1]

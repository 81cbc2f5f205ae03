"""Works out one call of an operator on host copies, and puts the results in device memory."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from hwgate.inside.values import device
from hwgate.inside.values.paged import Knowledge, Paged
from hwgate.inside.values.view import View

# What steers an engine is lengths, indices and tables, which are integers, and scales, which are few.
STEERING_INTEGERS = 1 << 18
STEERING_FLOATS = 1 << 12
STEERING_LISTS = 1 << 22
"""Flat integers have an entry for each token of a step, and the longest steps are where offsets overflow."""
MOST_BYTES = 1 << 30
"""Of one call's tensors together. The host needs up to three times as much while it computes."""


@dataclass(frozen=True)
class Method:
    """How an operator's values are worked out. The collections hold names of its arguments."""

    name: str
    function: Callable[..., Any] | None
    takes: Collection[str]
    outputs: Collection[str] = ()
    """Overwritten whole, so that what they held is no input."""
    updates: Collection[str] = ()
    paged: Collection[str] = ()
    stands_in: bool = False
    asserts: bool = False
    """The kernel asserts of its inputs what the function raises an error about."""
    guess: int | None = None
    """The bits of each unknown result, where a computed guess would stop the program."""
    invents: bool = False
    """The results are only guesses, whatever the inputs."""


def leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple) or (isinstance(value, tuple) and not isinstance(value, View)):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def described(value: Any) -> Any:
    """An argument as it is at the launch: later changes on the host do not reach a kernel."""
    if isinstance(value, torch.Tensor):
        return View.of(value) if value.is_cuda else value.clone() if value.numel() < 1 << 20 else value
    if type(value) in (list, tuple):
        return [described(item) for item in value]
    return torch.device("cpu") if isinstance(value, torch.device) else value


def views(value: Any) -> list[View]:
    return [leaf for leaf in leaves(value) if type(leaf) is View]


def affordable(copied: Collection[View]) -> bool:
    if device.computes_everything():
        size = sum(view.size for view in copied)
        return size <= MOST_BYTES and (size < 1 << 20 or _has_room(size))
    floats = sum(view.elements for view in copied if view.dtype.is_floating_point)
    most = STEERING_LISTS if all(map(_is_list, copied)) else STEERING_INTEGERS
    return floats <= STEERING_FLOATS and sum(view.elements for view in copied) <= most


def _is_list(view: View) -> bool:
    """Flat bytes are a cache or packed weights."""
    return len(view.shape) <= 1 and view.dtype in (torch.int32, torch.int64, torch.bool)


def _has_room(size: int) -> bool:
    allows = device.library().hwgate_budget_allows
    if not allows(size) and not torch.cuda.is_current_stream_capturing():
        _clear_free_blocks()
    return bool(allows(size))


def _clear_free_blocks() -> None:
    """Torch keeps freed memory, with contents that count against the budget. Graphs still use theirs."""
    for segment in torch.cuda.memory_snapshot():
        start = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "inactive" and not any(segment["segment_pool_id"]):
                View(start, torch.uint8, (block["size"],), None).fill(0, True, segment["stream"])
            start += block["size"]


def fetched(value: Any, knowledge: Knowledge) -> Any:
    if type(value) is View:
        copy, known = value.read()
        knowledge.whole &= known
        return copy
    return [fetched(item, knowledge) for item in value] if type(value) is list else value


@functools.lru_cache(maxsize=256, typed=True)
def bits(dtype: Any, number: Any, _sign: str = "") -> int:
    """`_sign` tells -0.0 from 0.0, which are equal as keys."""
    element = torch.empty(1, dtype=dtype, device="cpu").fill_(number)
    return int.from_bytes(bytes(element.view(torch.uint8).tolist()), "little")


class Task:
    def __init__(self, method: Method, arguments: Mapping[str, Any], returned: Any) -> None:
        self.method = method
        self.arguments = {name: described(value) for name, value in arguments.items()}
        self.outputs, self.updates = self._named(method.outputs), self._named(method.updates)
        given = {view.start for view in (*self.outputs, *self.updates)}
        results = (View.of(it) if getattr(it, "is_cuda", False) else None for it in leaves(returned))
        self.returned = [None if view and view.start in given else view for view in results]
        self.outputs += filter(None, self.returned)

    def _named(self, names: Collection[str]) -> list[View]:
        return views([self.arguments.get(name) for name in names])

    def submit(self, stream: int) -> None:
        method = self.method
        copied = self._named([name for name in method.takes if name not in method.paged])
        if method.function and affordable([*copied, *filter(None, self.returned)]):
            device.in_turn(stream, self.run)
        else:
            self._give_up("too large to compute" if method.function else "no reference", stream)

    def run(self) -> None:
        knowledge, method = Knowledge(), self.method
        with torch._C.DisableTorchFunction(), torch.inference_mode():
            try:
                self._compute(knowledge)
            except NotImplementedError as error:
                self._give_up(str(error))
            except Exception as error:
                if method.asserts and knowledge.whole and isinstance(error, IndexError | RuntimeError):
                    device.library().hwgate_assert_fails(method.name.encode(), str(error).encode())
                self._give_up(f"{type(error).__name__}: {error}" if knowledge.whole else "")

    def _compute(self, knowledge: Knowledge) -> None:
        method = self.method
        assert method.function
        inputs = self._named([name for name in method.takes if name not in method.outputs])
        costly = method.stands_in or any(view.elements > STEERING_INTEGERS for view in inputs)
        if costly and not all(view.has_known() for view in inputs):
            self._give_up("")
            return
        hosted = {name: self._hosted(name, knowledge) for name in method.takes if name in self.arguments}
        results = list(leaves(method.function(**hosted)))
        if method.guess is not None and not knowledge.whole:
            self._give_up("")
            return
        self._store(hosted, results, knowledge.whole and not method.invents)
        if device.computes_everything():
            device.record("stood_in" if method.stands_in else "computed", method.name)

    def _store(self, hosted: Mapping[str, Any], results: list[Any], known: bool) -> None:
        method = self.method
        for index, view in enumerate(self.returned):
            if view:
                self._put(view, results[index] if index < len(results) else None, known)
        for name in (*method.outputs, *method.updates):
            places, copies = leaves(self.arguments.get(name)), leaves(hosted.get(name))
            if name not in hosted or (name in method.paged and not known):
                for view in views(self.arguments.get(name)):
                    view.forget()
            elif name not in method.paged:
                for view, copy in zip(places, copies, strict=True):
                    if type(view) is View:
                        self._put(view, copy, known)

    def _hosted(self, name: str, knowledge: Knowledge) -> Any:
        value = self.arguments[name]
        if type(value) is View and name in self.method.paged:
            return Paged(value, knowledge)
        if type(value) is View and name in self.method.outputs:
            return torch.zeros(value.shape, dtype=value.dtype, device="cpu")
        copy = fetched(value, knowledge)
        return copy.contiguous() if self.method.stands_in and type(value) is View else copy

    def _put(self, view: View, value: Any, known: bool) -> None:
        if isinstance(value, torch.Tensor) and value.numel() == view.elements:
            view.write(value.reshape(view.shape), known)
        else:
            view.fill(0, False)

    def _give_up(self, why: str, stream: int | None = None) -> None:
        """With no reason, the inputs were unknown already."""
        for view in self.outputs:
            # One number on its own is often a scale, which programs divide by or assert to be positive.
            scale = view.elements == 1 and view.dtype.is_floating_point and view.dtype.itemsize > 1
            view.fill(self.method.guess or (bits(view.dtype, 1) if scale else 0), False, stream)
        for view in self.updates:
            view.forget(stream)
        if why and device.computes_everything():
            device.record("uncomputed", self.method.name, why.partition("\n")[0][:200])

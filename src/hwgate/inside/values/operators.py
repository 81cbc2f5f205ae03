"""Launches an operator, so that the emulator checks its kernels, and then sees to its values."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch

from hwgate.inside.values.device import library
from hwgate.inside.values.task import Method, Task, leaves

Launch = Callable[[], Any]


def current_stream() -> int:
    return int(torch._C._cuda_getCurrentRawStream(-1))


def note_buffer(tensor: Any, *, fresh: bool) -> None:
    """A storage that cannot be resized is not the allocator's, but a window on some other memory."""
    storage = tensor.untyped_storage()
    if storage.resizable():
        library().hwgate_buffer(storage.data_ptr(), storage.nbytes(), fresh, current_stream())


def claim(launch: Launch) -> tuple[Any, bool]:
    """The launch's result, and whether any of its work is left to do. A view or an upload leaves none."""
    emulator = library()
    emulator.hwgate_claim()
    try:
        result = launch()
    finally:
        withheld = emulator.hwgate_unclaim()
    for leaf in leaves(result):
        if getattr(leaf, "is_cuda", False):
            note_buffer(leaf, fresh=False)
    return result, bool(withheld)


def perform(method: Method, launch: Launch, arguments: Mapping[str, Any]) -> Any:
    result, undone = claim(launch)
    if undone:
        Task(method, arguments, result).submit(current_stream())
    return result


@functools.cache
def method_of(name: str, reference: Any, given: Collection[str], mutable: Collection[str] = ()) -> Method:
    """`given` are the operator's arguments, and `mutable` those that its schema says it may write."""
    wanted = inspect.signature(reference.function).parameters
    lacking = [each.name for each in wanted.values() if each.default is each.empty and each.name not in given]
    if lacking:
        return Method(name, None, (), updates=(*mutable, *reference.outputs, *reference.updates))
    takes = tuple(each for each in wanted if each in given)
    # Schemas mark more than is written, so the reference decides on whatever it copies.
    others = [each for each in mutable if each not in takes or each in reference.paged]
    updates = tuple(dict.fromkeys([*reference.updates, *others]))
    return Method(
        name, reference.function, takes, reference.outputs, updates, reference.paged, stands_in=True
    )


def stand_in(name: str, reference: Any, launch: Launch, arguments: Mapping[str, Any]) -> Any:
    """For a function that launches kernels and is not one of torch's operators."""
    if library().hwgate_claimed() or torch.compiler.is_compiling():
        return launch()
    result, undone = claim(launch)
    if undone:
        with torch._C.DisableTorchFunction():
            Task(method_of(name, reference, tuple(arguments)), arguments, result).submit(current_stream())
    return result

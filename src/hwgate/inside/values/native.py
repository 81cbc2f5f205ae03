"""vLLM's compiled operators. A reference stands in for each, or its results are unknown."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from hwgate.inside.values import device, operators, references, schemas
from hwgate.inside.values.task import Method


def wanted(name: str, schema: Any) -> bool:
    """Not what is written in Python or calls NCCL: the work beneath it is followed instead."""
    space, _, operator = name.partition("::")
    if references.find(schema.name):
        return True
    if f"{space}/{operator}/CUDA" in torch.library._impls:
        return False
    of_engine = space.startswith("_") and not space.startswith("_c10d")
    writes = schemas.mutable(schema) or schemas.returns_tensors(schema)
    return bool(of_engine and writes and torch._C._dispatch_has_kernel_for_dispatch_key(name, "CUDA"))


def handler(_: str, schema: Any) -> schemas.Handler:
    bind, mutable = schemas.binder(schema, defaults=True), schemas.mutable(schema)
    if reference := references.find(schema.name):
        method = wary = operators.method_of(schema.name, reference, schemas.names(schema), mutable)
    else:
        method = Method(schema.name, None, (), updates=mutable)
        # Some schemas leave out an argument that is written. Where values decide a verdict, none is trusted.
        wary = Method(schema.name, None, (), updates=schemas.names(schema))

    def handle(real: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        chosen = wary if device.computes_everything() else method
        result = operators.perform(chosen, lambda: real(*arguments, **options), bind(arguments, options))
        if type(result) is list and str(schema.returns[0].type) == "List[Tensor]":
            # C++ may leave a tensor in a list undefined, but the dispatcher does not take None back.
            return [torch.empty(0) if each is None else each for each in result]
        return result

    return handle

"""Runs one of torch's operators on the CPU, also where the CPU's kernel lacks a type or is missing."""

from collections.abc import Callable
from typing import Any

import torch

from hwgate.inside.values import gpu_only, schemas

# A GPU adds these up in float32 too, and most CPUs multiply 16-bit floats very slowly.
_PRODUCTS = {
    "aten::mm",
    "aten::bmm",
    "aten::addmm",
    "aten::addmm_",
    "aten::baddbmm",
    "aten::addmv",
    "aten::dot",
}


def stands_in(operator: Any) -> bool:
    return operator._schema.name in gpu_only.REFERENCES


def function_for(operator: Any) -> Callable[..., Any]:
    name = operator._schema.name
    written = schemas.mutable(operator._schema)

    def widened(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        wide = {key: _widen(value) for key, value in arguments.items()}
        result = function(**wide)
        for key in written:
            if wide[key] is not arguments[key]:
                arguments[key].copy_(wide[key])
        return result

    def product(out_dtype: Any = None, **arguments: Any) -> Any:
        same = getattr(operator.overloadpacket, "out" if written else "default") if out_dtype else operator
        return widened(same, arguments)

    def plain(**arguments: Any) -> Any:
        if arguments.get("half_to_float"):
            return widened(operator, arguments | {"half_to_float": False})
        try:
            return operator(**arguments)
        except NotImplementedError:
            return widened(operator, arguments)

    def referred(out: Any = None, **arguments: Any) -> Any:
        result = gpu_only.REFERENCES[name](**arguments)
        return result if out is None else out.copy_(result)

    return referred if stands_in(operator) else product if name in _PRODUCTS else plain


def _widen(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.is_floating_point() and value.element_size() < 4:
        return value.float()
    return [_widen(item) for item in value] if type(value) is list else value

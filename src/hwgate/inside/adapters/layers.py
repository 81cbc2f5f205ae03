"""Reads from a built model which backend or kernel each of its layers holds."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any

from hwgate.core.shapes import TOWER

LINEAR_KERNELS = re.compile(r"\.kernels\.linear|\.quantization\.kernels\.")
"""The names of the modules that hold them."""


def selections(model: Any) -> dict[str, list[str]]:
    found: dict[str, dict[str, None]] = {}
    for layer in model.modules():
        if choice := _choice(layer):
            found.setdefault(choice[0], {})[choice[1]] = None
    return {role: list(names) for role, names in found.items()}


def is_quantized(model: Any) -> bool:
    return any(_quantizes(_method(layer)) for layer in model.modules())


def quantized_kernels(model: Any) -> list[str]:
    chosen = (_choice(layer) for layer in model.modules() if _quantizes(_method(layer)))
    return sorted({choice[1] for choice in chosen if choice and choice[0] != "attention"})


def quantized_projections(model: Any) -> dict[str, bool]:
    """Whether each is quantized, by its `projection_key`."""
    return {
        key: _quantizes(method)
        for key, layer in _projections(model)
        if (method := _method(layer)) and not hasattr(type(layer), "get_attn_backend")
    }


def quantized_otherwise(written: dict[str, bool], built: dict[str, bool]) -> list[str]:
    """The layers that a checkpoint quantizes and the engine does not, or the reverse."""
    keys = {name: key for name in written if (key := projection_key(name))}
    # The engine may have another name for the block that holds a projection.
    renamed = {_ends(key): each for key, each in built.items() if key not in keys.values()}
    return [
        name
        for name, key in keys.items()
        if built.get(key, renamed.get(_ends(key), written[name])) != written[name]
    ]


def _ends(key: str) -> tuple[str, ...]:
    parts = key.split(".")
    return *parts[:2], parts[-1]


def adaptable_projections(model: Any) -> list[str]:
    """Those that take a LoRA adapter, which vLLM wraps around the layer."""
    return [key for key, layer in _projections(model) if "base_layer" in layer._modules]


def _projections(model: Any) -> Iterator[tuple[str, Any]]:
    """A fused layer comes once for each of its parts."""
    fused = {"qkv_proj": ["q_proj", "k_proj", "v_proj"], "gate_up_proj": ["gate_proj", "up_proj"]}
    fused |= getattr(model, "packed_modules_mapping", {})
    for name, layer in model.named_modules():
        owner, dot, last = name.rpartition(".")
        keys = (projection_key(owner + dot + part) for part in fused.get(last, [last]))
        yield from ((key, layer) for key in keys if key)


def projection_key(name: str) -> str | None:
    """The same for a language model's layer in the engine and in a checkpoint. All experts share one."""
    found = re.search(r"layers\..*?\.experts\b|layers\..*|lm_head$", name)
    return found[0] if found and not TOWER.search(name) else None


def _quantizes(method: Any) -> bool:
    return bool(method) and "Unquantized" not in type(method).__name__


def backend_name(backend: Any) -> str:
    try:
        return str(backend.get_name())
    except NotImplementedError:
        return str(backend.__name__)


def _method(layer: Any) -> Any:
    method = vars(layer).get("quant_method") or layer._modules.get("quant_method")
    return getattr(method, "old_quant_method", method)


def _choice(layer: Any) -> tuple[str, str] | None:
    if hasattr(type(layer), "get_attn_backend"):
        return "attention", backend_name(layer.get_attn_backend())
    method = _method(layer)
    if _derives(method, "FusedMoEMethodBase"):
        return "moe", _experts(method)
    if _derives(method, "LinearMethodBase") and "Unquantized" not in type(method).__name__:
        # compressed-tensors keeps the kernel in the layer's scheme.
        holder = getattr(layer, "scheme", None) or method
        kernels = (v for v in vars(holder).values() if LINEAR_KERNELS.search(type(v).__module__))
        return "linear", type(next(kernels, holder)).__name__
    return None


def _experts(method: Any) -> str:
    if isinstance(experts := getattr(method, "experts_cls", None), type):
        return experts.__name__
    backends = (v for name, v in vars(method).items() if name.endswith("backend") and isinstance(v, Enum))
    return next((backend.name for backend in backends), type(method).__name__)


def _derives(value: object, name: str) -> bool:
    return any(base.__name__ == name for base in type(value).__mro__)

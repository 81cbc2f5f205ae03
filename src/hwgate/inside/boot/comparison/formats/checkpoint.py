"""Turns a model's plain tensors into a checkpoint in its own format, and says what that one stands for."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load, save_file
from torch import Tensor

from hwgate.core import shapes
from hwgate.core.shapes import Config
from hwgate.inside.boot.comparison.formats import layouts
from hwgate.inside.boot.comparison.formats.grids import FP8, STATIC_RANGE, Grid
from hwgate.inside.boot.comparison.formats.layouts import Tensors
from hwgate.inside.boot.comparison.formats.quantizing import in_half, quantize, seeded
from hwgate.inside.boot.comparison.formats.schemes import Format

FILE = "model.safetensors"
_FUSED_EXPERTS = re.compile(r"(.*\.experts)\.(gate_up_proj|down_proj)")
# These families keep an expert as [inputs, outputs].
_TRANSPOSED = ("gpt_oss", "llama4")


@dataclass
class Checkpoint:
    stored: Tensors = field(default_factory=dict)
    restored: Tensors = field(default_factory=dict)
    """In float32, under the plain names."""
    quantized: dict[str, bool] = field(default_factory=dict)
    """Of each layer with a matrix."""
    activations: Grid | None = None
    """The coarsest rounding of a quantized layer's input."""


def encode(plain: Tensors, declared: Format | None, config: Config, dtype: torch.dtype) -> Checkpoint:
    made = Checkpoint()
    transposed = shapes.family(shapes.text_part(config)).startswith(_TRANSPOSED)
    for name, tensor in plain.items():
        restored = None
        if declared and tensor.ndim == 2 and name.endswith(".weight"):
            restored = _add_matrix(made, name.removesuffix(".weight"), tensor, declared)
        elif declared and tensor.ndim == 3 and _FUSED_EXPERTS.fullmatch(name) and declared.scheme_of(name):
            restored = _add_experts(made, name, tensor.mT if transposed else tensor, declared)
            restored = restored.mT if transposed and restored is not None else restored
        if restored is None:
            made.stored[name] = tensor.to(dtype) if tensor.is_floating_point() else tensor
        made.restored[name] = tensor if restored is None else restored.contiguous()
    made.stored = {name: tensor.contiguous() for name, tensor in made.stored.items()}
    return made


def cache_scales(plain: Tensors, declared: Format, config: Config) -> Tensors:
    """For an FP8 cache. Each differs from the others by much, so that one in another's place shows."""
    heads = shapes.size(shapes.text_part(config), shapes.KV_HEADS)
    shape = (heads, 1, 1) if declared.cache_scales == "attn_head" else ()
    found = {}
    for name in plain:
        if not (attention := re.fullmatch(r"(.*\.self_attn)\.q_proj\.weight", name)):
            continue
        if shapes.TOWER.search(name) or f"{attention[1]}.kv_b_proj.weight" in plain:
            continue
        for part, factor in (("k", 1), ("v", 2.5), ("q", 1.6)):
            wider = factor * (1 + torch.rand(shape, generator=seeded(name + part)) / 4)
            scale = in_half(wider * STATIC_RANGE / FP8.largest)
            if declared.method == "modelopt" and part != "q":
                found[f"{attention[1]}.{part}_proj.{part}_scale"] = scale
            elif declared.method == "fp8":
                found[f"{attention[1]}.{part}_scale"] = scale
            elif declared.method == "compressed-tensors" and part != "q":
                found[f"{attention[1]}.{part}_scale"] = scale.reshape(shape or 1)
    return found


def drop_query_scales(folder: Path) -> bool:
    """Few real checkpoints have them. False if this one has none."""
    stored = load((folder / FILE).read_bytes()) if (folder / FILE).exists() else {}
    kept = {name: tensor for name, tensor in stored.items() if not name.endswith(".q_scale")}
    if len(kept) < len(stored):
        save_file(kept, folder / FILE)
    return len(kept) < len(stored)


def _add_matrix(made: Checkpoint, layer: str, weight: Tensor, declared: Format) -> Tensor | None:
    scheme = declared.scheme_of(layer)
    made.quantized[layer] = scheme is not None
    if not scheme:
        return None
    quantized = quantize(layer, weight, scheme)
    made.stored |= {
        f"{layer}.{end}": each for end, each in layouts.WRITERS[scheme.layout](quantized, scheme).items()
    }
    if scheme.activations and (not made.activations or scheme.activations.bits < made.activations.bits):
        made.activations = scheme.activations
    return quantized.restored


def _add_experts(made: Checkpoint, name: str, weights: Tensor, declared: Format) -> Tensor | None:
    """Quantizers give each expert layers of its own. Only gpt-oss keeps them stacked."""
    owner, _, projection = name.rpartition(".")
    parts = ["gate_proj", "up_proj"] if projection == "gate_up_proj" else [projection]
    if declared.method == "mxfp4":
        stack = Checkpoint()
        restored = _add_matrix(stack, name, weights.flatten(0, 1), declared)
        for key, tensor in stack.stored.items():
            made.stored["_".join(key.rsplit(".", 1))] = tensor.unflatten(0, weights.shape[:2])
        made.activations = stack.activations
        return None if restored is None else restored.reshape(weights.shape)
    matrices = [
        _add_matrix(made, f"{owner}.{number}.{part}", weight, declared)
        for number, expert in enumerate(weights)
        for part, weight in zip(parts, expert.chunk(len(parts)), strict=True)
    ]
    kept = [each for each in matrices if each is not None]
    return torch.cat(kept).reshape(weights.shape) if len(kept) == len(matrices) else None

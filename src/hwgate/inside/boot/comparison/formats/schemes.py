"""Reads from a model's configuration how each of its layers is quantized."""

import fnmatch
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from hwgate.core import shapes
from hwgate.core.shapes import Config
from hwgate.errors import Inconclusive
from hwgate.inside.boot.comparison.formats.grids import FP8, INT8, MXFP4, NVFP4, Grid

_SIDE_FILES = {"hf_quant_config.json": "modelopt", "quantize_config.json": "gptq", "quant_config.json": "awq"}
_IGNORING = ("ignore", "ignored_layers", "modules_to_not_convert", "exclude_modules")
# Quantizers pass these over whether or not the configuration says so.
NEVER_QUANTIZED = re.compile(
    r"embed(?!.*proj)|lm_head|router|\bgate$|expert_gate$|weights_proj$|\bw[tp]e$|norm$|conv\w*$"
)


@dataclass(frozen=True)
class Scheme:
    layout: str
    """Whose names and packing the checkpoint has: a key of `layouts.WRITERS`."""
    weights: Grid
    rows: int = 1
    """How many rows share a scale. 0 is all."""
    activations: Grid | None = None
    shuffled: bool = False
    """A group's columns are not neighbours, and an index says where they are."""
    zero_offset: int = 0


@dataclass(frozen=True)
class Format:
    method: str
    scheme_of: Callable[[str], Scheme | None]
    """By a layer's name in the checkpoint."""
    cache_scales: str | None = None
    """`tensor` or `attn_head`, if the checkpoint can hold scales for an FP8 cache."""


def read(folder: Path, config: Config) -> Format | None:
    parts = (config, shapes.text_part(config))
    tables = [part[key] for part in parts for key in shapes.QUANTIZATION if isinstance(part.get(key), dict)]
    for name, method in _SIDE_FILES.items():
        if (folder / name).exists():
            tables.append({"quant_method": method} | json.loads((folder / name).read_bytes()))
    if not tables:
        return None
    table = {key: value for each in reversed(tables) for key, value in each.items()}
    table |= table.get("quantization") or {}
    method = str(table.get("quant_method", "modelopt" if "quant_algo" in table else "")).lower()
    family = next((name for name in _READERS if method.removeprefix("auto_").startswith(name)), None)
    found = _READERS[family](table) if family else _unknown(method or "this quantization")
    ignored = [pattern for key in _IGNORING for pattern in table.get(key) or ()]

    def scheme_of(layer: str) -> Scheme | None:
        return None if NEVER_QUANTIZED.search(layer) or _named(layer, ignored) else found.scheme_of(layer)

    return replace(found, scheme_of=scheme_of)


def online(method: str) -> tuple[Grid, Grid | None]:
    """How the engine rounds weights and activations when it quantizes a plain checkpoint itself."""
    known = {"nvfp4": NVFP4, "mxfp4": MXFP4, "fp8": FP8, "int8": INT8}
    if not (grid := next((grid for name, grid in known.items() if name in method), None)):
        raise Inconclusive(f"the kit does not know how --quantization {method} rounds")
    return grid, None if "weight_only" in method else grid


def _unknown(what: str) -> NoReturn:
    raise Inconclusive(f"the kit cannot write a checkpoint in {what}")


def _named(layer: str, patterns: Iterable[str]) -> bool:
    return any(
        re.match(pattern[3:], layer)
        if pattern.startswith("re:")
        else fnmatch.fnmatchcase(f".{layer}.", f"*.{pattern.removeprefix('model.')}.*")
        for pattern in patterns
    )


def _fp8(table: Config) -> Format:
    rows, columns = table.get("weight_block_size") or (0, 0)
    activations = Grid("e4m3", group=columns, static=table.get("activation_scheme") == "static")
    scheme = Scheme("fp8", Grid("e4m3", group=columns), rows, activations)
    return Format("fp8", lambda _: scheme, "tensor")


def _awq(table: Config) -> Format:
    bits, group = table.get("bits", table.get("w_bit")), table.get("group_size", table.get("q_group_size"))
    if bits != 4 or str(table.get("version", "gemm")).lower() != "gemm":
        _unknown(f"AWQ with {bits} bits in the layout {table.get('version')}")
    scheme = Scheme("awq", Grid("int", 4, max(group or 0, 0), symmetric=not table.get("zero_point", True)))
    return Format("awq", lambda _: scheme)


def _gptq(table: Config) -> Format:
    if table.get("bits") not in (2, 4, 8) or table.get("dynamic") or table.get("lm_head"):
        _unknown("GPTQ with 3 bits, rules for single layers or a quantized lm_head")
    grid = Grid("int", table["bits"], max(table.get("group_size", 0), 0), symmetric=table.get("sym", True))
    first_version = table.get("checkpoint_format") != "gptq_v2"
    scheme = Scheme("gptq", grid, shuffled=bool(table.get("desc_act")), zero_offset=int(first_version))
    listed = table.get("modules_in_block_to_quantize") or [""]
    names = [name for each in listed for name in (each if isinstance(each, list) else [each])]
    return Format("gptq", lambda layer: scheme if any(name in layer for name in names) else None)


def _modelopt(table: Config) -> Format:
    known = {
        "FP8": Scheme("modelopt", FP8, 0, replace(FP8, static=True)),
        "FP8_PER_CHANNEL_PER_TOKEN": Scheme("modelopt", FP8, 1, FP8),
        "NVFP4": Scheme("modelopt", NVFP4, 1, replace(NVFP4, static=True)),
        "W4A16_NVFP4": Scheme("modelopt", NVFP4),
    }
    algorithm = str(table.get("quant_algo")).upper()
    scheme = known.get(algorithm) or _unknown(f"ModelOpt's {algorithm}")
    return Format("modelopt", lambda _: scheme, "tensor")


def _mxfp4(table: Config) -> Format:
    scheme = Scheme("mxfp4", MXFP4, activations=FP8)
    return Format("mxfp4", lambda layer: scheme if ".experts." in layer else None)


def _compressed_tensors(table: Config) -> Format:
    if table.get("transform_config") or table.get("sparsity_config"):
        _unknown("compressed-tensors with transforms or sparsity")
    groups = [
        (group["targets"], _compressed_scheme(group))
        for group in (table.get("config_groups") or {}).values()
        if group.get("weights")
    ]

    def scheme_of(layer: str) -> Scheme | None:
        by_name = (scheme for targets, scheme in groups if _named(layer, targets))
        return next(by_name, next((scheme for targets, scheme in groups if "Linear" in targets), None))

    cache = table.get("kv_cache_scheme")
    return Format("compressed-tensors", scheme_of, cache.get("strategy", "tensor") if cache else None)


def _compressed_scheme(group: Config) -> Scheme:
    weights, inputs = group["weights"], group.get("input_activations")
    grid = _compressed_grid(weights)
    rows, columns = weights.get("block_structure") or (int(weights.get("strategy") != "tensor"), grid.group)
    activations = None
    if inputs:
        activations = replace(_compressed_grid(inputs), static=inputs.get("dynamic") in (False, "local"))
        if grid.bits != activations.bits or (grid.power_of_two and grid.bits == 8):
            _unknown(f"compressed-tensors with {grid.bits}-bit weights and these activations")
    shuffled = weights.get("actorder") in (True, "group", "dynamic")
    return Scheme("compressed-tensors", replace(grid, group=columns), rows, activations, shuffled)


def _compressed_grid(terms: dict[str, Any]) -> Grid:
    bits, group = terms.get("num_bits", 8), max(terms.get("group_size") or 0, 0)
    if bits not in (4, 8):
        _unknown(f"compressed-tensors with {bits} bits")
    if terms.get("type", "int") == "int":
        return Grid("int", bits, group, terms.get("symmetric", True))
    return Grid("e2m1" if bits == 4 else "e4m3", bits, group, power_of_two=group == 32)


_READERS = {
    "fp8": _fp8,
    "awq": _awq,
    "gptq": _gptq,
    "modelopt": _modelopt,
    "mxfp4": _mxfp4,
    "compressed-tensors": _compressed_tensors,
}

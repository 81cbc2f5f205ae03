"""Which cells a matrix has. The rows come from the engine's own lists."""

from collections.abc import Iterable
from dataclasses import dataclass

from hwgate.boots.cells import Cell
from hwgate.core import flags
from hwgate.core.request import CPUS, Axes, Request, refuse_values
from hwgate.core.result import Result
from hwgate.core.targets import default_devices
from hwgate.errors import InputError, unknown
from hwgate.models import Fixture, fixtures

KV_CACHE, QUANTIZATION = "kv_cache", "quantization"
UNQUANTIZED = "unquantized"


@dataclass(frozen=True)
class Scope:
    """What to ask. An empty field means all."""

    devices: tuple[str, ...] = ()
    depth: str = "select"
    kv_dtypes: tuple[str, ...] = ()
    quantizations: tuple[str, ...] = ()
    model: str | None = None
    flags: tuple[str, ...] = ()
    compiled: bool = False
    values: bool = False

    def __post_init__(self) -> None:
        if self.values:
            refuse_values(self.depth, self.devices)
        if self.depth == "boot" and (cpu := next((d for d in self.devices if d in CPUS), None)):
            raise InputError(f"{cpu} cannot be booted. Use --depth select, or leave out --gpu {cpu}.")
        if self.compiled and self.depth != "boot":
            raise InputError("--compiled has an effect only when the engine is started. Add --depth boot.")
        if self.has_kv_cache and flags.has(self.flags, "--kv-cache-dtype"):
            raise InputError("each row sets --kv-cache-dtype itself. Choose rows with --kv-dtype.")

    @property
    def has_kv_cache(self) -> bool:
        return bool(self.kv_dtypes or self.model or not self.quantizations)

    @property
    def has_quantization(self) -> bool:
        return bool(self.quantizations or not (self.kv_dtypes or self.model))

    def words(self) -> list[str]:
        pairs = [("--depth", self.depth), *(("--gpu", device) for device in self.devices)]
        pairs += [("--kv-dtype", name) for name in self.kv_dtypes]
        pairs += [("--quantization", name) for name in self.quantizations]
        pairs += [("--model", self.model)] if self.model else []
        return (
            [word for pair in pairs for word in pair]
            + ["--compiled"] * self.compiled
            + ["--values"] * self.values
        )


def plan(axes: Axes, scope: Scope) -> list[Cell]:
    rows: list[tuple[str, str, str, tuple[str, ...]]] = []
    for dtype in _kv_dtypes(axes, scope):
        model = scope.model or ("mla-sparse" if "mla" in dtype else "dense")
        # The fixtures are bfloat16, and an unquantized cache holds the model's own dtype.
        half = ("--dtype", "float16") if dtype == "float16" and not flags.has(scope.flags, "--dtype") else ()
        rows.append((KV_CACHE, dtype, model, ("--kv-cache-dtype", dtype, *half)))
    for fixture in _formats(axes, scope):
        rows.append((QUANTIZATION, f"{fixture.format or UNQUANTIZED} ({fixture.kind})", fixture.name, ()))
    cells = [
        Cell(Request(model, device, (*its_flags, *scope.flags), "select"), axis, row)
        for axis, row, model, its_flags in rows
        for device in scope.devices or default_devices(scope.depth)
    ]
    if scope.depth == "select":
        return cells
    return [cell.booted(eager=not scope.compiled, values=scope.values) for cell in cells]


def not_covered(axes: Axes, scope: Scope) -> list[str]:
    """The methods that the engine lists and no fixture declares."""
    covered = {fixture.quant_method for fixture in fixtures().values()}
    named = {_key(name) for name in scope.quantizations}
    methods = axes.quantizations if scope.has_quantization else ()
    return [name for name in methods if name not in covered and (not named or _key(name) in named)]


def assumed_axes(scope: Scope) -> Axes:
    """Rows to report as inconclusive, for an engine that could not list its own."""
    methods = (fixture.quant_method or "" for fixture in fixtures().values())
    return Axes(scope.kv_dtypes or ("auto",), scope.quantizations and (*scope.quantizations, *methods))


def lists(axes: Axes, result: Result) -> bool:
    """Whether an engine with these axes has the result's row."""
    if result.axis == KV_CACHE:
        return result.row in axes.kv_cache_dtypes
    method = next((f.quant_method for f in fixtures().values() if f.name == result.model), None)
    return result.axis != QUANTIZATION or method in (None, *axes.quantizations)


def _kv_dtypes(axes: Axes, scope: Scope) -> list[str]:
    named = _named("KV cache dtype", scope.kv_dtypes, axes.kv_cache_dtypes)
    listed = dict.fromkeys(axes.kv_cache_dtypes if scope.has_kv_cache else ())
    return [dtype for dtype in listed if not named or _key(dtype) in named]


def _formats(axes: Axes, scope: Scope) -> list[Fixture]:
    if not scope.has_quantization:
        return []
    built_in = fixtures().values()
    usable = [f for f in built_in if f.name in ("dense", "moe") or f.quant_method in axes.quantizations]
    names = {f.name: (f.name, f.quant_method or "none", f.format or UNQUANTIZED) for f in usable}
    choices = [*axes.quantizations, *(name for each in names.values() for name in each)]
    named = _named("quantization", scope.quantizations, choices)
    return [f for f in usable if not named or named & set(map(_key, names[f.name]))]


def _named(kind: str, names: Iterable[str], choices: Iterable[str]) -> set[str]:
    known = {_key(choice): choice for choice in choices}
    for name in names:
        if _key(name) not in known:
            raise unknown(kind, name, known.values(), "Run `hwgate matrix` for the rows of this engine.")
    return set(map(_key, names))


def _key(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())

"""A values boot from start to end: the small model, the engine, the reference, and the departing layer."""

import functools
import json
import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from hwgate.core import flags, parallel
from hwgate.core.boot_spec import ONE_GPU, BootSpec
from hwgate.emulator import trace
from hwgate.errors import Inconclusive
from hwgate.inside.adapters.layers import quantized_otherwise
from hwgate.inside.boot import events
from hwgate.inside.boot.comparison import (
    measuring,
    probe,
    rounding,
    serving,
    small_model,
    speculation,
    transformers_reference,
)
from hwgate.inside.boot.comparison.engine_process import Engines, Ran, Start
from hwgate.inside.boot.comparison.formats import checkpoint, schemes
from hwgate.inside.boot.comparison.plain_reference import PlainReference
from hwgate.inside.boot.comparison.serving import Reference, Served
from hwgate.inside.boot.comparison.transformers_reference import TransformersReference
from hwgate.system import progress
from hwgate.verdict.values import Errors, first_departing

_OPERATORS = ("executed", "computed", "stood_in", "uncomputed")
Serve = Callable[..., Served]
Measure = Callable[[Served, dict[str, Any] | None], tuple[list[Errors], list[Errors]]]


def compare(spec: BootSpec, work: Path, start: Start) -> None:
    """Emits `compared` or `not_compared`, unless the engine fails."""
    # A pool of threads would not survive the forks.
    torch.set_num_threads(1)
    try:
        with torch.no_grad():
            _compare(spec, work, start)
    except Inconclusive as error:
        events.emit("not_compared", reason=str(error))


def _compare(spec: BootSpec, work: Path, start: Start) -> None:
    progress.report("writing a small model")
    asked, spec = spec, speculation.without_drafts(spec)
    engines = Engines(start, work / "small-model", work)
    config, changes = _write_configuration(spec, engines.model)
    speculates = asked != spec
    declared = schemes.read(engines.model, config)
    reference: Reference
    if transformers_reference.model_class(config):
        fp8_cache = _setting(spec, "kv_cache_dtype").startswith("fp8") or "kv_cache" in json.dumps(config)
        reference = TransformersReference(engines.model, config, declared, fp8_cache=fp8_cache)
    else:
        reference = PlainReference(engines, spec, declared)
        spec = reference.seeded
    online = None if declared else _setting(spec, "quantization") or None

    serve = functools.partial(serving.serve, reference)
    ran = engines.run(spec, serve)
    if ran.failed_on("q_scale") and checkpoint.drop_query_scales(engines.model):
        changes.append("the checkpoint has no scales for queries, which this backend refuses")
        ran = engines.run(spec, serve)
    windows = [each for worker in ran.value.workers for each in worker["windows"]] if ran.value else []
    if isinstance(reference, TransformersReference) and reference.follow_window(windows):
        changes.append("the reference's sliding window is one token longer, like the engine's")
    traced = trace.read(work / "trace")
    doubt = traced.doubt
    measure = functools.partial(_measure, reference, online)
    if ran.value is None and any(event["kind"] == "request" for event in ran.events):
        ran = _wrong_before_failing(spec, engines, serve, measure) or ran
    ran.report()
    events.emit("changed", arguments={}, replaced=changes)
    if not (served := ran.value):
        return
    logits = measure(served, None)[0]
    layers, no_layer = (
        _locate(spec, engines, serve, measure, served.new_tokens) if first_departing(logits) else ([], None)
    )
    missampled = sum(answer.missampled for answer in served.answers)
    if speculates and logits and not (first_departing(logits) or missampled):
        if drafted := speculation.served(asked, engines, reference, config):
            logits += measure(drafted, None)[0]
            missampled = sum(answer.missampled for answer in drafted.answers)
            traced = trace.read(work / "trace")
            no_layer = f"without {speculation.WHAT} the logits are right, so no layer is named"
    elif speculates:
        events.emit("left_out", what=speculation.WHAT)
    built = {name: each for worker in served.workers for name, each in worker["quantized"].items()}
    events.emit(
        "compared",
        reference=reference.name,
        logits=list(map(asdict, logits)),
        layers=list(map(asdict, layers)),
        no_layer=no_layer,
        missampled=missampled,
        misquantized=quantized_otherwise(reference.quantized, built),
        unknown_read=served.unknown_read,
        emulator_gap=doubt,
        operators={name: getattr(traced, name) for name in _OPERATORS},
        ranks=spec.ranks,
    )


def _setting(spec: BootSpec, name: str) -> str:
    return str(spec.arguments.get(name) or flags.value(spec.flags, flags.of_argument(name)) or "")


def _write_configuration(spec: BootSpec, folder: Path) -> tuple[dict[str, Any], list[str]]:
    leaving_out = shutil.ignore_patterns("*.safetensors*", ONE_GPU)
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(spec.model, folder, ignore=leaving_out, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    if not (path := folder / "config.json").exists():
        raise Inconclusive("--values needs a config.json, which this model lacks")
    config = json.loads(path.read_bytes())
    changes = small_model.shrink(config, parallel.ways(spec.flags, "tensor"))
    if inner := transformers_reference.language_model(config):
        config = inner
        changes.append(f"Transformers lacks this model, so its {inner['architectures'][0]} is compared alone")
    path.write_text(json.dumps(config), "utf-8")
    return config, changes


def _wrong_before_failing(spec: BootSpec, engines: Engines, serve: Serve, measure: Measure) -> Ran | None:
    """The engine may fail on the token that it samples from NaN logits. A last token is never fed back."""
    for count in (2, 1):
        ran = engines.run(spec, functools.partial(serve, new_tokens=count))
        if ran.value:
            return ran if first_departing(measure(ran.value, None)[0]) else None
    return None


def _measure(
    reference: Reference, online: str | None, served: Served, seen: dict[str, Any] | None
) -> tuple[list[Errors], list[Errors]]:
    """The errors of the logits, and of the layers that were `seen`."""
    if served.unknown_read:
        return [], []
    progress.report("running the reference")
    caches, kernels = (
        [each for worker in served.workers for each in worker[n]] for n in ("caches", "kernels")
    )
    allowed = rounding.of_engine(served.workers[0]["dtype"], caches, kernels, reference.activations, online)
    exact, rounded = reference.run(served.answers, allowed, layers=bool(seen))
    layers = measuring.of_layers(served.answers, seen, exact, rounded) if seen else []
    return measuring.of_logits(served.answers, exact, rounded), layers


def _locate(
    spec: BootSpec, engines: Engines, serve: Serve, measure: Measure, new_tokens: int
) -> tuple[list[Errors], str | None]:
    """The layers' errors, or why there are none. Compiled code and graphs hide them, so this runs eagerly."""
    progress.report("looking for the first layer that departs")
    served = engines.run(spec.eagerly(), functools.partial(serve, new_tokens=new_tokens, layers=True)).value
    if not served or served.unknown_read:
        return [], "no layer is named, since the model's values could not be had with --enforce-eager"
    files = sorted((engines.folder / probe.FOLDER).iterdir(), reverse=True)
    logits, layers = measure(served, {key: each for file in files for key, each in torch.load(file).items()})
    shutil.rmtree(engines.folder / probe.FOLDER)
    if not (wrong := first_departing(logits)):
        return [], "with --enforce-eager the logits are right, so no layer is named"
    # After a NaN the engine may sample no real token, and then later requests differ from their input on.
    layers = [each for each in layers if each.request == wrong.request]
    return layers, None if first_departing(layers) else "no single layer departs"

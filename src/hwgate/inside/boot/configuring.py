"""Makes the engine's configuration: first as the user gave it, to validate it, then cut to size."""

import contextlib
import os
import shutil
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hwgate import signature
from hwgate.core import flags
from hwgate.core.boot_spec import DRAFT, BootSpec
from hwgate.core.result import Verdict
from hwgate.errors import Inconclusive, MissingFeature
from hwgate.inside.adapters import arguments, plain_config
from hwgate.inside.boot import events, raised
from hwgate.verdict import reading, rules
from hwgate.verdict.evidence import Evidence

CONTEXT = 8192
SEQUENCES = 8
# With the cache's size given, the share only decides how much memory must be free at start-up. For an
# integrated GPU the engine reads that from the host.
SMALL_CACHE = {"kv_cache_memory_bytes": 2 << 30, "gpu_memory_utilization": 0.005}
# Left to choose, the engine would count the GPUs or look for Ray.
ANY_NUMBER_OF_GPUS = {"distributed_executor_backend": "mp", "data_parallel_backend": "mp"}
VALUES_BOOT = {
    "gpu_memory_utilization": SMALL_CACHE["gpu_memory_utilization"],
    "num_gpu_blocks_override": None,
    "max_num_seqs": 4,
    "max_logprobs": -1,
    "logprobs_mode": "raw_logprobs",
}
_BATCH = ("max_num_seqs", "max_num_batched_tokens")
GPU_WORKER = "vllm.v1.worker.gpu_worker.Worker"


def configure(spec: BootSpec, model: Path, work: Path) -> Any:
    def parse(folder: Path, given: Sequence[str], own: Mapping[str, Any]) -> Any:
        return _with_draft(arguments.parse(str(folder), given, {**spec.arguments, **own}), model, work)

    _report(spec.kit_arguments)
    if spec.values:
        return _create(_for_values(lambda own: parse(model, spec.flags, own), spec.kit_arguments))
    if spec.sizing == "as given":
        return _create(arguments.of_keywords(str(model), {**spec.kit_arguments, **spec.arguments}))
    asked = parse(model, spec.flags, {})
    arguments.parse_flags(spec.typed_flags)
    if plain_config.register(model):
        events.emit("left_out", what="the model's own configuration class: a plain one stands in")
    if spec.sizing == "whole":
        with _known_input(spec, asked):
            return _create(parse(model, spec.flags, spec.kit_arguments))

    whole, whole_flags = (
        (Path(spec.whole_model), spec.whole_flags) if spec.whole_model else (model, spec.flags)
    )
    with _known_input(spec, asked):
        length = _validated_length(parse(whole, whole_flags, spec.kit_arguments))
        length = length or parse(model, spec.flags, spec.kit_arguments).create_model_config().max_model_len

    own = {**spec.kit_arguments, **SMALL_CACHE}
    own |= {"num_gpu_blocks_override": None} if asked.num_gpu_blocks_override else {}
    own |= {"max_num_seqs": SEQUENCES} if asked.max_num_seqs is None else {}
    context = CONTEXT
    while True:
        cut = {"max_model_len": min(context, length)} if context < length or asked.max_model_len == -1 else {}
        _report(own | cut, _replaced(asked, own, length, cut.get("max_model_len")))
        try:
            config = _create(parse(model, spec.flags, own | cut))
            break
        except ValueError:
            # Another of the user's settings, such as a threshold in tokens, may need a longer context.
            if context >= length:
                raise
            context *= 2
    profiles = spec.depth == "boot" and not (asked.kv_cache_memory_bytes or config.model_config.enforce_eager)
    if profiles and not spec.amd and config.parallel_config.worker_cls == GPU_WORKER:
        config.parallel_config.worker_cls = "hwgate.inside.boot.worker.ProfilingWorker"
    return config


def _for_values(parse: Callable[[Mapping[str, Any]], Any], given: Mapping[str, Any]) -> Any:
    """The ordinary boot has validated the user's own sizes, and those that are smaller stay."""
    own = {**given, **VALUES_BOOT}
    asked = parse({"skip_tokenizer_init": True})
    model = asked.create_model_config()
    if model.runner_type != "generate":
        raise Inconclusive("--values compares logits, which a pooling model does not return")
    own["max_model_len"] = min(own["max_model_len"], model.max_model_len)
    own |= {name: min(own[name], getattr(asked, name) or own[name]) for name in _BATCH}
    if asked.enable_chunked_prefill is False:
        own["max_num_batched_tokens"] = own["max_model_len"]
    return parse(own)


def _create(parsed: Any) -> Any:
    from vllm.usage.usage_lib import UsageContext

    return parsed.create_engine_config(UsageContext.OPENAI_API_SERVER)


def _report(own: Mapping[str, Any], replaced: Sequence[str] = ()) -> None:
    events.emit("changed", arguments=dict(own), replaced=replaced)


def _replaced(asked: Any, own: Mapping[str, Any], length: int, context: int | None) -> list[str]:
    """Each of the user's settings that the kit does not honour, in words."""
    defaults = arguments.parse(asked.model, (), {})
    given = {name: getattr(asked, name) for name in own if getattr(asked, name) != getattr(defaults, name)}
    lines = [
        f"{flags.of_argument(name)}: {old} -> {own[name]}" for name, old in given.items() if old != own[name]
    ]
    return lines + [f"--max-model-len: {asked.max_model_len or length} -> {context}"] * bool(context)


def _validated_length(parsed: Any) -> int | None:
    """Raises the engine's refusal of the whole deployment. None if it could not tell on one GPU."""
    ranks = (value for name, value in vars(parsed).items() if name.endswith("_parallel_size"))
    if several := any(count > 1 for count in ranks if count):
        vars(parsed).update(ANY_NUMBER_OF_GPUS)
    variables = dict(os.environ)
    try:
        return int(_create(parsed).model_config.max_model_len)
    except Exception as error:
        cause = reading.raised_of(raised.describe(error))
        seen = Evidence("", "emulated", "config", raised=cause, kit_settings=tuple(ANY_NUMBER_OF_GPUS))
        if not several or rules.decide(seen)[0].verdict is Verdict.REJECTED:
            raise
        traceback.print_exc()
        events.emit(
            "left_out", what="whether the engine accepts the parallel flags: it could not tell on one GPU"
        )
        return None
    finally:
        # The engine passes some of its choices on through variables.
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)


@contextlib.contextmanager
def _known_input(spec: BootSpec, asked: Any) -> Iterator[None]:
    """A value or a model that the engine has never heard of is bad input, and no matter of hardware."""
    try:
        yield
    except MissingFeature:
        raise
    except Exception:
        for name, listed in arguments.choices().items():
            value = flags.value(spec.flags, name) or "auto"
            if value.lower().replace("-", "_") not in (
                "auto",
                *(v.lower().replace("-", "_") for v in listed),
            ):
                raise MissingFeature(f"{name} {value[:60]} (it has {', '.join(listed)})") from None
        names = ("model", "trust_remote_code", "hf_overrides", "config_format")
        try:
            type(asked)(
                skip_tokenizer_init=True, **{n: getattr(asked, n) for n in names}
            ).create_model_config()
        except Exception as error:
            cause = reading.raised_of(raised.describe(error))
            # A platform that refuses a quantization method is a matter of hardware.
            # A processor that cannot be loaded is one of the files that the kit leaves out.
            lacks_files = cause.passed_through(rules.NEEDS_TOKENIZER)
            if not (cause.exhausted or cause.raised_in("vllm/platforms/") or lacks_files):
                text = signature.of_exception(error).partition(" Supported architectures")[0]
                raise MissingFeature(f"support for this model: {text}") from None
        raise


def _with_draft(parsed: Any, model: Path, work: Path) -> Any:
    """vLLM wants a draft model in a folder of its own."""
    speculation = parsed.speculative_config or {}
    if DRAFT.fullmatch(name := str(speculation.get("model"))):
        (folder := work / Path(name).stem).mkdir(exist_ok=True)
        shutil.copyfile(model / name, folder / "config.json")
        speculation["model"] = str(folder)
    return parsed

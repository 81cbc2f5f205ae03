"""Controls: boots that differ from a failed one in one way, to show that the failure is the engine's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from hwgate.core import flags, parallel
from hwgate.core.boot_spec import ONE_GPU, QUANTIZED_LAYERS, BootSpec
from hwgate.core.settings import NO_BUILDS
from hwgate.device import find_gpu
from hwgate.verdict import roles
from hwgate.verdict.evidence import Evidence, Showed

GPUS = ("sm89", "sm80", "sm90")
"""vLLM's own CI has run on these. Those that build least come first."""
NO_SPECULATION = "no-speculation"
_CHOOSING = (
    *("--kv-cache-dtype", "--attention-backend", "--linear-backend", "--moe-backend", "--block-size"),
    *("--quantization", "--dtype", "--mamba-cache-dtype", "--mamba-ssm-cache-dtype", "--mamba-block-size"),
)
_SPECULATIVE = ("--speculative-config", "--spec-model", "--spec-method", "--spec-tokens")
# torch.compile follows a model with tensors that have shapes and no values.
_TRACING = r"torch/(_dynamo/.*fake_value|_subclasses/fake_tensor)"
# The batches of a capture are made from the configuration, and a graph cannot depend on a value.
_CAPTURING = r"vllm/v1/worker/.*:capture_model$"
_PLAIN_WEIGHTS = {"quantization_config": None, "compression_config": None}
# Hopper would otherwise spend an hour on kernels that have no part in the failure.
_CHEAP = {"sm90": {"VLLM_USE_DEEP_GEMM": "0", NO_BUILDS: "1"}}


@dataclass(frozen=True)
class Control:
    name: str
    shows: str
    """What it means if this control starts."""
    change: Callable[[BootSpec], BootSpec]
    counts: Callable[[Evidence], bool]
    """Whether its start would explain this failure."""

    def of(self, failed: BootSpec, seen: Evidence) -> BootSpec | None:
        """None where the control would not count, or would be the failed boot again."""
        # A sampler that had no part in the failure is not worth building for another GPU.
        sampler = failed.real_sampler and (not seen.raised or "sampler" in roles.involved(seen))
        failed = replace(failed, typed_flags=(), whole_model=None, whole_flags=(), real_sampler=sampler)
        at_best = replace(seen, survived=seen.trace.guesses)
        if not self.counts(at_best) or (changed := self.change(failed)) == failed:
            return None
        if changed.gpu == failed.gpu or changed.sizing == "as given" or not seen.step_tokens:
            return changed
        # vLLM's default differs by GPU, and the kit's requests are sized by it.
        return replace(changed, arguments={**changed.arguments, "max_num_batched_tokens": seen.step_tokens})


def on_gpu(text: str) -> Control:
    gpu = find_gpu(text)
    return Control(
        gpu.id,
        f"the same workload starts on {gpu.id}",
        lambda spec: _moved(replace(spec, env={**spec.env, **_CHEAP.get(gpu.id, {})}), text),
        lambda seen: seen.device != gpu.id,
    )


def named(name: str) -> Control:
    return PLAINER.get(name) or on_gpu(name)


def sharing_gpus(seen: Evidence) -> list[str]:
    return [name for name in seen.controls_that(Showed.SAME_FAILURE) if name not in PLAINER]


def could_build(name: str) -> bool:
    return NO_BUILDS not in _CHEAP.get(name, {})


def _moved(spec: BootSpec, text: str, room: int = 1) -> BootSpec:
    """The model fits the failed GPU, so the control gets `room` times that memory."""
    gpu = find_gpu(text)
    memory = max(gpu.memory_bytes, room * spec.gpu.memory_bytes if spec.gpu else 0)
    return replace(spec, device=gpu.id, gpu=replace(gpu, memory_bytes=memory, reserved_bytes=0), driver=None)


def _without(spec: BootSpec, names: tuple[str, ...]) -> BootSpec:
    arguments = {key: value for key, value in spec.arguments.items() if flags.of_argument(key) not in names}
    given = any(name.partition(".")[0] in names for name, _ in flags.options(spec.flags))
    return replace(
        spec, flags=flags.without(spec.flags, *names) if given else spec.flags, arguments=arguments
    )


def _unsplit(spec: BootSpec) -> BootSpec:
    if spec.gpu and spec.ranks > 1:
        names = parallel.given([*spec.flags, *map(flags.of_argument, spec.arguments)])
        # One GPU has to hold what all of them did, and a reduced model was not cut to fit them.
        room = spec.gpu.memory_bytes * (spec.ranks if spec.sizing == "whole" else 16)
        return replace(_without(spec, tuple(names)), ranks=1, gpu=replace(spec.gpu, memory_bytes=room))
    return replace(spec, model=str(Path(spec.model, ONE_GPU))) if spec.has_unsplit_model else spec


def _unquantized(spec: BootSpec) -> BootSpec:
    if "hf_overrides" in spec.arguments or flags.has(spec.flags, "--hf-overrides"):
        return spec
    # Plain weights take up to four times the room of quantized ones.
    plain = _moved(_without(spec, _CHOOSING), GPUS[0], room=4)
    return replace(plain, arguments={**plain.arguments, "hf_overrides": _PLAIN_WEIGHTS})


def no_guess_decides(seen: Evidence) -> bool:
    """An error that every GPU shares may be the emulator's, unless no guessed value can have caused it."""
    error = seen.raised
    valueless = error.passed_through(_TRACING) or (error.by_vllm and error.passed_through(_CAPTURING))
    return error.static or valueless or not (seen.trace.guessed or error.may_relay_cuda)


def _only_usual_guesses(seen: Evidence) -> bool:
    """Guesses that a control serves with too, such as sampled tokens, stand for values that could be real.

    A guessed weight may still upset another kernel's set-up, so this holds only for an error in a request.
    """
    return seen.stage == "generate" and not seen.raised.may_relay_cuda and seen.trace.guesses <= seen.survived


def _not_from_cuda(seen: Evidence) -> bool:
    return seen.raised.passed_through(_TRACING) or not seen.raised.may_relay_cuda


def _no_gpu_shares(seen: Evidence) -> bool:
    return all(gpu in (seen.device, *seen.controls) for gpu in GPUS) and not sharing_gpus(seen)


def _blames_quantization(seen: Evidence) -> bool:
    known_layers = seen.quantized and QUANTIZED_LAYERS not in seen.altered
    return known_layers and GPUS[0] in (seen.device, *sharing_gpus(seen)) and no_guess_decides(seen)


PLAINER = {
    control.name: control
    for control in (
        Control(
            "defaults",
            "it starts on the same GPU with the default formats and backends",
            lambda spec: _without(spec, _CHOOSING),
            lambda seen: no_guess_decides(seen) or _only_usual_guesses(seen) or _no_gpu_shares(seen),
        ),
        Control(
            NO_SPECULATION,
            "it starts on the same GPU without speculative decoding",
            lambda spec: _without(spec, _SPECULATIVE),
            no_guess_decides,
        ),
        Control(
            ONE_GPU,
            "it starts on the same GPU without the parallel flags",
            _unsplit,
            # Where the kit split the shapes itself, only a kernel's or a layer's check of them is trusted.
            lambda seen: seen.raised.static or (seen.ranks > 1 and _not_from_cuda(seen)),
        ),
        Control(
            "unquantized",
            f"{GPUS[0]} fails too, and starts with plain weights and the default formats and backends",
            _unquantized,
            _blames_quantization,
        ),
    )
}
"""The controls that take something out of the workload, for failures that every GPU shows."""

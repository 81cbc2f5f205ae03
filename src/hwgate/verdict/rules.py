"""The rules that turn evidence into a verdict. The first that applies decides, and names the result."""

from collections.abc import Callable
from dataclasses import dataclass

from hwgate.core.boot_spec import WIDTHS
from hwgate.core.result import Verdict
from hwgate.emulator.trace import Refusal
from hwgate.verdict import controls, fit
from hwgate.verdict.evidence import COMPILERS, Evidence, Showed

CACHE_SIZE = r"available_\w*memory|kv_cache_memory|^num_(gpu_)?blocks"
# Each of the kit's own settings, and the names by which the engine's code tests what it sets.
_KIT_SETTINGS = {
    "skip_tokenizer_init": "tokenizer",
    "load_format": "load_format",
    "kv_cache_memory_bytes": CACHE_SIZE,
    "gpu_memory_utilization": "requested_memory|gpu_memory_utilization",
    "max_model_len": "max_model_len",
    "max_num_seqs": "max_num_(seqs|reqs)",
    "max_num_batched_tokens": "max_num_batched_tokens",
    "distributed_executor_backend": "executor_backend|device_count",
}
NEEDS_TOKENIZER = (
    r"vllm/(multimodal|tokenizers|transformers_utils/(processor|tokenizer))"
    r"|transformers/.*(processing|tokenization|feature_extraction)"
)
_READS_TOKENIZER = rf"{NEEDS_TOKENIZER}|vllm/(renderers|v1/structured_output)"
# From here the kit calls the engine's code in ways that the engine itself would not.
_KIT_CALLS = r"hwgate/inside/(boot/(watch|whole|ranks)|adapters/(inputs|workers|accounting\.py:_checking))"
_TAKES_MEDIA = r"vllm/.*:(embed_multimodal|embed_input_ids)$"
_BUILD_TOOLS = (
    r"flashinfer/jit/cpp_ext|triton/(knobs|runtime/build)|triton/.*:(_path_to_binary|get_ptxas)"
    r"|torch/(utils/cpp_extension|_inductor/cpp_builder)"
)
# vLLM stands a function of this name in for a library that did not load. Inductor's modules are generated.
_LIBRARY_LOADING = r"vllm/utils/\w+\.py:_missing|(?!vllm/|torch/|hwgate/)\w+/.*:<module>"
# Whatever goes wrong in a rank, these raise an error of their own. So does Gloo, in its pair.cc.
_RELAYS = (
    r"vllm/v1/executor/multiproc_executor.py:(wait_for_ready|get_response|collective_rpc|_wait_for_response)"
    r"|vllm/v1/engine/(utils|core_client|async_llm|output_processor).py|vllm/.*/shm_broadcast.py"
    r"|vllm/v1/engine/core.py:_handle_client_request"
)
# vLLM's images have these, and its wheels do not. By the function with which vLLM looks for each.
_ALL_TO_ALL = {"has_deep_ep": "DeepEP and NVSHMEM", "has_pplx": "PPLX and NVSHMEM", "has_nixl": "NIXL"}
# The host works these sizes out, perhaps from a value that it read from the GPU.
_SIZES = ("grid_size", "block_size", "blas_size", "tensor_map", "bad_address")


@dataclass(frozen=True)
class Rule:
    name: str
    verdict: Verdict
    applies: Callable[[Evidence], object]
    reason: str = ""
    """What `applies` found takes the place of {0}."""
    finds_error: bool = False
    """What `applies` found is the failure. The error raised is only that of a process which noticed it."""


def _stopped(seen: Evidence) -> str | None:
    return seen.ending and seen.ending + f" (it was building {seen.building})" * bool(seen.building)


def _refused(seen: Evidence, reason: str) -> bool:
    return any(refusal.reason == reason for refusal in seen.trace.refusals)


def _why_no_code(seen: Evidence) -> str | None:
    if not seen.no_code:
        return None
    needed = "vLLM's Arm (aarch64) wheel on an Arm machine" if seen.foreign_wheel else "a build that has some"
    return (
        f"this engine's {seen.no_code.host} binaries hold no code that runs on {seen.device} "
        f"(its torch has {', '.join(seen.no_code.built_for)}), so only its selectors were asked; "
        f"starting it needs {needed}"
    )


def _beyond_selectors(seen: Evidence) -> str | None:
    """With no code for the GPU, the only answers are a refusal and a selection that was asked for."""
    asked = seen.no_code and seen.no_code.asked == "select"
    answered = _is_refusal(seen) or (asked and seen.stopped_at_select)
    return None if answered and not (seen.trace.refusals or seen.trace.stubs) else _why_no_code(seen)


def _lacks_arm_code(seen: Evidence) -> bool:
    no_code = seen.trace.fatal or seen.trace.stubs or (seen.raised and _refused(seen, "no_image"))
    return seen.foreign_wheel and bool(no_code)


def _download_failed(seen: Evidence) -> str | None:
    in_download = seen.raised.passed_through("flashinfer/(jit/cubin_loader|artifacts)")
    failed = in_download or (seen.raised and seen.download_failed)
    return seen.missing_file or "see the log" if failed else None


def _tool_failed(seen: Evidence) -> bool:
    error = seen.raised
    in_native_build = error.native_file == "compiler.hpp"  # DeepGEMM runs nvcc from there.
    return error.is_a("SubprocessError") or error.passed_through(_BUILD_TOOLS) or in_native_build


def _library_missing(seen: Evidence) -> bool:
    error = seen.raised
    return "ImportError" in (*error.types, *error.while_handling) or error.passed_through(_LIBRARY_LOADING)


def _all_to_all_missing(seen: Evidence) -> str | None:
    return next((name for test, name in _ALL_TO_ALL.items() if seen.raised.tested(test)), None)


def _kit_outdated(seen: Evidence) -> bool:
    if _other_target(seen):
        return False
    return seen.raised.raised_in("hwgate/") or seen.raised.passed_through(_KIT_CALLS)


def _kit_setting(seen: Evidence) -> str | None:
    if "skip_tokenizer_init" in seen.kit_settings and seen.raised.passed_through(NEEDS_TOKENIZER):
        return "skip_tokenizer_init"
    known = (name for name in seen.kit_settings if name in _KIT_SETTINGS)
    return next((name for name in known if seen.raised.tested(_KIT_SETTINGS[name])), None)


def _kit_files(seen: Evidence) -> bool:
    """The kit picks a whole model's files, or makes them up. Only real ones can earn vLLM's refusal."""
    trusted = seen.raised.by_vllm and seen.raised.is_a("ValueError") and not seen.stand_ins
    on_gpu = fit.out_of_memory(seen) or seen.refusal_behind_error or seen.raised.raised_in(COMPILERS)
    return (
        seen.figures is not None and seen.raised.passed_through(_READS_TOKENIZER) and not (trusted or on_gpu)
    )


def _processor_lacks_key(seen: Evidence) -> bool:
    return seen.raised.lacks_config_key and seen.raised.passed_through(NEEDS_TOKENIZER)


def _kit_request(seen: Evidence) -> bool:
    return seen.raised.passed_through(
        "vllm/(renderers/.*:render_cmpl|v1/engine/(llm_engine|async_llm).py:add_request)"
    )


def _gpu_is_full(seen: Evidence) -> bool:
    return fit.out_of_memory(seen) or seen.raised.tested("free_(gpu_)?memory")


def _needs_server(seen: Evidence) -> bool:
    """Offline, vLLM passes over the attention kernels that it downloads. On sm10x they are the default."""
    error = seen.raised
    if not seen.loaded:
        return seen.offline and error.passed_through("vllm/.*attention")
    fell_back = seen.device.startswith("sm10") and error.passed_through("vllm/.*attention/.*flashinfer")
    return seen.offline and (fell_back or error.tested("trtllm"))


def _size_from_guess(seen: Evidence) -> object:
    return (
        seen.trace.guessed and (refusal := seen.refusal_behind_error) and refusal.reason in _SIZES and refusal
    )


def _follows_guess(seen: Evidence) -> bool:
    """The sampled tokens are guesses too, and the scheduler reads them after the next step's launches."""
    in_tokens = seen.raised.passed_through("vllm/v1/.*:(update_from_output|process_outputs)$")
    return seen.loaded and (seen.trace.guessed_last or (seen.trace.guessed and in_tokens))


def _is_refusal(seen: Evidence) -> bool:
    """vLLM turned the configuration down, before it took any request."""
    if not (error := seen.raised).by_vllm or seen.stage in ("compile", "generate"):
        return False
    if "processor" in seen.stand_ins and error.passed_through(_TAKES_MEDIA):
        return False
    # Once the weights are in, the other two are a kernel's checks, which a selector should have made.
    early = error.types[0] in ("RuntimeError", "AssertionError") and error.has_message and not seen.loaded
    return error.is_a("ValueError", "NotImplementedError") or early


def _kernel_refused_real_shapes(seen: Evidence) -> bool:
    """Until the first request, shapes come from the configuration and not from values on the GPU."""
    guessed = seen.trace.guessed and seen.stage == "generate"
    return seen.raised.by_kernel and not (guessed or WIDTHS in seen.altered or seen.trace.refusals)


def _rank_vanished(seen: Evidence) -> bool:
    """A rank that is killed leaves no error. The others only learn that it has gone."""
    if seen.raised:
        return seen.ranks > 1 and (seen.raised.raised_in(_RELAYS) or seen.raised.native_file == "pair.cc")
    return any(rank.ended for rank in seen.trace.stall.ranks) if seen.trace.stall else False


def _refusal_before_exit(seen: Evidence) -> Refusal | None:
    """Native code that meets a CUDA error may print it and exit. Before the weights are in, it probes."""
    left = (each for each in seen.last_refusals if each.reason not in (*_SIZES, "out_of_memory"))
    return next(left, None) if seen.loaded and _rank_vanished(seen) else None


def _only_this_gpu(seen: Evidence) -> bool:
    """Some models start on no control, as they need a GPU whose kernels take an hour to build."""
    others = set(seen.controls_that(Showed.OTHER_FAILURE)) - controls.PLAINER.keys()
    return seen.raised.by_kernel and seen.loaded and bool(others) and WIDTHS not in seen.altered


def _mock_gap(seen: Evidence) -> str | None:
    if seen.gap:
        return f"it uses {seen.gap}, which needs a ROCm build"
    if seen.probed and seen.raised.tested("(?i)aiter|supports|version"):
        return "it depends on the version of AITER, which is mocked"
    # Native operators compute nothing here, so a kernel may have been led astray by what they left.
    stopped = seen.tier == "mocked" and (seen.trace.fatal or seen.trace.stubs)
    return "the emulated GPU beneath the mocks stopped" if stopped else None


def _other_target(seen: Evidence) -> str | None:
    """The library's stand-in refused the call as the library does, and the engine did not recover."""
    return seen.other_target if seen.raised.raised_in(r"hwgate/.*/aiter\.py:_refuse$") else None


def _compiled(seen: Evidence) -> str | None:
    """No native code ran, so tokens from the mocks do not show that the engine starts."""
    if not (seen.served and seen.tier == "mocked"):
        return None
    if not (found := seen.compiled):
        return "it launched no Triton kernel"
    return (
        f"Triton {found.triton} compiled its {found.count} kernels for {seen.device}; "
        f"the largest takes {found.most_shared:,} of {found.limit:,} bytes of shared memory"
    )


def _own_field(seen: Evidence) -> bool:
    """No mock has a part in this, so it counts where there are no controls."""
    return seen.device.startswith("gfx") and seen.raised.lacks_own_field and seen.raised.raised_in("vllm/")


def _beyond_mocks(seen: Evidence) -> bool:
    in_triton = seen.device.startswith("gfx") and seen.raised.raised_in(f"(?=triton/)({COMPILERS})")
    return seen.tier == "mocked" and not (_is_refusal(seen) or in_triton)


def explaining_control(seen: Evidence) -> controls.Control | None:
    started = map(controls.named, seen.controls_that(Showed.STARTS))
    return next((control for control in started if control.counts(seen)), None)


UNSURE, REJECTED, CRASHES = Verdict.INCONCLUSIVE, Verdict.REJECTED, Verdict.CRASHES

# fmt: off
RULES = (
    # The kit or the host got in the way, so nothing below may judge the engine.
    Rule("stopped", UNSURE, _stopped, "{0}"),
    Rule("unknown-input", Verdict.SKIPPED, lambda seen: seen.unknown_input, "this engine lacks {0}"),
    Rule("build-skipped", UNSURE, lambda seen: seen.unbuilt,
         "it needs a run-time build of {0}; leave out --no-builds"),
    Rule("compile-error", UNSURE, lambda seen: seen.build_failed,
         "{0} did not build, which may be the fault of this host's compilers"),
    Rule("mock-gap", UNSURE, _mock_gap, "{0}"),
    Rule("emulator-gap", UNSURE, lambda seen: seen.trace.doubt, "{0}"),
    Rule("host-resources", UNSURE, lambda seen: seen.raised.exhausted and not fit.out_of_memory(seen),
         "the host ran out of memory, threads or disk space"),
    Rule("no-code", UNSURE, _beyond_selectors, "{0}"),
    Rule("arm-wheel", UNSURE, _lacks_arm_code,
         "this GPU comes with an Arm CPU, and only vLLM's Arm wheels hold its kernels"),
    Rule("download", UNSURE, _download_failed, "its kernels need a file that could not be downloaded: {0}"),
    Rule("build-tool", UNSURE, _tool_failed, "a kernel could not be built with this host's tools"),
    Rule("system-call", UNSURE, lambda seen: seen.raised.is_a("OSError"),
         "a file, a program or a connection that the engine needs could not be opened"),
    Rule("library-missing", UNSURE, lambda seen: _library_missing(seen) and not _refused(seen, "driver"),
         "a library that the engine needs does not load on this host or on this Python"),
    Rule("all-to-all-library", UNSURE, _all_to_all_missing,
         "it needs {0}, which this engine lacks and the emulator does not model; --reduce checks one rank"),
    Rule("kit-outdated", UNSURE, _kit_outdated, "the engine's API is not as the kit expects"),
    Rule("config-key", UNSURE, _processor_lacks_key,
         "the model's configuration lacks a key that the engine needs to prepare its inputs"),
    Rule("kit-setting", UNSURE, _kit_setting, "the failure comes from {0}, which the kit set, not you"),
    Rule("kit-files", UNSURE, _kit_files,
         "the engine could not use the tokenizer or the processor that the kit gave it"),
    Rule("kit-request", UNSURE, _kit_request,
         "the engine did not take the kit's request, which is a plain list of tokens"),
    Rule("does-not-fit", REJECTED, lambda seen: fit.does_not_fit(seen) and not seen.trace.fatal),
    Rule("gpu-memory", UNSURE, _gpu_is_full, "too little memory was free for the reduced model"),
    Rule("offline", UNSURE, _needs_server,
         "its kernels must be downloaded, and NVIDIA's server was not reached"),
    Rule("old-driver", REJECTED, lambda seen: _refused(seen, "driver") and not seen.served),
    Rule("import", UNSURE, lambda seen: seen.stage == "import", "the engine could not be imported"),

    # Hardware would not have survived these, whatever the engine did next.
    Rule("gpu-fault", CRASHES, lambda seen: seen.trace.fatal, "the GPU stopped: {0}"),
    Rule("empty-kernel", CRASHES, lambda seen: seen.trace.stubs,
         "it launched a kernel that has code for other GPUs, but none for this one"),
    Rule("refused-rank", CRASHES, _refusal_before_exit, "a rank ended just after the GPU refused a call",
         finds_error=True),
    Rule("rank-vanished", UNSURE, _rank_vanished, "a rank ended and left no error; see the log"),
    Rule("ranks-stall", CRASHES, lambda seen: not seen.raised and seen.trace.stall, "{0.detail}"),

    # No error ended the boot.
    Rule("stall-in-small-cache", UNSURE, lambda seen: seen.stuck and not seen.figures,
         "the scheduler stalled, perhaps on the sizes that the kit set; check the whole model"),
    Rule("scheduler-stall", CRASHES, lambda seen: seen.stuck, "it goes on stepping, and never answers"),
    Rule("not-quantized", UNSURE, lambda seen: seen.built_unquantized and not seen.raised,
         "the model is quantized, but the engine built none of its layers that way"),
    Rule("nothing-launched", UNSURE,
         lambda seen: seen.served and seen.tier == "emulated" and not seen.trace.launches,
         "the engine launched nothing on the emulated GPU"),
    Rule("compiled", Verdict.SELECTED, _compiled, "{0}"),
    Rule("served", Verdict.STARTS, lambda seen: seen.served),
    Rule("selected-only", Verdict.SELECTED,
         lambda seen: seen.stopped_at_select and _why_no_code(seen), "{0}"),
    Rule("selected", Verdict.SELECTED, lambda seen: seen.stopped_at_select),
    Rule("signal", UNSURE, lambda seen: not seen.raised and seen.signal, "the engine was ended by {0}"),
    Rule("silent-exit", UNSURE, lambda seen: not seen.raised, "the engine ended with no tokens and no error"),

    # An error did, and it shows its cause.
    Rule("other-target", CRASHES, _other_target, "it called {0}, which has no code for this GPU"),
    Rule("own-field", CRASHES, _own_field, "vLLM asked one of its own records for a field that it lacks"),
    Rule("mocks", UNSURE, _beyond_mocks,
         "the mocks could not follow the engine"),
    Rule("compiler", CRASHES, lambda seen: seen.raised.raised_in(COMPILERS), "the compiler raised the error"),
    Rule("guessed-size", UNSURE, _size_from_guess,
         "the GPU refused a size that may come from a value that the emulator only guessed: {0}"),
    Rule("gpu-refusal", CRASHES, lambda seen: seen.refusal_behind_error, "the GPU refused: {0}"),
    Rule("guessed-value", UNSURE, _follows_guess,
         "it failed just after reading a value that the emulator does not compute"),
    Rule("refusal", REJECTED, _is_refusal),
    Rule("real-device", CRASHES, lambda seen: seen.tier == "host", "it ran on the real device"),
    Rule("kernel-check", CRASHES, _kernel_refused_real_shapes,
         "a kernel's own check of its arguments failed"),

    # It shows no cause, so the controls decide.
    Rule("control", CRASHES, explaining_control, "{0.shows}"),
    Rule("shared-failure", UNSURE, lambda seen: ", ".join(controls.sharing_gpus(seen)),
         "it fails the same way on {0} and no control starts, so the cause is the engine on any GPU, "
         "the kit's changes or the emulator; try another --engine"),
    Rule("kernel-check-here", CRASHES, _only_this_gpu,
         "a kernel's own check of its arguments failed, and no other GPU fails that way"),
    Rule("unexplained", UNSURE, lambda seen: True, "the error shows no cause, and no control starts"),
)
# fmt: on
WANTS_CONTROL = ("shared-failure", "kernel-check-here", "unexplained")
"""Under these rules, a further control can still change the verdict or explain it better."""


def decide(seen: Evidence) -> tuple[Rule, str | None]:
    """The rule that decides, and its reason."""
    rule, found = next((rule, found) for rule in RULES if (found := rule.applies(seen)))
    return rule, rule.reason.format(found) or None

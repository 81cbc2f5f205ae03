"""Puts references in place of library functions, whose kernels torch's dispatcher never sees.

A function is wrapped as near to its kernel as a stable signature allows, so that the Python above it runs.
"""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from hwgate.inside.imports import after_import
from hwgate.inside.values import operators
from hwgate.inside.values.references.registry import find

Arguments = dict[str, Any]
_WRAPPED = "_hwgate_wrapped"
_SAMPLERS = (
    "sampling_from_probs",
    *(f"{by}_sampling_from_probs" for by in ("top_k", "top_p", "top_k_top_p")),
)


def watch() -> None:
    for name in ("flashinfer.prefill", "flashinfer.decode"):
        after_import(name, _attention)
    # Not in the modules that define them, where these functions look up attributes of their own.
    for name in ("flashinfer.gemm", "flashinfer.fused_moe", "flashinfer"):
        after_import(name, _products)
    after_import("flashinfer.norm", _norms)
    after_import("flashinfer.sampling", _sampling)
    after_import("flashinfer.gdn_prefill", _gated_delta)
    for name in ("deep_gemm", "vllm.third_party.deep_gemm"):
        after_import(name, _deep_gemm)
    after_import("vllm.vllm_flash_attn.cute.interface", _flash_attention)
    after_import("humming.ops", _humming)


def wrap(
    owner: object,
    attribute: str,
    name: str,
    extra: Callable[[Arguments], Arguments] = lambda _: {},
    like: Callable[..., Any] | None = None,
) -> None:
    """`extra` derives more arguments for the reference. `like` gives a compiled function a signature."""
    original = getattr(owner, attribute, None)
    if original is None or hasattr(original, _WRAPPED):
        return
    signature = inspect.signature(like or original)

    @functools.wraps(original)
    def wrapper(*given: Any, **options: Any) -> Any:
        launch = functools.partial(original, *given, **options)
        try:
            if torch.compiler.is_compiling() or (arguments := _bound(signature, given, options)) is None:
                return launch()
            return operators.stand_in(name, find(name), launch, arguments | extra(arguments))
        except Exception as error:
            # Verdicts go by who raised an error, so it must look as it would without these frames.
            frames = error.__traceback__
            while frames and frames.tb_frame.f_globals["__name__"] in (__name__, operators.__name__):
                frames = frames.tb_next
            error.__traceback__ = frames
            raise

    setattr(wrapper, _WRAPPED, True)
    setattr(owner, attribute, wrapper)


def _bound(signature: inspect.Signature, given: tuple[Any, ...], options: Arguments) -> Arguments | None:
    try:
        bound = signature.bind(*given, **options)
    except TypeError:
        return None
    bound.apply_defaults()
    return dict(bound.arguments)


def _on_built(module: ModuleType, getter: str, prepare: Callable[..., None]) -> None:
    """FlashInfer builds a set of kernels when it is first asked for, and returns them in a namespace."""
    if (original := getattr(module, getter, None)) is None or hasattr(original, _WRAPPED):
        return

    @functools.wraps(original)
    def get(*given: Any, **options: Any) -> Any:
        prepare(kernels := original(*given, **options), *given)
        return kernels

    setattr(get, _WRAPPED, True)
    setattr(module, getter, get)


def _attention(module: ModuleType) -> None:
    def prefill(kernels: object, backend: str, *built_for: Any) -> None:
        if backend in ("fa2", "fa3"):
            wrap(kernels, "paged_run", "flashinfer.paged_run", lambda _: {"encoding": built_for[6]})
            wrap(kernels, "ragged_run", "flashinfer.ragged_run", lambda _: {"encoding": built_for[6]})

    def with_sinks(kernels: object, name: str, *_: Any) -> None:
        if name.startswith("batch_prefill_attention_sink"):
            wrap(kernels, "paged_run", "flashinfer.paged_run_with_sinks")

    def decode(kernels: object, *built_for: Any) -> None:
        wrap(kernels, "run", "flashinfer.decode_run", lambda _: {"encoding": built_for[6]})

    _on_built(module, "get_batch_prefill_module", prefill)
    _on_built(module, "get_batch_prefill_jit_module", with_sinks)
    _on_built(module, "get_batch_decode_module", decode)
    for function in ("xqa_batch_decode", "trtllm_batch_decode", "trtllm_batch_context"):
        wrap(module, f"{function}_with_kv_cache", f"flashinfer.{function}", _keys_and_values)


def _keys_and_values(arguments: Arguments) -> Arguments:
    cache = arguments["kv_cache"]
    keys, values = cache if isinstance(cache, tuple | list) else (cache[:, 0], cache[:, -1])
    return {"k_cache": keys, "v_cache": values}


def _products(module: ModuleType) -> None:
    for function in ("bmm_fp8", "mm_fp4", "fp8_blockscale_gemm_sm90", "cutlass_fused_moe"):
        # A package may import what it lacks when asked for it.
        if function in vars(module):
            wrap(module, function, f"flashinfer.{function}")


def _norms(module: ModuleType) -> None:
    for function in ("rmsnorm", "fused_add_rmsnorm"):
        wrap(module, function, f"flashinfer.{function}", lambda _: {"offset": 0})
        wrap(module, f"gemma_{function}", f"flashinfer.{function}", lambda _: {"offset": 1})


def _gated_delta(module: ModuleType) -> None:
    wrap(module, "chunk_gated_delta_rule", "flashinfer.chunk_gated_delta_rule")


def _sampling(module: ModuleType) -> None:
    def state(arguments: Arguments) -> Arguments:
        generator = arguments["generator"] or torch.cuda.default_generators[arguments["probs"].device.index]
        return {"state": generator.get_state()}

    def prepare(kernels: object) -> None:
        for function in _SAMPLERS:
            wrap(kernels, function, "flashinfer.sampling_from_probs", state)
        wrap(kernels, "top_k_mask_logits", "flashinfer.top_k_mask_logits")
        for function in ("top_k_renorm_probs", "top_p_renorm_probs"):
            wrap(kernels, function, "flashinfer.renorm_probs")

    _on_built(module, "get_sampling_module", prepare)


def _deep_gemm(module: ModuleType) -> None:
    def casts(arguments: Arguments) -> Arguments:
        """From Blackwell on, the kernels take only the exponent of a scale."""
        options = arguments["options"]
        blackwell = torch.cuda.get_device_capability()[0] >= 10
        return {**options, "exponents": blackwell and not options.get("disable_ue8m0_cast")}

    signatures: dict[str, Callable[..., None]] = {
        "fp8_gemm_nt": lambda a, b, d, c=None, **options: None,
        "m_grouped_fp8_gemm_nt_contiguous": lambda a, b, d, grouped_layout, **options: None,
        "transform_sf_into_required_layout": lambda sf, mn, k, recipe, **options: None,
        "fp8_fp4_mqa_logits": lambda q, kv, weights, starts, ends, max_seqlen_k=0, **options: None,
        "fp8_fp4_paged_mqa_logits": lambda q, kv_cache, weights, lengths, table, plan, longest, **options: (
            None
        ),
        "get_paged_mqa_logits_metadata": lambda *given, **options: None,
    }
    for function, like in signatures.items():
        wrap(module, function, f"deep_gemm.{function}", casts, like)


def _flash_attention(module: ModuleType) -> None:
    wrap(module, "_flash_attn_fwd", "flash_attention_4.forward")


def _humming(module: ModuleType) -> None:
    for function in ("pack_weight", "unpack_weight", "repack_weight", "process_input"):
        # Older releases make torch operators of these, which the dispatcher sees.
        if inspect.isfunction(getattr(module, function, None)):
            wrap(module, function, f"humming.{function}")

"""What is imported before a fork. It only saves time: a cell imports whatever it still needs."""

import contextlib
import gc
import importlib.metadata
from collections.abc import Iterable

# vLLM comes first, since it sets variables that torch reads.
ANY_DEVICE = (
    *("vllm", "triton", "torch._dynamo", "torch._inductor.compile_fx", "transformers.processing_utils"),
    *("openai.types.responses", "openai.types.chat", "fastapi", "hwgate.inside.boot.driver"),
    *(
        "openai_harmony",
        "transformers.models.llama.modeling_llama",
        "mistral_common.protocol.instruct.request",
    ),
    *("ml_dtypes", "opentelemetry.exporter.otlp.proto.grpc.trace_exporter"),
)
ONE_DEVICE = (
    *("vllm.engine.arg_utils", "vllm.v1.engine.llm_engine", "vllm.v1.executor.uniproc_executor"),
    *("vllm.v1.core.sched.async_scheduler", "vllm.model_executor.models.llama", "vllm.renderers.hf"),
    *("vllm.model_executor.models.transformers.causal", "vllm.model_executor.models.expert_substitution"),
)
ONE_GPU = (
    *("vllm.compilation.backends", "vllm.distributed.localization"),
    "vllm.distributed.elastic_ep.elastic_execute",
    *("vllm.v1.worker.gpu_worker", "vllm.v1.worker.gpu_model_runner", "vllm.v1.worker.gpu.model_runner"),
    *(f"vllm.v1.attention.backends.{name}" for name in ("flash_attn", "triton_attn", "flashinfer")),
    *(f"vllm.v1.attention.backends.{name}" for name in ("flex_attention", "turboquant_attn")),
)


# Each fills a cache that every cell would otherwise fill for itself.
ANY_DEVICE_CALLS = (
    ("triton.runtime.cache", "triton_key"),
    ("transformers.conversion_mapping", "get_checkpoint_conversion_mapping", "llama"),
    ("torch.overrides", "get_overridable_functions"),
    ("torch._dynamo", "list_backends"),
    (__name__, "rehearse_transformers"),
)
ONE_DEVICE_CALLS = (
    ("hwgate.inside.adapters.arguments", "engine_parser"),
    ("vllm.model_executor.layers.quantization", "get_quantization_config", "fp8"),
    ("vllm.plugins", "load_general_plugins"),
    ("torch._dynamo.trace_rules", "get_torch_obj_rule_map"),
)


def rehearse_transformers() -> None:
    """The first model that is built on the meta device costs several times as much as the next."""
    import torch
    from transformers import LlamaConfig, LlamaModel

    with torch.device("meta"):
        LlamaModel(LlamaConfig(num_hidden_layers=1))


def _load(names: Iterable[str], calls: Iterable[tuple[str, ...]]) -> None:
    # The imports make millions of objects that never die, and a collection would copy their pages too.
    gc.disable()
    # Otherwise each look for plugins reads the metadata of every installed package.
    importlib.metadata.entry_points = importlib.metadata.entry_points().select
    for name in names:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    for name, function, *arguments in calls:
        with contextlib.suppress(Exception):
            getattr(importlib.import_module(name), function)(*arguments)
    gc.freeze()
    gc.enable()


def shared() -> None:
    _load(ANY_DEVICE, ANY_DEVICE_CALLS)


def engine(*, gpu: bool) -> None:
    _load((*ANY_DEVICE, *ONE_DEVICE, *(ONE_GPU if gpu else ())), (*ANY_DEVICE_CALLS, *ONE_DEVICE_CALLS))
    # The engine thaws the heap during warm-up, and then spends a third of the boot in the collector.
    gc.unfreeze = lambda: None

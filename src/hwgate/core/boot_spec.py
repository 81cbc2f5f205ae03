"""Everything that one boot is given. `check` and the `boot` fixture both describe their boots this way."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from hwgate.core.amd import AmdGpu, find_amd
from hwgate.core.request import CPUS
from hwgate.device import Device

ONE_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
SAMPLER = "VLLM_USE_FLASHINFER_SAMPLER"
QUICK = {**ONE_PROCESS, SAMPLER: "0"}
"""Also without FlashInfer's sampler, which has to be built."""
NO_WARM_UP = {"VLLM_DEEP_GEMM_WARMUP": "skip"}
"""For the GPUs that DeepGEMM is made for, where its warm-up builds hundreds of kernels."""
NO_FILES = {"skip_tokenizer_init": True, "load_format": "dummy"}
"""The kit has a model's configuration, but neither its tokenizer nor its weights."""
NO_WEIGHTS = {"load_format": "dummy"}
"""For a whole model it has the tokenizer and the processor too, or makes stand-ins."""
LENT = "HWGATE_EMULATOR_LENT"
"""Bytes that the emulated GPU gives out beyond its size."""
LENDING = {LENT: str(8 << 40)}
FORKED_RANKS = {
    "VLLM_WORKER_MULTIPROC_METHOD": "fork",
    "VLLM_ENGINE_READY_TIMEOUT_S": "86400",
    "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS": "86400",
}
"""The ranks share one import. They also share the cores, so the engine must not give up on a slow one."""
DRAFT = re.compile(r"draft-[A-Za-z0-9_-]*\.json")
"""A draft model's configuration, kept beside the model's own and named in --speculative-config."""
VOCABULARIES = (
    *("tokenizer.json", "vocab.json", "vocab.txt", "tekken.json", "tiktoken.model", "qwen.tiktoken"),
    *("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model"),
    *("tokenizer.model.v1", "tokenizer.model.v3", "tokenizer.model.v7"),
)
"""A model that has one of these files has a tokenizer of its own."""
OWN_CLASS = "hwgate_had_own_config_class"
"""Marks a configuration whose `auto_map` named a class of its own."""
ONE_GPU = "one-gpu"
"""A model that was split to one rank's shapes keeps its unsplit form in a subfolder of this name."""
WIDTHS, QUANTIZED_LAYERS = "widths", "quantized layers"
CHUNKED_PREFILL, PREFIX_HIT = "a chunked prefill", "a prefix-cache hit"
"""The kinds of request that a flag can keep an engine from ever serving."""


@dataclass(frozen=True)
class BootSpec:
    model: str
    """The folder that holds the configuration."""
    device: str
    gpu: Device | None = None
    """The GPU to emulate. For an AMD GPU, the one that holds its tensors."""
    driver: str | None = None
    depth: str = "boot"
    flags: tuple[str, ...] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments for vllm.LLM, which a test gives in place of flags."""
    env: Mapping[str, str] = field(default_factory=dict)
    seed: int | None = None
    kit_arguments: Mapping[str, Any] = field(default_factory=NO_FILES.copy)
    """What the kit sets without being asked. A failure that one of these causes is inconclusive."""
    sizing: Literal["check", "whole", "as given"] = "check"
    """With `check`, the context, the batch and the KV cache are cut once the engine has accepted them.

    With `whole` they are the user's, and the engine's accounting of memory is recorded.
    """
    typed_flags: tuple[str, ...] = ()
    """The flags as the user typed them, if the kit dropped any. The engine only parses these."""
    whole_model: str | None = None
    whole_flags: tuple[str, ...] = ()
    """The model before it was reduced, with its parallel flags. The engine only validates these."""
    has_unsplit_model: bool = False
    altered: tuple[str, ...] = ()
    """What the kit changed or assumed that a kernel can see: WIDTHS, QUANTIZED_LAYERS."""
    real_sampler: bool = False
    """Leave the choice of the sampler to the engine, as `as given` sizing always does."""
    stop_at: Literal["weights", "cache"] | None = None
    """End a whole boot once this figure is known."""
    ranks: int = 1
    """How many GPUs to emulate, which is what the flags or the arguments ask for."""
    follow: Literal["cell", "imports"] | None = field(default=None, repr=False)
    """Record the engine's calls, with `imports` also those of its import. It changes no verdict."""
    replay: tuple[tuple[str, str, str], ...] = ()
    """In place of a boot, repeat these calls: each a file, a function and its arguments."""
    values: bool = False
    """Serve a small seeded copy of the model, and compare its logits with a reference."""

    def for_values(self) -> "BootSpec":
        """The values boot that follows this one. It samples greedily, so no sampler has to be built."""
        own = {name: value for name, value in self.kit_arguments.items() if name != "load_format"}
        return replace(self, values=True, kit_arguments=own, real_sampler=False, seed=None)

    def eagerly(self) -> "BootSpec":
        return replace(self, arguments={**self.arguments, "enforce_eager": True})

    @property
    def amd(self) -> AmdGpu | None:
        return find_amd(self.gpu.name) if self.gpu and self.device.startswith("gfx") else None

    @property
    def tier(self) -> str:
        return "mocked" if self.amd or self.device in CPUS else "emulated" if self.gpu else "host"

    @property
    def variables(self) -> dict[str, str]:
        if self.amd:
            # No other process would have the mocks. The card's memory is not what is asked about.
            return {**self.env, **ONE_PROCESS, **LENDING}
        several = FORKED_RANKS if self.ranks > 1 else {}
        if self.sizing == "as given":
            return {**self.env, **several}
        own = ONE_PROCESS if self.real_sampler else QUICK
        # Its widths are not cut to fit the GPU, and its memory is not what is asked about.
        own = own | LENDING if several and self.sizing == "check" else own
        return {
            **own,
            **(NO_WARM_UP if self.device.startswith(("sm9", "sm10")) else {}),
            **self.env,
            **several,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "BootSpec":
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in data.items()
        }
        fields["gpu"] = data["gpu"] and Device(**data["gpu"])
        return cls(**fields)

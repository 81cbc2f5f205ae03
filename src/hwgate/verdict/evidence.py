"""The facts that a verdict rests on. No error message is among them, so no rule can depend on wording."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from hwgate.emulator.trace import Refusal, Trace

COMPILERS = (
    r"triton/(compiler|language|backends(?!/\w+/driver\.py))|torch/_(inductor|dynamo)/(compile_fx|fx_passes)"
)
KERNEL_LIBRARIES = (
    r"vllm/(third_party|vllm_flash_attn|utils/deep_gemm)"
    r"|(flashinfer|deep_gemm|humming|flash_attn|triton_kernels|cutlass|quack)/|[\w-]+\.(cu|cuh|cpp|cc|hpp|h):"
)
_SHAPE_OR_TYPE = r"dtype|(head|hidden|group|block|page)_?(size|dim)"
_MISTAKES = ("LookupError", "ArithmeticError", "ValueError", "AssertionError")
_NO_VALUE_DECIDES = ("AttributeError", "TypeError", "NameError", "NotImplementedError")


@dataclass(frozen=True)
class Raised:
    """The root cause of the error that ended a boot. It is empty, and false, if no error did."""

    types: tuple[str, ...] = ()
    """Its class, then that class's bases."""
    frames: tuple[str, ...] = ()
    """Outermost first, each as `package/module.py:function`."""
    deliberate: bool = False
    """A `raise` or an `assert` statement raised it."""
    has_message: bool = True
    reads: tuple[str, ...] = ()
    """The names in the conditions that led to that statement."""
    while_handling: tuple[str, ...] = ()
    """The `types` of the error that was being handled, if any."""
    operator: str | None = None
    """The native torch operator that raised it, unless that is one of torch's own."""
    native_file: str | None = None
    """The C++ or CUDA file that it came from."""
    saw_empty_tensor: bool = False
    """The code that raised it held a tensor with no element, which is what a guessed zero makes."""
    lacks_own_field: bool = False
    """One of vLLM's own dataclasses was asked for a field that it does not declare."""
    lacks_config_key: bool = False
    """The model's configuration was asked for a key that it does not have."""
    exhausted: bool = False
    """The operating system had no memory, thread or disk space to give."""

    def __bool__(self) -> bool:
        return bool(self.types)

    def is_a(self, *names: str) -> bool:
        return not set(names).isdisjoint(self.types)

    def raised_in(self, place: str) -> bool:
        return any(re.match(place, frame) for frame in self.frames[-1:])

    def passed_through(self, place: str) -> bool:
        return any(re.match(place, frame) for frame in self.frames)

    def tested(self, name: str) -> bool:
        return any(re.search(name, read) for read in self.reads)

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for two boots that failed the same way."""
        return self.types[:1], self.frames[-1:], self.operator

    @property
    def by_vllm(self) -> bool:
        """vLLM's own Python raised it on purpose. pydantic does so for vLLM's settings."""
        own = self.deliberate and self.raised_in("vllm/") and not self.raised_in(KERNEL_LIBRARIES)
        return own or self.raised_in("pydantic/")

    @property
    def by_kernel(self) -> bool:
        """A kernel's host code checked its arguments, which are shapes and types."""
        in_library = self.raised_in(KERNEL_LIBRARIES) and (self.deliberate or bool(self.native_file))
        return bool(self.operator or in_library) and not (
            self.saw_empty_tensor or self.is_a("AcceleratorError")
        )

    @property
    def may_relay_cuda(self) -> bool:
        """It may pass on an answer of the CUDA libraries, which here are the emulator."""
        return not (self.by_vllm or self.is_a(*_MISTAKES, *_NO_VALUE_DECIDES))

    @property
    def static(self) -> bool:
        """No computed value decides it."""
        return self.is_a(*_NO_VALUE_DECIDES) or self.by_kernel or self.tested(_SHAPE_OR_TYPE)


class Showed(Enum):
    """What a control's boot showed."""

    STARTS = auto()
    SAME_FAILURE = auto()
    OTHER_FAILURE = auto()
    NOTHING = auto()


@dataclass(frozen=True)
class Figures:
    """The engine's accounting of memory, as far as it came. Sizes are in bytes."""

    total: int | None = None
    free_at_start: int | None = None
    budget: int | None = None
    """The engine's share of `total`. There is none if the user gave the cache's size."""
    weights: int | None = None
    cache: int | None = None
    """What was left for the KV cache."""
    context: int | None = None
    needed: int | None = None
    """The cache for one request of `context` tokens."""
    longest: int | None = None
    tokens: int | None = None
    concurrency: float | None = None


@dataclass(frozen=True)
class NoCode:
    """The engine's torch has no code for the GPU, so the boot went no further than choosing kernels."""

    built_for: tuple[str, ...]
    host: str
    asked: str
    """The depth that was asked for."""


@dataclass(frozen=True)
class Compiled:
    """The Triton kernels that were compiled for an AMD GPU. Sizes are in bytes."""

    count: int
    most_shared: int
    limit: int
    triton: str


@dataclass(frozen=True)
class Evidence:
    # How far it came.
    device: str
    tier: str
    stage: str
    loaded: bool = False
    served: bool = False
    stopped_at_select: bool = False
    stuck: bool = False
    """The scheduler held requests, and step after step took none of them further."""
    raised: Raised = field(default_factory=Raised)
    unknown_input: str | None = None
    """A flag, a value or a model that the engine has never heard of."""
    quantized: bool = False
    built_unquantized: bool = False
    step_tokens: int | None = None
    """The most tokens that the engine takes in one step."""
    figures: Figures | None = None
    """Only a boot of the whole model has these. Of several ranks, they are the tightest one's."""
    ranks: int = 1
    failed_rank: int | None = None
    # What the emulated GPU recorded, the unknown values that the host read included.
    trace: Trace = field(default_factory=Trace)
    last_refusals: tuple[Refusal, ...] = ()
    """Each rank's own `trace.last_refusal`."""
    # What the mocks of an AMD GPU recorded.
    gap: str | None = None
    """The first thing that the engine used and the mocks lack."""
    probed: bool = False
    """The engine looked for a feature of AITER, whose stand-in shows none."""
    other_target: str | None = None
    """A library's kernel that the engine called, and that only exists for another gfx target."""
    compiled: Compiled | None = None
    # What the kit changed.
    kit_settings: tuple[str, ...] = ()
    altered: tuple[str, ...] = ()
    stand_ins: tuple[str, ...] = ()
    """Which of a whole model's tokenizer and processor the kit made up."""
    unbuilt: str | None = None
    shortcuts: tuple[str, ...] = ()
    """How run-time builds were made faster: the keys of `reading.SHORTCUTS`."""
    alternatives: tuple[tuple[str, str, str], ...] = ()
    """Each role, setting and value of this engine that needs no build or download."""
    # What the host lacked.
    ending: str | None = None
    """The limit that stopped the boot, or why it never began."""
    signal: str | None = None
    foreign_wheel: bool = False
    """The GPU is only sold with an Arm CPU, and the engine is not an Arm build."""
    no_code: NoCode | None = None
    offline: bool = False
    """The engine asked for NVIDIA's artifact server, on a GPU that has a use for it, and got no answer."""
    download_failed: bool = False
    missing_file: str | None = None
    """What could not be downloaded, by its path on NVIDIA's server."""
    building: str | None = None
    """The module that was being built when the boot ended."""
    build_failed: str | None = None
    controls: Mapping[str, Showed] = field(default_factory=dict)
    survived: frozenset[str] = frozenset()
    """The `trace.guesses` of the controls that start."""

    @property
    def refusal_behind_error(self) -> Refusal | None:
        """The GPU's refusal that the error reports: the last thing that the GPU did."""
        return self.trace.last_refusal if self.raised and self.raised.may_relay_cuda else None

    def controls_that(self, showed: Showed) -> list[str]:
        return [name for name, seen in self.controls.items() if seen is showed]

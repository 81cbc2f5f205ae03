"""Controls: the boots that show a failure to be the engine's own, and not the emulator's."""

import re
from dataclasses import replace

from hwgate import flags
from hwgate.settings import NO_BUILDS
from hwgate.workload import Workload

GPUS = ("sm89", "sm80", "sm90")
"""vLLM's own CI has run on these. Those that build least come first."""
DEFAULTS = "defaults"
"""The same GPU, without the flags that choose a format or a backend."""
OWN_CHECK = "a kernel's own check of its arguments failed, and no other GPU fails that way"
_CHOOSING = (
    *("--kv-cache-dtype", "--attention-backend", "--linear-backend", "--moe-backend", "--block-size"),
    *("--quantization", "--dtype", "--mamba-cache-dtype", "--mamba-ssm-cache-dtype"),
)
_NATIVE_CHECK = re.compile(r"RuntimeError: [\w:<>]+, \w+\.(cu|cuh|cpp|hpp|h)\b")
_REQUIREMENT = re.compile(
    r"requires \w+ ?[<>=]|divisible by|multiple of|(invalid|unsupported) head.?(dim|size)|must be \d"
    r"|(only support|not support|unsupported|must be).*\b(torch\.)?(b?float|u?int|fp|bf)(4|8|16|32)",
    re.IGNORECASE,
)
# These pass on what the CUDA libraries answered, and here that is the emulator.
_RELAYS_CUDA = re.compile(r"cuda|cublas|status|internal", re.IGNORECASE)
_CHEAP = {"VLLM_USE_DEEP_GEMM": "0", NO_BUILDS: "1"}


def workload_for(control: str, workload: Workload) -> Workload | None:
    """None where the control would be the failing boot again."""
    if workload.flags is None:
        return None if control == DEFAULTS else workload
    if control != DEFAULTS:
        # Hopper would otherwise spend an hour on kernels that have no part in the failure.
        return replace(workload, env={**workload.env, **_CHEAP}) if control == "sm90" else workload
    kept = flags.without(workload.flags, *_CHOOSING)
    return (
        replace(workload, flags=kept)
        if len(flags.options(kept)) < len(flags.options(workload.flags))
        else None
    )


def is_static(signature: str | None) -> bool:
    """An error that every GPU shows may be the emulator's, unless no value could have caused it."""
    kinds = ("AttributeError", "TypeError", "NameError", "NotImplementedError")
    return (signature or "").startswith(kinds) or is_own_check(signature)


def is_own_check(signature: str | None) -> bool:
    """A kernel's host code sees shapes and types, and none of the values that the emulator leaves out."""
    text = signature or ""
    return bool(_NATIVE_CHECK.match(text) or _REQUIREMENT.search(text)) and not _RELAYS_CUDA.search(text)


def evidence(control: str) -> str:
    if control == DEFAULTS:
        return "it starts on the same GPU with the default formats and backends"
    return f"the same workload starts on {control}"

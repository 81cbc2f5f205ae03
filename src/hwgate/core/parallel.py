"""vLLM's flags for several GPUs. A rank is one worker process, with a GPU of its own."""

import math
import re
from collections.abc import Sequence

from hwgate.core import flags as vllm_flags
from hwgate.errors import InputError

KINDS = ("tensor", "pipeline", "data", "decode-context", "prefill-context")
_PLACEMENT = re.compile(
    r"-(n|r|dp[abehlmnpr])|--(no-)?((data-parallel-(?!size$)|ray-|numa-bind).*|distributed-executor-backend"
    r"|nnodes|node-rank|master-(addr|port)|device-ids|headless)"
)
_SHARING = re.compile(
    r"-dp[a-z]|--(no-)?((tensor|pipeline|data|decode-context|prefill-context)-parallel-size|(dcp|dbo|eplb)-.*"
    r"|enable-(expert-parallel|eplb|dbo|elastic-ep|ep-weight-filter|hc-sp|fault-tolerance)"
    r"|all2all-backend|ubatch-size|expert-placement-strategy|num-redundant-experts"
    r"|cp-kv-cache-interleave-size|elastic-ep-max-dp-size|disable-custom-all-reduce|fault-tolerance-config"
    r"|enable-batch-sharded-sampling|mori-ep-v2|mm-encoder-tp-mode)"
)


def ways(flags: Sequence[str], kind: str) -> int:
    name = f"--{kind}-parallel-size"
    vllm_flags.without(flags, name)  # This refuses a stray word after the number.
    given = (vllm_flags.value(flags, name) or "").strip() if vllm_flags.has(flags, name) else "1"
    if not re.fullmatch("[0-9]{1,4}", given) or not int(given):
        raise InputError(f"{name} is {given[:40]!r}. Give a whole number from 1 to 9999.")
    return int(given)


def ranks(flags: Sequence[str]) -> int:
    """Decode context parallelism shares the GPUs of tensor parallelism."""
    return math.prod(ways(flags, kind) for kind in KINDS if kind != "decode-context")


def placing(flags: Sequence[str]) -> list[str]:
    """The given flags that say on which machines and by which launcher the ranks run."""
    return [name for name in given(flags) if _PLACEMENT.fullmatch(name)]


def given(flags: Sequence[str]) -> list[str]:
    """The given flags that only several GPUs have a use for."""
    names = dict.fromkeys(name.partition(".")[0] for name, _ in vllm_flags.options(flags))
    return [name for name in names if _PLACEMENT.fullmatch(name) or _SHARING.fullmatch(name)]

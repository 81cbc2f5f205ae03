"""Gets FlashInfer's sampler built on a spare core, while the engine is still being imported.

It only fills the cache of objects. The boot calls the sampler for itself, and finds them there.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hwgate.core.boot_spec import SAMPLER, BootSpec
from hwgate.core.settings import FULL_BUILDS
from hwgate.emulator.activate import MACHINE
from hwgate.inside.boot import events
from hwgate.system.cache import cache_folder


def start(lane: dict[str, Any]) -> None:
    """The supervisor ends it with the job."""
    done = cache_folder("samplers") / lane["device"]
    wanted = any(BootSpec.from_json(fields).real_sampler for _, fields in lane["boots"])
    if wanted and lane["env"].get(SAMPLER) != "0" and not (lane["env"].get(FULL_BUILDS) or done.exists()):
        env = lane["env"] | {events.VARIABLE: os.devnull, "HWGATE_EMULATOR_TRACE": os.devnull}
        env[MACHINE] += "-sampler"
        quiet = subprocess.DEVNULL
        subprocess.Popen([sys.executable, "-m", __name__, done], env=env, stdout=quiet, stderr=quiet)


def main(done: Path) -> None:
    import flashinfer
    import torch

    logits = torch.zeros(2, 1024, device="cuda")
    flashinfer.sampling.top_k_top_p_sampling_from_logits(logits, 8, 0.9)
    done.touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

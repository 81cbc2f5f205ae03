"""What a boot of the whole model needs first: all its files, and the caches of a first start."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from hwgate.inside.adapters import processor_classes
from hwgate.inside.boot import events, stand_ins
from hwgate.inside.imports import after_import


def furnish(model: Path, work: Path) -> Path:
    """A copy of the folder, with stand-ins for what it lacks."""
    copy = Path(tempfile.mkdtemp(dir=work), "model")
    shutil.copytree(model, copy, copy_function=shutil.copyfile)
    copy.chmod(0o755)
    for what in stand_ins.complete(copy, processor_classes.naming):
        events.emit("stand_in", what=what)
        events.emit("left_out", what=stand_ins.UNCHECKED[what])
    return copy


def forget_compilations(work: Path) -> None:
    """Compiling and tuning take memory, which the engine counts against the KV cache.

    Triton's compiled kernels stay, since building them takes none.
    """
    from vllm import envs

    cold = Path(tempfile.mkdtemp(dir=work))
    if (known_classes := Path(envs.VLLM_CACHE_ROOT, "modelinfos")).is_dir():
        (cold / known_classes.name).symlink_to(known_classes)
    os.environ["VLLM_CACHE_ROOT"] = str(cold)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cold / "inductor")
    os.environ["TRITON_CACHE_AUTOTUNING"] = "0"
    after_import("torch._dynamo.aot_compile", _save_nothing)


def _save_nothing(module: Any) -> None:
    if compiled := getattr(module, "AOTCompiledFunction", None):
        compiled.save_compiled_function = lambda self, path, *rest, **options: Path(path).touch()


def avoid_cudnn(config: Any) -> None:
    """Encoders begin with convolutions. cuDNN has a CUDA runtime of its own, which can't be emulated."""
    import torch

    if config.model_config.is_multimodal_model:
        torch.backends.cudnn.enabled = False
        torch.backends.cuda.enable_cudnn_sdp(False)
        events.emit("left_out", what="cuDNN: torch's own kernels stand in wherever an encoder would use it")

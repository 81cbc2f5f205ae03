"""TorchCodec needs the host's FFmpeg, which vLLM's images have. A release may survive only its absence."""

import importlib
import sys
import traceback

PACKAGE = "torchcodec"
UNCHECKED = "video files: TorchCodec does not load on this host, so it was hidden from the engine"


def import_despite_it(module: str) -> bool:
    """Whether it had to be hidden. The kit's videos are frames already, so no boot decodes one."""
    try:
        importlib.import_module(module)
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        if not any(frame.f_globals.get("__name__") == PACKAGE for frame, _ in frames):
            raise
        sys.modules[PACKAGE] = None  # type: ignore[assignment]
        importlib.import_module(module)
        return True
    return False

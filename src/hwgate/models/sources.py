"""Gathers the configuration files of a built-in model, a folder, a file or a Hugging Face repository."""

import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hwgate.core import flags as vllm_flags
from hwgate.core.shapes import Config
from hwgate.errors import InputError, unknown
from hwgate.models import builtin, folders, hub, limits
from hwgate.models.folders import Files, Folder
from hwgate.system.files import read_text

CONFIG = "config.json"
MISTRAL = "params.json"
SIDE_FILES = ("hf_quant_config.json", "quantize_config.json", "quant_config.json", "quantization_config.json")
MAX_MODULES = 64


@dataclass
class Source:
    origin: str
    file: str
    config: Config
    side_files: dict[str, Config]
    files: Files
    stands_alone: bool
    """It was given as a file with a name of its own, so a tokenizer beside it may be another model's."""


def load(model: str, flags: Sequence[str]) -> Source:
    revision, token = vllm_flags.value(flags, "--revision"), vllm_flags.value(flags, "--hf-token")
    label, files, given = find(model, revision, token, (CONFIG, MISTRAL))
    names = [MISTRAL] if vllm_flags.value(flags, "--config-format") == "mistral" else [CONFIG, MISTRAL]
    if given:
        origin, text = str(given), read_text(given, limits.MAX_BYTES)
    elif found := next(((name, text) for name in names if (text := folders.text(files, name) or "")), None):
        origin, text = f"{label}/{found[0]}", found[1]
    else:
        raise InputError(
            f"{label} has no {' or '.join(names)}, or an empty one. Check the name. "
            "For a GGUF model or an adapter, give the model that it was made from."
        )
    config = limits.parse_table(text, origin)
    mistral = {"dim", "n_layers"} <= config.keys() and "model_type" not in config
    side = {
        name: limits.parse_table(read_text(path, limits.MAX_BYTES), f"{label}/{name}")
        for name, path in files.paths(SIDE_FILES, limits.MAX_BYTES).items()
    }
    alone = given is not None and given.name.casefold() not in (CONFIG, MISTRAL)
    return Source(origin, MISTRAL if mistral else CONFIG, config, side, files, alone)


def find(
    model: str, revision: str | None, token: str | None, wanted: Sequence[str]
) -> tuple[str, Files, Path | None]:
    """A name for messages, the files, and the one that was named. An offline copy needs one of `wanted`."""
    name = model if os.path.exists(model) else model.strip().strip("\"'")
    if not name or not name.isprintable():
        raise InputError(f"{name[:80]!r} is not a model. Give a Hugging Face id, a folder or a config.json.")
    path = builtin.find(name) or Path(os.path.expanduser(name))
    if os.path.isdir(path):
        return str(path), Folder(path), None
    if re.search(r"\.gguf$|:(UD-)?I?Q\d\w*$", name, re.IGNORECASE):
        raise InputError(f"{name} is a GGUF model, which has no config.json. Give the original model.")
    if os.path.isfile(path):
        return str(path.parent), Folder(path.parent), path
    if os.path.exists(path):
        raise InputError(f"{path} is not a plain file. Save the configuration to a file and give that.")
    names = builtin.fixtures()
    if "/" not in name and difflib.get_close_matches(name.casefold(), names, cutoff=0.7):
        raise unknown("model", name, names, "Give a built-in model, a Hugging Face id or a path.")
    located = hub.locate(name)
    if not located or located[0].casefold().endswith(".json"):
        raise InputError(f"{name[:200]} is not a file, folder or Hugging Face model. Check the path.")
    return located[0], hub.open_files(located[0], revision or located[1], token, wanted), None

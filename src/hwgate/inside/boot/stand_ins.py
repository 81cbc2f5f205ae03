"""Makes up the tokenizer and the processor of a model that came with only its configuration."""

import itertools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hwgate.core.boot_spec import VOCABULARIES

TOKENIZER, PROCESSOR = "tokenizer", "processor"
UNCHECKED = {
    TOKENIZER: "the model's tokenizer: one that reads bytes stands in",
    PROCESSOR: "the model's processor: a default one stands in, so the largest input may differ",
}
_PROCESSORS = ("preprocessor_config.json", "processor_config.json")
# Processors and vLLM's prompts spell these out. Each family is told by a token that only it has.
_SPELLINGS = {
    "vision_start": {
        "image": "<|image_pad|>",
        "video": "<|video_pad|>",
        "vision_start": "<|vision_start|>",
        "vision_end": "<|vision_end|>",
    },
    "boi": {"image": "<image_soft_token>", "boi": "<start_of_image>", "eoi": "<end_of_image>"},
    "decoder_start": {"decoder_start": "<|startoftranscript|>"},
}
# Gemma's prompts put these around an image, and look each up as one token.
_LINE_BREAKS = ["\n" * count for count in range(1, 5)]
# What the Qwen-VL checkpoints allow, which is far more than their processor's default.
_IMAGE_TOKENS = 16384


def complete(model: Path, naming: Callable[[str], dict[str, str] | None]) -> list[str]:
    """Writes into the folder whichever of the two it lacks, and returns their names.

    `naming` is `processor_classes.naming`.
    """
    path = model / "config.json"
    config = json.loads(path.read_text("utf-8")) if path.exists() else {}
    files: dict[str, Any] = {}
    made = []
    if not any((model / name).exists() for name in VOCABULARIES):
        files |= _tokenizer(config)
        made.append(TOKENIZER)
    if not any((model / name).exists() for name in _PROCESSORS):
        classes, settings = naming(str(config.get("model_type"))), _processor(config)
        if (classes, settings) != (None, None):
            files[_PROCESSORS[0]] = (classes or {}) | (settings or {})
            made.append(PROCESSOR)
    for name, content in files.items():
        (model / name).write_text(json.dumps(content), "utf-8")
    return made


def _tables(config: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        config,
        *(each for inner in config.values() if isinstance(inner, dict) for each in _tables(inner)),
    ]


def _special_tokens(config: dict[str, Any]) -> dict[str, int]:
    """By role, as `image` for `image_token_id`."""
    found: dict[str, int] = {}
    for key, value in (item for table in _tables(config) for item in table.items()):
        number = value[0] if isinstance(value, list) and value else value
        if (
            (role := re.fullmatch(r"(\w+)_token_(?:id|index)", key))
            and type(number) is int
            and 0 <= number < 1 << 22
        ):
            found.setdefault(role[1], number)
    return found


def _tokenizer(config: dict[str, Any]) -> dict[str, Any]:
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    roles = _special_tokens(config)
    spelled = {
        role: text for mark, texts in _SPELLINGS.items() if mark in roles for role, text in texts.items()
    }
    special = {number: f"<{role}>" for role, number in roles.items()}
    special |= {number: spelled[role] for role, number in roles.items() if role in spelled}
    known = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *_LINE_BREAKS]
    plain = itertools.chain(known, map("word{}".format, itertools.count()))
    size = max([len(known) + len(special), *(number + 1 for number in special)])
    vocabulary = {special[n] if n in special else next(plain): n for n in range(size)}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens(_LINE_BREAKS)
    tokenizer.add_special_tokens(list(special.values()))
    names = {f"{role}_token": special[number] for role, number in roles.items()}
    # Qwen's Omni models name the marks around an input in this way.
    names |= {
        name.replace("_start_", "_bos_").replace("_end_", "_eos_"): text for name, text in names.items()
    }
    usual = {name: names.pop(name) for name in list(names) if name[:4] in ("bos_", "eos_", "pad_")}
    usual.setdefault("pad_token", usual.get("eos_token", "!"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", **usual, "extra_special_tokens": names}
    return {"tokenizer.json": json.loads(tokenizer.to_str()), "tokenizer_config.json": settings}


def _processor(config: dict[str, Any]) -> dict[str, Any] | None:
    """These keys make its output suit the encoders."""
    vision = next(
        (t["vision_config"] for t in _tables(config) if isinstance(t.get("vision_config"), dict)), None
    )
    bins = next((table["num_mel_bins"] for table in _tables(config) if "num_mel_bins" in table), None)
    settings: dict[str, Any] = {"feature_size": bins} if bins else {}
    if vision is None:
        return settings or None
    patch, merge, side = (vision.get(key) for key in ("patch_size", "spatial_merge_size", "image_size"))
    if type(patch) is int and type(merge) is int and not side:
        pixels = (patch * merge) ** 2
        settings |= {
            "patch_size": patch,
            "merge_size": merge,
            "temporal_patch_size": vision.get("temporal_patch_size", 2),
        }
        settings["size"] = {"shortest_edge": 4 * pixels, "longest_edge": _IMAGE_TOKENS * pixels}
    elif type(side) is int:
        square = {"height": side, "width": side}
        cropped = "clip" in str(vision.get("model_type"))
        settings |= {"size": {"shortest_edge": side}, "crop_size": square} if cropped else {"size": square}
    return settings

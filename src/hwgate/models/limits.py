"""Refuses configurations that no real model has, before anything is computed from them."""

import json
from typing import Any

from hwgate.core import shapes
from hwgate.core.shapes import Config
from hwgate.errors import InputError

MAX_BYTES = 32 << 20
MAX_DEPTH = 32
MAX_LAYERS = 1024
MAX_VALUES = 1_000_000
_NEXT = "Check that it is the right file."
# The smallest and largest value of each size. A model without a part may give its size as 0.
_RANGES = {
    name: (low, high)
    for names, low, high in (
        (shapes.LAYERS, 1, MAX_LAYERS),
        (shapes.MTP, 0, 64),
        (shapes.HIDDEN, 1, 1 << 17),
        (shapes.HEADS + shapes.KV_HEADS + shapes.OTHER_HEADS + shapes.OTHER_KV_HEADS, 0, 4096),
        (shapes.HEAD_SIZE + shapes.GROUPS, 0, 1 << 14),
        (shapes.MLP + shapes.DENSE_MLP + shapes.SHARED_MLP + shapes.EXPERT_MLP, 0, 1 << 21),
        (shapes.EXPERTS + shapes.TOP_K + shapes.EXPERT_GROUPS + shapes.TOP_GROUPS, 0, 1 << 16),
        (("vocab_size",), 1, 1 << 24),
        (("max_position_embeddings",), 0, 1 << 28),
    )
    for name in names
}


def check_table(document: Any, origin: str) -> Config:
    if not isinstance(document, dict):
        raise InputError(f"{origin} is not a JSON object. {_NEXT}")
    level: list[Any] = [document]
    seen = 0
    for _ in range(MAX_DEPTH):
        groups = (node.values() if isinstance(node, dict) else node for node in level)
        values = [value for group in groups for value in group]
        if (seen := seen + len(values)) > MAX_VALUES:
            raise InputError(f"{origin} holds more than {MAX_VALUES:,} values. {_NEXT}")
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            return document
    raise InputError(f"{origin} is nested more than {MAX_DEPTH} levels deep. {_NEXT}")


def check_architecture(config: Config, origin: str) -> None:
    names = config.get("architectures")
    if not (isinstance(names, list) and names and all(isinstance(n, str) and n.strip() for n in names)):
        raise InputError(
            f'{origin} names no architecture. Add a list such as "architectures": ["LlamaForCausalLM"], '
            "there or with --hf-overrides."
        )


def check_sizes(text: Config, origin: str) -> None:
    for table in shapes.tables(text):
        for name in sorted(table.keys() & _RANGES.keys()):
            low, high = _RANGES[name]
            # Inner tables describe optional parts, which some families switch off with -1.
            low = low if table is text else -1
            given = table[name]
            for value in given if isinstance(given, list) and name not in shapes.LAYERS else [given]:
                if value is not None and not (type(value) is int and low <= value <= high):
                    raise InputError(
                        f"{origin} gives {name} as {ascii(value)[:40]}, "
                        f"not a whole number from {low} to {high:,}. Correct that value."
                    )
    for name in shapes.LAYER_LISTS:
        if isinstance(text.get(name), list | str) and len(text[name]) > MAX_LAYERS:
            raise InputError(f"{origin} lists more than {MAX_LAYERS:,} layers in {name}. {_NEXT}")
    if text.get("num_attention_heads") == 0 and text.get("num_key_value_heads"):
        raise InputError(f"{origin} gives KV heads but no attention heads. Correct num_attention_heads.")


def parse_table(text: str, origin: str) -> Config:
    try:
        return check_table(json.loads(text), origin)
    except RecursionError:
        raise InputError(f"{origin} is nested more than {MAX_DEPTH} levels deep. {_NEXT}") from None
    except ValueError as error:
        raise InputError(f"{origin} is not valid JSON: {error}. Correct it.") from None

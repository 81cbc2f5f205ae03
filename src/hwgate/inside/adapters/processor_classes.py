"""Which classes of Transformers prepare a model's images, videos and audio."""

import importlib
from collections.abc import Iterator, Mapping
from typing import Any

_TABLES = {
    "image_processor_type": ("image_processing_auto", "IMAGE_PROCESSOR_MAPPING_NAMES"),
    "video_processor_type": ("video_processing_auto", "VIDEO_PROCESSOR_MAPPING_NAMES"),
    "feature_extractor_type": ("feature_extraction_auto", "FEATURE_EXTRACTOR_MAPPING_NAMES"),
}


def naming(model_type: str) -> dict[str, str] | None:
    """What a processor's file must say for them to be found, or None if the model has no such class.

    Transformers finds them by the model's type. For a type of vLLM's own, those of its base class are named.
    """
    tables = {
        key: getattr(importlib.import_module(f"transformers.models.auto.{module}"), name)
        for key, (module, name) in _TABLES.items()
    }
    for kind in _types(model_type):
        if found := {key: table[kind] for key, table in tables.items() if table.get(kind)}:
            return {} if kind == model_type else {key: _first(names) for key, names in found.items()}
    return None


def _types(model_type: str) -> Iterator[str]:
    from vllm.transformers_utils.config import _CONFIG_REGISTRY

    yield model_type
    if model_type in _CONFIG_REGISTRY:
        yield from (getattr(base, "model_type", "") for base in _CONFIG_REGISTRY[model_type].__mro__)


def _first(names: Any) -> str:
    """Releases of Transformers list one name, a pair, or one for each backend."""
    listed = names.values() if isinstance(names, Mapping) else [names] if isinstance(names, str) else names
    return str(next(filter(None, listed)))

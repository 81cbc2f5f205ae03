"""Keeps vLLM's dummy weights out of two scales that few checkpoints have, and that some backends refuse."""

import functools
from typing import Any

_RARE = (".q_scale", ".prob_scale")


def leave_unloaded() -> None:
    from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader

    original = DummyModelLoader.load_weights

    @functools.wraps(original)
    def load_weights(loader: Any, model: Any, *arguments: Any, **options: Any) -> Any:
        rare = [(each, each.data.clone()) for name, each in model.named_parameters() if name.endswith(_RARE)]
        loaded = original(loader, model, *arguments, **options)
        for parameter, default in rare:
            parameter.data.copy_(default)
        return loaded

    DummyModelLoader.load_weights = load_weights

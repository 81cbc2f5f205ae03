"""What a values boot asks of each worker, through vLLM's `worker_extension_cls`."""

import functools
from pathlib import Path
from typing import Any

import torch

from hwgate.inside.adapters import layers, proposals
from hwgate.inside.boot.comparison.measuring import layer_key
from hwgate.inside.values import device

NAME = f"{__name__}.Probe"
FOLDER = Path("layers")
"""Each rank leaves a file here, in the boot's working folder."""


class Probe:
    get_model: Any
    vllm_config: Any
    model_runner: Any
    rank: int

    def hwgate_describe(self) -> dict[str, Any]:
        model, config = self.get_model(), self.vllm_config
        caches = [getattr(each, "kv_cache_dtype", None) for each in model.modules()]
        windows = [getattr(each, "sliding_window", None) for each in model.modules()]
        return {
            "dtype": str(config.model_config.dtype).removeprefix("torch."),
            "caches": [config.cache_config.cache_dtype, *{each for each in caches if isinstance(each, str)}],
            "block_size": config.cache_config.block_size,
            "windows": [each for each in windows if isinstance(each, int)],
            "kernels": layers.quantized_kernels(model),
            "quantized": layers.quantized_projections(model),
            "adaptable": layers.adaptable_projections(model),
        }

    def hwgate_unknown_reads(self) -> tuple[int, str]:
        return device.unknown_reads(), device.last_unknown_read()

    def hwgate_propose(self, accepted: int, rejected: int) -> None:
        proposals.fix(self.model_runner, accepted, rejected)

    def hwgate_watch_layers(self) -> None:
        """Only an engine that runs eagerly calls these hooks."""
        seen: dict[str, list[tuple[torch.Tensor, torch.Tensor]]] = {}
        step: dict[str, torch.Tensor] = {}
        self._hwgate_seen = seen

        def begin(module: Any, given: Any, named: dict[str, Any]) -> None:
            step["positions"] = torch.atleast_2d(named["positions"].cpu())[0]

        def keep(key: str, module: Any, given: Any, named: dict[str, Any], output: Any) -> None:
            first = output[0] if isinstance(output, tuple) else output
            first = named.get("output") if first is None else first
            if isinstance(first, torch.Tensor) and first.ndim == 2 and len(first) == len(step["positions"]):
                seen.setdefault(key, []).append((step["positions"], first.cpu().float()))

        self.get_model().register_forward_pre_hook(begin, with_kwargs=True)
        parts = [(layer_key(n), each) for n, each in self.get_model().named_modules(remove_duplicate=False)]
        for key, module in parts:
            # Layers may share one activation, whose outputs are then no single layer's.
            if key and not any(other and other != key and each is module for other, each in parts):
                module.register_forward_hook(functools.partial(keep, key), with_kwargs=True)

    def hwgate_save_layers(self) -> None:
        joined = {
            key: tuple(map(torch.cat, zip(*steps, strict=True))) for key, steps in self._hwgate_seen.items()
        }
        FOLDER.mkdir(exist_ok=True)
        torch.save(joined, FOLDER / f"{self.rank}.pt")

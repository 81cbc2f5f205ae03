"""Sends one engine the requests of a values boot, and gathers what its workers saw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hwgate.inside.boot.comparison.measuring import Answer
from hwgate.inside.boot.comparison.plain_reference import PlainReference
from hwgate.inside.boot.comparison.requests import NEW_TOKENS, ValueTraffic
from hwgate.inside.boot.comparison.transformers_reference import TransformersReference

Reference = TransformersReference | PlainReference


@dataclass(frozen=True)
class Served:
    answers: list[Answer]
    workers: list[dict[str, Any]]
    """What `Probe.hwgate_describe` said of each."""
    unknown_read: str | None
    new_tokens: int


def serve(
    reference: Reference,
    engine: Any,
    *,
    new_tokens: int = NEW_TOKENS,
    layers: bool = False,
    sending: Callable[[Any, int], ValueTraffic] = ValueTraffic,
) -> Served:
    workers = engine.collective_rpc("hwgate_describe")
    # Warm-up reads values that nothing uses.
    before = engine.collective_rpc("hwgate_unknown_reads")
    if layers:
        engine.collective_rpc("hwgate_watch_layers")
    traffic = sending(engine, new_tokens)
    answers = traffic.answers(workers[0]["block_size"])
    if lora := engine.vllm_config.lora_config:
        adaptable = {key for worker in workers for key in worker["adaptable"]}
        answers += traffic.adapted(reference.adapter(adaptable, lora.max_lora_rank))
    if layers:
        engine.collective_rpc("hwgate_save_layers")
    after = engine.collective_rpc("hwgate_unknown_reads")
    places = (place for (first, _), (count, place) in zip(before, after, strict=True) if count > first)
    return Served(answers, workers, next(places, None), new_tokens)

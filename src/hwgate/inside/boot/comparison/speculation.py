"""The values of a model that checks a draft's tokens.

No draft may change the model's logits. So the engine's own drafter runs, on blank weights, and the kit
replaces what it proposes. Requests may generate one token only, which fixes how many are accepted.
"""

import functools
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hwgate.core import flags, parallel, shapes
from hwgate.core.boot_spec import DRAFT, PREFIX_HIT, BootSpec
from hwgate.emulator import trace
from hwgate.inside.boot import events
from hwgate.inside.boot.comparison import small_model
from hwgate.inside.boot.comparison.engine_process import Engines, Start
from hwgate.inside.boot.comparison.measuring import Answer
from hwgate.inside.boot.comparison.requests import LONG_DECODE, ValueTraffic
from hwgate.inside.boot.comparison.serving import Reference, Served, serve
from hwgate.inside.boot.comparison.transformers_reference import TransformersReference
from hwgate.system import progress

WHAT = "speculative decoding"
ACCEPTED, REJECTED = 11, 77
NEW_TOKENS = 12


def without_drafts(spec: BootSpec) -> BootSpec:
    if not (names := [name for name, _ in flags.options(spec.flags) if name.startswith("--spec")]):
        return spec
    return replace(spec, flags=flags.without(spec.flags, *names))


def served(spec: BootSpec, engines: Engines, reference: Reference, config: shapes.Config) -> Served | None:
    """A failure here may come from the kit's small draft, so it only leaves these values unchecked."""
    why = "Transformers lacks the model"
    if isinstance(reference, TransformersReference):
        progress.report(f"serving the small model with {WHAT}")
        shrink_drafts(engines.model, config, parallel.ways(spec.flags, "tensor"))
        blank = replace(engines, start=with_blank_drafts(engines.start))
        work = functools.partial(serve, reference, new_tokens=NEW_TOKENS, sending=DraftedTraffic)
        got: Served | None = blank.run(spec, work).value
        if got and got.unknown_read and not flags.has(spec.flags, "--enforce-eager"):
            events.emit("left_out", what=f"{WHAT} with compilation and CUDA graphs: they were not computed")
            got = blank.run(spec.eagerly(), work).value
        if not got:
            why = "the small model did not run with it"
        elif got.unknown_read:
            why = f"the engine read a value that was not computed, at {got.unknown_read}"
        elif not got.answers:
            why = "the engine accepted no draft"
        elif doubt := trace.read(engines.folder / "trace").doubt:
            why = doubt
        else:
            return got
    events.emit("left_out", what=f"{WHAT}: {why}")
    return None


def shrink_drafts(folder: Path, target: shapes.Config, ranks: int) -> None:
    """A draft reads the small model's hidden states, and shares its vocabulary."""
    for path in (each for each in folder.iterdir() if DRAFT.fullmatch(each.name)):
        draft = json.loads(path.read_bytes())
        text = shapes.text_part(draft.get("transformer_layer_config", draft))
        small_model.shrink(text, ranks)
        hidden = shapes.size(shapes.text_part(target), shapes.HIDDEN)
        for table in (draft, *(each for each in draft.values() if isinstance(each, dict))):
            for name in [name for name, value in table.items() if isinstance(value, int)]:
                if name.endswith("hidden_size"):
                    table[name] = hidden
                elif name.endswith(("vocab_size", "token_id")):
                    table[name] = min(table[name], small_model.VOCABULARY - name.endswith("_id"))
        path.write_text(json.dumps(draft), "utf-8")


def with_blank_drafts(start: Start) -> Start:
    def started(spec: BootSpec, model: Path, work: Path) -> Any:
        from vllm.model_executor.model_loader.default_loader import DefaultModelLoader

        load = DefaultModelLoader.load_weights

        def load_weights(loader: Any, model: Any, model_config: Any) -> None:
            if model_config.runner_type != "draft":
                load(loader, model, model_config)
                return
            for each in model.parameters():
                each.data.fill_(2**-6 if each.is_floating_point() else 0)

        DefaultModelLoader.load_weights = load_weights
        return start(spec, model, work)

    return started


class DraftedTraffic(ValueTraffic):
    def __init__(self, engine: Any, new_tokens: int) -> None:
        super().__init__(engine, new_tokens)
        engine.collective_rpc("hwgate_propose", args=(ACCEPTED, REJECTED))
        self.longest -= new_tokens
        self.accepted = False

    def answers(self, block_size: int) -> list[Answer]:
        """There are none if the engine took no draft token."""
        # A drafter passes over the last block that the cache holds.
        found = super().answers(2 * block_size)
        # This answer fills a block while drafts are being rejected, and the next turn starts from it.
        found += self._ask(LONG_DECODE, [self._tokens(2 * block_size - NEW_TOKENS // 2)], LONG_DECODE)
        found += self._ask(PREFIX_HIT, [(found[-1].tokens + self._tokens(20))[: self.longest]], PREFIX_HIT)
        return found * self.accepted

    def _asking(self, new: int, *, of_prompt: bool) -> Any:
        parameters = super()._asking(new, of_prompt=of_prompt)
        parameters.allowed_token_ids = [ACCEPTED]
        return parameters

    def _answers(self, names: Sequence[str]) -> list[Any]:
        latest: dict[str, Any] = {}
        lengths = dict.fromkeys(names, 0)
        for output in self._outputs():
            name, length = output.request_id, len(output.outputs[0].token_ids)
            self.accepted |= length > lengths[name] + 1
            latest[name], lengths[name] = output, length
        return [latest[name] for name in names]

    def _answer(self, prompt: list[int], output: Any, decoding: str) -> Answer:
        answer = super()._answer(prompt, output, decoding)
        return replace(
            answer,
            kinds=[kind and f"{kind} with drafts" for kind in answer.kinds],
            missampled=sum(token != ACCEPTED for token in output.outputs[0].token_ids),
        )

"""Stores the second model of speculative decoding: whole, or reduced to fit the reduced first one."""

import json
import re
from collections.abc import Callable, Sequence

from hwgate.core import flags as vllm_flags
from hwgate.core import parallel, shapes
from hwgate.core.boot_spec import DRAFT
from hwgate.core.shapes import Config
from hwgate.errors import HwgateError, Inconclusive, InputError
from hwgate.models import arguments, folders, layers, limits, ranks, sources
from hwgate.models.arguments import SPECULATIVE, Notes

_READ_LAYERS = re.compile(r"(aux_hidden_state|target)_layer_ids$")
_WAYS = "draft_tensor_parallel_size"
_SHORT_FORMS = {"--spec-model": "model", "--spec-method": "method", "--spec-tokens": "num_speculative_tokens"}


def attach(
    target: sources.Source, hidden: int, flags: Sequence[str], given: Sequence[str], notes: Notes
) -> tuple[tuple[str, ...], dict[str, Config]]:
    """The flags, and the file to store beside the target's. `hidden` and `given` are from before the cut."""

    def reduce(name: str, draft: Config, speculation: Config) -> None:
        ways = speculation.get(_WAYS) or parallel.ways(given, "tensor")
        split = 1 if parallel.ranks(flags) > 1 else ways
        _reduce(name, draft, speculation, shapes.text_part(target.config), hidden, split)
        notes.changes.append(f"the draft model is reduced too, as {_file(name)}")

    rest = without_second_model(flags)
    try:
        return _attach(target, flags, given, reduce)
    except HwgateError as error:
        notes.changes.append(f"dropped {SPECULATIVE}: {arguments.cause(error)}")
        notes.not_checked.append("speculative decoding with a second model")
        return rest, {}


def attach_whole(
    target: sources.Source, flags: Sequence[str], given: Sequence[str]
) -> tuple[tuple[str, ...], dict[str, Config]]:
    try:
        return _attach(target, flags, given, lambda *_: None)
    except HwgateError as error:
        raise Inconclusive(f"the draft model takes memory too, and cannot be booted: {error}") from None


def _attach(
    target: sources.Source,
    flags: Sequence[str],
    given: Sequence[str],
    change: Callable[[str, Config, Config], None],
) -> tuple[tuple[str, ...], dict[str, Config]]:
    speculation = _speculation(flags)
    if not (name := _second_model(speculation)):
        return tuple(flags), {}
    if DRAFT.fullmatch(name) and (stored := folders.text(target.files, name)):
        return tuple(flags), {name: limits.parse_table(stored, name)}
    draft = _load(name, speculation, given)
    change(name, draft, speculation)
    own = ("revision", "code_revision", *[_WAYS] * (parallel.ranks(flags) == 1))
    kept = {key: value for key, value in speculation.items() if key not in own} | {"model": _file(name)}
    return (*without_second_model(flags), SPECULATIVE, json.dumps(kept)), {_file(name): draft}


def _file(name: str) -> str:
    """With no `method`, vLLM tells the kind of drafter from its name."""
    return f"draft-{re.sub(r'[^A-Za-z0-9_-]+', '-', name.rstrip('/').rpartition('/')[2])[:80]}.json"


def without_second_model(flags: Sequence[str]) -> tuple[str, ...]:
    """The second model is only stored reduced, so it can't be validated beside the whole first one."""
    drafts = _second_model(_speculation(flags))
    return vllm_flags.without(flags, SPECULATIVE, *_SHORT_FORMS) if drafts else tuple(flags)


def _speculation(flags: Sequence[str]) -> Config:
    speculation = arguments.table(flags, SPECULATIVE)
    for flag, key in _SHORT_FORMS.items():
        if word := vllm_flags.value(flags, flag):
            speculation[key] = int(word) if re.fullmatch("[0-9]{1,4}", word) else word
    return speculation


def _second_model(speculation: Config) -> str | None:
    name = str(speculation.get("model") or "ngram")
    return None if name in ("ngram", "[ngram]") else name


def _load(name: str, speculation: Config, given: Sequence[str]) -> Config:
    fetching = ["--revision", str(speculation.get("revision") or "main")]
    fetching += ["--hf-token", token] if (token := vllm_flags.value(given, "--hf-token")) else []
    source = sources.load(name, fetching)
    if source.file != sources.CONFIG or source.side_files:
        raise InputError(f"{name} needs files other than config.json")
    draft = source.config
    for key in ("auto_map", "_name_or_path"):
        draft.pop(key, None)
    limits.check_sizes(_text(draft), source.origin)
    return draft


def _text(draft: Config) -> Config:
    inner = draft.get("transformer_layer_config")
    return shapes.text_part(inner if isinstance(inner, dict) else draft)


def _reduce(name: str, draft: Config, speculation: Config, target: Config, hidden: int, ways: int) -> None:
    text = _text(draft)
    own_hidden = shapes.size(text, shapes.HIDDEN)
    layers.cut(draft, [draft[key] for key in shapes.QUANTIZATION if isinstance(draft.get(key), dict)])
    ranks.reduce(text, ["--tensor-parallel-size", str(ways)], Notes())
    same = (shapes.size(target, shapes.HIDDEN), shapes.size(text, shapes.HIDDEN)) == (hidden, own_hidden)
    if not same and speculation.get("method") != "draft_model":
        raise InputError("a hidden size had to change, and the draft model needs the original one")
    eagle3 = "eagle3" in f"{name} {speculation.get('method')} {draft.get('architectures')}".lower()
    _follow_layers(draft, shapes.size(target, shapes.LAYERS), eagle3)


def _follow_layers(draft: Config, count: int, eagle3: bool) -> None:
    """A draft reads the output of some of the target's layers. How many matters to its shapes, not which."""
    tables = [draft, *(value for value in draft.values() if isinstance(value, dict))]
    named = [(t, key) for t in tables for key in t if _READ_LAYERS.search(key) and isinstance(t[key], list)]
    if eagle3 and not named:
        # vLLM's default is the third layer, the middle one and the third from the end. Of five, that is one.
        draft["eagle_aux_hidden_state_layer_ids"] = [1, 2, 3]
    for table, key in named:
        if len(table[key]) > count:
            raise InputError(f"the draft reads {len(table[key])} layers, and the reduced model has {count}")
        first = int("aux_hidden_state" in key)
        table[key] = list(range(first, first + len(table[key])))
    if "num_target_layers" in draft:
        draft["num_target_layers"] = count

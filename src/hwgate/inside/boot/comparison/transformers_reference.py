"""The usual reference: Transformers on the CPU, in float32, on what the checkpoint stands for."""

import contextlib
import copy
import functools
import json
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor

from hwgate.core import shapes
from hwgate.core.shapes import Config
from hwgate.errors import Inconclusive
from hwgate.inside.boot.comparison import lora, seeding
from hwgate.inside.boot.comparison.formats import checkpoint
from hwgate.inside.boot.comparison.formats.schemes import NEVER_QUANTIZED, Format
from hwgate.inside.boot.comparison.measuring import LOGITS, Answer, Outputs, layer_key
from hwgate.inside.boot.comparison.rounding import Rounding
from hwgate.inside.boot.comparison.routing import Routing

MOST_PARAMETERS = 250_000_000
_PLAINEST = {"attn_implementation": "eager", "dtype": torch.float32}
if hasattr(transformers.PreTrainedModel, "set_experts_implementation"):
    _PLAINEST["experts_implementation"] = "eager"
# Transformers would save these under older names, which vLLM does not load.
_SAVED_AS_NAMED = ("olmo_hybrid",)
Attend = Callable[[Any, Tensor, Tensor, Tensor, float], Sequence[Tensor]]


def model_class(config: Config) -> Any:
    """None if Transformers lacks the model."""
    known = config.get("model_type") in transformers.CONFIG_MAPPING
    return getattr(transformers, config["architectures"][0], None) if known else None


def language_model(config: Config) -> Config | None:
    """Of a model that Transformers lacks, the language model within it, if it has that."""
    text = shapes.text_part(config)
    names = text.get("architectures") or [""]
    if text is config or model_class(config) or not (kind := getattr(transformers, names[0], None)):
        return None
    shared = {key: config[key] for key in (*shapes.QUANTIZATION, "dtype", "torch_dtype") if key in config}
    own = {key: value for key, value in text.items() if key != "auto_map"}
    return shared | own | {"model_type": kind.config_class.model_type}


class TransformersReference:
    name = f"Transformers {transformers.__version__} on the CPU, in float32"

    def __init__(self, folder: Path, config: Config, declared: Format | None, *, fp8_cache: bool) -> None:
        """Writes the checkpoint into the folder."""
        kind, settings = model_class(config), _settings(config, folder.with_name("plain.json"))
        if not kind.can_generate() or settings.is_encoder_decoder:
            raise Inconclusive("--values compares the logits of decoder-only models that generate text")
        with torch.device("meta"):
            count = kind._from_config(copy.deepcopy(settings), **_PLAINEST).num_parameters()
        if count > MOST_PARAMETERS:
            raise Inconclusive(f"the kit could not shrink this model below {count // 10**6} million weights")
        self.model = kind._from_config(settings, **_PLAINEST).eval()
        self._seed(Routing(config))
        naming = {"save_original_format": False} if settings.model_type in _SAVED_AS_NAMED else {}
        self.model.save_pretrained(plain_folder := folder.with_name("plain"), **naming)
        plain = load_file(plain_folder / checkpoint.FILE)
        half = (
            torch.float16 if "float16" in (config.get("dtype"), config.get("torch_dtype")) else torch.bfloat16
        )
        made = checkpoint.encode(plain, declared, config, half)
        if declared and declared.cache_scales and fp8_cache:
            made.stored |= checkpoint.cache_scales(plain, declared, config)
        save_file(made.stored, folder / checkpoint.FILE, {"format": "pt"})
        self.quantized, self.activations = made.quantized, made.activations
        self._changed: set[str] = set()
        if declared:
            before = dict(self.model.named_parameters())
            self.model = kind.from_pretrained(
                None, config=settings, state_dict=made.restored, **_PLAINEST
            ).eval()
            self._changed = {n for n, each in self.model.named_parameters() if not each.equal(before[n])}
        (plain_folder / checkpoint.FILE).unlink()

    def follow_window(self, windows: Collection[int]) -> bool:
        """Cohere trains with a window that leaves out the token itself. vLLM may allow for that."""
        text = self.model.config.get_text_config()
        if follows := text.model_type.startswith("cohere2") and (text.sliding_window or 0) + 1 in windows:
            text.sliding_window += 1
        return bool(follows)

    def adapter(self, adaptable: Collection[str], rank: int) -> lora.Adapter:
        return lora.seeded(self.model, adaptable, rank)

    def run(self, answers: Sequence[Answer], rounding: Rounding, *, layers: bool) -> tuple[Outputs, Outputs]:
        """Exactly, and rounded."""
        sequences = [(answer.tokens, answer.adapter) for answer in answers]
        exact = self._outputs(sequences, layers)
        with self._rounded(rounding):
            return exact, self._outputs(sequences, layers)

    def _seed(self, routing: Routing) -> None:
        starts_at_zero = {module for module in self.model.modules() if _has_zero_weight(module)}
        seeding.fill(self.model, routing)
        spreads = {}

        def measure(module: Any, query: Tensor, key: Tensor, value: Tensor, scaling: float) -> list[Tensor]:
            spreads[module] = float((query[:, 0] @ key[:, 0].mT).std(-1).mean()) * scaling
            return [query * (seeding.SCORE_SPREAD / spreads[module]), key, value]

        with self._attending(measure):
            self._outputs([(list(range(3, 51)), {})], layers=False)
        for module, spread in spreads.items():
            seeding.sharpen(module, spread, not starts_at_zero.isdisjoint(module.children()))
        self._sees_attention = bool(spreads)

    def _outputs(self, sequences: Sequence[tuple[list[int], lora.Adapter]], layers: bool) -> Outputs:
        found: dict[str, list[Tensor]] = {}

        def keep(name: str, module: Any, inputs: Any, output: Any) -> None:
            first = output[0] if isinstance(output, tuple) else output
            if isinstance(first, Tensor) and first.ndim > 1:
                found.setdefault(name, []).append(first.flatten(0, -2).clone())

        with contextlib.ExitStack() as hooks:
            for name, module in self.model.named_modules():
                if layers and layer_key(name):
                    hooks.enter_context(module.register_forward_hook(functools.partial(keep, name)))
            for tokens, adapter in sequences:
                with lora.applied(self.model, adapter):
                    logits = self.model(input_ids=torch.tensor([tokens]), use_cache=False).logits
                keep(LOGITS, None, None, logits)
        return {name: torch.cat(parts) for name, parts in found.items()}

    @contextlib.contextmanager
    def _attending(self, change: Attend) -> Iterator[None]:
        """Each family's file has its own copy of this function, which it looks up at each call."""

        def attend(
            plain: Any, module: Any, query: Tensor, key: Tensor, value: Tensor, *rest: Any, **named: Any
        ) -> Any:
            scaling = named.get("scaling") or query.shape[-1] ** -0.5
            return plain(module, *change(module, query, key, value, scaling), *rest, **named)

        with contextlib.ExitStack() as patches:
            for file in {sys.modules[type(module).__module__] for module in self.model.modules()}:
                if plain := vars(file).get("eager_attention_forward"):
                    changed = functools.partial(attend, plain)
                    patches.enter_context(mock.patch.object(file, "eager_attention_forward", changed))
            yield

    @contextlib.contextmanager
    def _rounded(self, rounding: Rounding) -> Iterator[None]:
        if any(rounding.cache) and not self._sees_attention:
            raise Inconclusive("the kit cannot round this model's keys and values as the cache does")
        quantized = {
            each.untyped_storage().data_ptr(): name in self._changed
            or bool(rounding.weights and _is_projection(name, each))
            for name, each in self.model.named_parameters()
        }
        with contextlib.ExitStack() as stack:
            for module in self.model.modules():
                stack.enter_context(module.register_forward_hook(lambda _, __, out: rounding.output(out)))
            stack.enter_context(self._attending(lambda _, q, k, v, __: rounding.attended(q, k, v)))
            stack.enter_context(_RoundedProducts(rounding, quantized))
            yield


class _RoundedProducts(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Experts are slices of one parameter and no modules, so a hook would miss them."""

    def __init__(self, rounding: Rounding, quantized: dict[int, bool]) -> None:
        """`quantized` says so of each parameter, by its address."""
        super().__init__()
        self.rounding, self.quantized = rounding, quantized

    def __torch_function__(self, function: Any, types: Any, given: Any = (), named: Any = None) -> Any:
        if getattr(function, "__name__", "") not in ("linear", "matmul", "__matmul__", "bmm"):
            return function(*given, **named or {})
        inputs, weight, *rest = given
        # Products without a weight, such as attention's scores and rotary angles, stay in float32 on a GPU.
        if (quantized := self.quantized.get(weight.untyped_storage().data_ptr())) is None:
            return function(*given, **named or {})
        if quantized:
            inputs = self.rounding.activations.rounded(inputs) if self.rounding.activations else inputs
            weight = self.rounding.weights.rounded(weight) if self.rounding.weights else weight
        return self.rounding.output(function(inputs, weight, *rest, **named or {}))


def _settings(config: Config, file: Path) -> Any:
    """Without what would have Transformers quantize it. Infinities are decoded only from a file."""
    plain = copy.deepcopy(config)
    for table in (plain, shapes.text_part(plain)):
        for key in (*shapes.QUANTIZATION, "auto_map"):
            table.pop(key, None)
    file.write_text(json.dumps(plain), "utf-8")
    return transformers.CONFIG_MAPPING[plain["model_type"]].from_json_file(file)


def _has_zero_weight(module: Any) -> bool:
    weight = getattr(module, "weight", None)
    return isinstance(weight, Tensor) and weight.ndim == 1 and not weight.any()


def _is_projection(name: str, parameter: Tensor) -> bool:
    return parameter.ndim > 1 and not NEVER_QUANTIZED.search(name.removesuffix(".weight"))

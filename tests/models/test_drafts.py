"""The second model of speculative decoding."""

import json

import pytest
from real_shapes import MODELS

from hwgate.models import prepare

LLAMA = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_key_value_heads": 8}
DRAFT = LLAMA | {"num_hidden_layers": 1, "auto_map": {"AutoModel": "own.Model"}}


@pytest.fixture
def drafted(saved, shrunk):
    def prepare(draft, *flags, target=LLAMA, **speculation):
        config = json.dumps({"model": str(saved(draft)), "method": "eagle3"} | speculation)
        prepared, _ = shrunk(target, "-sc", config, *flags)
        files = list(prepared.folder.glob("draft-*.json"))
        return prepared, json.loads(files[0].read_text()) if files else None

    return prepare


@pytest.mark.parametrize(("speculation", "heads"), [({}, 8), ({"draft_tensor_parallel_size": 1}, 32)])
def test_a_draft_gets_one_ranks_shapes_and_no_path_or_code(drafted, speculation, heads):
    prepared, draft = drafted(DRAFT, "-tp", "4", **speculation)
    assert json.loads(prepared.flags[1]) == {"model": "draft-model-0.json", "method": "eagle3"}
    assert draft["num_attention_heads"] == heads
    assert draft["hidden_size"] == 4096
    assert "auto_map" not in draft
    assert "speculative decoding with a second model" not in prepared.not_checked


def test_with_every_rank_the_engine_splits_the_draft_itself(saved):
    target, draft = (str(saved(MODELS["llama-70b"] | own)) for own in ({}, DRAFT))
    speculation = {"model": draft, "method": "eagle3", "draft_tensor_parallel_size": 4}
    prepared = prepare(target, ["-tp", "4", "-sc", json.dumps(speculation)], every_rank=True)
    assert json.loads(prepared.flags[-1])["draft_tensor_parallel_size"] == 4
    (stored,) = prepared.folder.glob("draft-*.json")
    assert json.loads(stored.read_text())["num_attention_heads"] == 64


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"eagle_aux_hidden_state_layer_ids": [1, 2, 3]}),
        ({"aux_hidden_state_layer_ids": [2, 16]}, {"aux_hidden_state_layer_ids": [1, 2]}),
        (
            {"dflash_config": {"target_layer_ids": [1, 8, 15, 22, 29]}, "num_target_layers": 32},
            {"dflash_config": {"target_layer_ids": [0, 1, 2, 3, 4]}, "num_target_layers": 5},
        ),
    ],
)
def test_a_draft_reads_as_many_layers_of_the_cut_model(drafted, before, after):
    assert after.items() <= drafted(DRAFT | before)[1].items()


def test_the_short_flags_name_a_draft_too(saved, shrunk):
    prepared, _ = shrunk(LLAMA, "--spec-model", str(saved(DRAFT)), "--spec-tokens", "2")
    assert json.loads(prepared.flags[1]) == {"model": "draft-model-0.json", "num_speculative_tokens": 2}


QWEN2 = LLAMA | {"model_type": "qwen2", "num_hidden_layers": 8, "hidden_size": 1024, "num_attention_heads": 8}


@pytest.mark.parametrize(
    ("draft", "target", "words"),
    [
        (DRAFT | {"target_layer_ids": list(range(6))}, LLAMA, "reads 6 layers"),
        (DRAFT, QWEN2, "a hidden size had to change"),
        (DRAFT | {"hidden_size": -1}, LLAMA, "hidden_size"),
    ],
)
def test_a_draft_that_cannot_follow_is_left_unchecked_with_the_reason(drafted, draft, target, words):
    prepared, kept = drafted(draft, "-tp", "2", target=target)
    assert (prepared.flags, kept) == ((), None)
    assert words in prepared.changes[-1]
    assert "speculative decoding with a second model" in prepared.not_checked

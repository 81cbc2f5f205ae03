"""Real configurations, shrunk for a values boot."""

import copy
import json

import pytest

from hwgate.core import shapes
from hwgate.inside.boot.comparison.small_model import shrink
from hwgate.locations import FIXTURES


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("path", sorted(FIXTURES.glob("memory/*/config.json")), ids=lambda p: p.parent.name)
def test_widths_shrink_and_what_selects_kernels_stays(path, ranks):
    real = json.loads(path.read_text())
    changes = shrink(small := copy.deepcopy(real), ranks)
    before, after = shapes.text_part(real), shapes.text_part(small)

    def group(text):
        return shapes.size(text, shapes.HEADS) / shapes.size(text, shapes.KV_HEADS)

    assert (shapes.head_size(after), group(after)) == (shapes.head_size(before), group(before))
    assert small.get("quantization_config") == real.get("quantization_config")
    assert after["hidden_size"] % 64 == 0
    assert after["hidden_size"] <= 1024
    assert after["vocab_size"] == 512
    assert any(change.startswith("hidden_size") for change in changes)


def test_a_built_in_model_is_small_already():
    assert shrink(json.loads((FIXTURES / "models/dense/config.json").read_text()), 1) == []


def test_a_mamba_layer_with_one_group_shrinks_with_the_hidden_size():
    config = {"hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8, "mamba_expand": 2}
    config |= {"mamba_n_heads": 128, "mamba_d_head": 64, "mamba_n_groups": 1}
    shrink(config, 1)
    assert (config["hidden_size"], config["mamba_n_heads"], config["mamba_n_groups"]) == (1024, 32, 1)


def test_many_experts_get_narrower_where_the_hidden_size_cannot():
    config = {"hidden_size": 2048, "num_attention_heads": 16, "intermediate_size": 2048}
    shrink(config := config | {"num_experts": 64, "num_experts_per_tok": 8}, 1)
    assert (config["hidden_size"], config["num_experts"], config["intermediate_size"]) == (1024, 16, 512)

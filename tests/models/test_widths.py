import json

import pytest
from real_shapes import MODELS

from hwgate.errors import InputError

LLAMA = MODELS["llama-70b"]


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        (
            "llama-70b",
            "-tp 16 -pp 2",
            {
                "num_attention_heads": 4,
                "num_key_value_heads": 1,
                "head_dim": 128,
                "hidden_size": 8192,
                "intermediate_size": 1792,
            },
        ),
        ("qwen2-72b", "--tensor_parallel_size=4", {"num_attention_heads": 16, "hidden_size": 2048}),
        (
            "mixtral",
            "-tp 2 -dp 2 -dpl 1",
            {"num_attention_heads": 16, "intermediate_size": 3584, "num_local_experts": 8},
        ),
        ("mixtral", "-tp 8 -ep", {"intermediate_size": 14336, "num_local_experts": 2}),
        (
            "deepseek-v3",
            "-tp 8 -dcp 8",
            {"num_attention_heads": 16, "moe_intermediate_size": 256, "n_routed_experts": 256},
        ),
        (
            "deepseek-v3",
            "-dp 8 -ep --enable-eplb --eplb-config.window_size 9",
            {"num_attention_heads": 128, "moe_intermediate_size": 2048, "n_routed_experts": 32},
        ),
        (
            "qwen3-next",
            "-tp 4 --distributed-executor-backend ray",
            {"linear_num_key_heads": 4, "linear_num_value_heads": 8},
        ),
        ("nemotron-h", "-tp 4 --nnodes 2", {"mamba_num_heads": 32, "n_groups": 2, "hidden_size": 4096}),
    ],
)
def test_one_rank(shrunk, name, flags, expected):
    prepared, text = shrunk(MODELS[name], *flags.split(), "--kv-cache-dtype", "fp8")
    assert text.items() >= expected.items()
    assert prepared.flags == ("--kv-cache-dtype", "fp8")
    assert any("one rank's shapes" in line for line in prepared.changes)
    assert "communication" in prepared.not_checked[0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-tp 3", "num_attention_heads = 64 over 3"),
        ("-tp 0", "whole number"),
        ("-tp two", "whole number"),
        ("-tp", "whole number"),
        ("-tp 8 -dcp 2", "8 KV heads"),
        ("-ep", "model with experts"),
        ("--hf-overrides {oops", "not valid JSON"),
        ("--hf-overrides.hidden_size -1", "hidden_size as -1"),
        ("--config serve.yaml", "file of flags"),
    ],
)
def test_flags_that_are_refused(shrunk, flags, cause):
    with pytest.raises(InputError, match=cause):
        shrunk(LLAMA, *flags.split())


def test_experts_go_before_widths(shrunk):
    prepared, text = shrunk(MODELS["deepseek-v3"], memory=24 << 30)
    assert text == MODELS["deepseek-v3"] | {"num_hidden_layers": 5, "n_routed_experts": 64}
    assert prepared.changes[-1] == "n_routed_experts: 256 -> 64 (to fit 24 GiB)"
    assert shrunk(MODELS["deepseek-v3"], memory=80 << 30)[1]["n_routed_experts"] == 256


@pytest.mark.parametrize("gib", [4, 16])
@pytest.mark.parametrize("name", MODELS)
def test_narrowing_keeps_what_gates_look_at(shrunk, name, gib):
    def facts(text):
        heads = text.get("num_attention_heads", 1)
        return (
            text.get("head_dim") or text.get("kv_lora_rank") or text.get("hidden_size", 0) // heads,
            heads / text.get("num_key_value_heads", 1),
            [text.get(key, 0) % 512 for key in ("hidden_size", "intermediate_size", "moe_intermediate_size")],
            text.get("n_routed_experts", 0) % text.get("n_group", 1),
            text.get("num_experts_per_tok"),
            text["vocab_size"],
        )

    assert facts(shrunk(MODELS[name], memory=gib << 30)[1]) == facts(shrunk(MODELS[name])[1])


@pytest.mark.parametrize(
    ("file", "table", "named"),
    [
        ("config", {"quant_method": "gptq"}, "down_proj"),
        ("config", {"quant_method": "gptq", "modules_in_block_to_quantize": None}, "down_proj"),
        ("config", {"quant_method": "gptq", "modules_in_block_to_quantize": ["mlp"]}, "mlp"),
        ("quantize_config", {"bits": 4}, "down_proj"),
        ("config", {"quant_method": "awq"}, None),
    ],
)
def test_gptq_names_its_layers(shrunk, file, table, named):
    inside = file == "config"
    prepared, _ = shrunk(
        LLAMA | {"quantization_config": table} if inside else LLAMA, **{} if inside else {file: table}
    )
    written = json.loads((prepared.folder / f"{file}.json").read_text())
    assert named in written.get("quantization_config", written).get("modules_in_block_to_quantize", [None])


def test_overrides_apply_before_the_cut(shrunk):
    whole = '{"text_config": {"sliding_window_pattern": 3}}'
    prepared, text = shrunk(MODELS["gemma-3"], "--hf-overrides", whole, "--hf-overrides.model_type", "gemma3")
    assert (text["num_hidden_layers"], text["hidden_size"]) == (6, 2560)
    assert prepared.flags == ("--language-model-only",)


def test_flags_that_need_other_files_go_and_secrets_are_not_repeated(shrunk):
    given = "--tokenizer t --lora-modules a=b c=d --enable-lora --api-key s3cret --tool-call-parser hermes"
    prepared, _ = shrunk(LLAMA, *given.split(), "-sc", '{"method": "eagle", "model": "/no/such/draft"}')
    assert prepared.flags == ("--enable-lora",)
    assert len(prepared.not_checked) == 4
    assert "s3cret" not in repr(prepared)


@pytest.mark.parametrize("config", ['{"method": "mtp"}', '{"model": "ngram", "prompt_lookup_max": 4}'])
def test_speculation_without_a_second_model_stays(shrunk, config):
    assert shrunk(MODELS["deepseek-v3"], "-sc", config)[0].flags == ("--speculative-config", config)

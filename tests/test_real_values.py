"""--values on official releases. CI checks one plain model, in test_real_check.py."""

import json

import pytest

from hwgate.locations import FIXTURES
from sweeps.reports import write_edited

pytestmark = pytest.mark.engine

FP8_CACHE = ("--kv-cache-dtype", "fp8", "--attention-backend", "TRITON_ATTN")


def compressed(layout, weights, inputs=None, **more):
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    table = {"quant_method": "compressed-tensors", "format": layout, "ignore": ["lm_head"]}
    return table | {"config_groups": {"group_0": group}} | more


def terms(kind, bits, strategy, **more):
    return {"type": kind, "num_bits": bits, "strategy": strategy, "symmetric": True, "dynamic": False} | more


def gptq(**more):
    return {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": False, "sym": True} | more


FP8, INT8 = terms("float", 8, "tensor"), terms("int", 8, "tensor")
NVFP4 = terms("float", 4, "tensor_group", group_size=16)
FORMATS = {
    "fp8-cache": compressed("float-quantized", FP8, FP8, kv_cache_scheme=FP8),
    "fp8-block": compressed(
        "float-quantized",
        terms("float", 8, "block", block_structure=[128, 128]),
        terms("float", 8, "group", group_size=128, dynamic=True),
    ),
    "fp8-weights": compressed("float-quantized", terms("float", 8, "channel")),
    "int8-static": compressed("int-quantized", INT8, INT8 | {"symmetric": False}),
    "w4-zeros": compressed("pack-quantized", terms("int", 4, "group", group_size=128, symmetric=False)),
    "w8": compressed("pack-quantized", terms("int", 8, "channel")),
    "nvfp4": compressed("nvfp4-pack-quantized", NVFP4, NVFP4 | {"dynamic": "local"}),
    "mxfp4": compressed("mxfp4-pack-quantized", terms("float", 4, "group", group_size=32)),
    "gptq-8": gptq(bits=8),
    "modelopt-cache": {
        "quant_method": "modelopt",
        "quant_algo": "FP8",
        "kv_cache_quant_algo": "FP8",
        "ignore": ["lm_head"],
    },
}


@pytest.fixture
def check(hwgate, exhaustive, tmp_path):
    if not exhaustive:
        pytest.skip("set HWGATE_EXHAUSTIVE=1")

    def run(*flags, engine="0.30.0", options=(), **changes):
        config = json.loads((FIXTURES / "models/dense/config.json").read_text())
        (tmp_path / "config.json").write_text(json.dumps(config | changes))
        asked = ["--gpu", "sm89", "--engine", engine, "--values", "--no-builds", "--json", *options]
        (result,) = hwgate("check", tmp_path, *asked, "--", "--enforce-eager", *flags).json["results"]
        return result

    return run


@pytest.mark.parametrize("name", FORMATS)
def test_the_engine_reads_each_checkpoint_as_the_kit_meant_it(check, name):
    # The default kernels of these two have no reference.
    marlin = ("--linear-backend", "marlin") * (name in ("fp8-weights", "w8"))
    result = check("--attention-backend", "TRITON_ATTN", *marlin, quantization_config=FORMATS[name])
    assert result["verdict"] == "starts", result


def test_gptq_with_shuffled_groups(check):
    result = check(engine="0.24.0", quantization_config=gptq(desc_act=True))
    assert result["verdict"] == "starts", result


def test_a_layer_that_only_the_engine_quantizes_is_not_its_fault(check):
    result = check(quantization_config={"quant_method": "modelopt", "quant_algo": "FP8"})
    assert (result["verdict"], result["rule"]) == ("inconclusive", "values-checkpoint")


def test_the_plain_path_is_the_reference_where_transformers_lacks_the_model(check):
    result = check(*FP8_CACHE, architectures=["InternLM3ForCausalLM"])
    assert result["verdict"] == "starts", result
    assert "plain path" in result["values"]["reference"]


def test_a_fault_is_wrong_and_its_layer_is_named(check, engine_python, tmp_path):
    package = next(engine_python("0.30.0").parents[1].glob("lib/*/site-packages/vllm"))
    edit = ("x = self.act_fn(x)", "x = self.act_fn(x) * 1.1")
    write_edited(package, overlay := tmp_path / "overlay", "model_executor/models/llama.py", *edit)
    result = check(options=("--overlay", overlay))
    assert (result["verdict"], result["values"]["first_layer"]) == ("wrong", "model.layers.0.mlp")


@pytest.mark.parametrize(("factor", "verdict"), [("scaling", "starts"), ("scaling * 0.8", "wrong")])
def test_a_fault_that_only_an_adapter_meets_is_wrong(check, engine_python, tmp_path, factor, verdict):
    package = next(engine_python("0.30.0").parents[1].glob("lib/*/site-packages/vllm"))
    edit = ("accumulator *= scaling", f"accumulator *= {factor}")
    write_edited(package, overlay := tmp_path / "overlay", "lora/ops/triton_ops/kernel_utils.py", *edit)
    result = check("--enable-lora", options=("--overlay", overlay))
    requests = {each["request"]: each["error"] > each["tolerance"] for each in result["values"]["requests"]}
    assert result["verdict"] == verdict
    assert requests.pop("a LoRA adapter") == (verdict == "wrong")
    assert not any(requests.values())


@pytest.mark.parametrize(
    ("engine", "flags", "verdict"),
    [("0.24.0", ["--mamba-cache-mode", "align"], "wrong"), ("0.36.0", [], "starts")],
)
def test_a_hybrid_models_prefix_hit_under_mtp(hwgate, exhaustive, engine, flags, verdict):
    """https://github.com/vllm-project/vllm/issues/43559"""
    if not exhaustive:
        pytest.skip("set HWGATE_EXHAUSTIVE=1")
    options = ["--gpu", "sm80", "--engine", engine, "--values", "--no-builds", "--json"]
    drafts = ["--speculative-config", '{"method":"mtp","num_speculative_tokens":3}']
    done = hwgate(
        "check", "hybrid", *options, "--", *drafts, "--enforce-eager", "--enable-prefix-caching", *flags
    )
    (result,) = done.json["results"]
    requests = result["values"]["requests"]
    departs = {each["request"]: each["worst_error"] > each["worst_tolerance"] for each in requests}
    assert result["verdict"] == verdict
    assert departs.pop("a prefix-cache hit with drafts") == (verdict == "wrong")
    assert not any(departs.values())


@pytest.mark.parametrize(("engine", "verdict"), [("0.28.0", "wrong"), ("0.36.0", "starts")])
def test_a_hybrid_models_state_after_a_step_without_drafts(hwgate, exhaustive, engine, verdict):
    """https://github.com/vllm-project/vllm/issues/39273"""
    if not exhaustive:
        pytest.skip("set HWGATE_EXHAUSTIVE=1")
    options = ["--gpu", "sm80", "--engine", engine, "--values", "--no-builds", "--json"]
    drafts = '{"method":"ngram","num_speculative_tokens":3,"prompt_lookup_max":4,"prompt_lookup_min":2}'
    done = hwgate("check", "hybrid", *options, "--", "--enforce-eager", "--speculative-config", drafts)
    (result,) = done.json["results"]
    requests = result["values"]["requests"]
    departs = {each["request"]: each["worst_error"] > each["worst_tolerance"] for each in requests}
    assert result["verdict"] == verdict
    assert departs["a batched decode with drafts"] == (verdict == "wrong")
    assert not any(wrong for request, wrong in departs.items() if "drafts" not in request)


def test_a_wrapper_that_transformers_lacks_is_compared_by_its_language_model(hwgate, exhaustive):
    if not exhaustive:
        pytest.skip("set HWGATE_EXHAUSTIVE=1")
    options = ["--gpu", "sm80", "--engine", "0.21.0", "--values", "--no-builds", "--json"]
    done = hwgate("check", FIXTURES / "blind" / "41623", *options, "--", "-tp", "2", "-dcp", "2")
    (result,) = done.json["results"]
    assert result["verdict"] == "starts"
    assert result["values"]["reference"].startswith("Transformers")
    assert any("DeepseekV3ForCausalLM is compared alone" in change for change in result["changes"])

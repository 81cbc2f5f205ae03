"""The hunt on an official release."""

import os

import pytest

pytestmark = [pytest.mark.engine, pytest.mark.docker]


def test_a_release_gives_its_architectures_and_a_default_one_starts(hwgate):
    """The boot takes HWGATE_EXHAUSTIVE=1."""
    boots = os.environ.get("HWGATE_EXHAUSTIVE") == "1"
    cell = [
        "--gpu",
        "sm86",
        "--format",
        "awq",
        "--kv-dtype",
        "auto",
        "--parallel",
        "none",
        "--no-builds",
        "--no-cache",
    ]
    names = ["--architecture", "Qwen3ForCausalLM,DeepSeekMTPModel,TransformersForCausalLM"]
    done = hwgate("hunt", "--engine", "0.35.0", *names, *cell, *["--minutes=0"] * (not boots), "--json")
    states = [each["state"] for each in done.json["hunt"]["architectures"]]
    assert states == ["starts" if boots else "not run", "no configuration", "no configuration"]


@pytest.mark.parametrize(
    ("architecture", "format"),
    [
        pytest.param("Cohere2ForCausalLM", "unquantized", id="a longer window"),
        pytest.param("Qwen3_5ForCausalLM", "unquantized", id="FlashInfer's norms"),
        pytest.param("FalconH1ForCausalLM", "unquantized", id="an infinity and one Mamba group"),
        pytest.param("OlmoHybridForCausalLM", "unquantized", id="older names"),
        pytest.param("Lfm3ForCausalLM", "int8", id="a renamed block"),
    ],
)
def test_a_sound_family_has_right_values(hwgate, exhaustive, architecture, format):
    if not exhaustive:
        pytest.skip("set HWGATE_EXHAUSTIVE=1")
    cell = f"--architecture {architecture} --gpu sm89 --format {format} --kv-dtype auto --parallel none"
    done = hwgate("hunt", "--engine", "0.36.0", *cell.split(), "--values", "--no-builds", "--json")
    assert done.json["hunt"]["counts"]["with_values"], done.json["results"]
    assert {result["verdict"] for result in done.json["results"]} == {"starts"}

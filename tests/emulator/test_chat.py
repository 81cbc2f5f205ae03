"""A real model, with its real weights, on an emulated GPU."""

import pytest
from huggingface_hub import snapshot_download

pytestmark = pytest.mark.engine

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_vllm_gives_the_tokens_that_transformers_gives(emulator):
    try:
        folder = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"{MODEL} could not be downloaded: {error}")
    program = emulator.programs / "chat.py"
    answers, trace = emulator.results("RTX 3090", emulator.python, program, folder, "auto", "turboquant_k8v4")
    assert answers["auto"] == answers["cpu"]
    assert "Paris" in answers["cpu"][1]
    # Before sm89 this format clips the keys, so the answer strays after a few words. See docs/values.md.
    assert answers["turboquant_k8v4"][1].startswith("The capital of France is ")
    assert "_vllm_fa2_C::varlen_fwd" in trace.stood_in
    assert any(kernel.startswith("_tq_") for kernel in trace.executed)

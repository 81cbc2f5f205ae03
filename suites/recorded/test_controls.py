"""Recorded workloads with flags just short of the trigger. They must start on the affected releases too."""

import json

import pytest

from hwgate.cases.records import load_cases
from hwgate.workload import Workload

pytestmark = [pytest.mark.emulated, pytest.mark.boot]

TWO_RANKS = "--tensor-parallel-size 2 --decode-context-parallel-size 2"
FLAGS = {
    "dcp-one-head": TWO_RANKS,
    "dcp-power-of-two": TWO_RANKS,
    "flashinfer-alibi": "--attention-backend FLASH_ATTN",
    "flashinfer-e5m2-sm90": "--kv-cache-dtype fp8",
    "gemma3n-layer-embeddings": "--model-impl transformers",
}


@pytest.mark.parametrize("case", [pytest.param(case, marks=pytest.mark.control_for(case)) for case in FLAGS])
def test_the_same_model_starts_on_the_same_gpu(boot, case):
    asked, flags = load_cases()[case].workload, (*FLAGS[case].split(), "--enforce-eager")
    seen = boot(Workload(str(asked.model), flags=flags, values=asked.values), gpu=asked.gpu)
    assert seen.verdict == "starts", str(seen)


@pytest.mark.control_for("marlin-moe-router-twice")
def test_the_same_model_is_right_with_plain_weights(boot, tmp_path):
    asked = load_cases()["marlin-moe-router-twice"].workload
    config = json.loads((asked.model / "config.json").read_bytes())
    del config["quantization_config"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    seen = boot(Workload(str(tmp_path), flags=asked.flags, values=True), gpu=asked.gpu)
    assert seen.verdict == "starts", str(seen)

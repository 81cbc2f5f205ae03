"""A failure that takes two starts, which a record's one workload cannot describe."""

from dataclasses import replace

import pytest

from hwgate.workload import Workload

pytestmark = [pytest.mark.emulated, pytest.mark.boot]

FLAGS = "-tp 2 -ep --moe-backend flashinfer_cutlass --enforce-eager --max-model-len 128 --max-num-seqs 4"


@pytest.mark.decides("autotune-cache-hang")
def test_ranks_start_again_from_their_saved_tuning(boot, tmp_path):
    # Neither the all-reduce nor more batch sizes have a part in it, and both take time to build.
    env = {"VLLM_FLASHINFER_AUTOTUNE_CACHE_DIR": str(tmp_path), "VLLM_ALLREDUCE_USE_FLASHINFER": "0"}
    workload = Workload("moe-fp8", flags=(*FLAGS.split(), "--max-num-batched-tokens", "128"), env=env)
    first = boot(workload, gpu="H100")
    assert first.verdict == "starts", f"the first start failed: {first}"
    assert any(path.is_file() for path in tmp_path.rglob("*")), "the first start saved no tuning"
    # The fixture boots each workload only once.
    second = boot(replace(workload, env=env | {"HWGATE_START": "2"}), gpu="H100")
    assert second.verdict == "starts", str(second)

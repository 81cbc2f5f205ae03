"""vLLM's Triton kernels on the emulator, beside Triton's own interpreter on the same inputs."""

import argparse
import json
import sys

from hwgate import runners
from hwgate.core.engine import Engine
from hwgate.core.settings import Settings
from hwgate.device import find_gpu
from hwgate.engines import open_engine
from hwgate.system.processes import ignore

# Float16 throughout, because the interpreter has no bfloat16 arithmetic.
KERNELS = """
import inspect, json, os, sys, time
os.environ["TRITON_INTERPRET"] = sys.argv[1]
import torch, triton.language as tl
from vllm.model_executor.layers.fused_moe.fused_moe import invoke_fused_moe_triton_kernel
from vllm.v1.attention.ops.triton_unified_attention import unified_attention
from vllm.v1.worker.gpu.sample.gumbel import gumbel_sample

def normal(*shape): return torch.randn(shape).half().cuda()
def integers(values): return torch.as_tensor(values, dtype=torch.int32).cuda()

def attention(requests, new, length):
    q, out = normal(requests * new, 8, 128), normal(requests * new, 8, 128)
    k, v = (normal(requests * length // 16, 16, 2, 128) for _ in "kv")
    table = integers(torch.randperm(len(k)).view(requests, -1))
    starts, lengths = integers(range(0, len(q) + 1, new)), integers([length] * requests)
    rest = 128**-0.5, True, (-1, -1), table, 0, None, None, None
    return lambda: unified_attention(q, k, v, out, starts, new, lengths, length, *rest) or out

def experts(tokens=256, count=4, depth=1024, width=512, block=64):
    a, b, out = normal(tokens, depth), normal(count, width, depth) / 32, normal(tokens, 1, width)
    owners = integers([at * count // tokens for at in range(0, tokens, block)])
    routing = None, None, None, integers(torch.randperm(tokens)), owners, integers([tokens]), False, 1
    config = {"BLOCK_SIZE_M": block, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 1}
    options = config, tl.float16, *[False] * 5
    return lambda: invoke_fused_moe_triton_kernel(a, b, out, *routing, *options) or out

def sampler(rows=4, vocabulary=32768):
    logits, each = normal(rows, vocabulary).float(), integers(range(rows))
    state = each, torch.ones(rows).cuda(), each.long() + 1, each.long()
    more = {"is_drafting": False} if "is_drafting" in inspect.signature(gumbel_sample).parameters else {}
    return lambda: gumbel_sample(logits, *state, apply_temperature=True, **more)

torch.manual_seed(0)
results = {}
cases = {"attention, prefill": attention(1, 128, 256), "attention, decode": attention(8, 1, 512)}
for name, call in (cases | {"fused MoE": experts(), "Gumbel sampler": sampler()}).items():
    seconds = []
    for _ in range(1 + int(sys.argv[2])):
        began = time.process_time()
        out = call()
        torch.cuda.synchronize()
        seconds.append(time.process_time() - began)
    results[name] = min(seconds[1:]), out.cpu().flatten()[:: max(out.numel() // 16, 1) | 1].tolist()
print(json.dumps(results))
"""


def measure(engine: Engine, runs: int, *, interpret: bool) -> dict[str, tuple[float, list[float]]]:
    """Each kernel's least processor time after its first call, and a few of its results."""
    command = ["python", "-c", KERNELS, str(int(interpret)), str(runs)]
    job = runners.Job(command, 1800, boots=True, listener=ignore, gpu=find_gpu("sm80"))
    with runners.new_space() as space:
        ended = runners.run(engine, job, Settings(), space).ended
    if ended.status:
        sys.exit(f"a run failed: {ended.last_words()}")
    return json.loads(ended.last_words())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="0.35.0")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with open_engine(options.engine, Settings()) as engine:
        ours = measure(engine, options.runs, interpret=False)
        theirs = measure(engine, options.runs, interpret=True)
    print(f"vLLM {engine.version:15} emulator  interpreter  ratio (goal 10)  largest difference")
    for name, (seconds, values) in ours.items():
        baseline, expected = theirs[name]
        difference = max(abs(a - b) for a, b in zip(values, expected, strict=True))
        times = f"{seconds * 1000:5.1f} ms  {baseline * 1000:8.0f} ms  {baseline / seconds:15.0f}"
        print(f"{name:20} {times}  {difference:.2g}")


if __name__ == "__main__":
    main()

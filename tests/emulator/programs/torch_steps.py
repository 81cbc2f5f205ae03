"""What an engine asks of torch, NVML and Triton."""

import os
import resource

import pynvml
import torch
import triton
import triton.language as tl
from steps import run


def cuda(*shape, dtype=torch.bfloat16):
    return torch.empty(*shape, device="cuda", dtype=dtype)


def properties():
    found = torch.cuda.get_device_properties(0)
    return [found.name, found.major, found.minor, found.total_memory, found.multi_processor_count]


def nvml():
    pynvml.nvmlInit()
    handle = pynvml.nvmlDeviceGetHandleByIndex(0)
    assert pynvml.nvmlDeviceGetUUID(handle) == f"GPU-{torch.cuda.get_device_properties(0).uuid}"
    capability = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
    return [pynvml.nvmlDeviceGetName(handle), *capability, pynvml.nvmlDeviceGetMemoryInfo(handle).total]


def full_cache_mib():
    torch.zeros(1, device="cuda", dtype=torch.int8)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    free, total = torch.cuda.mem_get_info()
    halves = [torch.zeros(int(total * 0.45), device="cuda", dtype=torch.int8) for _ in range(2)]
    halves[0][3:].copy_(halves[1][:-3])
    assert free - torch.cuda.mem_get_info()[0] >= total * 0.89
    if not (child := os.fork()):
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    del halves
    torch.cuda.empty_cache()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10


def too_large():
    cuda(torch.cuda.mem_get_info()[1] + 1, dtype=torch.int8)


def round_trip():
    pinned = torch.arange(100_000).pin_memory()
    assert pinned.is_pinned()
    assert not torch.arange(4).is_pinned()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        copy = pinned.to("cuda", non_blocking=True).clone()
    torch.cuda.current_stream().wait_event(stream.record_event())
    return torch.equal(copy.cpu(), pinned)


def operators():
    torch.manual_seed(0)
    x = torch.randn(8, 50_000, device="cuda")
    values, order = x.sort(-1)
    x.flatten().sort()
    x.flatten().cumsum(0)
    values.softmax(-1).cumsum(-1).gather(1, order).topk(50)
    torch.multinomial(torch.cat([x, x]).exponential_(), 1)
    x[order[:, 0] % 8] = x.sum()
    torch.nn.functional.embedding(order[:, :4] % 8, x)
    return "ok"


def products():
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        a, b = cuda(64, 128, dtype=dtype), cuda(256, 128, dtype=dtype)
        torch.nn.functional.linear(a, b)
        torch.nn.functional.linear(a, b, b[:, 0].contiguous())
        torch.bmm(a.view(4, 16, 128), b.view(4, 128, 64))
        torch.mv(a, b[0]).dot(a[:, 0])
    return "ok"


def fp8_product():
    a, one = cuda(64, 128, dtype=torch.float8_e4m3fn), torch.ones((), device="cuda")
    return list(torch._scaled_mm(a, a.t(), one, one, out_dtype=torch.bfloat16).shape)


def graph_replay():
    source, target, a = torch.tensor([1, 2]).cuda(), torch.tensor([0, 0]).cuda(), cuda(64, 64)
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            target.copy_(source)
        torch.cuda.current_stream().wait_stream(side)
        torch.rand_like(a @ a)
    before = target.tolist()
    graph.replay()
    return [before, target.tolist()]


@triton.jit
def square(a, n: tl.constexpr, k: tl.constexpr):
    x = tl.load(a + tl.arange(0, n)[:, None] * k + tl.arange(0, k)[None, :])
    y = tl.load(a + tl.arange(0, k)[:, None] * n + tl.arange(0, n)[None, :])
    tl.store(a + tl.arange(0, n)[:, None] * n + tl.arange(0, n)[None, :], tl.dot(x, y).to(tl.float16))


def triton_128_kib():
    return square[(1,)](cuda(64, 512, dtype=torch.float16), 64, 512, num_warps=8).metadata.shared


def compiled():
    function = torch.compile(lambda x, w: (x @ w).softmax(-1) + x.float().pow(2).mean(-1, keepdim=True))
    return list(function(cuda(64, 128), cuda(128, 128)).shape)


def one_rank():
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    backend = torch.distributed.get_backend(torch.distributed.new_group([0], backend="nccl"))
    torch.distributed.destroy_process_group()
    return backend


def wait_in_capture():
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        torch.cuda.synchronize()


run(
    *(properties, nvml, full_cache_mib, too_large, round_trip, operators, products),
    *(fp8_product, graph_replay, triton_128_kib, compiled, one_rank, wait_in_capture),
)

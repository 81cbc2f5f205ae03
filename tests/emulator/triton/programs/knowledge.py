"""Which results are known, and what is no fault."""

import os

import torch
import triton
import triton.language as tl

from hwgate.emulator.activate import VALUES
from hwgate.inside.values.view import is_known


def unknown(*values):
    """Holds these values as its guess."""
    tensor = torch.tensor(values, dtype=torch.int32).cuda()
    unrunnable[(1,)](tensor)
    return tensor


def zeros(size, dtype=torch.int32):
    return torch.zeros(size, dtype=dtype, device="cuda")


def known(tensor):
    return [value.item() if is_known(value) else None for value in tensor]


@triton.jit
def unrunnable(out):
    tl.inline_asm_elementwise("red.global.inc.u32 [$1], 1; // $0", "=r,l", [out], tl.int32, False, 1)


@triton.jit
def lanes(out, source):
    at = tl.arange(0, 4)
    x = tl.load(source + at)
    tl.store(out + at, x + 1)
    tl.store(out + 4 + at, tl.where(at < 3, x, 9))
    tl.store(out + 8 + at, tl.load(source + at, at < 2, other=7))
    tl.store(out + 12 + at, (x > 0) & (at != 3))
    tl.store(out + 16 + at, tl.cumsum(x, 0))
    tl.store(out + 20 + at, at, x > 3)
    tl.store(out + 24, tl.extra.cuda.globaltimer().to(tl.int32))
    tl.store(out + 25, 1)


def case_doubt_follows_lanes():
    source, out = unknown(1, 2, 3, 4), zeros(26)
    source[:2] = torch.tensor([1, 2])
    lanes[(1,)](out, source)
    assert [known(row) for row in out.split(4)] == [
        [2, 3, None, None],
        [1, 2, None, 9],
        [1, 2, 7, 7],
        [1, 1, None, 0],
        [1, 3, None, None],
        [0, 0, None, None],
        [None, 1],
    ]
    assert out[:4].tolist() == [2, 3, 4, 5]


@triton.jit
def steered(index, source, scattered, branched, looped, results):
    at = tl.load(index)
    tl.store(scattered + at, 1)
    tl.store(results, tl.load(source + at))
    chosen = 5
    if at == 0:
        tl.store(branched, 1)
        chosen = 6
    for each in range(at):
        tl.store(looped + each, 1)
    tl.store(results + 1, chosen)
    tl.store(results + 2, tl.load(source))
    tl.device_assert(at == 0)


def case_a_guess_is_never_a_fault():
    buffers = [zeros(3) for _ in range(5)]
    steered[(1,)](unknown(2**31 - 1), *buffers, debug=True)
    assert [known(buffer) for buffer in buffers] == [[0] * 3, *[[None] * 3] * 3, [None, None, 0]]


@triton.jit
def overruns(out, source):
    tl.store(out + tl.arange(0, 128), tl.load(source + tl.arange(0, 128)))


def case_a_near_miss_passes():
    out = zeros(128)
    overruns[(1,)](out, torch.arange(100, dtype=torch.int32).cuda())
    assert known(out[:100]) == list(range(100))


@triton.jit
def waits(flag, out):
    while tl.load(flag, volatile=True) == 0:
        pass
    tl.store(out, 1)


def case_a_wait_for_another_program_ends():
    waits[(1,)](zeros(1), out := zeros(1))
    assert known(out) == [None]


@triton.jit
def doubles(values, N: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * N + tl.arange(0, N)
    tl.store(values + at, tl.load(values + at) * 2 + 1)


def case_graphs_replay_in_order():
    values, graph = zeros(1024), torch.cuda.CUDAGraph()
    doubles[(1,)](values, 1024)
    with torch.cuda.graph(graph):
        doubles[(1,)](values, 1024)
        values += 10
    assert known(values[:1]) == [1]
    graph.replay()
    graph.replay()
    assert known(values[:1]) == [37]


@triton.jit
def fills_pages(out, N: tl.constexpr):
    tl.store(out + tl.program_id(0).to(tl.int64) * N + tl.arange(0, 1024), 1)


def case_stores_beyond_the_budget_are_unknown():
    out = zeros(1 << 30)
    fills_pages[(1 << 16,)](out, 1 << 14)
    assert known(out[:1]) == [None]
    out.zero_()


def case_steering_runs_integers_and_samples_floats():
    counts, activations = zeros(1 << 20), zeros(5 << 30, torch.float16)
    os.environ[VALUES] = "steering"
    doubles[(1 << 10,)](counts, 1024)
    doubles[(5 << 20,)](activations, 1024)
    assert (known(counts[-1:]), known(activations[:1])) == ([1], [None])

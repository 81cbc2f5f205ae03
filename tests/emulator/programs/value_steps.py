"""Torch's values on the emulated GPU, beside the CPU's."""

import contextlib
import os
import random
import traceback

import torch
from steps import run
from torch.nn import functional

from hwgate.emulator.activate import VALUES
from hwgate.inside.values import device
from hwgate.inside.values.view import is_known


@contextlib.contextmanager
def steering():
    os.environ[VALUES] = "steering"
    try:
        yield
    finally:
        del os.environ[VALUES]


def unknown(*shape, dtype=torch.float32):
    with steering():
        return torch.empty(*shape, device="cuda", dtype=dtype)


def assigned(x, index, value):
    x[index] = value
    return x


# Each takes a 96 x 64 matrix of floats and 12 indices.
OPERATORS = {
    "arithmetic": lambda x, i: (2 - x) * x[0] / 3 + x.t().contiguous().t().abs().sqrt() ** 2,
    "promotion": lambda x, i: (
        x.half() * 2.5,
        i / 2,
        i + True,
        i.int() // -3,
        x.bfloat16() + torch.tensor(2.0),
    ),
    "numbers first": lambda x, i: (
        1e4**x,
        2 ** (i % 9),
        torch.isin(3, i),
        torch.searchsorted(i.sort()[0], 7.5),
        torch.bucketize(7, i.sort()[0]),
        7 // (i + 1),
    ),
    "in place on a view": lambda x, i: (x[3:, 1::2].mul_(3), x.add_(x[0].clone(), alpha=2)),
    "out": lambda x, i: torch.add(x, 1, out=x.new_empty(0)),
    "casts": lambda x, i: (x.to(torch.float8_e4m3fn).float(), x.t().to(torch.int8), (x > 0).long()),
    "fp8 without a kernel": lambda x, i: torch.cat([x.to(torch.float8_e5m2)] * 2)[i].float(),
    "factories": lambda x, i: (
        torch.arange(2, 9, device=x.device),
        torch.eye(3, device=x.device),
        x.new_ones(3),
    ),
    "fills": lambda x, i: (x[:, 3].fill_(-0.5), x[5:9, 4:].zero_(), i.fill_(-1), x.masked_fill(x > 0, 7), x),
    "reductions": lambda x, i: (x.sum(), x.argmax(1), *x.max(0), x.var(1), (x > 9).all(), i.cumsum(0)),
    "orders": lambda x, i: (*x.sort(-1), *x.topk(3), x.flip(0), x.roll(2, 1), x.tril()),
    "products": lambda x, i: (x @ x.t(), functional.linear(x, x[:8], x[0, :8]), x[0] @ x[1], x[None] @ x.t()),
    "layers": lambda x, i: (
        x.softmax(-1),
        functional.layer_norm(x, [64]),
        functional.rms_norm(x, [64], x[0]),
    ),
    "widening softmax": lambda x, i: x.half().softmax(-1, dtype=torch.float32),
    "attention": lambda x, i: functional.scaled_dot_product_attention(
        *x.view(3, 1, 2, 32, 32), is_causal=True
    ),
    "indexing": lambda x, i: (x[i], x[:, i], x[i, -i], x.t()[i[:, None], i], functional.embedding(i, x)),
    "masks": lambda x, i: (x[x > 1], x[x[:, 0] > 0], x[:, x[0] > 0], x.masked_select(x > 2)),
    "assignment": lambda x, i: assigned(assigned(assigned(x, i, 4.0), (i, i), i.float()), x < -1, -x[x < -1]),
    "scatter": lambda x, i: (x.gather(1, i[None]), x.scatter_(0, i[None], 5.0), x.index_add(0, i, x[:12])),
    "sized": lambda x, i: (
        i.nonzero(),
        *(i % 3).unique(return_counts=True),
        i.bincount(),
        i.repeat_interleave(i),
    ),
    "lists": lambda x, i: (
        torch.stack([x, x + 1], 1),
        *torch._foreach_add([x, x[0]], 1),
        torch.where(x > 0, x, 0),
    ),
    "answers": lambda x, i: torch.tensor([torch.equal(x, x + 0), torch.equal(x, x + 1), i[3].item()]),
}


def departures():
    """The operators whose results differ from the CPU's, or are unknown."""
    torch.manual_seed(0)
    x, index, found = torch.randn(96, 64), torch.randperm(40)[:12], {}
    for name, operator in OPERATORS.items():
        before = device.unknown_reads()
        try:
            got, expected = operator(x.cuda(), index.cuda()), operator(x.clone(), index.clone())
            torch.testing.assert_close(got, expected, check_device=False, atol=1e-4, rtol=1e-4)
            assert device.unknown_reads() == before, f"unknown: {device.uncomputed()}"
        except Exception as error:
            found[name] = str(error)[:300]
    return found


def random_views():
    """Copies between random views, with the known elements tracked on the CPU beside them."""
    draw = random.Random(0)
    for _ in range(40):
        values, there = torch.zeros(6, 50, 70), unknown(6, 50, 70)
        known = torch.zeros(6, 50, 70, dtype=torch.bool)
        for _ in range(5):
            cut = tuple(slice(draw.randrange(n), None, draw.choice([1, 1, 2, 3])) for n in values.shape)
            order = draw.sample(range(3), 3)
            source = torch.rand(values[cut].permute(order).shape)
            known[cut] = real = draw.random() < 0.7
            values[cut].permute(order).copy_(source)
            there[cut].permute(order).copy_(source.cuda() if real else unknown(*source.shape))
        assert torch.equal(there.cpu()[known], values[known])
        for _ in range(30):
            at = tuple(draw.randrange(n) for n in values.shape)
            assert is_known(there[at]) == known[at]
            assert is_known(there[at[:2]]) == known[at[:2]].all()
    return "ok"


def only_outputs_become_unknown():
    both, other = torch.ones(2, 8, device="cuda"), torch.ones(8, device="cuda")
    both[0].add_(unknown(8))
    tensors = (both[0], both[1], other, both[1] + other, both.sum(), both.clone()[1], both[0].fill_(1) * 1)
    return [is_known(tensor) for tensor in tensors[1:]]


def reads_are_counted():
    before = device.unknown_reads()
    torch.ones(2, device="cuda").tolist()
    counts = [device.unknown_reads() - before]
    for read in (torch.Tensor.tolist, torch.Tensor.nonzero, lambda x: x.sum().item(), lambda x: x.equal(x)):
        before = device.unknown_reads()
        read(unknown(4) + 1)
        counts.append(device.unknown_reads() - before)
    return [counts, device.last_unknown_read().partition(":")[0]]


def graph_replays():
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = (x * 2).cumsum(0)
        noise = torch.rand(4, device="cuda")
    seen = []
    for source in (torch.ones(4), unknown(4), torch.arange(4.0)):
        x.copy_(source)
        graph.replay()
        seen.append((y.tolist() if is_known(y) else None, noise.tolist()))
    assert seen[0][1] != seen[1][1]
    return [values for values, _ in seen]


def seeds():
    def draw(seed):
        torch.manual_seed(seed)
        own = torch.Generator("cuda").manual_seed(5)
        first, second = (torch.randn(3, device="cuda").tolist() for _ in range(2))
        return first, second, torch.rand(3, device="cuda", generator=own).tolist(), torch.rand(3).tolist()

    one, again, other = draw(1), draw(1), draw(2)
    torch.manual_seed(1)
    return [
        one == again,
        one[0] == one[1],
        one[0] == other[0],
        one[2] == other[2],
        one[3] == torch.rand(3).tolist(),
    ]


def steers():
    """Lengths and scales are computed. The guesses at all else do no harm."""
    with steering():
        lengths, scale = (
            torch.tensor([3, 4], device="cuda").cumsum(0),
            torch.full((1,), 0.5, device="cuda") * 3,
        )
        activations = torch.ones(512, 512, device="cuda") + 1
        dummy = torch.empty(1, device="cuda").uniform_(-1e-3, 1e-3)
        known = [is_known(tensor) for tensor in (lengths, scale, activations, dummy)]
        guesses = [bool(dummy > 0), bool((activations > 0).all()), activations.argmax().item()]
        return [lengths.tolist(), scale.item(), known, guesses]


def parts_of_a_cache():
    cache, blocks = torch.zeros(1 << 20, 4096, device="cuda", dtype=torch.int8), torch.tensor([7, -1]).cuda()
    cache[blocks] = 3
    spoiled = torch.zeros_like(cache)
    spoiled[:, :2048].add_(1)
    spoiled.zero_()[::16, 0].fill_(2)
    assert not is_known(spoiled[0, 0])
    return [cache[blocks].sum().item(), is_known(cache[blocks]), is_known(cache.max())]


def freed_memory():
    """The test's budget holds one of these at a time, and each is too large for the last one's block."""
    torch.cuda.empty_cache()
    return all(is_known(torch.arange(size << 20, device="cuda", dtype=torch.int32)) for size in range(20, 28))


def stale_values():
    """Results land in blocks that held other data, and must not read as that data."""
    logits, results = unknown(4, 1 << 17), []
    for operation in (lambda: logits.argmax(-1), lambda: logits.nonzero(), lambda: logits[:, 0].long()):
        old = [torch.arange(7, 71).cuda() for _ in range(16)]
        del old
        with steering():
            results.append(operation().tolist())
    return results


def kernel_errors():
    try:
        torch.ones(3, device="cuda") + torch.ones(2, device="cuda")
    except RuntimeError as error:
        return [frame.name for frame in traceback.extract_tb(error.__traceback__)]


def guessed_index():
    return torch.ones(4, device="cuda")[unknown(2, dtype=torch.int64) + 9].tolist()


def bad_index():
    torch.ones(4, device="cuda")[torch.tensor([4], device="cuda")].tolist()


run(
    *(departures, random_views, only_outputs_become_unknown, reads_are_counted, graph_replays, seeds, steers),
    *(parts_of_a_cache, freed_memory, stale_values, kernel_errors, guessed_index, bad_index),
)

"""Operations on whole tiles, and control flow, beside torch on the CPU."""

import torch
import triton
import triton.language as tl
from launching import launch, put_rows, same
from triton.tools.tensor_descriptor import TensorDescriptor

from hwgate.inside.values.view import is_known


@triton.jit
def recurrence(scale, total, next_scale, next_total):
    return scale * next_scale, total * next_scale + next_total


@triton.jit
def larger(a, b):
    if a < b:
        a = b
    return a


@triton.jit
def rearrange(out, source):
    x = tl.load(source + tl.arange(0, 32)).reshape(4, 8)
    even, odd = tl.split(x.reshape(4, 4, 2))
    tiles = tl.cumsum(x, 0), tl.cumsum(x, 1, reverse=True), tl.associative_scan((x, x), 1, recurrence)[1]
    tiles += (
        x.T,
        tl.join(odd, even),
        tl.gather(x, x & 3, 0),
        tl.sort(x),
        tl.histogram(x.ravel(), 32, x.ravel() > 2),
    )
    tiles += x - tl.sum(x, 0)[None, :], x + tl.argmax(x, 1)[:, None], x * tl.reduce(x, 1, larger)[:, None]
    put_rows(out, [tl.ravel(tile) for tile in tiles], 32)


def case_reductions_scans_and_shapes():
    x = torch.randint(0, 8, (4, 8), dtype=torch.int32)
    launch(rearrange, (1,), out := torch.zeros(11, 32, dtype=torch.int32), x)
    totals = x.clone()
    for column in range(1, 8):
        totals[:, column] += totals[:, column - 1] * x[:, column]
    tiles = [
        x.cumsum(0),
        x.flip(1).cumsum(1).flip(1),
        totals,
        x.T,
        x.view(4, 4, 2).flip(2),
        x.gather(0, x.long() & 3),
    ]
    tiles += x.sort().values, x[x > 2].bincount(minlength=32)
    tiles += x - x.sum(0), x + x.argmax(1, True), x * x.amax(1, True)
    same(out, torch.stack([tile.flatten() for tile in tiles]))


@triton.jit
def product(out, left, right, depth, N: tl.constexpr):
    at = tl.arange(0, N)
    rows = tl.make_block_ptr(left, (N, depth), (depth, 1), (0, 0), (N, N), (1, 0))
    columns = right + at[None, :] * depth + at[:, None]
    total = tl.zeros((N, N), out.dtype.element_ty)
    for start in range(0, depth, N):
        a = tl.load(rows, boundary_check=(1,), padding_option="zero")
        total = tl.dot(a, tl.load(columns, at[:, None] < depth - start, 0.0), total, out_dtype=total.dtype)
        rows, columns = tl.advance(rows, (0, N)), columns + N
    tl.store(out + at[:, None] * N + at[None, :], total)


def case_products():
    for dtype, result in ((torch.bfloat16, torch.float32), (torch.int8, torch.int32)):
        a, b = torch.randint(-100, 100, (2, 32, 80)).to(dtype)
        launch(product, (1,), out := torch.zeros(32, 32, dtype=result), a, b, 80, 32)
        same(out, a.double() @ b.double().T)


@triton.jit
def scaled_product(out, described, right, scales, N: tl.constexpr):
    at = tl.arange(0, N)
    b = tl.load(right + at[None, :] * N + at[:, None])
    scale = tl.load(scales + at[:, None] * 2 + tl.arange(0, 2)[None, :])
    total = tl.dot_scaled(described.load([0, 0]), None, "bf16", b, scale, "e2m1")
    tl.make_tensor_descriptor(out, [N - 2, N], [N, 1], [N, N]).store([0, 0], total)


def case_descriptors_and_scaled_products():
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    a = torch.randint(-8, 8, (20, 64)).bfloat16()
    b, scales = torch.randint(256, (32, 32)).byte(), torch.randint(125, 130, (32, 2)).byte()
    described = TensorDescriptor.from_tensor(a.cuda(), [32, 64])
    launch(scaled_product, (1,), out := torch.ones(32, 32), described, b, scales, 32)
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    weights = torch.cat([sizes, -sizes])[torch.stack([b & 15, b >> 4], 2).long()].view(32, 2, 32)
    weights = (weights * 2 ** (scales[..., None] - 127.0)).view(32, 64)
    same(out, torch.cat([a.float() @ weights.T, torch.zeros(10, 32), torch.ones(2, 32)]))


@triton.jit(noinline=True)
def collatz_step(n):
    if n % 2:
        return 3 * n + 1
    return n // 2


@triton.jit
def branches(lengths, tables, totals, sums):
    start = tl.program_id(0) + tl.program_id(1) * tl.num_programs(0)
    if start == 0:
        return
    n, length, a, b = start, 0, 0, 1
    while n != 1:
        n = collatz_step(n)
        length += 1
    for _ in range(start, 0, -2):
        a, b = b, a + b
    tl.store(lengths + start, length)
    tl.store(tl.load(tables + start % 2).to(tl.pointer_type(tl.int32)) + start // 2, a)
    while tl.atomic_cas(totals, 0, 1) == 1:
        pass
    tl.atomic_max(totals + 1, length)
    tl.atomic_add(sums + tl.arange(0, 4) // 2, 0.5)
    tl.atomic_xchg(totals, 0)


def case_branches_loops_atomics_and_tables_of_pointers():
    sides = [torch.zeros(4, dtype=torch.int32, device="cuda") for _ in range(2)]
    lengths, totals, sums = torch.full((8,), -1), torch.zeros(2, dtype=torch.int32), torch.zeros(2).half()
    launch(branches, (4, 2), lengths, torch.tensor([side.data_ptr() for side in sides]), totals, sums)
    assert lengths.tolist() == [-1, 0, 1, 7, 2, 5, 8, 16]
    assert [side.tolist() for side in sides] == [[0, 1, 1, 2], [1, 1, 2, 3]]
    assert (totals.tolist(), sums.tolist()) == ([0, 16], [7, 7])


def case_inductor():
    def normalised(x, rows):
        return (x[rows] * x[rows].square().mean(-1, keepdim=True).rsqrt()).softmax(-1)

    x, rows = torch.randn(8, 100), torch.tensor([7, 0, -2])
    # The second comes back from Inductor's cache.
    for _ in range(2):
        torch.compiler.reset()
        out = torch.compile(normalised)(x.cuda(), rows.cuda())
        assert is_known(out)
        same(out.cpu(), normalised(x, rows), 1e-5)

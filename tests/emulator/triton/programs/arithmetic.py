"""What kernels compute lane by lane, beside torch on the CPU."""

import torch
import triton
import triton.language as tl
from launching import launch, put_rows, same
from triton.language.extra import libdevice


@triton.jit
def integers(out, left, right, N: tl.constexpr):
    a, b = tl.load(left + tl.arange(0, N)), tl.load(right + tl.arange(0, N))
    rows = (
        a + b,
        a - b,
        a * b,
        a // b,
        a % b,
        a << (b & 7),
        a >> (b & 7),
        a ^ b,
        tl.minimum(a, b),
        a < b,
        a >= b,
    )
    put_rows(out, rows, N)


def case_integers_wrap_at_their_width():
    for dtype in (torch.int8, torch.uint8, torch.int32, torch.int64):
        limits = torch.iinfo(dtype)
        a, b = torch.randint(limits.min, limits.max, (2, 64), dtype=dtype)
        b[b == 0] = 1
        launch(integers, (1,), out := torch.zeros(11, 64, dtype=torch.int64), a, b, 64)
        rows = (
            a + b,
            a - b,
            a * b,
            a.div(b, rounding_mode="trunc"),
            a.fmod(b),
            a << (b & 7),
            a >> (b & 7),
            a ^ b,
        )
        same(out, torch.stack([row.long() for row in (*rows, a.minimum(b), a < b, a >= b)]))


@triton.jit
def narrow(source, half, brain, e4m3, e5m2, back, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    x = tl.load(source + at)
    outs = half, brain, e4m3, e5m2
    for index in tl.static_range(4):
        y = x.to(outs[index].dtype.element_ty)
        tl.store(outs[index] + at, y)
        tl.store(back + at * 4 + index, y.to(tl.float32))


def case_narrow_floats_round_and_saturate():
    codes = torch.arange(1 << 16).to(torch.int16)
    halves = codes.view(torch.float16).float()
    x = torch.cat(
        [halves, codes.view(torch.bfloat16).float(), (halves + halves.roll(1)) / 2, torch.randn(1 << 16)]
    )
    types = torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2
    outs, back = [torch.zeros_like(x, dtype=dtype) for dtype in types], torch.zeros(len(x), 4)
    launch(narrow, (len(x) // 256,), x, *outs, back, 256)
    for out, widened in zip(outs, back.T, strict=True):
        largest = torch.finfo(out.dtype).max if out.itemsize == 1 else float("inf")
        same(out.float(), x.clamp(-largest, largest).to(out.dtype))
        same(widened, out)


@triton.jit
def floats(out, source, scale, N: tl.constexpr):
    x = tl.load(source + tl.arange(0, N), mask=tl.arange(0, N) < N - 1, other=float("nan"))
    brain = x.to(tl.bfloat16)
    put_rows(
        out, (tl.exp(x) / scale, tl.log2(x), tl.rsqrt(tl.abs(x)), libdevice.tanh(x), libdevice.pow(x, 2.0)), N
    )
    put_rows(out + 5 * N, (tl.maximum(x, 0.5), x != x, x <= 0, libdevice.isnan(x), (x * 1e9).to(tl.int32)), N)
    put_rows(
        out + 10 * N, (brain * brain, tl.clamp(x, -1, 1, tl.PropagateNan.ALL), tl.sin(x.to(tl.float64))), N
    )


def case_float_functions():
    x = torch.randn(64) * 2
    launch(floats, (1,), out := torch.zeros(13, 64), x, 3.0, 64)
    x[-1] = float("nan")
    rows = [
        x.exp() / 3,
        x.log2(),
        x.abs().rsqrt(),
        x.tanh(),
        x * x,
        x.fmax(torch.tensor(0.5)),
        x != x,
        x <= 0,
    ]
    rows += x.isnan(), (x * 1e9).nan_to_num().clamp(-(2**31), 2**31).trunc()
    rows += x.bfloat16() * x.bfloat16(), x.clamp(-1, 1), x.sin()
    same(out, torch.stack([row.float() for row in rows]), 1e-6)


@triton.jit
def assembly(out, source, N: tl.constexpr):
    x = tl.load(source + tl.arange(0, N))
    tl.extra.cuda.gdc_wait()
    inverse = tl.inline_asm_elementwise("rcp.approx.ftz.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
    swapped = tl.inline_asm_elementwise("prmt.b32 $0, $1, 0, 0x2301;", "=r,r", [x], tl.int32, True, 1)
    code: tl.constexpr = "{ .reg .b16 a, b; mov.b32 {a, b}, $2; cvt.f32.f16 $0, a; cvt.f32.f16 $1, b; }"
    pairs = tl.inline_asm_elementwise(code, "=f,=f,r", [x.to(tl.float16)], tl.float32, True, 2)
    put_rows(out, (inverse, swapped, pairs), N)


def case_inline_assembly():
    x = torch.randn(256)
    launch(assembly, (1,), out := torch.zeros(3, 256, dtype=torch.float64), x, 256)
    swapped = x.view(torch.uint8).view(-1, 2).flip(1).flatten().view(torch.int32)
    same(out, torch.stack([(1 / x).double(), swapped.double(), x.half().double()]))


@triton.jit
def software_fp8(out, source, N: tl.constexpr):
    x = tl.load(source + tl.arange(0, N))
    put_rows(out, (tl.extra.cuda.convert_custom_float8_sm70(x, tl.float8e4b15).to(tl.float16),), N)
    put_rows(out + N, (tl.extra.cuda.convert_custom_float8_sm80(x, tl.float8e4b15).to(tl.float16),), N)
    tl.store(out + 2 * N, tl.load(source + 5).to(tl.float8e4b15).to(tl.float16))


def case_the_fp8_of_older_gpus():
    x = torch.tensor([0, 0.25, -0.5, 1.5, 3, -9, 0.26, 0.0390625]).half()
    launch(software_fp8, (1,), out := torch.zeros(17), x, 8)
    same(out, torch.tensor([0, 0.25, -0.5, 1.5, 1.75, -1.75, 0.25, 0.0390625] * 2 + [-1.75]))

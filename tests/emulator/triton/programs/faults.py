"""Kernels that a GPU would stop. The tests find each faulty line by its comment."""

import os

import torch
import triton
import triton.language as tl

from hwgate.emulator.activate import VALUES

WIDTH = tl.constexpr(1 << 16)


def large(rows):
    os.environ[VALUES] = "steering"
    return torch.empty(rows, WIDTH.value, dtype=torch.float16, device="cuda")


@triton.jit
def padded_grid(logits, rows):
    row = tl.program_id(0)
    if row < rows:
        tl.store(logits + row * WIDTH + tl.arange(0, 128), 0.0)  # padded_grid


def case_padded_grid():
    padded_grid[(50_000,)](large(32_769), 32_769)


@triton.jit
def long_loop(out, cache, rounds):
    offsets, total = tl.arange(0, 128), tl.zeros((128,), tl.float16)
    for _ in range(rounds):
        total += tl.load(cache + offsets)  # long_loop
        offsets += WIDTH
    tl.store(out + tl.arange(0, 128), total)


def case_long_loop():
    long_loop[(1,)](large(1), large(32_769), 32_769)


@triton.jit
def middle_block(out, cache, table):
    for step in range(4):
        block = tl.load(table + tl.program_id(0) * 4 + step)
        values = tl.load(cache + block * WIDTH + tl.arange(0, 128))  # middle_block
        tl.store(out + tl.arange(0, 128), values)


def case_middle_block():
    table = torch.zeros(100, 4, dtype=torch.int32)
    table[37, 2] = 32_768
    middle_block[(100,)](large(1), large(32_769), table.cuda())


@triton.jit
def middle_rounds(out, cache, table):
    for step in range(10_000):
        values = tl.load(cache + tl.load(table + step) * WIDTH + tl.arange(0, 128))  # middle_rounds
        tl.store(out + tl.arange(0, 128), values)


def case_middle_rounds():
    table = torch.zeros(10_000, dtype=torch.int32)
    table[6000:8000] = 32_768
    middle_rounds[(1,)](large(1), large(32_769), table.cuda())


@triton.jit
def null_entry(table):
    tl.store(tl.load(table).to(tl.pointer_type(tl.int32)), 1)  # null_entry


def case_null_entry():
    null_entry[(1,)](torch.zeros(1, dtype=torch.int64, device="cuda"))


@triton.jit
def asserts(count):
    tl.device_assert(tl.program_id(0) < count, "too many")  # asserts


def case_asserts():
    asserts[(4,)](3, debug=True)

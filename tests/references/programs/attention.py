"""Caches and FlashAttention."""

import pytest
import torch
from answers import FP8, Batch, assert_near, attention, configured, gpu, integers, on, random  # noqa: F401
from vllm import _custom_ops as ops
from vllm.vllm_flash_attn import flash_attn_varlen_func, get_scheduler_metadata

SLOTS = (35, -1, 2)


@pytest.mark.parametrize(
    ("name", "dtype"), [("auto", torch.bfloat16), ("fp8", FP8), ("fp8_e5m2", torch.float8_e5m2)]
)
def test_writes_reach_their_slots_alone(name, dtype):
    new, scales = random(2, 3, 2, 16), torch.tensor([[0.5, 0.001], [2.0, 4.0]])
    # Heads come before places in memory, as FlashInfer has them.
    cache = torch.zeros(2, 3, 2, 16, 16, dtype=dtype, device="cuda").transpose(2, 3)
    given = cache if name == "auto" else cache.view(torch.uint8)
    ops.reshape_and_cache_flash(
        *new.cuda(), *given, integers(*SLOTS, dtype=torch.int64), name, *scales.cuda()
    )

    largest = torch.finfo(dtype).max
    stored = new if name == "auto" else (new / scales[:, None, :, None]).clamp(-largest, largest).to(dtype)
    expected = torch.zeros(2, 48, 2, 16)
    expected[:, [35, 2]] = stored.float()[:, [0, 2]]
    assert torch.equal(cache.cpu().float().flatten(1, 2), expected)


def test_writes_to_the_split_layout():
    new, one = random(2, 3, 2, 16), torch.ones(1, device="cuda")
    keys, values = gpu(torch.zeros(3, 2, 2, 16, 8).bfloat16(), torch.zeros(3, 2, 16, 16).bfloat16())
    ops.reshape_and_cache(*new.cuda(), keys, values, integers(*SLOTS, dtype=torch.int64), "auto", one, one)
    assert torch.equal(keys.cpu()[2, :, :, 3].flatten(1), new[0, 0])
    assert torch.equal(values.cpu()[0, :, :, 2], new[1, 2])


@pytest.mark.parametrize(("name", "dtype"), [("auto", torch.bfloat16), ("fp8", torch.uint8)])
def test_latents_come_back_from_their_cache(name, dtype):
    latents, scale = random(20, 576), torch.tensor([0.02], device="cuda")
    cache, out = gpu(torch.zeros(4, 16, 576, dtype=dtype), torch.zeros(8, 576).bfloat16())
    slots = torch.cat([torch.arange(48, 64), torch.arange(16, 20)]).cuda()
    ops.concat_and_cache_mla(*latents.cuda().split([512, 64], 1), cache, slots, name, scale)
    owners = integers(*[0] * 8)
    ops.gather_and_maybe_dequant_cache(
        cache, out, integers([3, 1]), integers(0, 7), owners, 7, name, scale, integers(13)
    )
    assert_near(out, torch.cat([latents[13:], torch.zeros(1, 576)]), 0.04)


def flash(batch, version, **options):
    out, lse = flash_attn_varlen_func(
        *gpu(batch.query, batch.keys, batch.values),
        max_seqlen_q=5,
        cu_seqlens_q=batch.offsets,
        max_seqlen_k=37,
        seqused_k=integers(*batch.lengths),
        block_table=integers(*batch.blocks),
        softmax_scale=0.2,
        return_softmax_lse=True,
        fa_version=version,
        **{"causal": True} | options,
    )
    return out, lse.T


@pytest.mark.parametrize("version", [2, pytest.param(3, marks=on(90))])
@pytest.mark.parametrize(
    ("options", "meaning"),
    [
        ({}, {}),
        ({"causal": False}, {"causal": False}),
        ({"window_size": [9, 0]}, {"window": 9}),
        ({"softcap": 2.0}, {"cap": 2}),
    ],
)
def test_paged_attention(version, options, meaning):
    batch = Batch()
    for actual, expected in zip(
        flash(batch, version, **options), batch.expected(0.2, **meaning), strict=True
    ):
        assert_near(actual, expected)


def test_alibi():
    batch, slopes = Batch(), torch.rand(4)
    assert_near(flash(batch, 2, alibi_slopes=slopes.cuda())[0], batch.expected(0.2, slopes=slopes)[0])


@on(90)
def test_sinks_with_a_schedule():
    batch, sinks = Batch(), random(4) + 3
    lengths = integers(*batch.lengths)
    plan = get_scheduler_metadata(
        2, 5, 37, 4, 2, 64, lengths, cu_seqlens_q=batch.offsets, page_size=16, causal=True
    )
    out, _ = flash(batch, 3, s_aux=sinks.cuda(), scheduler_metadata=plan)
    assert_near(out, batch.expected(0.2, sinks=sinks)[0])


@on(90)
def test_fp8_with_scales():
    batch = Batch(FP8)
    batch.query = batch.query.to(FP8)
    scales = {"q_descale": 0.5, "k_descale": 3.0, "v_descale": 0.25}
    out, _ = flash(
        batch, 3, **{name: torch.tensor(scale).cuda().expand(2, 2) for name, scale in scales.items()}
    )
    assert_near(out, batch.expected(0.2 * 0.5 * 3)[0] * 0.25)


def test_two_halves_merge_into_the_whole():
    query, key, value = random(3, 4, 64), random(20, 2, 64), random(20, 2, 64)
    halves = [
        flash_attn_varlen_func(
            *gpu(query, key[part], value[part]),
            3,
            integers(0, 3),
            10,
            integers(0, 10),
            return_softmax_lse=True,
            fa_version=2,
        )
        for part in (slice(10), slice(10, 20))
    ]
    out, lse = torch.empty_like(halves[0][0]), torch.empty_like(halves[0][1])
    ops.merge_attn_states(out, *halves[0], *halves[1], lse)
    for actual, expected in zip((out, lse.T), attention(query, key, value, 1 / 8, causal=False), strict=True):
        assert_near(actual, expected)

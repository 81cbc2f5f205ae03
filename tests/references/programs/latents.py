"""Sparse and latent attention, and the convolution of gated delta networks."""

import pytest
import torch
from answers import FP8, assert_near, attention, configured, gpu, integers, on, random  # noqa: F401
from vllm import _custom_ops as ops


def test_indexer_keys_come_back_from_their_cache():
    keys, cache = random(70, 128), torch.zeros(3, 64, 132, dtype=torch.uint8, device="cuda")
    slots = torch.cat([torch.arange(128, 192), torch.arange(6)]).cuda()
    ops.indexer_k_quant_and_cache(keys.cuda(), cache, slots, 128, "ue8m0")
    codes, scales = gpu(torch.zeros(70, 128).to(FP8), torch.zeros(70, 4, dtype=torch.uint8))
    ops.cp_gather_indexer_k_quant_cache(cache, codes, scales, integers([2, 0]), integers(0, 70))
    assert_near(codes.float() * scales.view(torch.float32), keys, 0.05)
    assert torch.equal(cache.cpu()[2].flatten()[64 * 128 :], scales.cpu()[:64].flatten())


def test_the_best_tokens_are_counted_from_the_start_of_their_row():
    logits, chosen = torch.randn(2, 600), torch.empty(2, 512, dtype=torch.int32, device="cuda")
    torch.ops._C.top_k_per_row_prefill(
        logits.cuda(), integers(10, 20), integers(13, 600), chosen, 2, 600, 1, 512
    )
    assert chosen[0].tolist() == [0, 1, 2, *[-1] * 509]
    assert set(chosen[1].tolist()) == set(logits[1, 20:].topk(512).indices.tolist())


@on(90)
def test_flash_mla():
    from vllm.v1.attention.ops.flashmla import flash_mla_sparse_fwd, flash_mla_with_kvcache, get_mla_metadata

    def expected(slots):
        return attention(query, latents[slots], latents[slots, :, :512], 0.05)[0]

    query, latents = random(1, 64, 576), random(128, 1, 576)
    chosen = torch.full((1, 1, 128), -1, dtype=torch.int32)
    chosen[..., :3] = torch.tensor([70, 5, 127])
    assert_near(flash_mla_sparse_fwd(*gpu(query, latents, chosen), 0.05)[0], expected([70, 5, 127]))

    def decode(cache, *tables, **options):
        plan, _ = get_mla_metadata()
        return flash_mla_with_kvcache(
            query[None].cuda(), cache, *tables, 512, plan, softmax_scale=0.05, **options
        )[0][0]

    dense = decode(latents.view(2, 64, 1, 576).cuda(), integers([1, 0]), integers(66))
    assert_near(dense, expected([*range(64, 128), 0, 1]))

    tiled, one = gpu(torch.zeros(2, 64, 656, dtype=torch.uint8), torch.ones(1))
    parts = latents[:, 0].cuda().split([512, 64], 1)
    ops.concat_and_cache_mla(*parts, tiled, torch.arange(128).cuda(), "fp8_ds_mla", one)
    sparse = decode(tiled[:, :, None], None, None, is_fp8_kvcache=True, indices=chosen.cuda())
    assert_near(sparse, expected([70, 5, 127]), 0.1)


def test_a_convolution_goes_on_from_its_state():
    convolve = pytest.importorskip("vllm.model_executor.layers.mamba.ops.gdn_prefill_conv").gdn_prefill_conv
    inputs, weight, gates, rates = random(7, 384), random(384, 4), random(2, 7, 1), torch.randn(2, 1)
    states = torch.ones(3, 384, 3, dtype=torch.bfloat16, device="cuda")
    for part, resumed in ((slice(2), False), (slice(2, 7), True)):
        sequence = (integers(0, len(inputs[part])), integers(2), integers(resumed, dtype=torch.bool))
        *_, value, decay, _ = convolve(
            *gpu(inputs[part], weight), states, *sequence, *gpu(*gates[:, part], *rates), 1, 128
        )
    whole = torch.conv1d(inputs.float().T, weight.float()[:, None], padding=3, groups=384).T[2:7]
    assert_near(value[:, 0], torch.nn.functional.silu(whole)[:, 256:])
    assert_near(decay, -rates[0].exp() * (gates[0, 2:] + rates[1]).exp().log1p())

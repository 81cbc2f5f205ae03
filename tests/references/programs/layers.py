"""Norms, activations, rotary embeddings and logits, against vLLM's own plain torch versions."""

import pytest
import torch
from answers import assert_near, configured, gpu, random  # noqa: F401
from vllm import _custom_ops as ops
from vllm.model_executor.layers import activation
from vllm.model_executor.layers.rotary_embedding import RotaryEmbedding

from hwgate.inside.values.view import is_known


def test_norms():
    wide, residual, weight = random(5, 128), random(5, 64), random(64)
    out = torch.empty(5, 64, dtype=torch.bfloat16, device="cuda")
    ops.rms_norm(out, wide.cuda()[:, 64:], weight.cuda(), 0.5)
    assert_near(out, torch.rms_norm(wide[:, 64:].float(), (64,), weight.float(), 0.5))

    summed = out.cpu() + residual
    ops.fused_add_rms_norm(out, residual := residual.cuda(), weight.cuda(), 0.5)
    assert torch.equal(residual.cpu(), summed)
    assert_near(out, torch.rms_norm(summed.float(), (64,), weight.float(), 0.5))


@pytest.mark.parametrize(("family", "offset"), [("", 0), ("gemma_", 1)])
def test_flashinfers_norms(family, offset):
    from flashinfer import norm

    given, residual, weight = random(5, 64), random(5, 64), random(64)
    out = getattr(norm, f"{family}rmsnorm")(given.cuda(), weight.cuda(), 0.5)
    assert_near(out, torch.rms_norm(given.float(), (64,), weight.float() + offset, 0.5))

    summed = out.cpu().float() + residual.float()
    getattr(norm, f"{family}fused_add_rmsnorm")(out, residual := residual.cuda(), weight.cuda(), 0.5)
    assert torch.equal(residual.cpu(), summed.bfloat16())
    assert_near(out, torch.rms_norm(summed, (64,), weight.float() + offset, 0.5))


def test_an_option_that_is_not_covered_leaves_the_result_unknown():
    result, values = gpu(torch.zeros(2, 64).to(torch.float8_e4m3fn), random(2, 128))
    torch.ops._C.silu_and_mul_quant(result, values, torch.ones(1, device="cuda"))
    assert is_known(result)
    cache, slots = torch.zeros(2, 16, 656, dtype=torch.uint8, device="cuda"), torch.arange(2, device="cuda")
    latent, turned, scale = gpu(random(2, 512), random(2, 64), torch.ones(1))
    ops.concat_and_cache_mla(latent, turned, cache[..., :576], slots, "fp8", scale.half())
    assert not is_known(cache[0, 0, :576])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("SiluAndMul", ()),
        ("MulAndSilu", ()),
        ("GeluAndMul", ("none",)),
        ("GeluAndMul", ("tanh",)),
        ("FatreluAndMul", (0.3,)),
        ("SiluAndMulWithClamp", (1.5,)),
        ("SwigluOAIAndMul", (1.3, 1.5)),
        ("NewGELU", ()),
        ("FastGELU", ()),
        ("QuickGELU", ()),
    ],
)
def test_activations(name, arguments):
    layer, values = getattr(activation, name)(*arguments), random(3, 64, dtype=torch.float32) * 2
    assert_near(layer.forward_cuda(values.cuda()), layer.forward_native(values), 1e-4)


@pytest.mark.parametrize("neox", [True, False])
def test_rotary_embedding_of_part_of_each_head(neox):
    layer = RotaryEmbedding(64, 32, 100, 10000, neox, torch.bfloat16)
    positions, fused = torch.tensor([7, 99, 0]), random(3, 384)
    query, key = layer.forward_native(positions, fused[:, :192].clone(), fused[:, 192:256].clone())
    moved = fused.cuda()
    ops.rotary_embedding(
        positions.cuda(), moved[:, :192], moved[:, 192:256], 64, layer.cos_sin_cache.cuda(), neox
    )
    assert_near(moved, torch.cat([query, key, fused[:, 256:]], 1))


def test_norm_and_rotary_embedding_in_one():
    layer = RotaryEmbedding(64, 64, 100, 10000, True, torch.bfloat16)
    positions, fused, weights = torch.tensor([7, 99]), random(2, 4, 64), random(2, 64)
    query, key = (torch.rms_norm(fused[:, at], (64,), weights[n], 0.1) for n, at in enumerate(([0, 1], [2])))
    query, key = layer.forward_native(positions, query, key)
    moved = fused.cuda()
    tables = gpu(*weights, layer.cos_sin_cache)
    ops.fused_qk_norm_rope(moved.view(2, -1), 2, 1, 1, 64, 0.1, *tables, True, positions.cuda())
    assert_near(moved, torch.cat([query, key, fused[:, 3:]], 1))


def test_repetition_penalties():
    logits, masks, penalties = torch.randn(2, 50), torch.rand(2, 2, 50) > 0.7, torch.tensor([1.5, 0.5])
    ops.apply_repetition_penalties_cuda(moved := logits.cuda(), *gpu(*masks, penalties))
    ops.apply_repetition_penalties_torch(logits, *masks, penalties)
    assert_near(moved, logits, 1e-6)


@pytest.mark.parametrize("rows", [3, 4])
def test_hadamard_transform(rows):
    values, matrix = random(rows, 64), torch.ones(1, 1)
    for _ in range(6):
        matrix = torch.kron(torch.tensor([[1.0, 1], [1, -1]]), matrix)
    assert_near(ops.hadacore_transform(values.cuda(), inplace=True), values.float() @ matrix / 8)

"""FlashInfer, DeepGEMM and Humming, through their public functions."""

import flashinfer
import pytest
import torch
from answers import FP8, Batch, assert_near, attention, configured, gpu, integers, mixture, on, random  # noqa: F401
from vllm import _custom_ops as ops
from vllm.model_executor.layers.quantization.utils import fp8_utils
from vllm.utils import deep_gemm
from vllm.utils import flashinfer as through_vllm


def workspace():
    return torch.zeros(128 << 20, dtype=torch.uint8, device="cuda")


def pages():
    return integers(0, 3, 5), integers(6, 1, 4, 3, 0), integers(5, 2)


def heads_first(batch):
    return tuple(cache.transpose(1, 2).contiguous().cuda() for cache in (batch.keys, batch.values))


def test_prefill_from_an_fp8_cache():
    batch = Batch(FP8)
    wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(workspace(), "HND", backend="fa2")
    types = {"q_data_type": torch.bfloat16, "kv_data_type": FP8}
    wrapper.plan(batch.offsets, *pages(), 4, 2, 64, 16, causal=True, sm_scale=0.2, window_left=9, **types)
    out, lse = wrapper.run(batch.query.cuda(), heads_first(batch), k_scale=0.5, v_scale=3.0, return_lse=True)
    expected, sums = batch.expected(0.1, window=9)
    assert_near(out, expected * 3)
    assert_near(lse.exp2(), sums.exp())


@pytest.mark.parametrize("tensor_cores", [True, False])
def test_decode(tensor_cores):
    batch = Batch(queries=(1, 1))
    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace(), use_tensor_cores=tensor_cores)
    wrapper.plan(*pages(), 4, 2, 64, 16, sm_scale=0.2, logits_soft_cap=2.0, q_data_type=torch.bfloat16)
    out = wrapper.run(batch.query.cuda(), tuple(gpu(batch.keys, batch.values)))
    assert_near(out, batch.expected(0.2, cap=2)[0])


def test_sinks():
    batch, sinks = Batch(), torch.randn(4) + 3
    wrapper = flashinfer.BatchAttentionWithAttentionSinkWrapper(
        workspace(), backend="fa2", head_dim_qk=64, head_dim_vo=64
    )
    wrapper.plan(batch.offsets, *pages(), 4, 2, 64, 16, causal=True, q_data_type=torch.bfloat16)
    out = wrapper.run(batch.query.cuda(), tuple(gpu(batch.keys, batch.values)), sinks.cuda(), 0.2)
    assert_near(out, batch.expected(0.2, sinks=sinks)[0])


def test_prefill_without_a_cache():
    query, key, value = random(3, 4, 64), random(9, 2, 64), random(9, 2, 64)
    wrapper = flashinfer.BatchPrefillWithRaggedKVCacheWrapper(workspace(), backend="fa2")
    wrapper.plan(integers(0, 3), integers(0, 9), 4, 2, 64, causal=True, q_data_type=torch.bfloat16)
    assert_near(wrapper.run(*gpu(query, key, value)), attention(query, key, value, 1 / 8)[0])


def test_xqa():
    batch = Batch(FP8, queries=(1, 1))
    out = torch.empty_like(query := batch.query.cuda())
    tables = (integers(*batch.blocks), integers(*batch.lengths))
    flashinfer.decode.xqa_batch_decode_with_kv_cache(
        query, heads_first(batch), workspace(), *tables, 37, 0.1, 3.0, out=out, kv_layout="HND"
    )
    assert_near(out, batch.expected(0.1)[0] * 3)


@on(90)
def test_flash_attention_4():
    from vllm.vllm_flash_attn import flash_attn_varlen_func

    query, key, value = random(3, 4, 64), random(9, 2, 64), random(9, 2, 64)
    out = flash_attn_varlen_func(
        *gpu(query, key, value), 3, integers(0, 3), 9, integers(0, 9), causal=True, fa_version=4
    )
    assert_near(out, attention(query, key, value, 1 / 8)[0])


def test_samples_follow_the_kept_probabilities():
    logits = torch.tensor([0.05, 0.4, 0.1, 0.3, 0.15]).log().repeat(2000, 1).cuda()
    top_k = torch.full((2000,), 4, device="cuda")
    first, second = (
        flashinfer.sampling.top_k_top_p_sampling_from_logits(logits, top_k, 0.6) for _ in range(2)
    )
    assert not torch.equal(first, second)
    shares = first.cpu().bincount(minlength=5) / 2000
    assert shares.tolist() == [0, pytest.approx(4 / 7, abs=0.05), 0, pytest.approx(3 / 7, abs=0.05), 0]


@pytest.mark.parametrize("rows", [4, 40])
def test_block_fp8_products(rows):
    values, weight, scales = random(rows, 256), random(256, 256, dtype=FP8), torch.rand(2, 2) + 0.1
    expected = values.float() @ (weight.float() * torch.kron(scales, torch.ones(128, 128))).T
    powers = deep_gemm.is_deep_gemm_e8m0_used()
    prepared = fp8_utils.deepgemm_post_process_fp8_weight_block(*gpu(weight, scales), (128, 128), powers)
    quantised = fp8_utils.per_token_group_quant_fp8(
        values.cuda(), 128, column_major_scales=True, use_ue8m0=powers
    )
    deep_gemm.fp8_gemm_nt(
        quantised, prepared, out := torch.empty(rows, 256, dtype=torch.bfloat16, device="cuda")
    )
    assert_near(out, expected, 0.06)


@on(90)
def test_a_product_that_quantises_its_input():
    values, weight, scales = random(4, 256), random(256, 256, dtype=FP8), torch.rand(2, 2)
    out = flashinfer.gemm.fp8_blockscale_gemm_sm90(*gpu(values, weight, None, scales))
    assert_near(out, values.float() @ (weight.float() * torch.kron(scales, torch.ones(128, 128))).T, 0.05)


@on(120)
def test_fp8_product():
    a, b = random(4, 128, dtype=FP8), random(128, 128, dtype=FP8)
    scales = gpu(torch.tensor(0.5), torch.tensor(3.0))
    out = through_vllm.flashinfer_scaled_fp8_mm(a.cuda(), b.cuda().T, *scales, torch.bfloat16)
    assert_near(out, a.float() @ b.float().T * 1.5)


@on(120)
def test_nvfp4_product():
    sides, scale = (random(5, 128), random(256, 128)), torch.tensor(300.0, device="cuda")
    (a, a_scales), (b, b_scales) = (ops.scaled_fp4_quant(side.cuda(), scale) for side in sides)
    out = through_vllm.flashinfer_scaled_fp4_mm(
        a, b, a_scales, b_scales, scale**-2, torch.bfloat16, "cutlass"
    )
    assert_near(out, sides[0].float() @ sides[1].float().T, 0.2)


@on(120)
def test_fused_experts():
    tokens, first, second = random(4, 128), random(3, 256, 128) / 8, random(3, 128, 128) / 8
    weights, experts = torch.rand(4, 2), torch.tensor([[0, 2], [2, 1], [2, 0], [1, 0]])
    operands = gpu(tokens, experts.int(), weights, first.roll(128, 1), second)
    out = torch.empty_like(operands[0])
    flashinfer.fused_moe.cutlass_fused_moe(*operands, torch.bfloat16, [], output=out)
    assert_near(out, mixture(tokens, first, second, weights, experts), 0.02)


@pytest.mark.parametrize(
    "scheme",
    [
        {"dtype": "float8e4m3"},
        {"dtype": "uint4", "group_size": 64, "has_zero_point": True},
        {
            "dtype": "float4e2m1",
            "group_size": 16,
            "scale_dtype": "float8e4m3",
            "weight_scale_2_type": "tensor",
        },
    ],
    ids=lambda scheme: scheme["dtype"],
)
def test_humming(scheme):
    from humming.forward import humming_forward
    from humming.schema import BaseWeightSchema
    from humming.transform import prepare_and_transform_humming_tensors

    def words(codes):
        return (codes[..., 0::2] | codes[..., 1::2] << 4).contiguous().view(torch.int32)

    codes, zeros = (
        torch.randint(16, (192, 256), dtype=torch.uint8),
        torch.randint(16, (4, 192), dtype=torch.uint8),
    )
    scales = torch.rand(192, 256 // scheme.get("group_size", 256)).bfloat16() + 0.1
    if scheme["dtype"] == "float8e4m3":
        levels = random(192, 256, dtype=FP8)
        tensors = {"weight": levels.view(torch.int32)}
    elif scheme["dtype"] == "uint4":
        levels = codes.float() - zeros.T.repeat_interleave(64, 1)
        tensors = {"weight": words(codes), "zero_point": words(zeros).T.contiguous()}
    else:
        scales, steps = scales.to(FP8), torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        levels = torch.cat([steps, -steps])[codes.long()] * 0.3
        tensors = {"weight": words(codes), "weight_scale_2": torch.tensor([0.3])}
    values, bias = random(3, 256), random(192) * 10
    tensors = {name: each.cuda() for name, each in (tensors | {"weight_scale": scales, "bias": bias}).items()}
    schema = BaseWeightSchema.from_config({"quant_method": "humming"} | scheme)
    config, tensors = prepare_and_transform_humming_tensors(
        tensors, 192, 256, schema, pad_n_to_multiple=256, has_bias=True
    )
    out = humming_forward(
        config, values.cuda(), **tensors, locks=torch.zeros(1024, dtype=torch.int32, device="cuda")
    )
    weight = levels.float() * scales.float().repeat_interleave(256 // scales.shape[1], 1)
    assert_near(out, values.float() @ weight.T + bias)

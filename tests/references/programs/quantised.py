"""Quantisers and quantised products. vLLM's test helpers pack the weights, and say what they mean."""

import inspect

import pytest
import torch
from answers import FP8, assert_near, configured, gpu, mixture, on, random  # noqa: F401
from vllm import _custom_ops as ops
from vllm.model_executor.layers.fused_moe.experts.marlin_moe import fused_marlin_moe
from vllm.model_executor.layers.quantization.utils import (
    fp8_utils,
    marlin_utils,
    marlin_utils_fp4,
    marlin_utils_fp8,
    marlin_utils_test,
    quant_utils,
)
from vllm.model_executor.layers.quantization.utils.nvfp4_emulation_utils import (
    dequantize_to_dtype,
    ref_nvfp4_quant,
)
from vllm.scalar_type import scalar_types

FP8_ERROR, INT8_ERROR = 0.05, 0.02


def call(function, **arguments):
    """Passes the arguments that this release takes, and None for any other that it needs."""
    wanted = inspect.signature(function).parameters
    needed = {name: None for name, each in wanted.items() if each.default is each.empty}
    return function(**needed | {name: value for name, value in arguments.items() if name in wanted})


def test_fp8_scales():
    values = random(4, 256) * torch.tensor([[1], [10], [100], [0.1]]).bfloat16()
    largest = values.float().abs().view(4, 2, 128).amax(2) / 448
    for (codes, scales), expected in (
        (ops.scaled_fp8_quant(values.cuda()), largest.max().view(1)),
        (ops.scaled_fp8_quant(values.cuda(), use_per_token_if_dynamic=True), largest.amax(1, keepdim=True)),
        (
            fp8_utils.per_token_group_quant_fp8(
                values.cuda(), 128, column_major_scales=True, use_ue8m0=False
            ),
            largest,
        ),
    ):
        assert_near(scales, expected, 1e-6)
        assert_near(
            codes.cpu().float().view(4, 2, 128) * expected[..., None], values.view(4, 2, 128), FP8_ERROR
        )


def test_a_static_scale_saturates():
    values = torch.tensor([[1.0, -3.0, 1e4, -1e4] * 4], device="cuda")
    codes, _ = ops.scaled_fp8_quant(values, torch.tensor(0.5, device="cuda"))
    assert codes.cpu().float()[0, :4].tolist() == [2, -6, 448, -448]
    codes, *_ = ops.scaled_int8_quant(values, torch.tensor([0.5], device="cuda"))
    assert codes[0, :4].tolist() == [2, -6, 127, -128]


def test_fused_quantisers():
    values, residual, weight = random(4, 256), random(4, 256), random(256)
    expected = torch.rms_norm(values.float() + residual, (256,), weight.float(), 0.1)
    codes, scales = ops.rms_norm_dynamic_per_token_quant(
        *gpu(values, weight), 0.1, FP8, None, residual.cuda()
    )
    assert_near(codes.float() * scales, expected, FP8_ERROR)
    scale = torch.tensor([0.05], device="cuda")
    torch.ops._C.fused_add_rms_norm_static_fp8_quant(codes, *gpu(values, residual, weight), scale, 0.1)
    assert_near(codes.float() * scale, expected, FP8_ERROR)
    codes, scales = ops.silu_and_mul_per_block_quant(values.cuda(), 64, FP8, is_scale_transposed=True)
    expected = torch.nn.functional.silu(values[:, :128].float()) * values[:, 128:]
    assert_near(codes.float() * scales.repeat_interleave(64, 1), expected, FP8_ERROR)


@on(86, 90)
@pytest.mark.parametrize("symmetric", [True, False])
def test_int8_product(symmetric):
    values, bias, weight_scales = random(4, 64) + 1, random(32), torch.rand(32) / 100
    weight = torch.randint(-127, 128, (32, 64), dtype=torch.int8)
    codes, scales, zeros = ops.scaled_int8_quant(values.cuda(), symmetric=symmetric)
    operands = (codes, weight.cuda().T, scales, weight_scales.cuda(), torch.bfloat16)
    if symmetric:
        out = ops.cutlass_scaled_mm(*operands, bias.cuda())
    else:
        out = ops.cutlass_scaled_mm_azp(
            *operands, weight.sum(1, dtype=torch.int32).cuda(), zeros, bias.cuda()
        )
    assert_near(out, values.float() @ weight.float().T * weight_scales + bias, INT8_ERROR)


@on(90, 120)
def test_block_scales_are_read_by_column():
    a, b, a_scales, b_scales = (
        random(4, 256, dtype=FP8),
        random(256, 256, dtype=FP8),
        torch.rand(2, 4).T,
        torch.rand(2, 2),
    )
    left = a.float() * a_scales.repeat_interleave(128, 1)
    expected = left @ (b.float() * torch.kron(b_scales, torch.ones(128, 128))).T
    by_column, by_row = (
        ops.cutlass_scaled_mm(a.cuda(), b.cuda().T, scales.cuda(), b_scales.cuda().T, torch.bfloat16)
        for scales in (a_scales, a_scales.contiguous())
    )
    assert_near(by_column, expected)
    with pytest.raises(AssertionError):
        assert_near(by_row, expected)


def marlin(values, words, scales, kind, **more):
    workspace = marlin_utils.marlin_make_workspace_new(torch.device("cuda"))
    sizes = {"size_m": len(values), "size_n": scales.shape[1], "size_k": values.shape[1]}
    operands = {"a": values.cuda(), "b_q_weight": words.cuda(), "b_scales": scales.cuda(), "b_q_type": kind}
    return call(ops.marlin_gemm, **operands, workspace=workspace, **sizes, **more)


@pytest.mark.parametrize("kind", [scalar_types.uint4b8, scalar_types.uint8b128], ids=str)
@pytest.mark.parametrize("group", [-1, 64])
def test_marlin_gptq(kind, group):
    values, weight, bias = random(3, 256), random(256, 128), random(128) * 10
    meant, words, scales, *_ = call(
        marlin_utils_test.marlin_quantize, w=weight, quant_type=kind, group_size=group
    )
    codes = call(quant_utils.gptq_quantize_weights, w=weight, quant_type=kind, group_size=group)[1]
    checkpoint = quant_utils.gptq_pack(codes, kind.size_bits, 256, 128).cuda()
    sizes = {"size_k": 256, "size_n": 128, "num_bits": kind.size_bits}
    no_order = torch.empty(0, dtype=torch.int32, device="cuda")
    assert torch.equal(
        call(ops.gptq_marlin_repack, b_q_weight=checkpoint, perm=no_order, **sizes).cpu(), words
    )
    out = marlin(values, words, scales, kind, b_bias=marlin_utils.marlin_permute_bias(bias).cuda())
    assert_near(out, values.float() @ meant.float() + bias)


def test_awq():
    values, weight, kind = (
        random(3, 256, dtype=torch.half),
        random(256, 128, dtype=torch.half),
        scalar_types.uint4,
    )
    meant, words, scales, zeros = marlin_utils_test.awq_marlin_quantize(weight, kind, 64)
    expected = values.float() @ meant.float()
    assert_near(marlin(values, words, scales, kind, b_zeros=zeros.cuda()), expected)

    _, codes, scales, zeros = quant_utils.quantize_weights(weight, kind, 64, zero_points=True)
    checkpoint = gpu(quant_utils.awq_pack(codes, 4, 256, 128), scales, quant_utils.awq_pack(zeros, 4, 4, 128))
    assert torch.equal(ops.awq_marlin_repack(checkpoint[0], 256, 128, 4).cpu(), words)
    assert_near(torch.ops._C.awq_gemm(values.cuda(), *checkpoint, 8), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.half])
def test_marlin_floats(dtype):
    values, weight = random(3, 256, dtype=dtype), random(128, 256, dtype=dtype).cuda()
    meant, words, scales = marlin_utils_fp8.marlin_quant_fp8_torch(weight, 128)
    assert_near(
        marlin(values, words, scales, scalar_types.float8_e4m3fn), values.float() @ meant.cpu().float()
    )
    meant, words, scales, whole = marlin_utils_fp4.rand_marlin_weight_nvfp4_like(weight, 16)
    out = marlin(values, words, scales, scalar_types.float4_e2m1f, global_scale=whole)
    assert_near(out, values.float() @ meant.cpu().float())
    if dtype == torch.bfloat16:
        meant, words, scales = marlin_utils_fp4.rand_marlin_weight_mxfp4_like(weight, 32)
        assert_near(
            marlin(values, words, scales, scalar_types.float4_e2m1f), values.float() @ meant.cpu().float()
        )


def test_marlin_experts():
    def quantised(size_k, size_n):
        options = {"quant_type": scalar_types.uint4b8, "group_size": 64}
        each = [
            call(marlin_utils_test.marlin_quantize, w=random(size_k, size_n) / 8, **options) for _ in range(3)
        ]
        return [torch.stack([parts[index] for parts in each]) for index in range(3)]

    tokens, weights, experts = (
        random(4, 128),
        torch.rand(4, 2),
        torch.tensor([[0, 2], [2, 1], [2, 0], [1, 0]]),
    )
    (first, w1, w1_scale), (second, w2, w2_scale) = quantised(128, 256), quantised(128, 128)
    operands = gpu(tokens, w1, w2, None, None, w1_scale, w2_scale, weights, experts.int())
    out = fused_marlin_moe(*operands, scalar_types.uint4b8.id)
    assert_near(out, mixture(tokens, first.mT, second.mT, weights, experts), 0.02)


def test_exllama():
    values, weight = random(3, 256, dtype=torch.half), random(256, 128, dtype=torch.half)
    meant, codes, scales, _ = quant_utils.quantize_weights(weight, scalar_types.uint4b8, 64)
    words, zeros = gpu(
        quant_utils.gptq_pack(codes, 4, 256, 128), torch.full((4, 16), 0x77777777, dtype=torch.int32)
    )
    no_order = torch.empty(0, dtype=torch.int32, device="cuda")
    call(ops.gptq_shuffle, q_weight=words, q_perm=no_order, bit=4)
    operands = {
        "a": values.cuda(),
        "b_q_weight": words,
        "b_gptq_qzeros": zeros,
        "b_gptq_scales": scales.cuda(),
    }
    out = call(ops.gptq_gemm, **operands, b_g_idx=no_order, use_exllama=True, use_v2_format=False, bit=4)
    assert_near(out, values.float() @ meant.float())


@on(90)
def test_machete():
    values, kind = random(3, 256), scalar_types.uint4
    meant, codes, scales, zeros = quant_utils.quantize_weights(random(256, 128), kind, 128, zero_points=True)
    words = quant_utils.pack_rows(codes, 4, 256, 128).T.contiguous().cuda().T
    words = ops.machete_prepack_B(words, torch.bfloat16, kind, torch.bfloat16)
    groups = {"b_group_scales": scales.cuda(), "b_group_zeros": (-scales * zeros).cuda(), "b_group_size": 128}
    assert_near(ops.machete_mm(values.cuda(), words, kind, **groups), values.float() @ meant.float(), 0.02)


@on(120)
def test_nvfp4():
    sides, scale = (random(5, 128), random(160, 128)), torch.tensor(300.0)
    (a, a_scales), (b, b_scales) = (ops.scaled_fp4_quant(side.cuda(), scale.cuda()) for side in sides)
    left, right = (
        (codes.unflatten(1, (-1, 16)) * scales[..., None] / scale).flatten(1)
        for codes, scales in (ref_nvfp4_quant(side, scale, 16) for side in sides)
    )
    assert_near(dequantize_to_dtype(b.cpu(), b_scales.cpu(), 1 / scale, torch.float32), right)
    out = ops.cutlass_scaled_fp4_mm(a, b, a_scales, b_scales, (scale**-2).cuda(), torch.bfloat16)
    assert_near(out, left @ right.T)


@on(86)
@pytest.mark.skipif(not hasattr(ops, "allspark_w8a16_gemm"), reason="this release has no AllSpark")
def test_allspark():
    values = random(3, 256)
    meant, codes, scales, _ = quant_utils.quantize_weights(random(256, 128), scalar_types.uint8b128, -1)
    repacked = ops.allspark_repack_weight(*gpu(codes.to(torch.uint8), scales))
    out = ops.allspark_w8a16_gemm(values.cuda(), *repacked, 128, -1, 82, 86, 1024, False, True)
    assert_near(out, values.float() @ meant.float())

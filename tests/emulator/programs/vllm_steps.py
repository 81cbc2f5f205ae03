"""vLLM's own kernels, called one at a time."""

import torch
from steps import run
from vllm import _custom_ops as ops
from vllm.model_executor.layers.quantization.utils import marlin_utils_fp8 as marlin
from vllm.utils.torch_utils import get_accelerator_view_from_cpu_tensor
from vllm.v1.worker.gpu import input_batch
from vllm.vllm_flash_attn import flash_attn_varlen_func, get_scheduler_metadata


def cuda(*shape, dtype=torch.float16):
    return torch.empty(*shape, device="cuda", dtype=dtype)


def ints(*values):
    return torch.tensor(values, dtype=torch.int32).cuda()


def layers():
    x, one = cuda(16, 512), torch.ones(1, device="cuda")
    ops.rms_norm(cuda(16, 512), x, cuda(512), 1e-5)
    ops.fused_add_rms_norm(x, cuda(16, 512), cuda(512), 1e-5)
    torch.ops._C.silu_and_mul(cuda(16, 256), x)
    slots, cache = cuda(16, dtype=torch.int64), cuda(8, 16, 4, 128)
    ops.rotary_embedding(slots, x, x, 128, cuda(512, 128), True)
    ops.reshape_and_cache_flash(x.view(16, 4, 128), x.view(16, 4, 128), cache, cache, slots, "auto", one, one)
    ops.scaled_fp8_quant(x, one)
    return "ok"


def pinned_view():
    return get_accelerator_view_from_cpu_tensor(torch.arange(3).pin_memory()).clone().tolist()


def marlin_fp8():
    layer = torch.nn.Module()
    layer.input_size_per_partition, layer.output_size_per_partition, layer.orig_dtype = (
        512,
        256,
        torch.float16,
    )
    layer.weight = torch.nn.Parameter(cuda(512, 256, dtype=torch.float8_e4m3fn), requires_grad=False)
    layer.weight_scale = torch.nn.Parameter(torch.ones(1, device="cuda"), requires_grad=False)
    marlin.prepare_fp8_layer_for_marlin(layer)
    workspace = getattr(layer, "workspace", None)
    weights = {"weight": layer.weight, "weight_scale": layer.weight_scale, "workspace": workspace}
    return list(
        marlin.apply_fp8_marlin_linear(cuda(16, 512), **weights, size_n=256, size_k=512, bias=None).shape
    )


def cutlass(dtype):
    one = torch.ones(1, device="cuda")
    weight = cuda(256, 512, dtype=dtype).t()
    results = [
        ops.cutlass_scaled_mm(cuda(m, 512, dtype=dtype), weight, one, one, torch.float16) for m in (1, 512)
    ]
    return list(results[-1].shape)


def cutlass_fp8():
    return cutlass(torch.float8_e4m3fn)


def cutlass_int8():
    return cutlass(torch.int8)


def attention(version, **more):
    cache, pages = cuda(8, 16, 2, 128), ints(0, 1).view(1, 2)
    lengths = {"cu_seqlens_q": ints(0, 4), "max_seqlen_q": 4, "seqused_k": ints(20), "max_seqlen_k": 20}
    more |= {"causal": True, "block_table": pages, "fa_version": version}
    return list(flash_attn_varlen_func(cuda(4, 4, 128), cache, cache, **lengths, **more).shape)


def flash_attention_2():
    return attention(2)


def flash_attention_3():
    metadata = get_scheduler_metadata(
        1, 4, 20, 4, 2, 128, ints(20), torch.float16, cu_seqlens_q=ints(0, 4), page_size=16, causal=True
    )
    return attention(3, scheduler_metadata=metadata)


def sampled_counts():
    """The second request is still in its prefill."""
    counts = input_batch.get_num_sampled_and_rejected(
        ints(1, 1), ints(4, 3), ints(0, 1, 2), ints(0, 1), ints(4, 4)
    )
    return [count.tolist() for count in counts]


def sequence_lengths():
    lengths = ints(0, 0, 0)
    input_batch.prepare_pos_seq_lens(
        ints(0, 1), ints(0, 4, 5), ints(0, 0), cuda(5, dtype=torch.int64), lengths
    )
    return lengths.tolist()


run(
    *(layers, pinned_view, marlin_fp8, cutlass_fp8, cutlass_int8, flash_attention_2, flash_attention_3),
    *(sampled_counts, sequence_lengths),
)

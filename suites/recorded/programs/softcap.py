"""Attends under Gemma-2's soft cap with one raw score of SCORE, and prints the largest error."""

import sys

import torch
from vllm.v1.attention.ops.triton_unified_attention import unified_attention

CAP, HEAD_SIZE, LENGTH = 50.0, 256, 16
SCALE = HEAD_SIZE**-0.5

torch.manual_seed(0)
query = torch.ones(1, 1, HEAD_SIZE).bfloat16()
keys, values = torch.randn(2, LENGTH, HEAD_SIZE).bfloat16()
keys[3] = float(sys.argv[1]) / (HEAD_SIZE * SCALE)
output = torch.zeros_like(query, device="cuda")
unified_attention(
    q=query.cuda(),
    k=keys.view(1, LENGTH, 1, HEAD_SIZE).cuda(),
    v=values.view(1, LENGTH, 1, HEAD_SIZE).cuda(),
    out=output,
    cu_seqlens_q=torch.tensor([0, 1], dtype=torch.int32, device="cuda"),
    max_seqlen_q=1,
    seqused_k=torch.tensor([LENGTH], dtype=torch.int32, device="cuda"),
    max_seqlen_k=LENGTH,
    softmax_scale=SCALE,
    causal=True,
    window_size=(-1, -1),
    block_table=torch.zeros(1, 16, dtype=torch.int32, device="cuda"),
    softcap=CAP,
    q_descale=None,
    k_descale=None,
    v_descale=None,
)
scores = CAP * torch.tanh(query.float() @ keys.float().T * SCALE / CAP)
print(float((output.cpu() - torch.softmax(scores, -1) @ values.float()).abs().max()))

"""Decodes one token against block BLOCK of an MLA cache, and prints the largest error."""

import sys

import torch
from vllm.v1.attention.ops.triton_decode_attention import decode_attention_fwd

# A hybrid model's block grows until it is as large as a layer's recurrent state.
BLOCK_SIZE, LATENT, ROTARY = 480, 512, 64
HEADS, LENGTH, SPLITS, SCALE = 16, 40, 4, 0.04

block = int(sys.argv[1])
torch.manual_seed(0)
query = torch.randn(1, HEADS, LATENT + ROTARY).bfloat16()
keys = torch.randn(LENGTH, LATENT + ROTARY).bfloat16()
cache = torch.empty(block + 1, BLOCK_SIZE, 1, LATENT + ROTARY, dtype=torch.bfloat16, device="cuda")
cache[block, :LENGTH, 0] = keys.cuda()
output = torch.zeros(1, HEADS, LATENT, dtype=torch.bfloat16, device="cuda")
decode_attention_fwd(
    q=query.cuda(),
    k_buffer=cache,
    v_buffer=cache[..., :LATENT],
    o=output,
    lse=torch.zeros(1, HEADS, device="cuda"),
    req_to_token=torch.tensor([[block]], dtype=torch.int32, device="cuda"),
    b_seq_len=torch.tensor([LENGTH], dtype=torch.int32, device="cuda"),
    attn_logits=torch.zeros(1, HEADS, SPLITS, LATENT + 1, device="cuda"),
    num_kv_splits=SPLITS,
    sm_scale=SCALE,
    page_size=BLOCK_SIZE,
    is_mla=True,
)
expected = torch.softmax(query.float() @ keys.float().T * SCALE, -1) @ keys[:, :LATENT].float()
print(float((output.cpu() - expected).abs().max()))

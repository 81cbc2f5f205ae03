"""Applies a temperature to the logits of ROWS positions over Qwen3's vocabulary."""

import sys

import torch
from vllm.v1.worker.gpu.sample.gumbel import apply_temperature

VOCABULARY = 151_936

rows = int(sys.argv[1])
logits = torch.empty(rows, VOCABULARY, dtype=torch.float32, device="cuda")
request_of_row = torch.zeros(rows, dtype=torch.int32, device="cuda")
apply_temperature(logits, request_of_row, torch.tensor([0.5], device="cuda"))
torch.cuda.synchronize()

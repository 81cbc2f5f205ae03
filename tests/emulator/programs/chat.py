"""A real model answers through vLLM, with each kind of KV cache that the arguments name, and on the CPU."""

import json
import os
import sys

os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
os.environ["VLLM_USE_FLASHINFER_SAMPLER"] = "0"

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from vllm import LLM, SamplingParams

from hwgate.inside.values import device

folder, *caches = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(folder)
question = [{"role": "user", "content": "What is the capital of France?"}]
prompt = tokenizer.encode(tokenizer.apply_chat_template(question, add_generation_prompt=True, tokenize=False))
model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
tokens = {"cpu": model.generate(torch.tensor([prompt]), max_new_tokens=12)[0, len(prompt) :].tolist()}
del model
small = {"max_model_len": 64, "max_num_seqs": 1, "max_num_batched_tokens": 64}
for cache in caches:
    engine = LLM(
        folder,
        kv_cache_dtype=cache,
        enforce_eager=True,
        kv_cache_memory_bytes=1 << 26,
        gpu_memory_utilization=0.1,
        **small,
    )
    before = device.unknown_reads()
    (answer,) = engine.generate({"prompt_token_ids": prompt}, SamplingParams(max_tokens=12, temperature=0))
    assert device.unknown_reads() == before, device.uncomputed()
    tokens[cache] = answer.outputs[0].token_ids
print(json.dumps({name: [list(ids), tokenizer.decode(ids)] for name, ids in tokens.items()}))

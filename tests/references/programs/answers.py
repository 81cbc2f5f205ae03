"""What the tests of references share. Expected values are worked out on the CPU."""

import pytest
import torch
from vllm.config import VllmConfig, set_current_vllm_config

FP8 = torch.float8_e4m3fn
CAPABILITY = int("".join(map(str, torch.cuda.get_device_capability())))


def on(*capabilities):
    return pytest.mark.skipif(CAPABILITY not in capabilities, reason="this GPU has no such kernel")


@pytest.fixture(autouse=True, scope="module")
def configured():
    torch.manual_seed(0)
    with set_current_vllm_config(VllmConfig()):
        yield


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype)


def gpu(*tensors):
    return [None if tensor is None else tensor.cuda() for tensor in tensors]


def integers(*values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device="cuda")


def assert_near(actual, expected, tolerance=0.01):
    """Row by row, so that one wrong token cannot hide among right ones."""
    actual, expected = actual.cpu().float(), expected.cpu().float()
    assert actual.shape == expected.shape
    assert expected.any()
    assert ((actual - expected).norm(dim=-1) <= tolerance * expected.norm(dim=-1)).all()


def attention(query, key, value, scale, causal=True, window=-1, cap=0, slopes=None, sinks=None):
    """One head and one query at a time. Returns the output and the log-sum-exp."""
    out, lse = torch.zeros(*query.shape[:2], value.shape[-1]), torch.zeros(query.shape[:2])
    for row in range(len(query)):
        position = len(key) - len(query) + row
        seen = torch.arange(
            max(0, position - window) if window >= 0 else 0, position + 1 if causal else len(key)
        )
        for head in range(query.shape[1]):
            shared = head * key.shape[1] // query.shape[1]
            logits = key.float()[seen, shared] @ query.float()[row, head] * scale
            logits = cap * torch.tanh(logits / cap) if cap else logits
            logits = logits if slopes is None else logits - slopes[head] * (position - seen).abs()
            logits = logits if sinks is None else torch.cat([logits, sinks[head, None].float()])
            out[row, head] = logits.softmax(0)[: len(seen)] @ value.float()[seen, shared]
            lse[row, head] = logits.logsumexp(0)
    return out, lse


class Batch:
    """A chunk of a prompt and a decode, in scattered blocks of a [block, place, head, dimension] cache."""

    queries, lengths, blocks = (5, 1), (37, 18), ((6, 1, 4), (3, 0, 7))

    def __init__(self, dtype=torch.bfloat16, queries=None):
        self.queries = queries or self.queries
        self.query = random(sum(self.queries), 4, 64)
        self.keys, self.values = random(8, 16, 2, 64, dtype=dtype), random(8, 16, 2, 64, dtype=dtype)
        self.offsets = integers(0, self.queries[0], sum(self.queries))

    def expected(self, scale, **options):
        results = []
        for query, length, blocks in zip(
            self.query.split(self.queries), self.lengths, self.blocks, strict=True
        ):
            key, value = (
                cache.float()[list(blocks)].flatten(0, 1)[:length] for cache in (self.keys, self.values)
            )
            results.append(attention(query, key, value, scale, **options))
        return [torch.cat(parts) for parts in zip(*results, strict=True)]


def mixture(tokens, first, second, weights, experts):
    """`first` is [expert, gate and then up, hidden]."""
    out = torch.zeros(tokens.shape)
    for row, token in enumerate(tokens.float()):
        for weight, expert in zip(weights[row], experts[row], strict=True):
            gate, up = (first[expert].float() @ token).chunk(2)
            out[row] += weight * (second[expert].float() @ (torch.nn.functional.silu(gate) * up))
    return out

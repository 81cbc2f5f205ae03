"""Routing, and sorting tokens by expert."""

import pytest
import torch
from answers import assert_near, configured, gpu, integers, random  # noqa: F401
from vllm import _custom_ops as ops
from vllm.model_executor.layers.fused_moe.moe_align_block_size import moe_align_block_size


@pytest.mark.parametrize("scoring", ["softmax", "sigmoid"])
def test_the_bias_chooses_and_does_not_weigh(scoring):
    logits, bias = torch.randn(6, 8), torch.randn(8)
    weights, experts, places = gpu(torch.empty(6, 2), *torch.empty(2, 6, 2, dtype=torch.int32))
    getattr(ops, f"topk_{scoring}")(weights, experts, places, logits.cuda(), True, bias.cuda())
    scores = logits.softmax(1) if scoring == "softmax" else logits.sigmoid()
    chosen = (scores + bias).topk(2).indices
    assert experts.tolist() == chosen.tolist()
    assert_near(weights, torch.nn.functional.normalize(scores.gather(1, chosen), p=1), 1e-5)


def test_only_the_best_group_is_searched():
    scores = torch.tensor([[0.9, 0.0, 0.1, 0.0, 0.6, 0.5, 0.0, 0.2]])
    bias = torch.tensor([0, 0, 0, 0, 0, 0, 0, 0.5])
    weights, experts = ops.grouped_topk(scores.cuda(), 2, 1, 2, True, 2.0, bias.cuda(), 0)
    assert experts.tolist() == [[7, 4]]
    assert weights.tolist() == [pytest.approx([0.5, 1.5])]


def test_each_expert_gets_whole_blocks():
    chosen = integers([2, 0], [2, 3], [0, 2], [2, 3], [2, 0])
    rows, experts, total = moe_align_block_size(chosen, 4, 4)
    assert total.item() == 16
    assert rows[:16].tolist() == [1, 4, 9, 10, 0, 2, 5, 6, 8, 10, 10, 10, 3, 7, 10, 10]
    assert experts[:4].tolist() == [0, 2, 2, 3]

    rows, experts, total = moe_align_block_size(
        chosen, 4, 4, integers(-1, -1, -1, 0), ignore_invalid_experts=True
    )
    assert (total.item(), rows[:4].tolist(), experts[0].item()) == (4, [3, 7, 10, 10], 0)


def test_sum():
    parts, out = random(3, 4, 64), torch.empty(3, 64, dtype=torch.bfloat16, device="cuda")
    ops.moe_sum(parts.cuda(), out)
    assert_near(out, parts.float().sum(1))

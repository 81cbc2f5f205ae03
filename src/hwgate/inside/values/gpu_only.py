"""References for those of torch's operators that have no CPU kernel, or a narrower one."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_bias: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    **_: Any,
) -> Any:
    if dropout_p:
        raise NotImplementedError("dropout")
    bias = None if attn_bias is None else attn_bias.float()
    return functional.scaled_dot_product_attention(
        query.float(), key.float(), value.float(), bias, is_causal=is_causal, scale=scale, enable_gqa=True
    )


def _rms_norm(input: Any, normalized_shape: list[int], weight: Any, eps: float | None) -> Any:
    axes = list(range(-len(normalized_shape), 0))
    wide = input.to(torch.promote_types(input.dtype, torch.float32))
    scale = torch.rsqrt(
        wide.square().mean(axes, True) + (torch.finfo(wide.dtype).eps if eps is None else eps)
    )
    return wide * scale * (1 if weight is None else weight), scale


def _scaled_product(
    self: Any, mat2: Any, scale_a: Any, scale_b: Any, bias: Any = None, scale_result: Any = None, **_: Any
) -> Any:
    rows, columns = (self.shape[0], 1), (1, mat2.shape[1])
    whole = scale_a.numel() == scale_b.numel() == 1
    if scale_result is not None or not (whole or (scale_a.shape, scale_b.shape) == (rows, columns)):
        raise NotImplementedError("scales by block, or of the result")
    return self.float() @ mat2.float() * scale_a * scale_b + (0 if bias is None else bias)


REFERENCES: dict[str, Callable[..., Any]] = {
    "aten::_scaled_dot_product_flash_attention": _attention,
    "aten::_scaled_dot_product_efficient_attention": _attention,
    "aten::_scaled_dot_product_cudnn_attention": _attention,
    "aten::_fused_rms_norm": _rms_norm,
    "aten::_scaled_mm": _scaled_product,
}

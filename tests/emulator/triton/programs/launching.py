"""What the cases share."""

import torch
import triton
import triton.language as tl

from hwgate.inside.values.view import is_known


def launch(kernel, grid, *arguments, **options):
    """Runs it on copies of the CPU tensors, and copies them back."""
    copies = [each.cuda() if torch.is_tensor(each) else each for each in arguments]
    kernel[grid](*copies, **options)
    for tensor, copy in zip(arguments, copies, strict=True):
        if torch.is_tensor(tensor):
            assert is_known(copy)
            tensor.copy_(copy.cpu())


def same(got, expected, tolerance=0.0):
    torch.testing.assert_close(got, expected.to(got.dtype), rtol=tolerance, atol=tolerance, equal_nan=True)


@triton.jit
def put_rows(out, rows, N: tl.constexpr):
    for row in tl.static_range(len(rows)):
        tl.store(out + row * N + tl.arange(0, N), rows[row].to(out.dtype.element_ty))

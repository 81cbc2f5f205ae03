"""A user's tests. Each name begins with the outcome that it should get on an emulated RTX 3090."""

import os

import pytest
import torch
import triton
import triton.language as tl

from hwgate.emulator.activate import VALUES


@triton.jit
def copy(source, target, offset, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    tl.store(target + at, tl.load(source + offset + at))


def unknown():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, VALUES, "steering")
        return torch.empty(1 << 20, device="cuda")


@pytest.fixture(scope="module")
def shared_total():
    return unknown().sum().item()


@pytest.fixture
def checked_afterwards():
    yield
    assert unknown().sum().item() == 1


def test_passed_against_the_cpu():
    x = torch.randn(16, 16)
    torch.testing.assert_close((x.cuda() + 1).cpu(), x + 1)


def test_failed_on_purpose():
    x = torch.randn(16, 1024, device="cuda")
    torch.testing.assert_close(x + 1, x * 100)


def test_passed_triton():
    x = torch.arange(32.0, device="cuda")
    copy[(1,)](x, y := torch.empty(16, device="cuda"), 16, 16)
    assert y.tolist() == list(range(16, 32))


def test_inconclusive_where_the_guess_passes():
    assert unknown().sum().item() != 12345


@pytest.mark.xfail(strict=True)
def test_inconclusive_where_the_guess_fails():
    assert unknown().sum().item() == 12345


def test_inconclusive_by_a_fixture(shared_total):
    assert shared_total != 12345


def test_inconclusive_by_the_same_fixture(request):
    assert request.getfixturevalue("shared_total") != 12345


def test_inconclusive_in_teardown(checked_afterwards):
    assert torch.cuda.is_available()


def test_passed_with_an_unknown_value_left_unread():
    assert (unknown() + 1).shape == (1 << 20,)


def test_failed_by_an_access_that_it_never_waits_for():
    x = torch.zeros(16, device="cuda")
    copy[(1,)](x, x, 1 << 40, 16)


def test_inconclusive_on_the_dead_context():
    assert torch.ones(1, device="cuda").item() == 1

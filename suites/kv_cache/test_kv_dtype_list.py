"""The closed list of KV cache dtypes, and its three tiers: baseline, eight bits and fewer."""

import pytest

from hwgate.inside.adapters import attention, kv_dtypes
from hwgate.inside.adapters.kv_dtypes import FP8, KNOWN, RECIPES, TURBOQUANT

pytestmark = pytest.mark.mocked


@pytest.fixture(autouse=True)
def _on_hopper(pin_gpu):
    pin_gpu("sm90")


def test_engine_has_no_dtype_that_the_suites_do_not_know():
    new = [dtype for dtype in kv_dtypes.of_engine() if dtype not in KNOWN]
    assert not new, f"new KV cache dtypes: {', '.join(new)}. Add each to its tier in adapters/kv_dtypes.py."


@pytest.mark.parametrize("dtype", KNOWN)
def test_cache_configuration_accepts_a_listed_dtype(dtype):
    configuration = kv_dtypes.configure(dtype)
    assert configuration.chosen == RECIPES.get(dtype, dtype), str(configuration)


@pytest.mark.parametrize("dtype", ["int4", "int2", "fp2", "turboquant_2bit_nc", "int2_per_token_head"])
def test_there_is_no_two_bit_or_plain_int4_dtype(dtype):
    assert kv_dtypes.configure(dtype).refused_for("cache.dtype"), f"accepted {dtype}"


@pytest.mark.parametrize("dtype", [*FP8, "int8_per_token_head", "fp8_per_token_head"])
def test_eight_bit_dtype_takes_a_byte_a_value_and_its_scales(dtype):
    assert 8 <= attention.bits_per_value(dtype) < 9


@pytest.mark.parametrize("dtype", [*TURBOQUANT, "int4_per_token_head"])
def test_smaller_dtype_takes_between_three_and_eight_bits(dtype):
    assert 3 <= attention.bits_per_value(dtype) < 8


def test_baseline_takes_sixteen_bits():
    assert attention.bits_per_value("auto") == 16

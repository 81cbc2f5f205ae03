"""The verdict of a values boot, from made-up measurements."""

import made_up
import pytest
from made_up import compared, errors

from hwgate.verdict import policy

DECODE = "a batched decode"


def judge(*events, **facts):
    return policy.judge(policy.alone(made_up.record(*events, values=True, **facts)))


@pytest.mark.parametrize(
    ("event", "verdict", "rule", "words"),
    [
        (compared(errors(typical=0.024)), "starts", "values-agree", None),
        (compared(errors(), errors(DECODE, 0.026)), "wrong", "values-depart", f"in {DECODE}, the median"),
        (compared(errors(worst=0.09)), "wrong", "values-depart", "the largest error is 0.09"),
        (compared(errors(not_finite=1)), "wrong", "values-depart", "1 of 40 positions hold a NaN"),
        (compared(missampled=2), "wrong", "values-sampled", "at 2 positions"),
        (compared(errors(rounding_typical=0.4)), "inconclusive", "values-coarse", "too far"),
        (compared(errors(rounding_typical=0.4, not_finite=3)), "wrong", "values-depart", "NaN"),
        (compared(errors(typical=1), misquantized=["a.b"]), "inconclusive", "values-checkpoint", "a.b"),
        (compared(misquantized=["a.b"]), "starts", "values-agree", None),
        (compared(uncomputed=["_C::unused"]), "starts", "values-agree", None),
        (compared(emulator_gap="no model of x"), "inconclusive", "values-unknown", "no model of x"),
        ({"kind": "not_compared", "reason": "no GGUF"}, "inconclusive", "values-unsupported", "no GGUF"),
    ],
)
def test_rules(event, verdict, rule, words):
    seen = judge(event)
    assert (seen.verdict, seen.rule) == (verdict, rule)
    assert words in seen.reason if words else seen.reason is None


@pytest.mark.parametrize("typical", [0.01, 1.0])
def test_unknown_logits_name_the_operator_and_give_no_error(typical):
    seen = judge(compared(errors(typical=typical), unknown_read="a.py:3", uncomputed=["_C::gemm"]))
    assert seen.verdict == "inconclusive"
    assert "_C::gemm" in seen.reason
    assert seen.values["error"] is None
    assert seen.values["requests"] == []


def test_the_first_layer_that_departs_is_named_and_no_figure_enters_the_signature():
    layers = [errors(layer="0.attn"), errors(typical=0.5, layer="0.mlp"), errors(typical=0.9, layer="1.attn")]
    one, other = (judge(compared(errors(), errors(DECODE, error), layers=layers)) for error in (0.7, 0.8))
    assert one.signature == other.signature
    assert one.signature.endswith("first in 0.mlp")
    assert (one.values["first_layer"], one.values["error"], one.request) == ("0.mlp", 0.7, DECODE)


@pytest.mark.parametrize(
    ("events", "facts"),
    [
        ([made_up.operator_error()], {}),
        ([made_up.refusal()], {}),
        ([made_up.compiler_error()], {}),
        ([], {"trace": made_up.refused(made_up.TRAP)}),
        ([], {"ending": "out of time"}),
        ([{"kind": "missing", "feature": "a flag"}], {}),
        ([{"kind": "tokens", "tokens": [[1]]}], {}),
    ],
)
def test_a_failure_of_the_small_model_is_never_the_engines(events, facts):
    seen = judge(*events, **facts)
    assert (seen.verdict, seen.rule, seen.values) == ("inconclusive", "values-not-run", None)

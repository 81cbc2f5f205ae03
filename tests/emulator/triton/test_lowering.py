"""Reading and lowering TTIR, which needs no engine."""

import ctypes
import ctypes.util

from hypothesis import given
from hypothesis import strategies as st

from hwgate.inside.values.kernels import cache, functions, lowering, ttir

KERNEL = """\
#loc = loc("/engine/site-packages/vllm/fill.py":3:0)
module {
  tt.func public @fill(%out: !tt.ptr<f16> {tt.divisibility = 16 : i32} loc("out"(#loc)), %n: i32 loc(#loc)) {
    %c-1_i32 = arith.constant -1 : i32 loc(#loc)
    %c1_i32 = arith.constant 1 : i32 loc(#loc)
    %value = arith.constant dense<1.500000e+00> : tensor<8xf16> loc(#loc)
    %at = tt.make_range {end = 8 : i32, start = 0 : i32} : tensor<8xi32> loc(#loc)
    %0 = tt.splat %out : !tt.ptr<f16> -> tensor<8x!tt.ptr<f16>> loc(#loc)
    %1:2 = scf.for %i = %c-1_i32 to %n step %c1_i32 iter_args(%p = %0, %k = %n) \
-> (tensor<8x!tt.ptr<f16>>, i32) {
      tt.store %p, %value : tensor<8x!tt.ptr<f16>> loc(#loc3)
      %2 = tt.addptr %p, %at : tensor<8x!tt.ptr<f16>>, tensor<8xi32> loc(#loc)
      scf.yield %2, %i : tensor<8x!tt.ptr<f16>>, i32 loc(#loc)
    } loc(#loc)
    %3 = arith.cmpi sle, %1#1, %n : i32 loc(#loc)
    tt.assert %3, "MESSAGE" : i1 loc(#loc)
    tt.return loc(#loc)
  } loc(#loc)
} loc(#loc)
#loc1 = loc("/engine/site-packages/triton/language/standard.py":40:2)
#loc2 = loc("/runs/vllm/path/vllm/fill.py":7:4)
#loc3 = loc(callsite(#loc1 at #loc2))
"""


def failure(program):
    return next((text[text.index(b"cannot ") :] for text in program.split(b"\0") if b"cannot " in text), None)


def test_a_place_is_the_innermost_outside_triton():
    program = lowering.lower("fill", KERNEL)
    assert failure(program) is None
    assert b"\0vllm/fill.py:7\0" in program


def test_an_unknown_operation_is_named():
    program = lowering.lower("fill", KERNEL.replace("tt.store", "tt.novel"))
    assert failure(program) == b"cannot run tt.novel at vllm/fill.py:7"


@given(
    st.lists(st.sampled_from(['"', "\\", "%n", " loc(", "{", "}", " = ", " : ", "\n", "é", "x"])).map("".join)
)
def test_a_string_may_hold_anything(message):
    printed = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in message.encode()
    )
    text = KERNEL.replace("MESSAGE", printed)
    assertion = ttir.parse(text).functions["fill"].blocks[0].operations[-2]
    assert assertion.operands == ["%3"]
    assert f"assertion at vllm/fill.py:3: {message}\0".encode() in lowering.lower("fill", text)


@given(st.integers(0, KERNEL.rindex("} loc")))
def test_text_that_is_cut_short_is_refused(length):
    assert failure(lowering.lower("fill", KERNEL[:length]))


@given(st.integers(0, len(KERNEL)), st.integers(0, 40), st.text('%{}^"#:<>x9 \n', max_size=4))
def test_damaged_text_gives_a_program_or_a_reason(start, length, noise):
    program = lowering.lower("fill", KERNEL[:start] + noise + KERNEL[start + length :])
    assert b"fill\0" in program


def test_the_c_library_has_every_function():
    library = ctypes.CDLL(ctypes.util.find_library("m") or "libm.so.6")
    assert [name for name in functions.IN_C_LIBRARY if not hasattr(library, name + "f")] == []


def test_a_kept_program_is_used_until_it_or_its_kernel_changes(tmp_path, monkeypatch):
    path, lowered = tmp_path / "fill.ttir", []
    monkeypatch.setattr(lowering, "lower", lambda _, text: lowered.append(text) or text.encode())
    path.write_text("first")
    assert [cache.program_for("fill", path) for _ in range(2)] == [b"first"] * 2
    kept = path.with_suffix(".hwgate")
    kept.write_bytes(kept.read_bytes()[:-1])
    assert cache.program_for("fill", path) == b"first"
    path.write_text("second")
    assert cache.program_for("fill", path) == b"second"
    assert lowered == ["first", "first", "second"]

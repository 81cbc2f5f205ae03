"""What is read from real exceptions and from the emulator's trace."""

import dataclasses
import errno
import json
import logging

import pytest

from hwgate.emulator import trace
from hwgate.inside.boot import events, raised
from hwgate.verdict.reading import raised_of

SOURCE = """\
def nested(self, size):
    if self.unrelated:
        pass
    if self.kv_cache is not None:
        for _ in range(1):
            if size > self.num_blocks:
                raise ValueError(
                    f"{self.in_message} is too large"
                )

def early_return(self):
    if self.tokenizer is not None:
        return
    raise ValueError("none")

def asserted(self):
    assert self.head_size == 64

def ran_into(self):
    first, second = [self.tokenizer]

def used_a_stand_in(self):
    return self.tokenizer.encode("text")

def wrapped(self):
    try:
        import no_such_library
    except ImportError:
        raise ValueError("install it")

def caused(self):
    try:
        asserted(self)
    except AssertionError as error:
        raise RuntimeError("the core failed") from error
"""


class Settings:
    unrelated, kv_cache, num_blocks, in_message, tokenizer, head_size = True, 1, 1, 1, None, 80


@pytest.fixture
def failure_of(tmp_path):
    (path := tmp_path / "gate.py").write_text(SOURCE)
    module = {"__name__": "vllm.layers.gate"}
    exec(compile(SOURCE, path, "exec"), module)

    def call(name, *arguments):
        try:
            module[name](Settings, *arguments)
        except Exception as error:
            return raised_of(raised.describe(error))

    return call


@pytest.mark.parametrize(
    ("call", "deliberate", "reads"),
    [
        (["nested", 2], True, {"self", "kv_cache", "size", "num_blocks"}),
        (["early_return"], True, {"self", "tokenizer"}),
        (["asserted"], True, {"self", "head_size"}),
        (["caused"], True, {"self", "head_size"}),
        (["ran_into"], False, set()),
        (["used_a_stand_in"], False, {"self", "tokenizer", "encode"}),
    ],
)
def test_the_conditions_behind_an_error_are_read_and_its_message_is_not(failure_of, call, deliberate, reads):
    seen = failure_of(*call)
    assert seen.deliberate is deliberate
    assert set(seen.reads) == reads


def test_places_are_named_from_the_packages_root(failure_of):
    seen = failure_of("caused")
    assert seen.frames[-1] == "vllm/layers/gate.py:asserted"
    assert seen.types == ("AssertionError", "Exception")
    assert not seen.has_message


def test_the_error_that_was_being_handled_is_kept(failure_of):
    assert "ImportError" in failure_of("wrapped").while_handling


@pytest.mark.parametrize(
    ("error", "exhausted"),
    [
        (MemoryError(), True),
        (OSError(errno.EMFILE, "too many"), True),
        (RuntimeError("DefaultCPUAllocator: Error code 12 (Cannot allocate memory)"), True),
        (RuntimeError("CUDA out of memory"), False),
    ],
)
def test_the_systems_own_errors_are_told_apart(error, exhausted):
    assert raised.describe(error)["exhausted"] is exhausted


def has_nvidia_artifactory():
    logging.Logger("any").warning("in any words")


@pytest.fixture
def reported(tmp_path, monkeypatch):
    monkeypatch.setenv(events.VARIABLE, str(path := tmp_path / "events"))
    monkeypatch.setattr(logging, "_logRecordFactory", logging.getLogRecordFactory())
    events._watch_downloads.__wrapped__()
    return lambda: list(events.read(path))


def test_failed_downloads_are_noticed_by_where_they_are_logged(reported):
    logging.Logger("any").error("NVIDIA artifactory: failed to download")
    has_nvidia_artifactory()
    exec(compile("logging.Logger('any').error('')", "flashinfer/jit/cubin_loader.py", "exec"))
    assert [event["kind"] for event in reported()] == ["offline", "download_failed"]


@pytest.mark.parametrize(
    ("address", "on_purpose"),
    [(None, False), ("https://mirror.invalid/cubins/", False), ("unreachable:", True), ("", True)],
)
def test_a_mirror_that_is_not_reached_is_not_offline_on_purpose(reported, monkeypatch, address, on_purpose):
    monkeypatch.delenv("FLASHINFER_CUBINS_REPOSITORY", raising=False)
    if address is not None:
        monkeypatch.setenv("FLASHINFER_CUBINS_REPOSITORY", address)
    has_nvidia_artifactory()
    assert [event["asked_for"] for event in reported()] == [on_purpose]


REFUSAL = {"event": "refusal", "reason": "no_image", "name": "kernel", "code": 209}
LAUNCHES = {"event": "launches", "count": 1}


@pytest.mark.parametrize(
    ("lines", "last"),
    [([LAUNCHES, REFUSAL], True), ([REFUSAL, LAUNCHES], False), ([REFUSAL, LAUNCHES, REFUSAL], True)],
)
def test_a_refusal_is_the_last_until_a_launch_is_accepted(tmp_path, lines, last):
    (path := tmp_path / "trace").write_text("".join(json.dumps(line) + "\n" for line in lines))
    seen = trace.read(path)
    assert seen.last_refusal == (seen.refusals[0] if last else None)


@pytest.mark.parametrize(
    ("module", "is_record", "own"),
    [("vllm.v1.attention", True, True), ("vllm.v1.attention", False, False), ("hwgate.mocks", True, False)],
)
def test_a_missing_field_is_vllms_own_only_in_one_of_its_dataclasses(module, is_record, own):
    kind = type("Metadata", (), {"__module__": module})
    with pytest.raises(AttributeError) as caught:
        _ = (dataclasses.dataclass(kind) if is_record else kind)().tokens
    assert raised_of(raised.describe(caught.value)).lacks_own_field is own


@pytest.mark.parametrize(("fields", "is_config"), [({"model_type": "llama"}, True), ({}, False)])
def test_a_missing_key_is_the_configurations_only_in_a_class_with_a_model_type(fields, is_config):
    with pytest.raises(AttributeError) as caught:
        _ = type("Some", (), fields)().vision_config
    assert raised_of(raised.describe(caught.value)).lacks_config_key is is_config


@pytest.mark.parametrize(("file", "native"), [("csrc/sparse.cu", "sparse.cu"), ("csrc/sparse.py", None)])
def test_a_frame_of_native_code_names_the_file_of_a_kernels_check(file, native):
    with pytest.raises(RuntimeError) as caught:
        exec(compile("raise RuntimeError('Check failed')", file, "exec"), {})
    seen = raised_of(raised.describe(caught.value))
    assert (seen.native_file, seen.by_kernel) == (native, bool(native))

"""A signature is the root error of a failure, without what changes from run to run."""

import errno
import re
import traceback
from collections.abc import Mapping

MAX_LENGTH = 400
HOST_LIMIT = re.compile(
    r"MemoryError|std::bad_alloc|can(no|')t allocate memory|can't start new thread|No space left on device",
    re.IGNORECASE,
)
_HOST_ERRNOS = (errno.ENOMEM, errno.ENOSPC, errno.EAGAIN, errno.EMFILE, errno.EROFS, errno.EACCES)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_FOLDERS = re.compile(r"(?<![\w:/.])(?:/[\w.+@~-]+)+/(?=[\w.+@~-])")
_ADDRESS = re.compile(r"\b0x[0-9a-fA-F]{6,}\b")
_LINE_NUMBER = re.compile(r"(\.(?:py|cu|cuh|cpp|cc|hpp|h))(?::\d+)+,?")
_SPELLING = re.compile(r"(scaled(mm)?|linear)+(?=kernel$)")
# Dynamo quotes an operator's error after a listing of its arguments, and keeps no other link to it.
_WHILE_TRACING = re.compile(r"\): got \w+(?:Error|Exception)\((['\"])(.+)\1\)$", re.MULTILINE)


def normalise(text: str) -> str:
    text = _FOLDERS.sub("", _COLOUR.sub("", text[: 10 * MAX_LENGTH]))
    text = _LINE_NUMBER.sub(r"\1", _ADDRESS.sub("ADDRESS", text))
    return " ".join(text.split())[:MAX_LENGTH].rstrip()


def matches(recorded: str, seen: str) -> bool:
    """Whether `seen` holds the recorded text as whole words: "accepted fp8" is not "accepted fp8_e5m2"."""
    wanted = normalise(recorded)
    before = r"(?<!\w)" if re.match(r"\w", wanted) else ""
    after = r"(?!\w)" if re.search(r"\w$", wanted) else ""
    return bool(wanted) and re.search(before + re.escape(wanted) + after, normalise(seen)) is not None


def same_kernel(one: str, other: str) -> bool:
    """vLLM respells its kernels: CutlassFP8ScaledMMLinearKernel became CutlassFp8LinearKernel."""
    return _SPELLING.sub("", one.lower()) == _SPELLING.sub("", other.lower())


def names_a_choice(recorded: str, selected: Mapping[str, str]) -> bool:
    """Whether the recorded text is "selected NAME", for a kernel that a boot chose."""
    word, _, name = recorded.partition(" ")
    chosen = (each for names in selected.values() for each in names.split(", "))
    return word == "selected" and any(same_kernel(name, each) for each in chosen)


def root_cause(error: BaseException) -> BaseException:
    seen = {id(error)}
    # torch.compile keeps the backend's error in an attribute and raises "from None".
    while (cause := error.__cause__ or getattr(error, "inner_exception", None)) and id(cause) not in seen:
        seen.add(id(cause))
        error = cause
    return error


def is_host_limit(root: BaseException) -> bool:
    """Native code passes the system's own words on in a RuntimeError, with no error number."""
    numbered = isinstance(root, OSError) and root.errno in _HOST_ERRNOS
    return numbered or bool(HOST_LIMIT.search(f"{type(root).__name__}: {root}"))


def of_exception(error: BaseException) -> str:
    root = root_cause(error)
    name = type(root).__name__
    # The text of a Triton CompilationError is mostly a source listing.
    message = str(getattr(root, "error_message", None) or root).strip()
    if name == "ValidationError":
        # pydantic's first line only counts the errors; the refusal follows, with the whole input after it.
        reason = re.search(r"^\s+(?:Value error, )?(.+?)(?: \[type=.*)?$", message, re.MULTILINE)
        message = reason[1] if reason else message
    if traced := _WHILE_TRACING.search(message):
        message = f"{message.splitlines()[0]}: " + traced[2].partition("\\n")[0]
    if message:
        return normalise(f"{name}: {message.splitlines()[0]}")
    frames = traceback.extract_tb(root.__traceback__)
    return f"{name} in {frames[-1].name}" if frames else name

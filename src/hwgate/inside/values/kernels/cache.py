"""Keeps each packed program beside its TTIR in Triton's cache, so that a warm boot lowers nothing."""

import contextlib
import functools
import hashlib
import os
from pathlib import Path

_DIGEST_SIZE = 32


@functools.cache
def _lowering_digest() -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).digest()


def program_for(name: str, ttir: Path | None, text: str | None = None) -> bytes:
    """`text` is the TTIR, if it is at hand."""
    if text is None and ttir:
        with contextlib.suppress(OSError):
            text = ttir.read_text(errors="replace")
    key = _lowering_digest() + (text or "").encode()
    kept = ttir.with_suffix(".hwgate") if ttir else None
    if kept:
        with contextlib.suppress(OSError):
            content = kept.read_bytes()
            # The emulator trusts a program, so the digest covers that as well as what it was made from.
            if hashlib.sha256(key + content[_DIGEST_SIZE:]).digest() == content[:_DIGEST_SIZE]:
                return content[_DIGEST_SIZE:]
    from hwgate.inside.values.kernels import lowering, packing

    program = (
        lowering.lower(name, text) if text else packing.pack_failure(name, "it has no TTIR, as with Gluon")
    )
    if kept:
        with contextlib.suppress(OSError):
            partial = kept.with_suffix(f".{os.getpid()}")
            partial.write_bytes(hashlib.sha256(key + program).digest() + program)
            partial.replace(kept)
    return program

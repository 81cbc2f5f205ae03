"""Gathers what a whole model loads beside its configuration: tokenizer, processors and pooling modules."""

import codecs
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hwgate.core import flags as vllm_flags
from hwgate.core.boot_spec import VOCABULARIES
from hwgate.errors import Inconclusive, InputError
from hwgate.models import arguments, folders, limits, sources
from hwgate.models.arguments import Notes
from hwgate.models.folders import Files
from hwgate.system.files import read_json, read_text

MAX_BYTES = 64 << 20
_MODE = "--tokenizer-mode"
TOKENIZER = (
    *VOCABULARIES,
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt"),
    *("normalizer.json", "chat_template.jinja"),
)
PROCESSORS = ("preprocessor_config.json", "video_preprocessor_config.json", "processor_config.json")
MODULES = "modules.json"
OTHERS = (
    *PROCESSORS,
    *("chat_template.json", "generation_config.json"),
    *(MODULES, "sentence_bert_config.json", "config_sentence_transformers.json"),
)


@dataclass(frozen=True)
class Companions:
    files: dict[str, bytes]
    flags: tuple[str, ...]
    """Without those that say where the tokenizer is."""
    usable: tuple[str, ...]
    """The names of flags that work with these files, and would be dropped without them."""


def gather(model: str, source: sources.Source, flags: Sequence[str], notes: Notes) -> Companions:
    trusted = arguments.switched_on(flags, "--trust-remote-code")
    other, revision = vllm_flags.value(flags, "--tokenizer"), vllm_flags.value(flags, "--tokenizer-revision")
    other = other if other != model else None
    files: dict[str, bytes] = {}
    try:
        if other or revision:
            token = vllm_flags.value(flags, "--hf-token")
            _, elsewhere, _ = sources.find(other or model, revision, token, TOKENIZER)
            files |= _read(elsewhere, TOKENIZER, trusted, notes)
        if not source.stands_alone:
            files |= _read(source.files, OTHERS if other or revision else TOKENIZER + OTHERS, trusted, notes)
    except InputError as error:
        raise Inconclusive(f"the tokenizer and processor files cannot be read: {error}") from None
    # Any other value names a folder on the user's machine.
    usable = ["--generation-config"] * (vllm_flags.value(flags, "--generation-config") in ("auto", "vllm"))
    if files.keys() & VOCABULARIES:
        usable.append(_MODE)
        flags = vllm_flags.without(flags, "--tokenizer", "--tokenizer-revision")
    mistrals = any(name.startswith(("tekken", "tokenizer.model.v")) for name in files)
    if mistrals and source.file == sources.MISTRAL and vllm_flags.value(flags, _MODE) in (None, "auto"):
        # vLLM would choose this mode on seeing the names of the weights' files.
        flags = (*vllm_flags.without(flags, _MODE), _MODE, "mistral")
        notes.changes.append(f"added {_MODE} mistral")
    return Companions(files, tuple(flags), tuple(usable))


def _read(files: Files, names: Sequence[str], trusted: bool, notes: Notes) -> dict[str, bytes]:
    paths = files.paths(names, MAX_BYTES)
    if MODULES in paths:
        paths |= files.paths(_module_configs(paths[MODULES]), MAX_BYTES)
    found = {}
    for name, path in paths.items():
        if folders.start(path, len(folders.LFS_POINTER)) == folders.LFS_POINTER:
            notes.changes.append(f"left out {name}, which is only a Git LFS pointer")
        else:
            found[name] = _clean(name, path)
    return found | _own_code(found, files, trusted, notes)


def _module_configs(path: Path) -> list[str]:
    listed = read_json(path)
    listed = listed.get("modules") if isinstance(listed, dict) else listed
    if not isinstance(listed, list) or len(listed) > sources.MAX_MODULES:
        raise InputError(f"{path} is not a list of up to {sources.MAX_MODULES} modules. Correct it.")
    places = [str(module["path"]) for module in listed if isinstance(module, dict) and module.get("path")]
    names = [f"{place.removeprefix('./').rstrip('/')}/{sources.CONFIG}" for place in places if place != "."]
    if stray := next((name for name in names if not folders.is_inside(name)), None):
        raise InputError(f"{path} names {stray[:80]!r}, which is no plain path within the model. Correct it.")
    return names


def _clean(name: str, path: Path) -> bytes:
    if name.endswith((".json", ".jinja")):
        return read_text(path, MAX_BYTES).encode()
    if len(data := folders.start(path, MAX_BYTES + 1)) > MAX_BYTES:
        raise InputError(
            f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB. Check that it is the right file."
        )
    if not name.endswith(".txt"):
        return data
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    # A token may hold any control character, so line ends change only if all of them are Windows's.
    return data.replace(b"\r\n", b"\n") if data.count(b"\r\n") == data.count(b"\n") else data


def _own_code(found: Mapping[str, bytes], files: Files, trusted: bool, notes: Notes) -> dict[str, bytes]:
    """The modules that `auto_map` names or, if they may not run, the files that name them without it."""
    changed: dict[str, str] = {}
    for name in (name for name in ("tokenizer_config.json", *PROCESSORS) if name in found):
        document = limits.parse_table(found[name].decode(), name)
        tables = [document, *(inner for inner in document.values() if isinstance(inner, dict))]
        if not any(maps := [table.pop("auto_map", None) for table in tables]):
            continue
        if trusted:
            changed |= sources.remote_code(maps, files, name)
        else:
            changed[name] = json.dumps(document, indent=2) + "\n"
            notes.changes.append(f"dropped auto_map from {name}: its code runs only with --trust-remote-code")
    return {name: text.encode() for name, text in changed.items()}

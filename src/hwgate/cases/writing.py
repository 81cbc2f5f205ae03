"""Saves a failure that `check` saw as a known-failure record, with its tiny model beside it."""

import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from hwgate.cases.new_record import record_of, without_private
from hwgate.cases.records import FORMAT, case_id, read_case, record_paths
from hwgate.core.boot_spec import ONE_GPU
from hwgate.core.result import FAILING, Result
from hwgate.errors import InputError
from hwgate.locations import DATA, FIXTURES, PACKAGE
from hwgate.system import progress
from hwgate.system.files import read_json, write_text

MAX_MODEL_BYTES = 16 << 20


def check_name(name: str, folder: Path | None) -> Path:
    """Where the record would go. The folder need not exist yet."""
    case = case_id(name).removesuffix(".toml")
    if len(case) > 80 or not re.fullmatch(r"[a-z0-9]+([.-][a-z0-9]+)*", case):
        raise InputError(f"bad case name {name[:80]!r}. Use up to 80 letters, digits, dots and hyphens.")
    if folder is None and DATA.is_relative_to(PACKAGE):
        raise InputError("an installed hwgate has no folder of its own to save a case in. Add --cases DIR.")
    folder = (folder or FIXTURES / "failures").expanduser().absolute()
    existing = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"cannot save in {existing}, which is not a writable folder. Give --cases another.")
    records = [
        path for place in (folder, FIXTURES / "failures") if place.is_dir() for path in record_paths(place)
    ]
    taken = [path for path in records if case_id(path.stem) == case]
    if taken or os.path.lexists(folder / case):
        raise InputError(
            f"{taken[0] if taken else folder / case} already exists. Choose another name, or remove it."
        )
    return folder / f"{case}.toml"


def save_case(
    name: str,
    result: Result,
    model_folder: Path,
    flags: Sequence[str],
    env: Mapping[str, str],
    folder: Path | None,
    *,
    title: str | None = None,
    upstream: str | None = None,
) -> Path:
    """`model_folder` and `flags` are the reduced ones, which were booted."""
    if result.verdict not in FAILING or not (result.signature and result.stage):
        raise InputError(
            f"the verdict is {result.verdict}, so there is no failure to save. Leave out --save-case."
        )
    if result.tier != "emulated":
        raise InputError(
            f"a saved case needs an emulated GPU, and this ran on {result.device} ({result.tier}). "
            f"Name one with --gpu."
        )
    path = check_name(name, folder)
    flags, env, left_out = without_private(flags, env)
    record = {"format": FORMAT, **record_of(result, path.stem, flags, env, title, upstream)}
    remarks = [f"Left out, as a secret or a path: {shlex.join(left_out)}"] if left_out else []
    remarks += (
        [f"Seen with driver {result.driver}. The case runs with the default one."] if result.driver else []
    )
    remarks = [" ".join(re.sub(r"[^ -~]", "?", remark).split()) for remark in remarks]
    text = "".join(f"# {remark}\n" for remark in remarks) + tomli_w.dumps(record)
    try:
        _publish(path, text.encode(errors="replace").decode(), model_folder)
    except OSError as error:
        raise InputError(
            f"cannot save {path}: {error.strerror}. Check that folder, and run this again."
        ) from None
    for remark in remarks:
        progress.say(remark)
    return path


def _publish(path: Path, text: str, source: Path) -> None:
    """The record comes last, so that no reader finds one without its model."""
    path.parent.mkdir(parents=True, exist_ok=True)
    model = path.with_suffix("")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as staging:
        _copy_model(source, Path(staging, model.name))
        write_text(Path(staging, path.name), text)
        read_case(Path(staging, path.name))
        # Of two saves under one name, this fails for the second.
        Path(staging, model.name).rename(model)
        try:
            Path(staging, path.name).rename(path)
        except BaseException:
            shutil.rmtree(model)
            raise


def _copy_model(source: Path, target: Path) -> None:
    config = read_json(source / "config.json", MAX_MODEL_BYTES)
    files = [p for p in sorted(source.iterdir()) if p.is_file() and not p.name.startswith(".")]
    if sum(file.stat().st_size for file in files) > MAX_MODEL_BYTES:
        raise InputError(
            f"{source} is over the limit of {MAX_MODEL_BYTES >> 20} MiB. Save a model without weights."
        )
    target.mkdir()
    for file in files:
        shutil.copyfile(file, target / file.name)
    write_text(target / "config.json", json.dumps(_without_origin(config), indent=2) + "\n")
    if (source / ONE_GPU).is_dir():
        _copy_model(source / ONE_GPU, target / ONE_GPU)


def _without_origin(value: Any) -> Any:
    """Transformers notes in a config, and in each one inside it, the folder that it came from."""
    if not isinstance(value, dict):
        return value
    return {key: _without_origin(item) for key, item in value.items() if not key.endswith("name_or_path")}

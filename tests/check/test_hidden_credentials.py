"""A failing check, with credentials given in every way, is searched for their value."""

import json
import shlex
from pathlib import Path

import pytest

from hwgate.core.request import Request

VALUE = "Zq7hunter2"
TABLE = shlex.quote(json.dumps({"store": {"password": VALUE}, "size": 3}))


@pytest.mark.parametrize("form", ["--json", ""])
@pytest.mark.parametrize(
    "given",
    [
        f"--env PGPASSWORD={VALUE}",
        f"--env HF_TOKEN_READ={VALUE}",
        f"--env MYAPIKEY={VALUE}",
        f"--env STORE=redis://me:{VALUE}@db/0",
        f"-- --otlp-traces-endpoint https://me:{VALUE}@host/v1",
        f"-- --additional-config {TABLE}",
        f"-- --additional-config.store.password {VALUE}",
        f"-- --hf-overrides {TABLE}",
        f"-- --kv-transfer-config {TABLE}",
    ],
)
def test_no_output_and_no_file_holds_the_value(check, world, tmp_path, given, form):
    def echo(spec):
        got = f"{world.settings.env} {spec.flags} {Path(spec.model, 'config.json').read_text()}"
        said = f"RuntimeError: cannot log in with {VALUE if VALUE in got else 'nothing'}"
        return {"verdict": "crashes", "stage": "warmup", "signature": said, "log": f"{got}\n{said}"}

    world.rule = echo
    done = check(f"dense --gpu sm86 --env MINE=kept --save-case mine --cases cases {form} {given}")
    assert done.status == 1
    assert VALUE not in done.out
    assert VALUE not in done.err
    assert VALUE not in " ".join(world.labels)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and VALUE in path.read_text()] == []
    assert 'MINE = "kept"' in (tmp_path / "cases/mine.toml").read_text()


@pytest.mark.parametrize("word", ["vllm", "error", "emulated"])
def test_a_password_that_is_also_a_word_of_the_record_changes_no_verdict(world, word):
    world.fail(["sm86"], verdict="rejected", stage="select")
    (plain,) = world.ask(Request("dense", "sm86"))
    for _ in range(2):
        (result,) = world.ask(Request("dense", "sm86"), env={"PGPASSWORD": word})
        assert result.rule == plain.rule
        assert result.raised_in == plain.raised_in


def test_a_secret_that_is_not_echoed_leaves_the_verdict_cached(world):
    _, (again,) = (world.ask(Request("dense", "sm86"), env={"PGPASSWORD": VALUE}) for _ in range(2))
    assert again.cached

"""The model at its real size, with the files that it loads beside its configuration."""

import json
import os

import pytest
from loopback_hub import MAIN, OLD
from real_shapes import MODELS

from hwgate.core import parallel
from hwgate.errors import Inconclusive
from hwgate.models import hub, prepare, prepare_whole

LLAMA = MODELS["llama-70b"]
BINARY = b"\xef\xbb\xbf\0\xff\r\n"
POOLING = [{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Normalize"}]
PUBLISHED = {"tokenizer.model": BINARY, "modules.json": POOLING, "1_Pooling/config.json": {"mean": True}}


def contents(whole):
    return {str(p.relative_to(whole.folder)): p.read_bytes() for p in whole.folder.rglob("*") if p.is_file()}


def test_nothing_is_cut_or_added(saved):
    config = {"architectures": ["Llava"], "text_config": LLAMA, "vision_config": {"num_hidden_layers": 24}}
    folder = saved(config, preprocessor_config={"size": 3}, trainer_state={})
    (folder / "model.safetensors").write_bytes(b"weights")
    flags = ("--kv-cache-dtype-skip-layers", "70", "--generation-config", "vllm")
    whole = prepare_whole(str(folder), flags)
    assert contents(whole).keys() == {"config.json", "preprocessor_config.json"}
    written = json.loads(contents(whole)["config.json"])
    assert written["text_config"].items() >= LLAMA.items()
    assert written["vision_config"] == config["vision_config"]
    assert (whole.flags, whole.changes, whole.not_checked, whole.altered) == (flags, (), (), ())
    assert prepare_whole(str(folder), ["--language-model-only"]).flags == ("--language-model-only",)


@pytest.mark.parametrize(
    ("flags", "ranks"),
    [("", 1), ("-tp 1 --nnodes 1", 1), ("-tp 4 -dcp 2", 4), ("-tp 2 -pp 3 -dp 2 -pcp 2", 24)],
)
def test_ranks(saved, flags, ranks):
    whole = prepare_whole(str(saved(LLAMA)), flags.split())
    assert (parallel.ranks(whole.flags), bool(whole.flags)) == (ranks, ranks > 1)
    assert json.loads(contents(whole)["config.json"]).items() >= LLAMA.items()


def test_a_draft_stays_whole_or_the_boot_is_inconclusive(saved):
    draft = LLAMA | {"target_layer_ids": [1, 20, 77]}
    target = str(saved(LLAMA))
    whole = prepare_whole(target, ["--spec-model", str(saved(draft))])
    name = json.loads(whole.flags[1])["model"]
    assert json.loads(contents(whole)[name]).items() >= draft.items()
    assert prepare_whole(str(whole.folder), whole.flags) == whole
    with pytest.raises(Inconclusive, match=r"draft model.*\./gone is not a file"):
        prepare_whole(target, ["--spec-model", "./gone"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_from_windows_reads_like_clean_text(saved, encoding):
    texts = {"vocab.txt": "é\n\x1c\n\x1a", "merges.txt": "Ġ t\n", "tokenizer.json": '{\n"é": 1}'}
    folder = saved(LLAMA)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding, newline="\r\n")
    found = contents(prepare_whole(str(folder), []))
    assert {name: found[name].decode() for name in texts} == texts


def test_a_carriage_return_in_a_token_stays(saved):
    (file := saved(LLAMA) / "merges.txt").write_bytes(b"a \r\nb\rc d\n")
    assert contents(prepare_whole(str(file.parent), []))["merges.txt"] == file.read_bytes()


def test_only_config_json_brings_the_files_beside_it(saved):
    folder = saved(LLAMA, tokenizer={}, other=LLAMA)
    assert "tokenizer.json" in contents(prepare_whole(str(folder / "config.json"), []))
    assert contents(prepare_whole(str(folder / "other.json"), [])).keys() == {"config.json"}


def test_another_tokenizer_replaces_the_models_own(saved):
    model = saved(LLAMA, tokenizer={}, added_tokens={}, processor_config={})
    other = saved({}, tekken={"other": 1}, preprocessor_config={})
    whole = prepare_whole(str(model), ["--tokenizer", str(other), "--tokenizer-mode", "mistral"])
    assert contents(whole).keys() == {"config.json", "processor_config.json", "tekken.json"}
    assert (whole.flags, whole.not_checked) == (("--tokenizer-mode", "mistral"), ())
    bare = prepare_whole(str(saved(LLAMA)), ["--tokenizer-mode", "mistral"])
    assert (bare.flags, bare.not_checked) == ((), ("the tokenizer",))


def test_a_tokenizers_or_processors_code_comes_along_only_when_trusted(saved):
    folder = saved(
        LLAMA,
        tokenizer_config={"auto_map": {"AutoTokenizer": ["words.Slow", None]}, "eos_token": "."},
        processor_config={"image_processor": {"auto_map": {"AutoImageProcessor": "images.Own"}}},
    )
    for name, code in {"words": "from .base import x", "images": "", "base": "", "train": ""}.items():
        (folder / f"{name}.py").write_text(code)
    trusted = contents(prepare_whole(str(folder), ["--trust-remote-code"]))
    assert {name for name in trusted if name.endswith(".py")} == {"words.py", "images.py", "base.py"}
    assert trusted["tokenizer_config.json"] == (folder / "tokenizer_config.json").read_bytes()
    plain = {name: json.loads(data) for name, data in contents(prepare_whole(str(folder), [])).items()}
    assert plain["tokenizer_config.json"] == {"eos_token": "."}
    assert plain["processor_config.json"] == {"image_processor": {}}


def test_a_git_lfs_pointer_is_no_tokenizer(saved):
    (file := saved(LLAMA) / "tokenizer.json").write_text("version https://git-lfs.github.com/spec/v1\n")
    whole = prepare_whole(str(file.parent), [])
    assert contents(whole).keys() == {"config.json"}
    assert whole.changes == ("left out tokenizer.json, which is only a Git LFS pointer",)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("tokenizer_config.json", "{", "not valid JSON"),
        ("modules.json", "3", "not a list"),
        ("modules.json", '[{"path": "../model-0"}]', "no plain path"),
        ("tokenizer.model", None, "limit of 64 MiB"),
        ("tokenizer.json", None, "limit of 64 MiB"),
    ],
)
def test_unusable_files_are_inconclusive(saved, name, text, cause):
    (file := saved(LLAMA) / name).write_text(text or "")
    if text is None:
        os.truncate(file, 65 << 20)
    with pytest.raises(Inconclusive, match=cause):
        prepare_whole(str(file.parent), [])


@pytest.mark.parametrize("name", ["org/model", "org/mirrored"])
def test_the_hubs_files_are_fetched_once_and_kept_outside_its_record(server, name):
    server.files[MAIN] |= PUBLISHED | {"tokenizer.json": {"vocab": "x" * 100_000}}
    whole = prepare_whole(name, [])
    found = contents(whole)
    assert found.keys() == server.files[MAIN].keys() - {"model.safetensors"}
    assert found["tokenizer.model"] == BINARY
    assert (("HEAD", "vocab.txt") in server.asked) == (name == "org/mirrored")
    assert hub.Repository(name, None, None)._record.stat().st_size < 2000
    server.asked.clear()
    assert prepare_whole(name, []) == whole
    assert not server.asked


def test_the_tokenizers_own_revision(server):
    server.files[MAIN]["vocab.txt"], server.files[OLD]["vocab.txt"] = b"new", b"old"
    whole = prepare_whole("org/model", ["--tokenizer-revision", "old"])
    assert (contents(whole)["vocab.txt"], whole.flags) == (b"old", ())
    assert b"Llama" in contents(whole)["config.json"]


def test_with_only_the_configuration_cached_an_unreachable_hub_is_inconclusive(server):
    prepared = prepare("org/model", [])
    server.shutdown()
    server.server_close()
    with pytest.raises(Inconclusive, match="cannot reach Hugging Face"):
        prepare_whole("org/model", [])
    assert prepare("org/model", []) == prepared


def test_offline_the_users_own_cache_gives_the_tokenizer(server, tmp_path, monkeypatch):
    for name, file in {"model": "config.json", "words": "tokenizer.json"}.items():
        root = tmp_path / f"users-cache/models--org--{name}"
        for path, text in {"refs/main": MAIN, f"snapshots/{MAIN}/{file}": json.dumps(LLAMA)}.items():
            (root / path).parent.mkdir(parents=True)
            (root / path).write_text(text)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    whole = prepare_whole("org/model", ["--tokenizer", "org/words"])
    assert (contents(whole).keys(), server.asked) == ({"config.json", "tokenizer.json"}, [])


def test_mistrals_own_format_gets_its_own_tokenizer(tmp_path, own_cache):
    (tmp_path / "params.json").write_text('{"dim": 4096, "n_layers": 32}')
    (tmp_path / "tekken.json").write_text("{}")
    assert prepare_whole(str(tmp_path), []).flags[-2:] == ("--tokenizer-mode", "mistral")
    assert "hf" in prepare_whole(str(tmp_path), ["--tokenizer-mode", "hf"]).flags

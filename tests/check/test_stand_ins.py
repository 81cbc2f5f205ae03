"""What is made up for a model that has only its configuration. Real boots test the tokenizer itself."""

import json

import pytest

from hwgate.inside.boot import stand_ins

NATIVE = {"patch_size": 14, "spatial_merge_size": 2}


@pytest.fixture
def completed(tmp_path):
    def run(config, *others, classes=None):
        (tmp_path / "config.json").write_text(json.dumps(config))
        for name in ("tokenizer.json", *others):
            (tmp_path / name).write_text("{}")
        path = tmp_path / "preprocessor_config.json"
        made = stand_ins.complete(tmp_path, lambda _: classes)
        return made, json.loads(path.read_text()) if path.exists() else None

    return run


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        (
            {"vision_config": NATIVE},
            {"merge_size": 2, "size": {"shortest_edge": 3136, "longest_edge": 12845056}},
        ),
        (
            {"thinker_config": {"vision_config": NATIVE, "audio_config": {"num_mel_bins": 128}}},
            {"feature_size": 128},
        ),
        ({"vision_config": {"image_size": 896}}, {"size": {"height": 896, "width": 896}}),
        (
            {"vision_config": {"image_size": 336, "model_type": "clip_vision_model"}},
            {"size": {"shortest_edge": 336}},
        ),
        ({"num_mel_bins": 80}, {"feature_size": 80}),
    ],
)
def test_the_processor_suits_the_encoders(completed, config, settings):
    made, written = completed(config)
    assert made == ["processor"]
    assert written.items() >= settings.items()


def test_a_text_model_gets_no_processor(completed):
    assert completed({"hidden_size": 8}) == ([], None)


@pytest.mark.parametrize("classes", [{}, {"image_processor_type": "Base"}])
def test_a_model_whose_type_has_a_processor_gets_one(completed, classes):
    assert completed({"vq_config": {}}, classes=classes) == (["processor"], classes)


def test_the_models_own_files_are_left_alone(completed):
    assert completed({"vision_config": NATIVE}, "preprocessor_config.json") == ([], {})

"""An engine whose video decoder cannot load the host's FFmpeg."""

import subprocess
import sys

import pytest

GUARDED = "try:\n    import torchcodec\nexcept ImportError:\n    pass\n"
ASK = "from hwgate.inside.adapters import video_decoder as v; print(v.import_despite_it('engine'))"


@pytest.mark.parametrize(
    ("engine", "decoder", "last_line"),
    [
        (GUARDED, "", "False"),
        (GUARDED, "raise RuntimeError('no FFmpeg')", "True"),
        (GUARDED + "raise RuntimeError('its own')", "", "RuntimeError: its own"),
    ],
)
def test_the_decoder_is_hidden_only_if_it_stops_the_import(tmp_path, engine, decoder, last_line):
    (tmp_path / "engine.py").write_text(engine)
    (tmp_path / "torchcodec.py").write_text(decoder)
    done = subprocess.run([sys.executable, "-c", ASK], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout + done.stderr).splitlines()[-1] == last_line

"""Streams on real recordings, beside libsndfile."""

import numpy as np
import pytest
import soundfile

import voxmill
from voxmill.streams import Audio


@pytest.mark.parametrize("name", ["real_8ch.wav", "speech_-0.98894_0_0.14834.flac"])
@pytest.mark.parametrize("crop", [None, 0.1])
def test_all_channels_equal_libsndfiles(data, tmp_path, name, crop):
    path = data / "audio-formats/multichannel" / name
    (tmp_path / "m.csv").write_text(f"audio\n{path}\n")
    (batch,) = voxmill.Loader(tmp_path / "m.csv", streams={"x": Audio(channels="all")}, crop=crop)
    start, frames = round(batch.offsets[0] * 16000), 1600 if crop else -1
    assert np.array_equal(batch["x"][0], soundfile.read(path, frames, start, dtype="float32")[0].T)

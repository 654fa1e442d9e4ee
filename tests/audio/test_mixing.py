"""Mixing to mono never cancels the speech, and is otherwise the plain mean."""

import json

import numpy as np
import pytest

import voxmill
from support import command

RATE = 16000


def voice(seed=0, seconds=3):
    rng = np.random.default_rng(seed)
    time = np.arange(seconds * RATE) / RATE
    return 0.2 * np.sin(2 * np.pi * rng.uniform(150, 400) * time) + rng.normal(0, 0.01, len(time))


def stored(channels, codec="flac"):
    """The file, and its channels as it holds them."""
    file = voxmill.encode_audio(np.stack(channels, 1), RATE, codec)
    return file, voxmill.read_audio(file)[0].T


@pytest.mark.parametrize("codec", ["wav", "flac"])
@pytest.mark.parametrize(
    ("gain", "offset", "noise"), [(1, 0, 0), (0.93, 0, 0), (2, 0, 0), (1, 0.3, 0), (1, 0, 0.1)]
)
def test_an_inverted_channel_is_turned_back(codec, gain, offset, noise):
    hiss = np.random.default_rng(1).normal(0, noise, 3 * RATE)
    file, (left, right) = stored([voice() + offset, offset - gain * voice() + hiss], codec)
    for start, stop in [(0, None), (5000, 30000), (20000, 20100), (47990, 48000)]:
        mono = voxmill.read_audio(file, start, stop, mono=True)[0]
        assert np.array_equal(mono, ((left - right) / 2)[start:stop])


def test_inverted_channels_among_many():
    file, channels = stored([0 * voice(), voice(), -voice(), voice(), -voice()])
    expected = (channels[1] - channels[2] + channels[3] - channels[4]) / 5
    assert np.allclose(voxmill.read_audio(file, mono=True)[0], expected, atol=1e-7)


@pytest.mark.parametrize(
    "channels",
    [
        [voice(), voice()],
        [voice(0), voice(1)],
        [voice(), 0 * voice()],
        [0 * voice(), 0 * voice()],
        [0.1 * voice() + 0.5, 0.1 * voice() - 0.5],
    ],
    ids=["equal", "two speakers", "one silent", "silent", "opposite offsets"],
)
def test_other_channels_are_averaged_in_every_segment(channels):
    file, (left, right) = stored(channels)
    for start, stop in [(0, None), *((start, start + 40) for start in range(0, 47000, 997))]:
        mono = voxmill.read_audio(file, start, stop, mono=True)[0]
        assert np.array_equal(mono, ((left + right) / 2)[start:stop])


def test_loading_packing_features_and_converting_keep_the_speech(tmp_path):
    file, (left, right) = stored([voice(), -0.93 * voice()])
    (tmp_path / "a.flac").write_bytes(file)
    manifest, expected = tmp_path / "m.jsonl", (left - right) / 2
    manifest.write_text(json.dumps({"id": "a", "audio": "a.flac", "text": "the wheel turns"}))
    voxmill.pack(manifest, tmp_path / "packed")
    for source in (manifest, tmp_path / "packed"):
        assert np.array_equal(next(iter(voxmill.Loader(source, features="waveform"))).inputs[0], expected)

    command("features", manifest, tmp_path / "stored")
    features = next(iter(voxmill.Loader(tmp_path / "stored", features="stored"))).inputs[0]
    assert np.abs(features - voxmill.Fbank()(expected)).mean() < 0.05

    command("audio", "convert", tmp_path / "a.flac", tmp_path / "mono.flac", "--mono")
    assert np.allclose(voxmill.read_audio(tmp_path / "mono.flac")[0], expected, atol=2**-15)

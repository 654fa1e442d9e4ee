"""Levels, trimming, several sources of noise, and the note on a lowered rate."""

import json

import numpy as np
import pytest

import voxmill
from corpora import jsonl
from loader_support import contents
from support import command
from voxmill import Loader, Manifest
from voxmill.errors import OptionError
from voxmill.streams import Audio, Values

RATE = 16000
TONE = np.sin(2 * np.pi * 997 / 48000 * np.arange(48000)).astype(np.float32)


def noise(length, size=0.1, seed=0):
    return np.random.default_rng(seed).uniform(-size, size, length).astype(np.float32)


def source(folder, samples, rate=RATE, name="a", **fields):
    voxmill.write_audio(folder / f"{name}.flac", samples, rate)
    return jsonl(folder / f"{name}.jsonl", [{"id": name, "audio": f"{name}.flac", **fields}])


def one_row(path, **options):
    (batch,) = Loader(path, features="waveform", **options)
    return batch.inputs[0]


@pytest.mark.parametrize("seconds", [1, 0.25, 0.05])
def test_a_full_scale_tone_is_minus_3_lufs_however_short(tmp_path, seconds):
    path = source(tmp_path, TONE[: int(48000 * seconds)] / 2, 48000)
    got = one_row(path, sample_rate=48000, loudness_lufs=-23.01)
    assert 20 * np.log10(np.abs(got).max()) == pytest.approx(-20, abs=0.1)


def test_a_loudness_is_reached_without_clipping(tmp_path):
    got = one_row(source(tmp_path, TONE / 2, 48000), sample_rate=48000, loudness_lufs=0)
    np.testing.assert_allclose(got, TONE * 2**0.5, atol=5e-3)


@pytest.mark.parametrize("level", [{"loudness_lufs": -23}, {"peak_db": -1}])
@pytest.mark.parametrize("size", [0, 1 / 32768])
def test_silence_is_left_as_it_is(tmp_path, level, size):
    path = source(tmp_path, noise(RATE, size))
    assert np.array_equal(one_row(path, **level), one_row(path))


def test_the_peak_is_that_of_the_crop_or_of_the_row(tmp_path):
    path = source(tmp_path, noise(4 * RATE) * np.geomspace(0.01, 1, 4 * RATE))
    whole = one_row(path, peak_db=-6)
    assert np.abs(whole).max() == pytest.approx(10 ** (-6 / 20), rel=1e-6)
    streams = {"crop": Audio(peak_db=-6), "row": Audio(peak_db=-6, level_of="row")}
    loader = Loader(path, streams=streams, crop=0.5)
    for _ in range(3):
        (batch,) = loader
        assert np.abs(batch["crop"]).max() == pytest.approx(10 ** (-6 / 20), rel=1e-6)
        np.testing.assert_allclose(batch["row"][0], whole[round(batch.offsets[0] * RATE) :][:8000], rtol=1e-6)


@pytest.mark.parametrize("level", [{"loudness_lufs": -30}, {"peak_db": -6}])
def test_streams_of_one_recording_get_one_gain_at_any_rate(tmp_path, level):
    streams = {"wave": Audio(**level), "mel": Audio(features="fbank", **level)}
    streams |= {"narrow": Audio(sample_rate=8000, **level)}
    (batch,) = Loader(source(tmp_path, noise(RATE)), streams=streams, crop=0.5)
    assert np.array_equal(batch["mel"][0], voxmill.Fbank()(batch["wave"][0]))
    np.testing.assert_allclose(batch["narrow"][0], voxmill.resample(batch["wave"][0], RATE, 8000), atol=1e-6)


def test_all_channels_get_one_gain(tmp_path):
    path = source(tmp_path, np.stack([noise(RATE), noise(RATE, 0.01, 1)], 1))
    (batch,) = Loader(
        path, streams={"plain": Audio(channels="all"), "loud": Audio(channels="all", peak_db=0)}
    )
    np.testing.assert_allclose(batch["loud"], batch["plain"] / np.abs(batch["plain"]).max(), rtol=1e-6)


# Sound from sample 5120 to 10240, which frames that are centred from 4608 to 10752 reach.
SPOKEN, START, END = np.pad(noise(5120), (5120, 8000)), 4608, 11264


@pytest.fixture
def padded(tmp_path):
    source(tmp_path, noise(len(SPOKEN), seed=1), name="other")
    segments = [
        {"id": "cough", "offset": 0, "duration": 0.1},
        {"id": "word", "offset": 0.2, "duration": 0.4, "text": "mill"},
    ]
    return source(tmp_path, SPOKEN, other="other.flac", text="mill", segments=segments, codes=[0] * 57)


def test_trimming_moves_the_whole_row(padded, tmp_path):
    own, other = (voxmill.read_audio(tmp_path / name)[0] for name in ("a.flac", "other.flac"))
    (batch,) = Loader(padded, streams={"other": Audio("other"), "own": Audio(trim_db=40)}, max_duration=0.5)
    assert np.array_equal(batch["own"][0], own[START:END]) and np.array_equal(
        batch["other"][0], other[START:END]
    )
    assert (batch.offsets[0], batch.texts) == (START / RATE, ["mill"])
    (segment,) = batch.segments[0]
    assert (segment["text"], segment["offset"]) == ("mill", 0)
    assert segment["duration"] == pytest.approx(0.6 - START / RATE)


def test_a_crop_is_taken_from_the_trimmed_row(padded, tmp_path):
    own, loader = (
        voxmill.read_audio(tmp_path / "a.flac")[0],
        Loader(padded, features="waveform", trim_db=40, crop=0.2),
    )
    for _ in range(20):
        (batch,) = loader
        start = round(batch.offsets[0] * RATE)
        assert START <= start <= END - 3200 and np.array_equal(batch.inputs[0], own[start : start + 3200])


def test_a_second_recording_can_say_what_is_trimmed(padded, tmp_path):
    rows = [
        {
            "audio": str(tmp_path / "other.flac"),
            "clean": str(tmp_path / "a.flac"),
            "offset": 0.128,
            "duration": 1,
        }
    ]
    (batch,) = Loader(
        Manifest.from_rows(rows), streams={"noisy": Audio(), "clean": Audio("clean", trim_db=40)}
    )
    assert np.array_equal(batch["noisy"][0], voxmill.read_audio(tmp_path / "other.flac")[0][START:END])


def test_a_prompt_is_trimmed_by_itself(padded, tmp_path):
    rows = Manifest.from_rows([{"audio": str(tmp_path / "other.flac"), "prompt": str(tmp_path / "a.flac")}])
    (batch,) = Loader(rows, streams={"own": Audio(), "prompt": Audio("prompt", aligned=False, trim_db=40)})
    assert batch["own_lengths"][0] == len(SPOKEN)
    assert np.array_equal(batch["prompt"][0], voxmill.read_audio(tmp_path / "a.flac")[0][START:END])


def test_loudness_needs_a_rate_that_holds_its_filter(tmp_path):
    with pytest.raises(OptionError, match="at least 4000 Hz"):
        one_row(source(tmp_path, noise(RATE)), sample_rate=2000, loudness_lufs=-23)


def test_a_packed_row_is_trimmed_and_resumed(padded, tmp_path):
    voxmill.pack(padded, tmp_path / "packed")
    first, second = (Loader(tmp_path / "packed", features="waveform", trim_db=40) for _ in range(2))
    second.load_state_dict(first.state_dict())
    assert contents(first) == contents(second)
    assert np.array_equal(next(iter(first)).inputs[0], one_row(padded, trim_db=40))


def test_a_row_that_cannot_be_trimmed_is_named_or_skipped(padded, tmp_path):
    (tmp_path / "cut.flac").write_bytes((tmp_path / "other.flac").read_bytes()[:9000])
    rows = jsonl(tmp_path / "two.jsonl", [{"audio": "cut.flac"}, {"audio": "a.flac"}])
    with pytest.raises(voxmill.Error, match=r"cut\.flac"):
        Loader(rows, trim_db=40)
    loader = Loader(rows, features="waveform", trim_db=40, on_error="skip")
    (batch,) = loader
    assert (batch.ids, batch.inputs.shape) == (["a"], (1, END - START))


@pytest.mark.parametrize(
    ("streams", "message"),
    [
        ({"a": Audio(loudness_lufs=-23, peak_db=-1)}, "both set the level"),
        ({"a": Audio(peak_db=0.95)}, "between -90 and 0"),
        ({"a": Audio(loudness_lufs=23)}, "between -60 and 0"),
        ({"a": Audio(level_of="row")}, "does nothing alone"),
        ({"a": Audio(level_of="row", peak_db=0, channels="all")}, "takes one channel"),
        ({"a": Audio(trim_db=-40)}, "above 0"),
        ({"a": Audio(trim_db=40, channels="all")}, "takes one channel"),
        ({"a": Audio(trim_db=40), "b": Audio(trim_db=30)}, "trimmed differently"),
        ({"a": Audio(trim_db=40), "b": Audio("other", trim_db=40)}, "trimmed differently"),
        ({"a": Audio(trim_db=40), "b": Values("codes", rate=50)}, "computed earlier"),
        ({"a": Audio(noise=[])}, "list of sources is empty"),
    ],
)
def test_what_cannot_be_done_is_refused(padded, streams, message):
    with pytest.raises(OptionError, match=message):
        Loader(padded, streams=streams)


def test_tracks_have_a_level_but_are_not_trimmed(padded, tmp_path):
    mix = jsonl(tmp_path / "mix.jsonl", [{"id": "m", "tracks": [{"audio": "a.flac"}]}])
    plain = jsonl(tmp_path / "plain.jsonl", [{"id": "m", "audio": "a.flac"}])
    options = {"features": "waveform", "crop": 0.5, "peak_db": 0, "level_of": "row"}
    ours, theirs = (next(iter(Loader(source, **options))).inputs for source in (mix, plain))
    assert ours.any()
    assert np.array_equal(ours, theirs)
    with pytest.raises(voxmill.Error, match="has tracks"):
        Loader(mix, trim_db=40)


def test_noise_is_drawn_from_every_recording_of_several_sources(tmp_path):
    hertz = (500, 1000, 2000, 4000)
    tones = [source(tmp_path, np.sin(2 * np.pi * f / RATE * np.arange(1600)) / 2, name=str(f)) for f in hertz]
    two = jsonl(tmp_path / "two.jsonl", [{"audio": "500.flac"}, {"audio": "1000.flac"}])
    source(tmp_path, noise(1600))
    speech = jsonl(tmp_path / "many.jsonl", [{"id": str(n), "audio": "a.flac"} for n in range(400)])

    def loader(noises):
        return Loader(speech, streams={"noisy": Audio(noise=noises, noise_probability=1), "clean": Audio()})

    first = loader([two, Manifest.read(tones[2]), tmp_path / "4000.flac"])
    (batch,) = first
    heard = np.abs(np.fft.rfft(batch["noisy"] - batch["clean"])).argmax(axis=1) * 10
    assert all(70 < np.sum(heard == f) < 130 for f in hertz)
    with pytest.raises(voxmill.Error, match="noise was"):
        loader([two, tones[2]]).load_state_dict(first.state_dict())
    done = command("epoch", speech, "--noise", two, "--noise", tones[2], "--json")
    assert json.loads(done.stdout)["utterances"] == 400


@pytest.mark.parametrize(
    ("options", "lowered_to"),
    [
        ({}, 16000),
        ({"streams": {"a": Audio(), "b": Audio(), "c": Audio(features="fbank")}}, 16000),
        ({"streams": {"a": Audio(), "b": Audio(features="hifigan")}}, 22050),
        ({"streams": {"a": Audio(), "b": Audio(features="vocos")}}, None),
        ({"sample_rate": 16000}, None),
        ({"features": "whisper"}, None),
        ({"streams": {"a": Audio()}, "sample_rate": 8000}, None),
        ({"features": voxmill.Fbank(sample_rate=8000)}, None),
    ],
)
def test_a_rate_that_is_lowered_by_default_is_noted_once(tmp_path, caplog, options, lowered_to):
    path = source(tmp_path, noise(12000), 24000)
    list(Loader([path, path], **options))
    notes = [
        (record.levelname, record.getMessage())
        for record in caplog.records
        if "resampled" in record.getMessage()
    ]
    assert len(notes) == (lowered_to is not None)
    for level, note in notes:
        assert level == "WARNING" and f"24000 Hz is resampled down to {lowered_to} Hz" in note
        assert "sample_rate=24000" in note

"""Synthesis, speakers, enhancement and separation on real recordings, beside the usual tools."""

import ast
import gzip
import json
import re
import runpy
import sys

import librosa
import numpy as np
import pyarrow
import pyloudnorm
import pytest
import soundfile
import torch
from pyarrow import parquet

import voxmill
from support import ROOT
from voxmill.streams import Audio, Tokens, Values

SPEECH = "librispeech/LibriSpeech/train-clean-5"


def read(path):
    return soundfile.read(path, dtype="float32")[0]


def each_row(loader, *names):
    for batch in loader:
        for i, key in enumerate(batch.ids):
            yield key, *(batch[name][i, ..., : batch[f"{name}_lengths"][i]] for name in names)


@pytest.fixture(scope="module")
def english(data):
    return voxmill.Manifest.read(data / SPEECH)[::20]


@pytest.mark.parametrize(
    ("corpus", "rate", "crop"),
    [
        ("ljspeech", 22050, None),
        ("ljspeech", 24000, 0.4),
        ("ljspeech", 11025, 1.25),
        ("ljspeech", 44100, 0.55),
        ("aishell", 16000, 0.77),
        ("common-voice", 16000, None),
    ],
)
def test_loudness_against_pyloudnorm(data, corpus, rate, crop):
    meter = pyloudnorm.Meter(rate, filter_class="DeMan")
    streams = {"plain": Audio(), "loud": Audio(loudness_lufs=-16), "quiet": Audio(loudness_lufs=-55)}
    loader = voxmill.Loader(data / corpus, streams=streams, sample_rate=rate, crop=crop)
    for _, plain, loud, quiet in each_row(loader, *streams):
        if np.isfinite(meter.integrated_loudness(plain)):
            assert meter.integrated_loudness(loud) == pytest.approx(-16, abs=0.1)
            assert meter.integrated_loudness(quiet) == pytest.approx(-55, abs=0.1)
        else:
            assert np.array_equal(loud, plain)


@pytest.mark.parametrize("decibels", [20, 40, 60])
def test_trimming_against_librosa(data, english, decibels):
    for manifest, rate in ((english, 16000), (voxmill.Manifest.read(data / "ljspeech"), 22050)):
        paths = {row["id"]: row["audio"] for row in manifest}
        for batch in voxmill.Loader(manifest, features="waveform", sample_rate=rate, trim_db=decibels):
            for key, got, length, offset in zip(
                batch.ids, batch.inputs, batch.input_lengths, batch.offsets, strict=True
            ):
                want, (start, _) = librosa.effects.trim(read(paths[key]), top_db=decibels)
                assert np.array_equal(got[:length], want) and round(offset * rate) == start


def test_rows_of_parquet_are_trimmed_as_their_files_are(data, tmp_path):
    paths = sorted((data / "ljspeech/wavs").glob("*.wav"))
    cells = [{"bytes": path.read_bytes(), "path": path.name} for path in paths]
    parquet.write_table(pyarrow.table({"audio": cells}), tmp_path / "clips.parquet")
    streams = {"x": Audio(trim_db=20, sample_rate=22050)}
    got = [
        row
        for _, row in each_row(
            voxmill.Loader(tmp_path / "clips.parquet", streams=streams, shuffle=False), "x"
        )
    ]
    for row, path in zip(got, paths, strict=True):
        assert np.array_equal(row, librosa.effects.trim(read(path), top_db=20)[0])


def test_trimming_is_found_at_the_streams_rate(data):
    streams, options = {"x": Audio()}, {"source": data / "common-voice", "sample_rate": 16000}
    whole = dict(each_row(voxmill.Loader(streams=streams, **options), "x"))
    for key, got in each_row(voxmill.Loader(streams={"x": Audio(trim_db=30)}, **options), "x"):
        want = librosa.effects.trim(whole[key], top_db=30)[0]
        # The resampler hears silence beyond the ends of a trimmed row.
        assert len(got) == len(want) and np.abs(got - want)[200:-200].max() < 1e-5


@pytest.mark.parametrize("snr", [-5, 0, 10])
def test_noisy_minus_clean_is_the_noise_at_the_ratio_asked_for(data, english, snr):
    babble = sorted((data / "aishell").rglob("*.wav"))[0]
    noisy = Audio(noise=[babble], noise_probability=1, noise_snr_db=(snr, snr), loudness_lufs=-20)
    streams = {"noisy": noisy, "clean": Audio(loudness_lufs=-20)}
    for _, noisy, clean in each_row(
        voxmill.Loader(english, streams=streams, crop=8, speed=(0.9, 1.1)), *streams
    ):
        added, noise = (noisy - clean).astype(np.float64), np.resize(read(babble), len(clean))
        assert 10 * np.log10(np.sum(clean**2) / np.sum(added**2)) == pytest.approx(snr, abs=1e-3)
        if len(clean) >= len(read(babble)):
            np.testing.assert_allclose(added, noise * added.std() / noise.std(), atol=1e-5)


def test_sources_and_their_mixture_against_lhotse(data, english):
    """LibriSpeechMix's rows, with other clips, since its own are not here."""
    import lhotse

    with gzip.open(data / "manifests/librispeechmix/dev-clean-2mix.jsonl.gz", "rt") as file:
        mixes = {}
        for number, line in zip(range(4), file, strict=False):
            mix = json.loads(line) | {"wavs": [english[2 * number + i]["audio"] for i in (0, 1)]}
            mixes[mix["id"]] = [
                {"audio": path, "at": at} for path, at in zip(mix["wavs"], mix["delays"], strict=True)
            ]
    rows = [
        {"id": key, "tracks": [*tracks, tracks[0] | {"role": "first"}, tracks[1] | {"role": "second"}]}
        for key, tracks in mixes.items()
    ]
    streams = {"mix": Audio(), "first": Audio("first"), "second": Audio("second")}
    manifest = voxmill.Manifest.from_rows(rows)
    for key, mix, first, second in each_row(voxmill.Loader(manifest, streams=streams), *streams):
        one, other = (lhotse.Recording.from_file(track["audio"]).to_cut() for track in mixes[key])
        want = one.mix(other, offset_other_by=mixes[key][1]["at"], allow_padding=True).load_audio()[0]
        assert np.array_equal(mix, want) and np.array_equal(mix, first + second)
    for _, mix, first, second in each_row(
        voxmill.Loader(manifest, streams=streams, crop=4, speed=[1.1]), *streams
    ):
        assert len(mix) == 64000 and np.abs(mix - first - second).max() < 1e-6


def test_an_array_keeps_its_channels_balance_beside_a_reference_microphone(data):
    path = data / "audio-formats/multichannel/speech_-0.98894_0_0.14834.flac"
    streams = {"array": Audio(channels="all", peak_db=-3), "reference": Audio(channels=0)}
    (batch,) = voxmill.Loader(path, streams=streams, crop=1)
    want = read(path)[round(batch.offsets[0] * 16000) :][:16000].T
    assert np.array_equal(batch["reference"][0], want[0])
    np.testing.assert_allclose(batch["array"][0], want * 10 ** (-3 / 20) / np.abs(want).max(), rtol=1e-6)


def test_characters_phones_codec_tokens_and_a_prompt_in_one_batch(data, tmp_path):
    clips, rows, rng = voxmill.Manifest.read(data / "ljspeech").probe(), {}, np.random.default_rng(0)
    for number, clip in enumerate(clips):
        words = re.findall("[a-z]+", clip["text"].lower())
        codes = tmp_path / f"{number}.npy"
        np.save(codes, rng.integers(0, 1024, (round(75 * clip["duration"]), 8), dtype=np.int16))
        extra = {"text": " ".join(words), "codes": str(codes), "prompt": clips[number - 1]["audio"]}
        rows[clip["id"]] = {"id": clip["id"], "audio": clip["audio"], **extra}
    manifest = voxmill.Manifest.from_rows(rows.values())
    voxmill.prepare(manifest, tmp_path / "characters", unit="char")
    voxmill.prepare(manifest, tmp_path / "phones", lexicon=data / "lexicons/cmudict/cmudict.dict")
    streams = {
        "characters": Tokens(tokenizer=tmp_path / "characters/tokenizer.model"),
        "phones": Tokens(lexicon=tmp_path / "phones/lang"),
        "codes": Values("codes", rate=75, pad=-1),
        "mel": Audio(features="hifigan"),
        "prompt": Audio("prompt", aligned=False),
    }
    (batch,) = voxmill.Loader(manifest, streams=streams)
    tokenizer = voxmill.Tokenizer.load(tmp_path / "characters/tokenizer.model")
    phones = (tmp_path / "phones/lang/tokens.txt").read_text().split()[::2]
    for i, key in enumerate(batch.ids):
        got = {name: batch[name][i, : batch[f"{name}_lengths"][i]] for name in streams}
        assert tokenizer.decode(got["characters"].tolist()) == rows[key]["text"]
        assert np.array_equal(got["codes"], np.load(rows[key]["codes"]))
        assert np.array_equal(got["mel"], voxmill.Fbank("hifigan")(read(rows[key]["audio"])))
        assert np.array_equal(got["prompt"], read(rows[key]["prompt"]))
        if key == "LJ001-0008":
            assert " ".join(phones[phone] for phone in got["phones"][:7]) == "HH AE1 Z N EH1 V ER0"


@pytest.fixture
def example(monkeypatch, capsys):
    """Runs an example whose data code is short, and returns the numbers on each line that it prints."""

    def run(name, *arguments):
        path = ROOT / "examples" / name
        (data,) = (node for node in ast.parse(path.read_text()).body if getattr(node, "name", "") == "data")
        assert data.end_lineno - data.lineno <= 8
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # For such small models, more only compete with the loader's.
        try:
            runpy.run_path(str(path), run_name="__main__")
        finally:
            torch.set_num_threads(threads)
        return [
            list(map(float, re.findall(r"-?\d[\d.]*", line))) for line in capsys.readouterr().out.splitlines()
        ]

    return run


def test_the_vocoder_example_learns(data, example):
    losses = [loss for _, loss in example("train_vocoder.py", data / "ljspeech")]
    assert np.mean(losses[-5:]) < 0.8 * np.mean(losses[:5])


def test_the_speaker_example_is_far_above_chance(data, example):
    ((speakers, clips, accuracy),) = example("train_speakers.py", data / SPEECH)
    assert (speakers, clips) == (22, 52) and accuracy > 0.8


def test_the_denoiser_example_raises_the_snr(data, example):
    _, before, after = example("train_denoiser.py", data / SPEECH, data / "aishell", data / "ljspeech")[-1]
    assert before == pytest.approx(5, abs=0.5) and after > before + 1

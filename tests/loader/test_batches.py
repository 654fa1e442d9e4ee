"""What is in a batch."""

import gc
import json

import numpy as np
import pytest

import voxmill
from corpora import jsonl
from loader_support import contents, ids, make_corpus, rows
from support import command
from voxmill import Loader


def audio(manifest, key, **options):
    return voxmill.read_audio(manifest.parent / f"{key}.flac", **options)[0]


@pytest.mark.parametrize("features", ["waveform", "fbank", "mfcc", "lhotse"])
def test_inputs_and_tokens_are_those_of_the_parts(manifest, dataset, features):
    extract = {
        "waveform": np.asarray,
        "fbank": voxmill.Fbank(),
        "mfcc": voxmill.Mfcc(),
        "lhotse": voxmill.Fbank("lhotse"),
    }[features]
    tokenizer = voxmill.Tokenizer.load(dataset / "tokenizer.model")
    loader = Loader(dataset, features=extract if features == "lhotse" else features, max_duration=3)
    padding = np.log(np.float32(1e-10)) if features == "lhotse" else 0
    for _ in range(2):  # The second epoch gets used buffers.
        for batch in loader:
            assert batch.inputs.dtype == np.float32 and batch.inputs.shape[1] == batch.input_lengths.max()
            assert {batch.input_lengths.dtype, batch.tokens.dtype, batch.token_lengths.dtype} == {
                np.dtype("i8")
            }
            for i, key in enumerate(batch.ids):
                assert np.array_equal(
                    batch.inputs[i, : batch.input_lengths[i]], extract(audio(manifest, key))
                )
                assert batch.tokens[i, : batch.token_lengths[i]].tolist() == tokenizer.encode(batch.texts[i])
            assert (batch.inputs[~batch.input_mask] == padding).all() and not batch.tokens[
                ~batch.token_mask
            ].any()
            batch.inputs[:] = np.nan


def test_held_arrays_stay_valid(dataset):
    loader = Loader(dataset, max_duration=2)
    held = [(batch.inputs[1:], batch.inputs[1:].copy()) for batch in loader]
    for _ in loader:
        pass
    del loader
    gc.collect()
    assert all(np.array_equal(view, copy) for view, copy in held)


def test_rates_and_channels_are_made_one(tmp_path):
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, (8000, 2)).astype(np.float32)
    voxmill.write_audio(tmp_path / "stereo.wav", noise, 44100)
    voxmill.write_audio(tmp_path / "narrow.flac", noise[:, 0], 8000)
    stereo = voxmill.read_audio(tmp_path / "stereo.wav")[0]
    manifest = jsonl(
        tmp_path / "m.jsonl",
        [
            {"id": "mean", "audio": "stereo.wav"},
            {"id": "right", "audio": "stereo.wav", "channel": 1, "start": 100, "num_samples": 4410},
            {"audio": "narrow.flac"},
        ],
    )
    (batch,) = Loader(manifest, features="waveform")
    got = rows([batch])
    assert batch.tokens is None and batch.texts == [None] * 3
    np.testing.assert_allclose(got["mean"], voxmill.resample(stereo.mean(1), 44100, 16000), atol=1e-7)
    assert np.array_equal(got["right"], voxmill.resample(stereo[100:4510, 1], 44100, 16000))
    assert np.array_equal(got["narrow"], audio(manifest, "narrow", sample_rate=16000))


def test_bos_eos_fields_and_relative_lengths(dataset):
    batch = next(iter(Loader(dataset, bos_eos=True, fields=["speaker", "age"])))
    for i, key in enumerate(batch.ids):
        tokens = batch.tokens[i, : batch.token_lengths[i]].tolist()
        padding = [0] * (batch.tokens.shape[1] - len(tokens))
        assert batch.tokens_bos[i].tolist() == [1, *tokens, *padding]
        assert batch.tokens_eos[i].tolist() == [*tokens, 1, *padding]
        assert (batch.fields["speaker"][i], batch.fields["age"][i]) == (f"s{int(key[1:]) % 3}", int(key[1:]))
    assert np.array_equal(np.rint(batch.relative_input_lengths * batch.inputs.shape[1]), batch.input_lengths)
    assert np.array_equal(np.rint(batch.relative_token_lengths * batch.tokens.shape[1]), batch.token_lengths)


def test_other_tokenizers(manifest, tmp_path):
    letters = sorted(set("".join(row["text"] for row in voxmill.Manifest.read(manifest))) - {" "})
    (tmp_path / "vocab.txt").write_text("\n".join(["<blank>", "<unk>", "<space>", *letters]))
    table = {" ": 2} | {letter: 3 + i for i, letter in enumerate(letters)}
    by_file = Loader(manifest, tokenizer=tmp_path / "vocab.txt", max_tokens=100)
    by_function = Loader(manifest, tokenizer=lambda text: [table[letter] for letter in text], max_tokens=100)
    assert contents(by_file) == contents(by_function)


def test_subword_sampling_is_seeded(dataset):
    tokenizer = voxmill.Tokenizer.load(dataset / "tokenizer.model")
    sampled = Loader(dataset, subword_sampling=0.3, shuffle=False)
    (first,), (second,), (again,) = sampled, sampled, Loader(dataset, subword_sampling=0.3, shuffle=False)
    assert contents([first]) == contents([again]) != contents([second])
    assert [
        tokenizer.decode(row[:n]) for row, n in zip(first.tokens, first.token_lengths, strict=True)
    ] == first.texts


def test_a_datasets_normalisation_is_applied(manifest, tmp_path):
    voxmill.prepare(manifest, tmp_path / "data", unit="char", case="upper")
    batch = next(iter(Loader(tmp_path / "data")))
    assert all(text.isupper() for text in batch.texts) and 2 not in batch.tokens


def test_whisper_counts_its_silence(dataset, manifest):
    fbank = voxmill.Fbank("whisper")
    batch = next(iter(Loader(dataset, features=fbank, max_duration=100)))
    assert batch.inputs.shape == (3, 3000, 80)
    samples = audio(manifest, batch.ids[0])
    assert np.array_equal(batch.inputs[0], fbank(samples)) and batch.input_lengths[0] == -(
        -len(samples) // 160
    )


def test_audio_shorter_than_a_frame_is_kept_and_noted(tmp_path, caplog):
    voxmill.write_audio(tmp_path / "tiny.wav", np.zeros(100, np.float32), 16000)
    (batch,) = Loader(
        jsonl(tmp_path / "m.jsonl", [{"audio": "tiny.wav"}]), spec_augment=True, cmvn="utterance"
    )
    assert batch.inputs.shape == (1, 0, 80) and not batch.empty
    assert '"tiny", are shorter than a frame' in caplog.text


def test_splits_must_be_chosen(tmp_path):
    manifest = make_corpus(tmp_path, 3)
    splits = ["train-a", "train-b", "test"]
    jsonl(manifest, [{"audio": f"u{i}.flac", "split": split} for i, split in enumerate(splits)])
    with pytest.raises(voxmill.Error, match="train-a, train-b, test"):
        Loader(manifest)
    assert sorted(ids(Loader(manifest, split="train*"))) == ["u0", "u1"]


def test_the_epoch_command(dataset):
    report = json.loads(
        command("epoch", dataset, "--max-duration", 3, "--epochs", 2, "--speed", "0.9,1.1", "--json").stdout
    )
    assert report["utterances"] == 120 and report["seconds"]["resample"] > 0
    assert "% padding" in command("epoch", dataset, "--features", "waveform").stdout
    assert "--max-duration soon" in command("epoch", dataset, "--max-duration", "soon", status=2).stderr


def test_the_demo_runs_twice_and_spares_other_files(tmp_path):
    for _ in range(2):
        assert "12 utterances in" in command("demo", cwd=tmp_path).stdout
    transcript = tmp_path / "voxmill-demo/corpus/train/1/1/1-1.trans.txt"
    transcript.write_text("mine")
    assert "with other content" in command("demo", cwd=tmp_path, status=1).stderr
    assert transcript.read_text() == "mine"

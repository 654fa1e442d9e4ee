"""The data directories that we write, as Kaldi's programs read them."""

import subprocess

import numpy as np
import pytest
import soundfile

import voxmill
from corpora import RATE, jsonl, put
from references import kaldi_programs

# The name, the channels and the coding of each file.
FILES = [
    ("plain.wav", 1, "PCM_16"),
    ("deep.wav", 1, "PCM_24"),
    ("phone.wav", 1, "ULAW"),
    ("float.wav", 1, "FLOAT"),
    ("plain.flac", 1, "PCM_16"),
    ("deep.flac", 1, "PCM_24"),
    ("sphere.wav", 1, "PCM_16"),
    ("call.wav", 2, "PCM_16"),
    ("room.flac", 3, "PCM_16"),
]


def kaldi_audio(folder, ids):
    """Each utterance's samples, as the feature scripts get them."""
    put(folder.with_name("heard.scp"), "".join(f"{key} {folder.with_name(key)}.heard\n" for key in ids))
    program = ["wav-copy", "scp:wav.scp"]
    if (folder / "segments").exists():
        program = ["extract-segments", "scp:wav.scp", "segments"]
    subprocess.run([kaldi_programs() / program[0], *program[1:], "scp:../heard.scp"], cwd=folder, check=True)
    return {key: soundfile.read(f"{folder.with_name(key)}.heard")[0] for key in ids}


def assert_valid(folder):
    """The rules of `utils/validate_data_dir.sh`, which Kaldi's package does not ship."""
    tables = {
        path.name: [line.split() for line in path.read_text().splitlines()] for path in folder.glob("[!.]*")
    }
    keys = {name: [line[0] for line in lines] for name, lines in tables.items()}
    assert all(own == sorted(set(own)) for own in keys.values())
    assert [[key, speaker] for speaker, *own in tables["spk2utt"] for key in own] == tables["utt2spk"]
    assert all(keys[name] == keys["utt2spk"] for name in ("text", "segments", "utt2dur") if name in keys)
    assert all(len(line) == 4 and float(line[3]) > float(line[2]) for line in tables.get("segments", []))
    recordings = sorted({line[1] for line in tables["segments"]}) if "segments" in tables else keys["utt2spk"]
    assert keys["wav.scp"] == recordings


@pytest.mark.parametrize("span", [{}, {"start": 4000, "num_samples": 8000}], ids=["whole", "segments"])
def test_kaldi_hears_what_we_hear(tmp_path, span):
    rows, generator = [], np.random.default_rng(0)
    for name, channels, coding in FILES:
        samples = generator.uniform(-0.3, 0.3, (RATE, channels))
        soundfile.write(tmp_path / name, samples, RATE, coding, format="NIST" if "sphere" in name else None)
        rows.append({"id": name, "audio": name})
        if channels > 1:
            rows += [{"id": f"{name}-{n}", "audio": name, "channel": n} for n in range(channels)]
    source = jsonl(
        tmp_path / "m.jsonl", [rows[0] | {"text": "x"}] + [row | span | {"text": "x"} for row in rows[1:]]
    )
    voxmill.Manifest.read(source).write(tmp_path / "k", to="kaldi")
    assert_valid(tmp_path / "k")
    assert f"plain.wav {tmp_path}/plain.wav\n" in (tmp_path / "k/wav.scp").read_text()
    assert f"plain.flac flac -c -d -s {tmp_path}/plain.flac |\n" in (tmp_path / "k/wav.scp").read_text()
    theirs = kaldi_audio(tmp_path / "k", [row["id"] for row in rows])
    for ours in (source, tmp_path / "k"):
        (batch,) = voxmill.Loader(ours, features="waveform")
        assert sorted(batch.ids) == sorted(theirs)
        for key, samples, length in zip(batch.ids, batch.inputs, batch.input_lengths, strict=True):
            # Kaldi gets 16 bits.
            np.testing.assert_allclose(theirs[key], samples[:length], rtol=0, atol=2**-15, err_msg=key)


def test_a_segment_that_overshoots_is_cut_where_kaldi_cuts_it(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-0.3, 0.3, 2 * RATE), RATE)
    put(tmp_path / "k/wav.scp", f"r {tmp_path}/a.wav\n")
    put(tmp_path / "k/segments", "u r 1.25 2.45\n")
    (batch,) = voxmill.Loader(tmp_path / "k", features="waveform")
    assert np.array_equal(batch.inputs[0], kaldi_audio(tmp_path / "k", ["u"])["u"])

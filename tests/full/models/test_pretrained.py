"""`model=` beside transformers' processors and models, on real speech, and the example that fine-tunes."""

import itertools
import json
import re
import socket
from pathlib import Path

import numpy as np
import pytest
import soundfile

import voxmill
from corpora import jsonl
from loader_support import ids
from references import frameworks_python
from support import ROOT, python

QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "GLOO_SOCKET_IFNAME": "lo"}


def shortest(source, count, language):
    rows = sorted(voxmill.Manifest.read(source).probe(), key=lambda row: row["num_samples"])[:count]
    return [
        {name: str(row[name]) for name in ("id", "audio", "text")} | {"language": language} for row in rows
    ]


@pytest.fixture(scope="module")
def librispeech(data):
    return data / "librispeech/LibriSpeech"


@pytest.fixture(scope="module")
def results(data, librispeech, tmp_path_factory):
    folder, english = tmp_path_factory.mktemp("models"), shortest(librispeech, 12, "en")[::4]
    both = jsonl(folder / "both.jsonl", english + shortest(data / "aishell", 3, "zh"))
    arguments = [both, jsonl(folder / "english.jsonl", english), folder]
    done = python(
        Path(__file__).with_name("beside_transformers.py"),
        *arguments,
        interpreter=frameworks_python(),
        env=QUIET,
    )
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    "name", ["whisper-tiny", "whisper with 128 bins", "whisper for English", "w2v-bert", "parakeet"]
)
def test_features_masks_and_labels_are_the_processors(results, name):
    assert results[name]["share_over_1e-3"] <= 2e-5 and results[name]["unequal"] == []


@pytest.mark.parametrize("name", ["wav2vec2-base-960h", "hubert"])
def test_waveforms_masks_and_labels_are_the_processors(results, name):
    assert results[name]["largest"] <= 1e-5 and results[name]["unequal"] == []


@pytest.mark.parametrize("name", ["whisper-tiny", "wav2vec2-base-960h", "w2v-bert", "parakeet"])
def test_the_loss_is_that_on_the_processors_batch(results, name):
    ours, theirs = results[name]["losses"]
    assert 0 < theirs < 1000 and ours == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("name", ["wav2vec2-base-960h", "w2v-bert", "parakeet"])
def test_check_counts_the_frames_that_the_model_has(results, name):
    frames, message = results[name]["frames"]
    assert message.endswith(f"leaves {frames}")


@pytest.mark.parametrize("processes", [1, 2])
def test_the_example_fine_tunes_whisper(librispeech, tmp_path, processes):
    splits = itertools.cycle(["train", "train", "validation"])
    rows = [
        row | {"split": split} for row, split in zip(shortest(librispeech, 6, "en"), splits, strict=False)
    ]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [
        "-m",
        "torch.distributed.run",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
        "--nproc-per-node=2",
    ]
    example = [ROOT / "examples/finetune_whisper.py", jsonl(tmp_path / "rows.jsonl", rows)]
    options = ["--batch-size", 2 // processes, "--epochs", 2, "--learning-rate", 3e-5]
    env = QUIET | {"ACCELERATE_USE_CPU": "1"}
    done = python(
        *launcher * (processes > 1),
        *example,
        *options,
        interpreter=frameworks_python(),
        env=env,
        cwd=tmp_path,
        timeout=900,
    )
    [(before, _), (after, error_rate)] = re.findall(r"(?:before|after): loss (.*), WER (.*)%", done.stdout)
    assert float(after) < float(before) and float(error_rate) < 50
    # What it saved is a checkpoint too.
    assert (
        len(voxmill.Loader(tmp_path / "rows.jsonl", split="train", model=tmp_path / "whisper-finetuned")) == 1
    )


def clips_of_five_seconds(librispeech):
    rng = np.random.default_rng(0)
    long = (row for row in voxmill.Manifest.read(librispeech).probe() if row["num_samples"] > 6 * 16000)
    rows = [
        {"id": row["id"], "audio": row["audio"], "offset": 0, "duration": rng.integers(400, 600) / 100}
        for row in long
    ]
    return voxmill.Manifest.from_rows(rows)


@pytest.mark.parametrize("make", [voxmill.Manifest.read, clips_of_five_seconds])
def test_concatenated_windows_are_93_percent_full_with_new_companions_and_the_files_samples(
    librispeech, make
):
    manifest = make(librispeech)
    files = {row["id"]: row["audio"] for row in manifest}
    loader = voxmill.Loader(manifest, features="waveform", concatenate=30, batch_size=16)
    epochs = [list(loader) for _ in range(2)]
    first, second = (
        {pair for key in ids(epoch) for pair in itertools.combinations(sorted(key.split("+")), 2)}
        for epoch in epochs
    )
    assert len(first & second) < len(first) / 3
    for epoch in epochs:
        assert np.concatenate([batch.input_lengths for batch in epoch]).mean() >= 0.93 * 30 * 16000
    for batch in epochs[0]:
        for samples, segments in zip(batch.inputs, batch.segments, strict=True):
            for segment in segments:
                start, length = round(16000 * segment["offset"]), round(16000 * segment["duration"])
                assert np.array_equal(
                    samples[start:][:length], soundfile.read(files[segment["id"]], length, dtype="float32")[0]
                )

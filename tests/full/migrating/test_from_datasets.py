import itertools

import numpy as np
import pytest

import voxmill
from corpora import read, sound


@pytest.fixture
def datasets(datasets, monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return datasets


def test_a_stream_is_shuffled_within_a_buffer_and_an_epoch_as_a_whole(datasets, tmp_path):
    clip = sound(tmp_path / "a.wav", 0.1).read_bytes()
    table = {"id": [f"{n:03}" for n in range(400)], "audio": [{"bytes": clip, "path": "a.wav"}] * 400}
    datasets.Dataset.from_dict(table).to_parquet(file := str(tmp_path / "train.parquet"))
    stream = datasets.load_dataset("parquet", data_files=file, split="train", streaming=True)
    with pytest.raises(TypeError):
        len(stream)
    assert max(int(row["id"]) for row in itertools.islice(stream.shuffle(0, buffer_size=20), 20)) < 40
    loader = voxmill.Loader(file, batch_size=20)
    assert len(loader) == 20 and max(map(int, next(iter(loader)).ids)) > 200


@pytest.mark.parametrize(
    ("folder", "theirs", "ours"), [("dev", "validation", "dev"), ("clips", "train", None)]
)
def test_the_names_of_splits(datasets, tmp_path, folder, theirs, ours):
    sound(tmp_path / "corpus" / folder / "a.wav")
    assert list(datasets.load_dataset("audiofolder", data_dir=tmp_path / "corpus")) == [theirs]
    assert read(tmp_path / "corpus", "split") == [(ours,)]


def test_resampled_audio_is_close_but_not_equal(datasets, data):
    path = min((data / "ljspeech/wavs").iterdir())
    table = datasets.Dataset.from_dict({"audio": [str(path)]})
    theirs = table.cast_column("audio", datasets.Audio(sampling_rate=16000))[0]["audio"]["array"]
    ours = next(iter(voxmill.Loader(path, features="waveform", sample_rate=16000))).inputs[0]
    assert abs(len(ours) - len(theirs)) <= 1
    error = ours[: len(theirs)] - theirs[: len(ours)]
    assert 0 < np.mean(error**2) < 0.01 * np.mean(ours**2)

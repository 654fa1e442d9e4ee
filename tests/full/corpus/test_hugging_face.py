"""Hugging Face datasets, against the `datasets` package, and real file lists."""

import gzip
from pathlib import Path

import pytest

import voxmill
from corpora import RATE, put, read, sound

SYNONYMS = {
    "dev": "validation",
    "val": "validation",
    "valid": "validation",
    "eval": "test",
    "training": "train",
}


def parquet(path, rows):
    import pyarrow
    import pyarrow.parquet

    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


def clip(folder, name, seconds=0.1, path=None):
    return {"bytes": sound(folder / ".clips" / name, seconds).read_bytes(), "path": path or name}


@pytest.mark.parametrize(
    "paths",
    [
        "data/train/a.wav data/test/b.wav",
        "en/training/x/a.wav en/val/b.wav fr/eval/c.wav",
        "my_train/a.wav 2-dev/b.wav",
        "train_0.wav train_1.wav a.test.wav",
        "data/train-00001-of-00002.parquet data/other-00000-of-00001.parquet",
        "data/en_train-00000-of-00001-3f2a.parquet data/en_test-00000-of-00001-77b0.parquet",
        "default/partial-train/0000.parquet default/partial-test/0000.parquet",
        "data/train/en/0.parquet data/test/en/0.parquet data/test/fr/0.parquet",
        "en_train.parquet fr_train.parquet en.valid.parquet",
        "train-00000.parquet train-00001.parquet test1.parquet test2.parquet",
        "train/data-00000-of-00001.parquet dev/data-00000-of-00001.parquet",
    ],
)
def test_splits_are_those_of_datasets(tmp_path, datasets, paths):
    for path in paths.split():
        if path.endswith(".wav"):
            put(sound(tmp_path / path, 0.1).with_suffix(".txt"), path)
        else:
            parquet(tmp_path / path, [{"audio": clip(tmp_path, "a.wav"), "text": path}])
    patterns = datasets.data_files.get_data_patterns(str(tmp_path))
    files = datasets.data_files.DataFilesDict.from_patterns(patterns, str(tmp_path), [".wav", ".parquet"])
    theirs = {str(Path(file).relative_to(tmp_path)): str(split) for split in files for file in files[split]}
    assert sorted(theirs) == sorted(paths.split())
    assert {text: SYNONYMS.get(split, split) for text, split in read(tmp_path, "text", "split")} == theirs


def test_audiofolder_with_parquet_metadata(tmp_path, datasets):
    for split in ("train", "test"):
        sound(tmp_path / f"set/{split}/clips/a.wav", 0.1)
        parquet(tmp_path / f"set/{split}/metadata.parquet", [{"file_name": "clips/a.wav", "sentence": split}])
    loaded = datasets.load_dataset("audiofolder", data_dir=tmp_path / "set", cache_dir=tmp_path / "cache")
    theirs = [
        (row["audio"]["path"], row["sentence"], split)
        for split in sorted(loaded)
        for row in loaded[split].data.to_pylist()
    ]
    assert read(tmp_path / "set", "audio", "text", "split") == theirs


def test_clips_that_are_cut_already_are_not_cut_again(tmp_path):
    times = [(0.0, 1.0), (0.5, 2.0), (612.25, 613.0)]
    rows = [
        {"audio": clip(tmp_path, f"{begin}.flac", end - begin), "begin_time": begin, "end_time": end}
        for begin, end in times
    ]
    manifest = voxmill.Manifest.read(parquet(tmp_path / "m.parquet", rows)).probe()
    assert [
        (row.get("start"), row["num_samples"], row["begin_time"], row["end_time"]) for row in manifest
    ] == [(None, (end - begin) * RATE, begin, end) for begin, end in times]


def test_a_long_embedded_recording_is_cut_unless_the_column_is_turned_off(tmp_path):
    path = parquet(
        tmp_path / "m.parquet", [{"audio": clip(tmp_path, "a.wav", 3), "begin_time": 1, "end_time": 2}]
    )
    assert read(path, "start", "num_samples") == [(RATE, RATE)]
    assert read(path, "start", "num_samples", "end_time", columns={"offset": None}) == [(None, 3 * RATE, 2)]


@pytest.mark.parametrize(("extra", "ids"), [({"id": 7}, ["7", "7~2", "7~3"]), ({}, ["1", "1~2", "1~3"])])
def test_embedded_clips_may_share_an_id_or_a_base_name(tmp_path, extra, ids):
    rows = [{"audio": clip(tmp_path, f"{name}.wav", path="1.wav"), "text": "yes"} | extra for name in "abc"]
    path = parquet(tmp_path / "m.parquet", rows)
    assert read(path, "id", "audio") == [
        (id, row["audio"]["bytes"]) for id, row in zip(ids, rows, strict=True)
    ]
    with pytest.raises(voxmill.Error, match="duplicate id"):
        read(parquet(path, rows + rows[1:2]))


@pytest.mark.parametrize("corpus", ["libritts", "ljspeech"])
def test_real_file_lists_are_only_cut_at_bars(data, corpus):
    (path,) = (data / "text" / corpus).glob("*.gz")
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    assert [text for (text,) in read(path, "text")] == [line.split("|")[1].strip() for line in lines]

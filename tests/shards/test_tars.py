import io
import json
import os
import tarfile

import numpy as np
import pytest

import voxmill
from loader_support import rows, write_manifest
from voxmill import errors

SOUNDS = [np.random.default_rng(n).integers(-999, 999, 8000 + n).astype(np.float32) / 32768 for n in range(3)]


def write_tar(path, members):
    with tarfile.open(path, "w") as tar:
        for name, content in members.items():
            if isinstance(content, np.ndarray):
                voxmill.write_audio(path.with_suffix(".flac"), content, 16000)
                content = path.with_suffix(".flac").read_bytes()
                path.with_suffix(".flac").unlink()
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))


def test_webdataset_tars_are_indexed_in_place(tmp_path):
    (tars := tmp_path / "tars").mkdir()
    label = json.dumps({"text": "two", "speaker": "s", "wav": "long.wav", "start": 31.5, "snr": 7}).encode()
    write_tar(
        tars / "0.tar", {"./x/a.flac": SOUNDS[0], "b.json": label, "./x/a.txt": b"one\n", "b.flac": SOUNDS[1]}
    )
    write_tar(
        tars / "1.tar", {"c" * 150 + ".flac": SOUNDS[2], "c" * 150 + ".txt": b"three", "._c.flac": b"x"}
    )
    voxmill.prepare(tars, tmp_path / "data", unit="char")
    listed = list(voxmill.Manifest.read(tmp_path / "data"))
    assert [(row["id"], row["text"]) for row in listed] == [
        ("x/a", "one"),
        ("b", "two"),
        ("c" * 150, "three"),
    ]
    assert listed[1].items() >= {"speaker": "s", "snr": 7, "original_start": 31.5}.items()
    heard = rows(voxmill.Loader(tmp_path / "data", features="waveform"))
    assert all(np.array_equal(heard[row["id"]], sound) for row, sound in zip(listed, SOUNDS, strict=True))
    assert sorted(os.listdir(tars)) == ["0.tar", "1.tar"]


def test_nemo_tars_are_indexed_in_place(tmp_path):
    write_tar(tmp_path / "audio_0.tar", {"_data_a.flac": SOUNDS[0]})
    write_tar(tmp_path / "audio_1.tar", {"_data_b.flac": SOUNDS[1]})
    listed = [
        {"audio_filepath": "_data_a.flac", "duration": 0.5, "text": "a", "shard_id": 0},
        {"audio_filepath": "_data_b.flac", "offset": 0, "duration": 0.1, "text": "b", "shard_id": 1},
        {"audio_filepath": "_data_b-sub1.flac", "offset": 0.25, "duration": 0.2, "text": "c", "shard_id": 1},
    ]
    for source in (tmp_path, write_manifest(tmp_path / "tarred_audio_manifest.json", listed)):
        heard = rows(voxmill.Loader(source, features="waveform"))
        expected = {"_data_a": SOUNDS[0], "_data_b": SOUNDS[1][:1600], "_data_b-sub1": SOUNDS[1][4000:7200]}
        np.testing.assert_equal(heard, expected)


def test_a_tar_cut_anywhere_is_refused(tmp_path):
    write_tar(path := tmp_path / "0.tar", {"a.flac": SOUNDS[0], "b.flac": SOUNDS[1]})
    with tarfile.open(path) as tar:
        second = tar.getmember("b.flac").offset
    for size in (second + 2000, second + 100, second, 0):
        os.truncate(path, size)
        with pytest.raises(errors.DataError, match=r"0\.tar: .*cut short"):
            voxmill.Manifest.read(tmp_path)

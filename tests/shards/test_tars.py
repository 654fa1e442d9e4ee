import json
import os
import tarfile

import numpy as np
import pytest

import voxmill
from corpora import jsonl
from loader_support import rows
from support import command
from tar_support import SOUNDS, heard_by_text, nemo_shards, write_tar
from voxmill import errors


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
    for source in (tmp_path, jsonl(tmp_path / "tarred_audio_manifest.json", listed)):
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


def test_wenet_keys_end_at_the_last_dot(tmp_path):
    keys = ["sp0.9-a", "sp0.9-b", "sp0"]
    members = {}
    for key, sound in zip(keys, SOUNDS, strict=True):
        members |= {f"{key}.txt": f"of {key}".encode(), f"{key}.flac": sound}
    # These are WebDataset's, whose keys end at the first dot.
    members |= {"c.audio.flac": SOUNDS[0], "c.txt": b"of c", "c.phones.txt": b"k"}
    write_tar(tmp_path / "shards_000000000.tar", members)
    assert [(row["id"], row["text"]) for row in voxmill.Manifest.read(tmp_path)] == [
        (key, f"of {key}") for key in [*keys, "c"]
    ]
    np.testing.assert_equal(list(heard_by_text(tmp_path).values()), [*SOUNDS, SOUNDS[0]])


def test_keys_may_start_again_in_each_shard(tmp_path):
    write_tar(tmp_path / "0.tar", {"000.flac": SOUNDS[0], "000.txt": b"a"})
    again = [("000.flac", SOUNDS[1]), ("000.txt", b"b"), ("000.flac", SOUNDS[2]), ("000.txt", b"c")]
    write_tar(tmp_path / "1.tar", again)
    np.testing.assert_equal(heard_by_text(tmp_path), dict(zip("abc", SOUNDS, strict=True)))


@pytest.mark.parametrize("pattern", ["{}-00000.tar", "data/{}/0000.tar", "en_{}_0.tar"])
def test_tars_give_their_splits(tmp_path, pattern):
    for split in ("train", "test"):
        write_tar(tmp_path / pattern.format(split), {f"{split}.flac": SOUNDS[0], f"{split}.txt": b"x"})
    assert [(row["id"], row["split"]) for row in voxmill.Manifest.read(tmp_path)] == [
        ("test",) * 2,
        ("train",) * 2,
    ]
    assert [row["id"] for row in voxmill.Manifest.read(tmp_path, splits=["train"])] == ["train"]


@pytest.mark.parametrize("extension", ["flac", "wav"], ids=["as it was", "forced codec"])
def test_nemo_shards_that_were_shuffled_and_added_to(tmp_path, extension):
    expected = nemo_shards(tmp_path, extension)
    for source in (tmp_path, tmp_path / "tarred_audio_manifest_version_1.json"):
        np.testing.assert_equal(heard_by_text(source), expected)
    for source in (tmp_path / "audio_1.tar", tmp_path / "sharded_manifests/manifest_1.json"):
        np.testing.assert_equal(heard_by_text(source), {text: expected[text] for text in ("a1", "b", "a3")})
    done = command("convert", tmp_path / "tarred_audio_manifest.json", "-")
    assert len(done.stdout.splitlines()) == 5
    assert "not being in the manifest (1): audio_2.tar/_c.flac" in done.stderr


def test_nemo_shards_with_only_their_own_manifests(tmp_path):
    expected = nemo_shards(tmp_path / "bucket1")
    for manifest in tmp_path.glob("*/tarred_audio_manifest*"):
        manifest.unlink()
    for source in (tmp_path, tmp_path / "bucket1", tmp_path / "bucket1/sharded_manifests"):
        np.testing.assert_equal(heard_by_text(source), expected)


def test_a_tarred_row_may_be_marked_to_be_skipped(tmp_path):
    write_tar(tmp_path / "audio_0.tar", {"a.flac": SOUNDS[0], "b.flac": SOUNDS[1]})
    listed = [{"audio_filepath": f"{key}.flac", "duration": 0.5, "normalized_text": key} for key in "ab"]
    jsonl(tmp_path / "tarred_audio_manifest.json", [listed[0], listed[1] | {"_skipme": True}])
    np.testing.assert_equal(heard_by_text(tmp_path), {"a": SOUNDS[0]})


def test_small_members_are_fields_and_others_are_counted(tmp_path):
    members = {
        "a.flac": SOUNDS[0],
        "a.cls": b"3\n",
        "a.label": b"007",
        "a.npy": b"\x93NUMPY",
        "a.index": b"\0",
    }
    write_tar(tmp_path / "tars/0.tar", members)
    notes = command("pack", tmp_path / "tars", tmp_path / "packed").stderr
    assert "neither audio nor a label (2): a.npy, a.index" in notes
    (row,) = voxmill.Manifest.read(tmp_path / "packed")
    assert (row["cls"], row["label"]) == (3, "007")


def test_a_state_from_before_members_were_fields_resumes(tmp_path):
    def loader(extension):
        members = {f"{n}.flac": SOUNDS[n] for n in range(3)} | {f"{n}.{extension}": b"3" for n in range(3)}
        write_tar(tmp_path / extension / "0.tar", members)
        return voxmill.Loader(tmp_path / extension, max_utterances=1, shuffle=False)

    earlier, now = loader("xyz"), loader("cls")
    batches = iter(earlier)
    next(batches)
    now.load_state_dict(earlier.state_dict() | {"version": 1})
    assert [batch.ids for batch in now] == [batch.ids for batch in batches]

"""Sources that name many shards: NeMo's patterns and buckets, and WeNet's lists."""

import os
import pickle
import shutil

import numpy as np
import pytest

import voxmill
from corpora import jsonl, put, read, sound
from shard_support import epoch
from support import command
from tar_support import SOUNDS, heard_by_text, nemo_shards, write_tar
from voxmill import errors


@pytest.mark.parametrize("braces", ["{0..1}", "_OP_0..1_CL_", "(0..1)", "[0..1]", "<0..1>", "{0,1}"])
@pytest.mark.parametrize("name", ["audio_%s.tar", "sharded_manifests/manifest_%s.json"])
def test_a_pattern_reads_its_shards_and_no_others(tmp_path, braces, name):
    expected = nemo_shards(tmp_path)
    del expected["c"]
    np.testing.assert_equal(heard_by_text(tmp_path / (name % braces)), expected)


def test_a_pattern_serves_wherever_a_source_does(tmp_path):
    nemo_shards(tmp_path)
    pattern = "audio__OP_0..2_CL_.tar"
    assert (
        command("convert", pattern, "-", cwd=tmp_path).stdout
        == command("convert", ".", "-", cwd=tmp_path).stdout
    )
    assert epoch(pickle.loads(pickle.dumps(voxmill.Manifest.read(tmp_path / pattern)))) == epoch(tmp_path)
    with pytest.raises(errors.Error, match=r"names .*audio_3\.tar, which is not there"):
        read(tmp_path / "audio_{0..3}.tar")
    with pytest.raises(errors.LimitError, match="over 1000000 names"):
        read(tmp_path / "audio_{0..99999999999}.tar")


def test_patterns_pad_numbers_and_give_splits(tmp_path):
    for split in ("train", "dev", "test"):
        for number in (8, 9, 10):
            write_tar(tmp_path / f"{split}/{number:03}.tar", {f"{split}{number}.flac": SOUNDS[0]})
    expected = [(f"{split}{number}", split) for split in ("train", "dev") for number in (9, 10)]
    assert read(tmp_path / "{train,dev}/{009..010}.tar", "id", "split") == expected


def test_a_pattern_of_plain_manifests_joins_them(tmp_path):
    for number in range(3):
        row = {"audio_filepath": str(sound(tmp_path / f"{number}.wav")), "duration": 1, "text": f"t{number}"}
        jsonl(tmp_path / f"manifest_{number}.json", [row])
    assert read(tmp_path / "manifest__OP_1..2_CL_.json", "text") == [("t1",), ("t2",)]
    # A file that has such a name is that file.
    shutil.copy(tmp_path / "manifest_0.json", tmp_path / "manifest_{1..2}.json")
    assert read(tmp_path / "manifest_{1..2}.json", "text") == [("t0",)]


def buckets(folder):
    """Every bucket has the same names of shards, and the same shard ids."""
    for bucket in (1, 2, 3):
        names = [f"_b{bucket}s{shard}.flac" for shard in (0, 1)]
        for shard, name in enumerate(names):
            write_tar(folder / f"bucket{bucket}/audio_{shard}.tar", {name: SOUNDS[bucket - 1]})
        listed = [
            {"audio_filepath": name, "duration": 0.5, "text": name[1:5], "shard_id": n}
            for n, name in enumerate(names)
        ]
        jsonl(folder / f"bucket{bucket}/tarred_audio_manifest.json", listed)
        put(folder / f"bucket{bucket}/metadata.yaml", "version: 0\n")


@pytest.mark.parametrize(
    ("part", "texts"),
    [
        ("", "b1s0 b1s1 b2s0 b2s1 b3s0 b3s1"),
        ("bucket{2..3}", "b2s0 b2s1 b3s0 b3s1"),
        ("bucket{1,3}/tarred_audio_manifest.json", "b1s0 b1s1 b3s0 b3s1"),
        ("bucket{1..2}/audio__OP_1..1_CL_.tar", "b1s1 b2s1"),
    ],
)
def test_buckets_on_disk_and_on_a_server(web, part, texts):
    buckets(web.folder / "nemo")
    expected = {text: SOUNDS[int(text[1]) - 1] for text in texts.split()}
    for source in (web.folder / "nemo" / part, f"{web.url}/nemo/{part}"):
        np.testing.assert_equal(heard_by_text(source), expected)


def test_remote_nemo_shards_get_their_transcripts_without_a_listing(web):
    expected = nemo_shards(web.folder / "nemo")
    put(web.folder / "nemo/index.html", "")
    del expected["c"]
    np.testing.assert_equal(heard_by_text(f"{web.url}/nemo/audio_{{0..1}}.tar"), expected)


def wenet_shards(folder):
    for number, key in enumerate(["sp0.9-a", "b", "unlisted"]):
        write_tar(
            folder / f"shards_{number:09}.tar",
            {f"{key}.txt": f"说 {key}".encode(), f"{key}.flac": SOUNDS[number]},
        )
    return {"说 sp0.9-a": SOUNDS[0], "说 b": SOUNDS[1]}


def test_a_list_of_paths_and_urls(web, tmp_path, monkeypatch):
    expected = wenet_shards(folder := web.folder / "wenet")
    first, second = "shards_000000000.tar", "shards_000000001.tar"
    monkeypatch.chdir(web.folder)
    for lines in [
        (folder / first, folder / second),
        (f"wenet/{first}", f"file://{folder / second}"),
        (os.path.relpath(folder / first, tmp_path / "data"), f"{web.url}/wenet/{second}"),
        (f"{web.url}/wenet/{first}", f"s3://bucket/wenet/{second}"),
    ]:
        listed = put(tmp_path / "data/data.list", "\ufeff{}\r\n\r\n{}".format(*lines))
        np.testing.assert_equal(heard_by_text(listed), expected)
        assert read(listed, "id") == [("sp0.9-a",), ("b",)]
    put(folder / "data.list", f"{first}\n{second}\n")
    np.testing.assert_equal(heard_by_text(f"{web.url}/wenet/data.list"), expected)
    assert len(command("convert", "-", "-", input=f"wenet/{first}\n").stdout.splitlines()) == 1


@pytest.mark.parametrize(
    ("line", "words"), [("gone.tar", "there is no file"), ("a.tar.gz", "not an uncompressed")]
)
def test_a_bad_line_of_a_list_is_named(tmp_path, line, words):
    wenet_shards(tmp_path)
    with pytest.raises(errors.Error, match=f"data.list:2: .*{words}"):
        read(put(tmp_path / "data.list", f"shards_000000000.tar\n{line}\n"))

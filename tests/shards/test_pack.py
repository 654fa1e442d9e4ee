import json
import os
import random
import resource
import shutil
import struct
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

import voxmill
from corpora import jsonl
from loader_support import make_corpus, rows
from shard_support import epoch, files
from support import ROOT, command
from voxmill import errors


def waveforms(source, **options):
    found = rows(voxmill.Loader(source, features="waveform", **options))
    return {key: samples.tobytes() for key, samples in found.items()}


def members(folder):
    found = {}
    for shard in folder.glob("*.tar"):
        with tarfile.open(shard) as tar:
            found |= {member.name: tar.extractfile(member).read() for member in tar}
    return found


def test_shards_are_plain_tars_of_the_unchanged_files(source, packed):
    held = members(packed)
    assert len(held) == 600
    for row in voxmill.Manifest.read(source):
        with open(row.pop("audio"), "rb") as original:
            assert held[row["id"] + ".flac"] == original.read()
        assert json.loads(held[row["id"] + ".json"]) == row
    assert all(0.7e6 < shard.stat().st_size < 1.1e6 for shard in packed.glob("*.tar"))
    assert (packed / "tokenizer.model").read_bytes() == (source / "tokenizer.model").read_bytes()
    assert waveforms(packed) == waveforms(source)


def test_neighbours_share_a_batch_and_other_ones_each_epoch(packed):
    place = {row["id"]: number for number, row in enumerate(voxmill.Manifest.read(packed))}
    loader = voxmill.Loader(packed, max_duration=10)
    pairs = [
        {(a, b) for batch in loader for a, b in pairwise(batch.ids) if place[a] + 1 == place[b]}
        for _ in range(4)
    ]
    assert all(len(each) > 60 for each in pairs)
    assert pairs[0] != pairs[1]


def test_segments_channels_and_odd_ids_survive(tmp_path):
    rng = np.random.default_rng(0)
    voxmill.write_audio(tmp_path / "a.wav", rng.uniform(-0.5, 0.5, (48000, 2)).astype(np.float32), 16000)
    fine = rng.uniform(-2, 2, 16000).astype("<f4").tobytes()
    header = struct.pack(
        "<4sI8sIHHIIHH4sI", b"RIFF", 64036, b"WAVEfmt ", 16, 3, 1, 16000, 64000, 4, 32, b"data", 64000
    )
    (tmp_path / "float.wav").write_bytes(header + fine)
    listed = [
        {"id": "../a b/c.d", "audio": "a.wav", "start": 100, "num_samples": 8000, "split": "dev/x"},
        {"id": "é" * 200, "audio": "a.wav", "channel": 1, "split": "train"},
        {"id": "prefix", "audio": "a.wav", "num_samples": 4000, "split": "train"},
        {"id": "whole", "audio": "a.wav", "split": "train"},
        {"id": "float", "audio": "float.wav", "start": 5, "num_samples": 9000, "split": "train"},
    ]
    manifest, dest = jsonl(tmp_path / "m.jsonl", listed), tmp_path / "packed"
    voxmill.pack(manifest, dest)
    assert sorted(shard.name for shard in dest.glob("*.tar")) == ["dev_x-000000.tar", "train-000001.tar"]
    assert {"%2E%2E%2Fa%20b%2Fc%2Ed.flac", "whole.wav", "float.wav", "prefix.flac"} < set(members(dest))
    assert waveforms(dest, split="*") == waveforms(manifest, split="*")
    assert waveforms(dest / "dev_x-000000.tar") == waveforms(manifest, split="dev*")


def test_transcoding(tmp_path):
    manifest = make_corpus(tmp_path / "corpus", 5, rate=22050)
    command("pack", manifest, tmp_path / "wav", "--codec", "wav")
    assert "u0.wav" in members(tmp_path / "wav")
    assert waveforms(tmp_path / "wav") == waveforms(manifest)
    voxmill.pack(tmp_path / "wav", tmp_path / "flac", codec="flac", sample_rate=16000)
    assert voxmill.read_audio(members(tmp_path / "flac")["u0.flac"])[1] == 16000
    converted, original = (
        rows(voxmill.Loader(it, features="waveform")) for it in (tmp_path / "flac", manifest)
    )
    for key, samples in original.items():
        np.testing.assert_allclose(converted[key], samples, atol=2**-15, rtol=0)


def test_damage_is_named_and_a_rerun_fixes_it(source, packed, tmp_path):
    dest = shutil.copytree(packed, tmp_path / "copy")
    row = voxmill.Manifest.read(dest)[7]
    with open(row["audio"], "r+b") as shard:
        # In FLAC's MD5, so that the checksum alone can tell.
        shard.seek(row["byte_offset"] + 30)
        byte = shard.read(1)[0]
        shard.seek(-1, os.SEEK_CUR)
        shard.write(bytes([byte ^ 1]))
    with pytest.raises(errors.DataError, match=r"shard-000000\.tar.*checksum") as caught:
        epoch(dest)
    assert caught.value.utterance == row["id"]
    assert sum(len(batch["ids"]) for batch in epoch(dest, on_error="skip")) == 299
    os.truncate(row["audio"], row["byte_offset"])
    with pytest.raises(errors.DataError, match=r"shard-000000\.tar.*cut short"):
        epoch(dest)
    voxmill.pack(source, dest, shard_size="1MB")
    assert files(dest) == files(packed)


def test_nothing_of_others_is_replaced(source, packed, tmp_path):
    before = files(packed)
    with pytest.raises(errors.FileError, match="other data or other options"):
        voxmill.pack(source, packed, shard_size="2MB")
    with pytest.raises(errors.OptionError, match="is an input"):
        voxmill.pack(packed, packed)
    assert files(packed) == before
    (tmp_path / "shard-000000.tar").write_text("mine")
    with pytest.raises(errors.FileError, match="did not write it"):
        voxmill.pack(source, tmp_path)
    assert files(tmp_path) == {"shard-000000.tar": b"mine"}


def test_changed_audio_is_never_taken_as_packed(tmp_path):
    manifest = make_corpus(tmp_path / "corpus", 100)
    voxmill.pack(manifest, tmp_path / "done")
    voxmill.pack(manifest, tmp_path / "begun", part="1/1")
    for name in ("u1.flac", "u2.flac"):
        samples, rate = voxmill.read_audio(tmp_path / "corpus" / name)
        voxmill.write_audio(tmp_path / "corpus" / name, samples / 2, rate)
    with pytest.raises(errors.FileError, match="has changed|other data"):
        voxmill.pack(manifest, tmp_path / "done")
    voxmill.pack(manifest, tmp_path / "begun")
    assert waveforms(tmp_path / "begun") == waveforms(manifest)


def test_parts_make_the_same_bytes_and_are_not_visible_early(source, packed, tmp_path):
    def run(*share, status=0):
        return command("pack", source, tmp_path / "out", "--shard-size", 1000000, *share, status=status)

    assert "I from 1 to N" in run("--part", "0/2", status=2).stderr
    assert "no part has run" in run("--finish", status=1).stderr
    run("--part", "2/2")
    assert "shard-000000.tar: this shard is not done" in run("--finish", status=1).stderr
    with pytest.raises(errors.DataError, match="unfinished"):
        voxmill.Manifest.read(tmp_path / "out")
    with pytest.raises(errors.FileError, match="unfinished job of other"):
        voxmill.pack(source, tmp_path / "out", part="1/2")
    run("--part", "1/2")
    assert json.loads(run("--finish", "--json").stdout)["utterances"] == 300
    assert files(tmp_path / "out") == files(packed)


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_an_executor_makes_the_same_bytes(source, packed, tmp_path, pool):
    voxmill.pack(source, tmp_path, shard_size="100kB", part="1/2")
    with pool(2) as executor:
        assert voxmill.pack(source, tmp_path, shard_size="1MB", executor=executor)["utterances"] == 300
    assert files(tmp_path) == files(packed)


def test_a_kill_leaves_nothing_that_looks_whole_and_is_not(source, packed, tmp_path):
    loop = "import voxmill, sys\nprint(flush=True)\nfor n in range(10**6):\n"
    loop += " voxmill.pack(sys.argv[1], f'{sys.argv[2]}/{n}', shard_size='1MB')"
    draw, env, whole = random.Random(0), os.environ | {"PYTHONPATH": str(ROOT / "python")}, files(packed)
    unfinished = 0
    for trial in range(8):
        folder = tmp_path / str(trial)
        with subprocess.Popen(
            [sys.executable, "-c", loop, source, folder], stdout=subprocess.PIPE, env=env
        ) as job:
            while not list(folder.glob("*/*.tar")):
                assert job.poll() is None
                time.sleep(0.001)
            time.sleep(draw.uniform(0, 0.01 * trial))
            job.kill()
        for dest in folder.iterdir():
            assert files(dest).items() <= whole.items()
            if not (dest / "voxmill.json").exists():
                unfinished += 1
                with pytest.raises(voxmill.Error):
                    voxmill.Manifest.read(dest)
            else:
                assert files(dest) == whole
            voxmill.pack(source, dest, shard_size="1MB")
            assert files(dest) == whole
            assert not (dest / ".voxmill" / "pack").exists()
    assert unfinished > 0


@pytest.mark.parametrize(("room", "share"), [(100, []), (500_000, []), (20_000, ["--finish"])])
def test_a_full_disk_loses_nothing(source, packed, tmp_path, room, share):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    if room > 100:
        voxmill.pack(source, tmp_path, shard_size="1MB", part="1/1" if share else "1/2")
    before = files(tmp_path)
    failed = command("pack", source, tmp_path, "--shard-size", "1MB", *share, preexec_fn=fill_disk, status=1)
    assert str(tmp_path) in failed.stderr
    assert files(tmp_path) == before
    voxmill.pack(source, tmp_path, shard_size="1MB")
    assert files(tmp_path) == files(packed)

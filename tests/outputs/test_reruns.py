"""Jobs that are run again, killed, or run side by side."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import voxmill
from corpora import jsonl, put, sound
from output_support import everything, kill_at, visible
from support import ROOT, command
from voxmill import errors, kaldi

# At this rate the two minutes that make an archive are little audio.
RATE = 1000
OPTIONS = {"sample_rate": RATE, "num_mel_bins": 4, "frame_length_ms": 200, "frame_shift_ms": 200}
FLAGS = [f"--{name}={value}" for name, value in OPTIONS.items()]


def corpus(folder, seed):
    """Two archives' worth. Whatever the seed, names, lengths, text and file times are the same."""
    rng, rows = np.random.default_rng(seed), []
    for key in "ab":
        voxmill.write_audio(folder / f"{key}.wav", rng.uniform(-0.3, 0.3, 121 * RATE), RATE)
        os.utime(folder / f"{key}.wav", (1, 1))
        rows.append({"audio": f"{key}.wav", "text": key, "sample_rate": RATE, "num_samples": 121 * RATE})
    return jsonl(folder / "m.jsonl", rows)


@pytest.fixture
def clean(tmp_path):
    return corpus(tmp_path / "clean", 0)


@pytest.fixture
def noisy(tmp_path):
    return corpus(tmp_path / "noisy", 1)


@pytest.fixture
def out(clean, tmp_path):
    """The finished features of `clean`."""
    kaldi.store_features(clean, tmp_path / "out", **OPTIONS)
    return tmp_path / "out"


def fingerprint(folder):
    return json.loads((folder / "features.json").read_text())["content_fingerprint"]


@pytest.mark.parametrize("gone", ["a", "ab"])
@pytest.mark.parametrize("flags", [[], ["--skip-bad"]])
def test_features_outlast_a_rerun_without_their_audio(gone, flags, clean, out):
    before = everything(out)
    for key in gone:
        clean.with_name(f"{key}.wav").unlink()
    command("features", clean, out, *FLAGS, *flags, status=1)
    assert everything(out) == before


def test_features_outlast_a_requeued_part(clean, out):
    before, archive = everything(out), (out / "feats.2.ark").stat().st_ino
    command("features", clean, out, *FLAGS, "--part", "2/2")
    assert visible(out) == before
    assert not [name for name in everything(out) if ".voxmill" in name and name.endswith(".ark")]
    command("features", clean, out, *FLAGS)
    assert (everything(out), (out / "feats.2.ark").stat().st_ino) == (before, archive)


def test_features_of_other_audio_are_told_apart_by_content(clean, noisy, out, tmp_path):
    before, first = everything(out), fingerprint(out)
    with pytest.raises(errors.FileError, match=r"feats\.\d\.ark.*overwrite"):
        kaldi.store_features(noisy, out, **OPTIONS)
    assert everything(out) == before
    kaldi.store_features(noisy, out, overwrite=True, **OPTIONS)
    assert fingerprint(out) != first
    moved = shutil.move(clean.parent, tmp_path / "moved")
    kaldi.store_features(moved / "m.jsonl", tmp_path / "elsewhere", **OPTIONS)
    assert fingerprint(tmp_path / "elsewhere") == first


def test_parts_of_two_corpora_are_not_joined(clean, noisy, tmp_path):
    kaldi.store_features(clean, tmp_path / "out", part="1/2", **OPTIONS)
    kaldi.store_features(noisy, tmp_path / "out", part="2/2", **OPTIONS)
    with pytest.raises(errors.DataError, match="other audio"):
        kaldi.store_features(noisy, tmp_path / "out", finish=True, **OPTIONS)


def test_a_description_without_a_content_fingerprint_is_still_ours(clean, out):
    before, description = everything(out), json.loads((out / "features.json").read_text())
    del description["content_fingerprint"]
    put(out / "features.json", json.dumps(description))
    kaldi.store_features(clean, out, **OPTIONS)
    assert everything(out) == before


def test_replacing_in_parts_shows_nothing_until_the_finish(noisy, out, tmp_path):
    before = everything(out)
    for part in ("1/2", "2/2"):
        kaldi.store_features(noisy, out, part=part, overwrite=True, **OPTIONS)
    assert visible(out) == before
    kaldi.store_features(noisy, out, finish=True, overwrite=True, **OPTIONS)
    kaldi.store_features(noisy, tmp_path / "fresh", **OPTIONS)
    assert (out / "feats.2.ark").read_bytes() == (tmp_path / "fresh/feats.2.ark").read_bytes()
    assert everything(out) == visible(out)


def test_fewer_archives_leave_none_of_the_old(clean, out, tmp_path):
    voxmill.Manifest.read(clean)[:1].write(tmp_path / "one.jsonl")
    kaldi.store_features(tmp_path / "one.jsonl", out, overwrite=True, **OPTIONS)
    assert [path.name for path in out.glob("feats.*.ark")] == ["feats.1.ark"]


def test_features_killed_while_publishing_are_finished_by_the_next_reader(out):
    whole = everything(out)
    put(out / ".voxmill/ready/.plan.json", json.dumps({"marker": "feats.scp", "retired": []}))
    for name in ("feats.scp", "text"):
        (out / name).rename(out / ".voxmill/ready" / name)
    assert len(voxmill.Manifest.read(out)) == 2
    assert everything(out) == whole


def test_of_two_jobs_on_one_folder_one_wins_whole(clean, tmp_path):
    def store(out, dither):
        try:
            kaldi.store_features(clean, out, dither=dither, threads=1, **OPTIONS)
        except errors.FileError:
            return None
        return fingerprint(out)

    alone = [store(tmp_path / f"alone{dither}", dither) for dither in (0, 1)]
    for trial in range(5):
        out = tmp_path / str(trial)
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(store, [out, out], (0, 1)))
        assert results in ([alone[0], None], [None, alone[1]])
        winner = tmp_path / f"alone{int(results[0] is None)}"
        for name in ("feats.1.ark", "feats.2.ark"):
            assert (out / name).read_bytes() == (winner / name).read_bytes()


def test_a_part_keeps_out_of_another_unfinished_job(clean, tmp_path):
    kaldi.store_features(clean, tmp_path / "out", part="1/2", **OPTIONS)
    before = everything(tmp_path / "out")
    with pytest.raises(errors.FileError, match="unfinished job of other"):
        kaldi.store_features(clean, tmp_path / "out", part="1/2", dither=1, **OPTIONS)
    assert everything(tmp_path / "out") == before


@pytest.mark.parametrize("job", ["prepare", "pack", "features"])
def test_a_job_waits_for_the_one_that_has_its_output(job, clean, tmp_path):
    out, env = tmp_path / "out", os.environ | {"PYTHONPATH": str(ROOT / "python")}
    line = [sys.executable, "-m", "voxmill", job, clean, out, *(FLAGS if job == "features" else [])]
    with put(out / ".voxmill/lock", "").open("r+") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        with subprocess.Popen(line, stderr=subprocess.PIPE, env=env, text=True) as waiting:
            try:
                assert any("waiting for another job" in note for note in waiting.stderr)
                assert not visible(out)
            finally:
                lock.close()
            waiting.communicate()
    assert waiting.returncode == 0 and visible(out)


def test_an_interrupted_conversion_goes_on(tmp_path):
    files = [sound(tmp_path / f"{key}.wav", seconds) for key, seconds in [("a", 0.1), ("b", 1), ("c", 0.1)]]
    command("audio", "convert", *files, tmp_path / "whole")
    kill_at(10_000, "audio", "convert", *files, tmp_path / "out", "--threads", 1)
    assert list(visible(tmp_path / "out")) == ["a.flac"] and list((tmp_path / "out").glob(".*.partial"))
    command("audio", "convert", *files, tmp_path / "out")
    assert everything(tmp_path / "out") == everything(tmp_path / "whole")


def test_old_hidden_files_of_other_names_are_swept(clean, tmp_path):
    old, recent = (put(tmp_path / f"out/.voxmill-{name}.partial", "half") for name in ("old", "recent"))
    os.utime(old, (1, 1))
    command("convert", clean, tmp_path / "out/m.jsonl")
    assert (old.exists(), recent.exists()) == (False, True)

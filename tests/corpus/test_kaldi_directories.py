"""Kaldi's own rules for a data directory, in reading and in writing."""

import numpy as np
import pytest

import voxmill
from corpora import RATE, jsonl, put, read, sound
from support import command
from voxmill import kaldi

SIDE_FILES = {
    "spk2gender": "ann f\nbob m\n",
    "reco2dur": "call1-A 2\ncall2-B 2\n",
    "reco2file_and_channel": "call1-A sw1 A\ncall2-B sw2 B\n",
    "stm": ";; labels\nsw1 A ann 0 1 yes\nsw1 A ann 1 2 no\nsw2 B bob 0 1.5 well\n",
    "glm": ";; rules\n[UM] => [%HESITATION]\n",
    "frame_shift": "0.02\n",
}


def directory(folder, segments="ann-1 call1-A 0 1\nann-2 call1-A 1 2\nbob-1 call2-B 0 1.5\n"):
    clips = {name: sound(folder / f"wav/{name}.wav", 2) for name in ("call1-A", "call2-B")}
    ids = [line.split()[0] for line in segments.splitlines()]
    put(folder / "wav.scp", "".join(f"{name} {path}\n" for name, path in clips.items()))
    put(folder / "segments", segments)
    put(folder / "utt2spk", "".join(f"{key} {key[:3]}\n" for key in ids))
    put(folder / "text", "".join(f"{key} yes\n" for key in ids))
    return folder


def store(folder, name, matrices):
    kaldi.write(f"ark,scp:{folder}/{name}.ark,{folder}/{name}.scp", matrices)


def with_side_files(folder):
    directory(folder)
    for name, text in SIDE_FILES.items():
        put(folder / name, text)
    ids = ["ann-1", "ann-2", "bob-1"]
    store(folder, "feats", {key: np.zeros((50, 3), np.float32) for key in ids})
    store(folder, "vad", {key: np.full(50, number, np.float32) for number, key in enumerate(ids)})
    store(folder, "cmvn", {"ann": np.zeros((2, 4)), "bob": np.ones((2, 4))})
    # Relative paths, which must still lead there from another folder.
    put(folder / "cmvn.scp", (folder / "cmvn.scp").read_text().replace(f"{folder}/", ""))
    return folder


def test_a_subset_keeps_the_files_that_are_no_fields(tmp_path):
    source, out = with_side_files(tmp_path / "all"), tmp_path / "bob"
    put(source / "notes.md", "mine")
    notes = command("filter", source, out, "--where", "speaker=bob", "--to", "kaldi").stderr
    assert {name: (out / name).read_text() for name in SIDE_FILES} == SIDE_FILES | {
        "spk2gender": "bob m\n",
        "reco2dur": "call2-B 2\n",
        "reco2file_and_channel": "call2-B sw2 B\n",
        "stm": ";; labels\nsw2 B bob 0 1.5 well\n",
    }
    np.testing.assert_equal(dict(kaldi.read(f"scp:{out}/cmvn.scp")), {"bob": np.ones((2, 4))})
    np.testing.assert_equal(dict(kaldi.read(f"scp:{out}/vad.scp")), {"bob-1": np.full(50, 2)})
    assert (out / "segments").read_text() == "bob-1 call2-B 0 1.5\n"
    assert not list(out.glob("utt2gender")) + list(out.glob("utt2frame_shift"))
    assert "not copied (1): notes.md" in notes


def test_merging_keeps_the_tables_that_fit_all_rows(tmp_path):
    source = with_side_files(tmp_path / "all")
    for speaker in ("ann", "bob"):
        command("filter", source, tmp_path / speaker, "--where", f"speaker={speaker}", "--to", "kaldi")
    (tmp_path / "bob/vad.scp").unlink()
    notes = command("merge", tmp_path / "ann", tmp_path / "bob", tmp_path / "both", "--to", "kaldi").stderr
    for name in ("spk2gender", "reco2file_and_channel", "frame_shift"):
        assert (tmp_path / "both" / name).read_text() == SIDE_FILES[name]
    assert [key for key, _ in kaldi.read(f"scp:{tmp_path}/both/cmvn.scp")] == ["ann", "bob"]
    assert "vad.scp is not written" in notes
    assert not (tmp_path / "both/vad.scp").exists()


def test_a_segment_may_overshoot_by_half_a_second(tmp_path):
    source = directory(tmp_path / "near", "ann-1 call1-A 1.5 2.49\n")
    assert voxmill.check(source)["faults"] == []
    for to in ("jsonl", "nemo", "kaldi", "csv", "lhotse"):
        voxmill.Manifest.read(source).write(tmp_path / to, to=to)
        (batch,) = voxmill.Loader(tmp_path / to, features="waveform")
        assert batch.inputs.shape == (1, RATE // 2)
    rows = [{"audio": str(source / "wav/call1-A.wav"), "offset": 1.5, "duration": 0.99}]
    for far in (directory(tmp_path / "far", "ann-1 call1-A 1.5 2.51\n"), jsonl(tmp_path / "m.jsonl", rows)):
        with pytest.raises(voxmill.Error, match="the segment ends at"):
            voxmill.Manifest.read(far).probe()


@pytest.mark.parametrize("shift", [0.01, 0.03])
def test_the_frame_shift_gives_stored_features_their_duration(tmp_path, shift):
    put(tmp_path / "k/utt2num_frames", "a 100\nb 30\n")
    store(tmp_path / "k", "feats", {"a": np.ones((100, 3), np.float32), "b": np.ones((30, 3), np.float32)})
    put(tmp_path / "k/frame_shift", f"{shift}\n")
    assert [row["duration"] for row in read(tmp_path / "k")] == pytest.approx([100 * shift, 30 * shift])
    command("filter", tmp_path / "k", tmp_path / "short.jsonl", "--max-duration", 50 * shift)
    assert [(row["id"], row.get("frame_shift", 0.01)) for row in read(tmp_path / "short.jsonl")] == [
        ("b", shift)
    ]
    put(tmp_path / "k/frame_shift", "10\n")
    with pytest.raises(voxmill.Error, match=r"frame_shift: .*in seconds"):
        read(tmp_path / "k")


def test_features_of_two_shifts_cannot_share_a_directory(tmp_path):
    rows = [{"id": "a", "features": "x.ark:2", "frame_shift": 0.03}, {"id": "b", "features": "x.ark:99"}]
    manifest = voxmill.Manifest.read(jsonl(tmp_path / "m.jsonl", rows))
    manifest[:1].write(tmp_path / "one", to="kaldi")
    assert (tmp_path / "one/frame_shift").read_text() == "0.03\n"
    with pytest.raises(voxmill.Error, match=r"shifts of both 0.03 s and 0.01 s"):
        manifest.write(tmp_path / "two", to="kaldi")


def test_segments_have_four_fields_and_an_end(tmp_path):
    sound(tmp_path / "two.wav", 2, channels=2)
    rows = [
        {"id": "a", "audio": "two.wav", "channel": 0, "offset": 0.5, "duration": 1},
        {"id": "b", "audio": "two.wav", "channel": 1, "offset": 1},
        {"id": "c", "audio": "two.wav"},
    ]
    voxmill.Manifest.read(jsonl(tmp_path / "m.jsonl", rows)).write(tmp_path / "k", to="kaldi")
    assert (tmp_path / "k/segments").read_text() == "a a 0.5 1.5\nb b 1 2\nc c 0 2\n"
    path = str(tmp_path / "two.wav")
    assert read(tmp_path / "k", "audio", "channel") == [(path, 0), (path, 1), (path, None)]

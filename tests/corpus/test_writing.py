"""convert, filter, split and merge."""

import json
import random
from collections import Counter

import numpy as np
import pytest

import voxmill
from corpora import awkward, jsonl, put, read, samples_of, sound
from support import command

FORMATS = ["jsonl", "speechbrain-csv", "speechbrain-json", "nemo", "lhotse", "kaldi", "csv", "tsv", "parquet"]
KEPT = ("id", "audio", "text", "speaker", "language", "split", "channel", "mood")


@pytest.mark.parametrize("to", FORMATS)
def test_a_round_trip_keeps_fields_and_audio(tmp_path, to):
    source = voxmill.Manifest.read(awkward(tmp_path / "in"))
    source.write(tmp_path / "deep/out/m", to=to)
    for before, after in zip(
        source.probe(), voxmill.Manifest.read(tmp_path / "deep/out/m").probe(), strict=True
    ):
        assert [after.get(field) for field in KEPT] == [before.get(field) for field in KEPT]
        assert np.array_equal(samples_of(after), samples_of(before))


@pytest.mark.parametrize("to", [to for to in FORMATS if to not in ("kaldi", "tsv")] + ["paddle"])
def test_any_text_survives(tmp_path, to):
    sound(tmp_path / "a.wav", 0.01)
    draw = random.Random(0)
    texts = ["".join(draw.choices(" \"',;\t\n\\{}$|aé\u2028", k=draw.randrange(8))) for _ in range(300)]
    rows = [{"id": f"u {row}.x", "audio": "a.wav", "text": text} for row, text in enumerate(texts)]
    voxmill.Manifest.read(jsonl(tmp_path / "m.jsonl", rows)).write(tmp_path / "out.gz", to=to)
    assert read(tmp_path / "out.gz", "id", "text") == [(row["id"], row["text"]) for row in rows]


@pytest.mark.parametrize("to", ["jsonl", "nemo", "paddle", "lhotse", "speechbrain-json", "parquet"])
def test_custom_values_keep_their_types(tmp_path, to):
    sound(tmp_path / "a.wav")
    custom = {"n": 2**62 + 1, "x": 0.1, "ok": True, "tree": {"a": [1, "b c", None]}}
    voxmill.Manifest.read(jsonl(tmp_path / "m.jsonl", [{"audio": "a.wav"} | custom])).write(
        tmp_path / "o", to=to
    )
    assert read(tmp_path / "o", "text", *custom) == [(None, *custom.values())]


def test_what_a_format_cannot_hold_is_reported(tmp_path):
    source = awkward(tmp_path)
    assert "a segment" in command("convert", source, tmp_path / "o", "--to", "paddle", status=1).stderr
    spaced = jsonl(
        tmp_path / "s.jsonl",
        [{"id": "a b", "audio": "two.wav"}, {"audio": "two.wav", "text": "x", "stop": 1}],
    )
    assert "a space in an id" in command("convert", spaced, tmp_path / "o", "--to", "kaldi", status=1).stderr
    assert not (tmp_path / "o").exists()
    notes = command("convert", spaced, tmp_path / "o", "--to", "speechbrain-csv").stderr
    assert "absent transcripts" in notes
    assert "original_stop" in notes


def test_inputs_and_other_files_are_safe(tmp_path):
    source = awkward(tmp_path)
    for dest in (source, tmp_path / "two.wav"):
        before = dest.read_bytes()
        assert "is an input" in command("convert", source, dest, status=2).stderr
        assert dest.read_bytes() == before
    put(tmp_path / "k/feats.scp", "old x.ark:1\n")
    assert "feats.scp" in command("convert", source, tmp_path / "k", "--to", "kaldi", status=2).stderr


def test_json_lines_are_not_written_under_the_name_of_subtitles(tmp_path):
    source = awkward(tmp_path)
    for name in ("out.srt", "out.TextGrid", "out.rttm.gz"):
        assert "not written" in command("convert", source, tmp_path / name, status=2).stderr
    assert not list(tmp_path.glob("out.*"))


def test_paths_are_rebased(tmp_path):
    source = awkward(tmp_path / "in")
    command("convert", source, tmp_path / "out/m.jsonl")
    assert json.loads((tmp_path / "out/m.jsonl").read_text().splitlines()[1])["audio"] == "../in/long.flac"
    assert json.loads(command("convert", source, "-").stdout.splitlines()[1])["audio"] == str(
        tmp_path / "in/long.flac"
    )


def test_filter(tmp_path):
    manifest = voxmill.Manifest.read(awkward(tmp_path))
    for options, expected in [
        ({"min_duration": 0.4, "max_duration": 0.9}, ["s2-c"]),
        ({"where": {"speaker": "*2"}, "limit": 1}, ["s2-c"]),
        ({"matches": {"text": "[a-z]"}, "invert": True}, ["s1-b", "s2-c"]),
        ({"ids": put(tmp_path / "ids", "s2-d and its text\n"), "split": "d*"}, ["s2-d"]),
    ]:
        assert [row["id"] for row in manifest.filter(**options)] == expected
    assert len(manifest.filter(lambda row: "channel" in row)) == 1
    done = command("filter", tmp_path / "m.jsonl", "-", "--where", "moood=x", status=1)
    assert "mood" in done.stderr


def test_splits_are_seeded_and_can_keep_speakers_apart(tmp_path):
    rows = [{"audio": f"{row}.wav", "duration": 1, "speaker": f"s{row % 20}"} for row in range(200)]
    manifest = voxmill.Manifest.read(jsonl(tmp_path / "m.jsonl", rows))
    first, again, other = ([row["split"] for row in manifest.split(seed=seed)] for seed in (0, 0, 1))
    assert first == again != other
    assert Counter(first) == {"train": 160, "dev": 20, "test": 20}
    shares = ["--share", "a=0.99", "--share", "b=0.01"]
    command("split", tmp_path / "m.jsonl", tmp_path / "o.jsonl", *shares, "--speaker-disjoint")
    assert Counter(split for _, split in set(read(tmp_path / "o.jsonl", "speaker", "split"))) == {
        "a": 19,
        "b": 1,
    }


def test_merge(tmp_path):
    one, two = awkward(tmp_path / "one"), awkward(tmp_path / "two")
    assert "duplicate id" in command("merge", one, two, tmp_path / "o.jsonl", status=1).stderr
    command("merge", one, two, tmp_path / "o.jsonl", "--prefix-ids")
    assert read(tmp_path / "o.jsonl", "audio") == read(one, "audio") + read(two, "audio")

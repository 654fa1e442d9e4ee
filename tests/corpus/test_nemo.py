"""NeMo's rules for the rows of a manifest."""

import json

import pytest

import voxmill
from corpora import jsonl, put, read, sound
from support import command


def test_rows_marked_to_be_skipped_are_left_out_and_counted(tmp_path):
    marks = [False, "", 0, None, True, 1, "low score", "0"]
    rows = [{"audio_filepath": f"{n}.wav", "duration": 1, "_skipme": mark} for n, mark in enumerate(marks)]
    source = jsonl(tmp_path / "m.json", [*rows, {"audio_filepath": "x.wav", "duration": -1, "_skipme": True}])
    assert read(source, "id") == [("0",), ("1",), ("2",), ("3",)]
    assert "marked _skipme (5): m.json:5," in command("convert", source, "-").stderr
    assert len(read(put(tmp_path / "array.json", json.dumps(rows)))) == 4


def test_text_comes_from_where_nemo_takes_it(tmp_path):
    put(tmp_path / "words/b.txt", "from a \r\nfile\n")
    rows = [
        {"audio_filepath": "a.wav", "text": "own", "text_filepath": "gone.txt", "normalized_text": "x"},
        {"audio_filepath": "b.wav", "text_filepath": "words/b.txt", "normalized_text": "x"},
        {"audio_filepath": "c.wav", "normalized_text": "twenty one"},
        {"audio_filepath": "d.wav"},
    ]
    source = jsonl(tmp_path / "m.json", [row | {"duration": 1} for row in rows])
    assert read(source, "text") == [("own",), ("from a file",), ("twenty one",), (None,)]
    (tmp_path / "words/b.txt").unlink()
    with pytest.raises(voxmill.Error, match=r"b\.txt"):
        read(source)


def test_rows_may_share_a_file(tmp_path):
    sound(tmp_path / "a.wav", 2)
    rows = [
        {"duration": 2, "text": "good day"},
        {"duration": 2, "text": "guten Tag", "target_lang": "de"},
        {"duration": 1, "text": "good"},
        {"offset": 1, "duration": 1, "text": "day"},
        {"offset": 1, "duration": 0.5, "text": "d"},
    ]
    source = jsonl(tmp_path / "m.json", [{"audio_filepath": "a.wav"} | row for row in rows])
    listed = list(voxmill.Manifest.read(source).probe())
    assert [(row["text"], row["duration"]) for row in listed] == [
        (row["text"], row["duration"]) for row in rows
    ]
    assert len({row["id"] for row in listed}) == len(rows)

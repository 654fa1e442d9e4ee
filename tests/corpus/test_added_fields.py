"""Fields that any source can be given, and standard input as a source."""

import json

import pytest

import voxmill
from corpora import jsonl, put, read, sound
from support import command


@pytest.fixture
def source(tmp_path):
    rows = [{"audio": sound(tmp_path / f"{key}.wav", 0.1).name, "text": key} for key in "abc"]
    return jsonl(tmp_path / "m.jsonl", rows)


def rows_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("t.csv", "ID,cer\nb,0.1\na,0.3\nz,0\n"),
        ("t.csv", "Scores\r\n\r\ncer;Utt Id\r\n0.1;b\r\n0.3;a\r\n"),
        ("t.tsv", "id\tcer\nb\t0.1\na\t0.3\n"),
        ("t.jsonl", '{"id": "b", "cer": 0.1}\n{"id": "a", "cer": 0.3}\n'),
        ("t.json", '{"b": {"cer": 0.1}, "a": {"cer": 0.3}}'),
    ],
)
def test_a_table_is_joined_by_id(tmp_path, source, name, table):
    done = command("filter", source, "-", "--join", put(tmp_path / name, table), "--where", "cer<0.2")
    assert [row["id"] for row in rows_of(done)] == ["b"]
    assert f"utterances that {name} lacks (1): c" in done.stderr


def test_a_column_that_both_have_loses_neither_value(tmp_path, source, caplog):
    table = put(tmp_path / "t.csv", "id,text\na,a\nb,bee\nc,\n")
    assert read(source, "text", "joined_text", join=table) == [("a", None), ("b", "bee"), ("c", None)]
    assert "keep their own text, and have the other as joined_text (1): b" in caplog.text


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,cer\na.wav,1\n", 'its first is "a.wav", and the source\'s is "a"'),
        ("id,cer\na,1\na,2\n", r"t.csv:3: .*duplicate id"),
        ("id,cer\na,1\n,2\n", "t.csv:3: the row has no id"),
        ("name,cer\na,1\n", "no id column"),
    ],
)
def test_a_table_that_cannot_be_joined_is_refused(tmp_path, source, table, message):
    with pytest.raises(voxmill.Error, match=message):
        read(source, join=put(tmp_path / "t.csv", table))


def test_a_joined_table_is_not_overwritten(tmp_path, source):
    table = put(tmp_path / "t.csv", "id,cer\na,1\n")
    assert "is an input" in command("convert", source, table, "--join", table, "--overwrite", status=2).stderr


def test_defaults_fill_only_what_is_lacking(source):
    done = command("convert", source, "-", "--default", "text=x", "--default", "split=dev", "--splits", "dev")
    assert [(row["text"], row["split"]) for row in rows_of(done)] == [(key, "dev") for key in "abc"]
    assert read(source, "weight", "channel", defaults={"weight": 0.5, "channel": 0}) == [(0.5, 0)] * 3
    with pytest.raises(voxmill.Error, match="cannot set duration"):
        read(source, defaults={"duration": 1})


def test_folder_fields_start_below_the_split(tmp_path):
    for name in ("dev/id1/v1/0.wav", "dev/stray.wav", "test/id2/v2/0.wav"):
        sound(tmp_path / name, 0.1)
    done = command("convert", tmp_path, "-", "--folder-fields", "speaker,video")
    found = {row["id"]: (row.get("speaker"), row.get("video")) for row in rows_of(done)}
    assert found == {"dev/id1/v1/0": ("id1", "v1"), "dev/stray": (None, None), "test/id2/v2/0": ("id2", "v2")}
    assert "too few levels of directories to get fields from them (1): dev/stray" in done.stderr
    assert read(tmp_path / "test", "speaker", "video", folder_fields=["", "video"]) == [(None, "v2")]
    with pytest.raises(voxmill.Error, match="names 3 levels"):
        read(tmp_path, folder_fields=["a", "b", "c"])


def test_standard_input_is_a_source(tmp_path, source):
    piped = command("convert", source, "-").stdout
    assert command("convert", "-", "-", input=piped).stdout == piped
    command("prepare", "-", "data", "--unit", "none", input="wav,wrd\nb.wav,hi\n", cwd=tmp_path)
    assert read(tmp_path / "data", "audio", "text") == [(str(tmp_path / "b.wav"), "hi")]
    assert "<stdin>:4: " in command("stats", "-", input=piped + "{oops\n", status=1).stderr
    assert "<stdin>:1: " in command("stats", "-", input='{"audio": "gone.wav"}\n').stderr
    assert "standard input is empty" in command("stats", "-", input="", status=1).stderr

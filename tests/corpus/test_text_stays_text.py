"""What is written neither runs in a spreadsheet nor fails to be read again."""

import csv
import io

import pytest

import voxmill
from corpora import jsonl, put, read, sound
from support import command
from voxmill import dataio

FORMULAS = ["=1+1", "+1", "- well", "@home", " =A1", "'=1"]
TEXTS = [*FORMULAS, "'tis", "a=b"]


def source(folder):
    sound(folder / "-a.wav", 0.1)
    extra = {"audio": "-a.wav", "=note": "=B2", "level": "-3.5", "gain": -2}
    return jsonl(
        folder / "m.jsonl", [{"id": f"u{row}", "text": text} | extra for row, text in enumerate(TEXTS)]
    )


@pytest.mark.parametrize(("to", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_a_formula_is_written_after_an_apostrophe_and_read_without_it(tmp_path, to, delimiter):
    table = tmp_path / f"out.{to}"
    assert "no spreadsheet runs them (22)" in command("convert", source(tmp_path), table).stderr
    rows = list(csv.DictReader(io.StringIO(table.read_text()), delimiter=delimiter))
    assert [row["text"] for row in rows] == [f"'{text}" for text in FORMULAS] + ["'tis", "a=b"]
    assert [rows[0][name] for name in ("audio", "'=note", "level", "gain")] == [
        "'-a.wav",
        "'=B2",
        "-3.5",
        "-2",
    ]
    assert read(table, "audio", "text", "=note") == [
        (str(tmp_path / "-a.wav"), text, "=B2") for text in TEXTS
    ]


def test_other_tools_tables_stay_literal(tmp_path):
    table = tmp_path / "out.csv"
    command("convert", source(tmp_path), table, "--to", "speechbrain-csv")
    assert [row["text"] for row in csv.DictReader(io.StringIO(table.read_text()))] == TEXTS
    assert [text for (text,) in read(table, "text")] == TEXTS
    assert read(put(tmp_path / "list.txt", "a.wav|'- so\n"), "text") == [("'- so",)]


@pytest.mark.parametrize("field", ["id", "text", "speaker", "mood"])
def test_a_nul_is_kept_or_refused(tmp_path, field):
    row = {"audio": sound(tmp_path / "a.wav", 0.1).name, field: "a\0b"}
    manifest = voxmill.Manifest.read(jsonl(tmp_path / "m.jsonl", [row]))
    for to in ("jsonl", "nemo", "paddle", "lhotse", "speechbrain-json", "parquet"):
        manifest.write(tmp_path / to, to=to)
        assert read(tmp_path / to, field) == [("a\0b",)]
    for to in ("csv", "tsv", "speechbrain-csv", "kaldi"):
        with pytest.raises(voxmill.Error, match=r"m.jsonl:1: .*cannot hold a NUL"):
            manifest.write(tmp_path / to, to=to)
        assert not (tmp_path / to).exists()


def test_speechbrains_writer_refuses_a_nul():
    with pytest.raises(voxmill.Error, match="cannot hold a NUL"):
        dataio.IterativeCSVWriter(io.StringIO(), ["wrd"]).write(ID="a", wrd="a\0b")


def test_stored_features_refuse_a_nul(tmp_path):
    path = jsonl(tmp_path / "m.jsonl", [{"audio": sound(tmp_path / "a.wav").name, "text": "a\0b"}])
    assert "cannot hold a NUL" in command("features", path, tmp_path / "out", status=1).stderr

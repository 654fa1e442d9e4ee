"""Times whose unit or meaning is in doubt are never guessed at."""

import json

import pytest

import voxmill
from corpora import jsonl, put, read, sound
from support import command


def spans(source, **options):
    rows = voxmill.Manifest.read(source, **options).probe()
    return [(row.get("start", 0), row["num_samples"]) for row in rows]


@pytest.mark.parametrize(
    ("start", "end"),
    [("onset", "offset"), ("Onset", "Offset"), ("begin", "offset"), ("onset_s", "offset_s"), ("from", "to")],
)
def test_an_end_by_another_name_is_not_a_start(tmp_path, start, end):
    sound(tmp_path / "a.wav", 4, rate=16000)
    rows = [
        {"id": "x", "audio": "a.wav", start: 0.5, end: 1.5},
        {"id": "y", "audio": "a.wav", start: 2, end: 2.5},
    ]
    table = put(tmp_path / "m.csv", f"id,audio,{start},{end}\nx,a.wav,0.5,1.5\ny,a.wav,2,2.5\n")
    for source in (table, jsonl(tmp_path / "m.jsonl", rows)):
        with pytest.raises(voxmill.Error, match=f'"{start}".*"{end}".*for seconds pass columns='):
            read(source)
        assert spans(source, columns={"offset": start, "end": end}) == [(8000, 16000), (32000, 8000)]


def test_an_offset_beside_an_onset_needs_its_meaning_named(tmp_path):
    sound(tmp_path / "a.wav", 4, rate=16000)
    table = put(tmp_path / "m.csv", "audio,onset,offset\na.wav,0.5,1.5\n")
    with pytest.raises(voxmill.Error, match="could be where a segment ends"):
        read(table, columns={"offset": "onset"})
    assert spans(table, columns={"end": None}) == [(24000, 40000)]


@pytest.mark.parametrize("row", [{"start": 2}, {"start": 2, "id": "x"}, {"start": 600}])
@pytest.mark.parametrize("key", ["audio", "audio_filepath"])
def test_a_start_with_no_rate_could_be_in_seconds(tmp_path, row, key):
    path = jsonl(tmp_path / "m.jsonl", [{key: "a.wav", "duration": 1} | row])
    with pytest.raises(voxmill.Error, match=r"m.jsonl:1: .*start could be in samples or in seconds"):
        read(path)


def test_a_start_whose_unit_was_named_is_written_so_that_it_reads_back(tmp_path):
    sound(tmp_path / "a.wav", 4, rate=16000)
    path = jsonl(tmp_path / "m.jsonl", [{"audio": "a.wav", "start": 2, "duration": 1}])
    assert spans(path, columns={"offset": "start"}) == [(32000, 16000)]
    command("convert", path, tmp_path / "out.jsonl", "--column", "start=start")
    assert spans(tmp_path / "out.jsonl") == [(2, 16000)]
    # As written while the audio was away.
    row = {"id": "a-8000", "audio": "a.wav", "start": 8000, "duration": 1.0}
    assert spans(jsonl(tmp_path / "away.jsonl", [row])) == [(8000, 16000)]


def test_check_names_rows_that_leave_much_of_their_file_unread(tmp_path):
    rows = {"short": {"duration": 2}, "whole": {"duration": 5}, "meant": {"offset": 0, "duration": 2}}
    rows = [{"audio_filepath": sound(tmp_path / f"{name}.wav", 5).name} | row for name, row in rows.items()]
    done = command("check", jsonl(tmp_path / "nemo.json", rows), "--json")
    assert "leave much of their file unread (1): short (2.00 of 5.00 s);" in done.stderr
    assert json.loads(done.stdout)["faults"] == []

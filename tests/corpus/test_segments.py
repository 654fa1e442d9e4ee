"""A row's audio is the span that was meant, or there is an error."""

import shutil

import pytest

import voxmill
from corpora import RATE, jsonl, put, read, sound
from support import GOLDEN, command


def table(folder, header, *rows):
    sound(folder / "long.wav", 4)
    return put(folder / "m.csv", "\n".join([f"id,audio,{header}", *rows]))


def spans(source, **options):
    return [
        (row.get("start"), row["num_samples"]) for row in voxmill.Manifest.read(source, **options).probe()
    ]


@pytest.mark.parametrize("header", ["begin_time,end_time", "start_time,stop_time", "Start (s),End (s)"])
def test_names_for_seconds(tmp_path, header):
    assert spans(table(tmp_path, header, "a,long.wav,2,3")) == [(2 * RATE, RATE)]


@pytest.mark.parametrize("header", ["begin,end", "start,EndTime", "start_ms,end_ms", "seg start,seg end"])
def test_other_names_must_be_given_their_roles(tmp_path, header):
    source = table(tmp_path, header, "a,long.wav,2,3", "b,long.wav,3,4")
    start, end = header.split(",")
    with pytest.raises(voxmill.Error, match=f'columns=."offset": "{start}", "end": "{end}"'):
        read(source)
    assert spans(source, columns={"offset": start, "end": end}) == [(2 * RATE, RATE), (3 * RATE, RATE)]


@pytest.mark.parametrize("end", ["end", "stop"])
def test_an_end_in_json_lines_is_not_passed_over(tmp_path, end):
    source = jsonl(tmp_path / "m.jsonl", [{"audio": sound(tmp_path / "a.wav").name, "start": 2, end: 300}])
    with pytest.raises(voxmill.Error, match=r"m.jsonl:1: .*in samples or in seconds"):
        read(source)
    assert spans(source, columns={"stop": end}) == [(2, 298)]


@pytest.mark.parametrize("times", ["2.0,3.0,", "2,3,", "0,4,", "1200,1205,", "0,600,600"])
def test_seconds_under_the_names_for_samples_are_refused(tmp_path, times):
    with pytest.raises(
        voxmill.Error, match='not a likely number of samples.*"offset": "start", "end": "stop"'
    ):
        read(table(tmp_path, "start,stop,duration", f"a,long.wav,{times}"))


def test_small_bounds_are_read_in_the_unit_that_is_named(tmp_path):
    source = table(tmp_path, "start,stop", "a,long.wav,2,3")
    assert spans(source, columns={"offset": "start", "end": "stop"}) == [(2 * RATE, RATE)]
    assert spans(source, columns={"stop": "stop"}) == [(2, 1)]
    with pytest.raises(voxmill.Error, match="samples or in seconds"):
        read(table(tmp_path, "start", "a,long.wav,2"))


@pytest.mark.parametrize("header", ["begin_time,end_time", "start,end", "offset,duration"])
def test_a_column_can_be_turned_off(tmp_path, header):
    source = table(tmp_path, header, "a,long.wav,60,4" if "duration" in header else "a,long.wav,60,64")
    with pytest.raises(voxmill.Error, match='cut already, pass columns=."offset": None'):
        spans(source)
    assert spans(source, columns={"offset": None}) == [(None, 4 * RATE)]
    assert '"60"' in command("convert", source, "-", "--column", "offset=").stdout


def test_a_blank_start_is_not_taken_for_zero(tmp_path):
    assert spans(table(tmp_path, "start_s,end_s", "a,long.wav,,")) == [(None, 4 * RATE)]
    with pytest.raises(voxmill.Error, match=r"m.csv:2: .*its start is blank"):
        read(table(tmp_path, "start_s,end_s", "a,long.wav,,3"))


def test_where_clips_were_cut_from_is_only_kept(tmp_path):
    rows = [{"audio": sound(tmp_path / f"{n}.wav").name, "start_time": n, "end_time": n + 1} for n in (7, 9)]
    assert spans(jsonl(tmp_path / "m.jsonl", rows)) == [(None, RATE)] * 2


@pytest.mark.parametrize("to", ["jsonl", "nemo"])
def test_a_wrong_duration_does_not_become_a_cut(tmp_path, to):
    done = command("convert", table(tmp_path, "duration", "a,long.wav,1"), "-", "--to", to, status=1)
    assert "lasts 4.000 s, but the manifest says 1.000 s" in done.stderr


def test_a_prepared_file_that_has_grown_is_not_cut_short(tmp_path):
    clip, data = sound(tmp_path / "corpus/a.wav"), tmp_path / "data"
    voxmill.prepare(clip.parent, data)
    sound(clip, 2)
    assert [fault["kind"] for fault in voxmill.check(data)["faults"]] == ["wrong_length"]
    for job in (lambda: list(voxmill.Loader(data)), lambda: voxmill.pack(data, tmp_path / "shards")):
        with pytest.raises(voxmill.Error, match="expected 16000 samples, found 32000"):
            job()


def test_a_stated_first_part_stays_one_when_prepared(tmp_path):
    row = {"audio": sound(tmp_path / "a.wav", 2).name, "sample_rate": RATE, "num_samples": 900}
    voxmill.prepare(jsonl(tmp_path / "m.jsonl", [row]), tmp_path / "data")
    (batch,) = voxmill.Loader(tmp_path / "data", features="waveform")
    assert batch.inputs.shape == (1, 900)


@pytest.mark.parametrize("change", ["filter", "edit", "first release"])
def test_a_grown_file_is_noticed_after_the_manifest_has_changed(tmp_path, change):
    data, clip = tmp_path / "data", sound(tmp_path / "corpus/a.wav")
    sound(tmp_path / "corpus/b.wav")
    voxmill.prepare(clip.parent, data)
    source = tmp_path / "some.jsonl"
    if change == "edit":
        source = put(
            data / "manifest.jsonl", (data / "manifest.jsonl").read_text().replace('"b"', '"c"')
        ).parent
    elif change == "filter":
        command("filter", data, source, "--limit", 1)
    else:
        shutil.copytree(GOLDEN / "v1", tmp_path / "v1")
        command("filter", tmp_path / "v1/prepared", source, "--limit", 1)
        clip = tmp_path / "v1/corpus/u0.flac"
    assert not [fault for fault in voxmill.check(source)["faults"] if fault["kind"] == "wrong_length"]
    sound(clip, 2)
    assert "wrong_length" in [fault["kind"] for fault in voxmill.check(source)["faults"]]
    with pytest.raises(voxmill.Error, match="samples, found 32000"):
        list(voxmill.Loader(source))


def test_a_start_added_by_hand_cuts_a_whole_file(tmp_path):
    row = {"audio": sound(tmp_path / "a.wav").name, "num_samples": 900, "whole_file": True}
    assert spans(jsonl(tmp_path / "m.jsonl", [row | {"start": 0}])) == [(0, 900)]
    with pytest.raises(voxmill.Error, match="give a start to take a part"):
        spans(jsonl(tmp_path / "m.jsonl", [row]))

"""Windows join or cut a recording's rows, and never claim more than their labels know."""

import json
import pickle
import random

import numpy as np
import pytest

import voxmill
from corpora import RATE, put, read, sound
from cue_support import srt
from support import command


def manifest(*cues, audio="absent.wav"):
    """Rows of `(start, end, text)`, each perhaps with a dict of more fields."""
    rows = [
        {
            "id": f"c{n}",
            "audio": str(audio),
            "offset": start,
            "duration": round(end - start, 6),
            "text": text,
            **dict(*more),
        }
        for n, (start, end, text, *more) in enumerate(cues)
    ]
    return voxmill.Manifest.from_rows(rows)


def spans(windows, field="text"):
    def span(row):
        start = row["offset"] if "offset" in row else row.get("start", 0) / row["sample_rate"]
        return round(start, 6), round(start + row["duration"], 6), row.get(field)

    return [span(row) for row in windows]


def parts(row):
    return [(part["offset"], part["duration"], part["text"]) for part in row["segments"]]


@pytest.fixture
def talk(tmp_path):
    return sound(tmp_path / "talk.wav", 25)


def test_rows_are_joined_without_their_audio():
    windows = manifest((12, 14, "c"), (1, 4, "a"), (5, 11, "b")).windows(10)
    assert spans(windows) == [(1, 11, "a b"), (12, 14, "c")]
    assert windows[0]["segments"] == [
        {"id": "c1", "offset": 0, "duration": 3, "text": "a", "speaker": None},
        {"id": "c2", "offset": 4, "duration": 6, "text": "b", "speaker": None},
    ]
    assert [row.get("previous_text") for row in windows] == [None, "a b"]
    assert list(pickle.loads(pickle.dumps(windows))) == list(windows) == list(windows.windows(10))


def test_each_row_is_whole_in_one_window_and_no_window_ends_inside_one():
    generator, cues, time = random.Random(1), [], 0
    for number in range(9000):
        time = round(time + generator.choice([-0.3, 0, 0.2, 0.5, 1, 7]), 3) if number else 0
        cues.append((time, time := round(time + generator.uniform(0.5, 4), 3), f"w{number}"))
    windows, seen = manifest(*cues).windows(30), []
    for (start, end, text), row in zip(spans(windows), windows, strict=True):
        assert end - start <= 30 + 1e-6 and text == " ".join(part[2] for part in parts(row))
        seen += [(round(start + at, 3), round(start + at + lasts, 3), text) for at, lasts, text in parts(row)]
    assert seen == cues
    assert all(a[1] <= b[0] for a, b in zip(spans(windows), spans(windows)[1:], strict=False))


def test_overlapping_rows_stay_together_where_they_fit(caplog):
    assert spans(manifest((0, 4, "a"), (5, 9, "b"), (8, 12, "c")).windows(10)) == [
        (0, 4, "a"),
        (5, 12, "b c"),
    ]
    assert not caplog.text
    chain = manifest((0, 4, "a"), (3.5, 9, "b"), (7, 12, "c")).windows(10)
    assert spans(chain) == [(0, 4, "a"), (3.5, 12, "b c")]
    assert parts(chain[0]) == [(0, 4, "a"), (3.5, 0.5, None)]
    assert parts(chain[1])[0] == (0, 0.5, None) and "overlapping rows do not fit" in caplog.text


@pytest.mark.parametrize("other", [{"split": "test"}, {"language": "de"}, {"text": None}, {"channel": 0}])
def test_no_window_joins_or_spans_a_row_of_another_kind(other):
    usual = {"split": "train", "language": "en"}
    rows = manifest((0, 1, "a", usual), (1, 2, "b", usual | other), (2, 3, "c", usual), (3, 4, "d", usual))
    assert sorted(spans(rows.windows(30))) == [(0, 1, "a"), (1, 2, other.get("text", "b")), (2, 4, "c d")]


def test_a_long_gap_is_not_spanned():
    rows = manifest((0, 1, "a"), (6, 7, "b"), (12.5, 13, "c"))
    assert spans(rows.windows(30)) == [(0, 7, "a b"), (12.5, 13, "c")]
    assert spans(rows.windows(30, max_gap=6)) == [(0, 13, "a b c")]


def test_a_row_that_was_filtered_out_is_not_spanned_even_after_writing(talk, tmp_path):
    cues = [(0, 1, "a"), (1.5, 2, "b"), (3, 4, "c"), (4, 5, "d"), (11, 12, "e"), (21, 22, "f")]
    want = [(0, 1, "a"), (3, 5, "c d"), (11, 12, "e")]
    assert spans(manifest(*cues).filter(lambda row: row["text"] not in "bf").windows(30)) == want
    put(talk.with_suffix(".srt"), srt(cues))
    for name in "kept.jsonl", "kept.csv":
        voxmill.Manifest.read(talk).filter(lambda row: row["text"] not in "bf").write(tmp_path / name)
        kept = voxmill.Manifest.read(tmp_path / name)
        assert spans(kept.windows(30)) == want
        stepped = kept.windows(6, step=6)
        assert [row.get("text") for row in stepped] == [None, "e", None, None, None]
        assert parts(stepped[0]) == [(0, 1, "a"), (1, 2, None), (3, 1, "c"), (4, 1, "d")]


def test_a_row_longer_than_the_window_is_refused_by_name():
    rows = manifest((0, 1, "a"), (1, 32, "b"), (32, 33, "c"))
    with pytest.raises(voxmill.Error, match='"c1": lasts 31.000 s, so no window of 30 s.*max_duration=30'):
        rows.windows(30)
    assert [row["text"] for row in rows.filter(max_duration=30).windows(30)] == ["a", "c"]


@pytest.mark.parametrize("arguments", [(0,), (float("nan"),), (30, 0), (30, -1)])
def test_lengths_must_be_positive(arguments):
    with pytest.raises(voxmill.Error, match="must be 0.01 or more"):
        manifest((0, 1, "a")).windows(*arguments)


def test_windows_have_the_fields_that_their_rows_share():
    ann = {"speaker": "ann", "language": "ja", "topic": "mills", "frames": [1]}
    rows = manifest(
        (0, 1, "はい。", ann | {"n": 1}),
        (1, 2, "そう", ann),
        (9, 10, "a", ann),
        (10, 11, "b", ann | {"speaker": "bob"}),
    )
    first, second = rows.windows(5)
    assert [first.get(name) for name in [*ann, "n", "text"]] == [
        "ann",
        "ja",
        "mills",
        None,
        None,
        "はい。そう",
    ]
    assert "speaker" not in second and [part["speaker"] for part in second["segments"]] == ["ann", "bob"]


def test_short_files_are_windows_as_they_are(tmp_path):
    for name in "ab":
        put(sound(tmp_path / f"{name}.wav").with_suffix(".txt"), name)
    for step in None, 30:
        windows = voxmill.Manifest.read(tmp_path).windows(30, step)
        assert [(row["id"], row["text"], parts(row)) for row in windows] == [
            (n, n, [(0, 1, n)]) for n in "ab"
        ]


def test_with_a_step_segments_are_clipped_and_lose_their_text(talk):
    windows = manifest((1, 4, "a"), (6, 9, "b"), (11, 16, "c"), audio=talk).windows(10, step=5)
    assert spans(windows) == [(0, 10, "a b"), (5, 15, None), (10, 20, "c"), (15, 25, None)]
    assert parts(windows[1]) == [(1, 3, "b"), (6, 4, None)] and parts(windows[3]) == [(0, 1, None)]
    assert [row.get("previous_text") for row in windows] == [None, "a", "a b", "b"]


def test_with_a_step_no_window_hears_another_split(talk):
    rows = manifest((1, 4, "a", {"split": "train"}), (6, 9, "b", {"split": "test"}), audio=talk)
    assert spans(rows.windows(20, step=20), "split") == [(0, 4, "train"), (6, 20, "test"), (20, 25, "test")]
    assert spans(rows.filter(split="train").windows(20, step=20)) == [(0, 4, "a")]


def test_with_a_step_a_recording_needs_no_transcript(talk):
    windows, samples = voxmill.Manifest.read(talk).windows(10, step=8), voxmill.read_audio(talk)[0]
    assert spans(windows, "segments") == [(0, 10, None), (8, 18, None), (16, 25, None)]
    (batch,) = voxmill.Loader(windows, features="waveform")
    assert sorted(batch.offsets) == [0, 8, 16]
    for offset, heard, length in zip(batch.offsets, batch.inputs, batch.input_lengths, strict=True):
        assert np.array_equal(heard[:length], samples[int(offset * RATE) :][: 10 * RATE])
    assert spans(manifest((3, 15, None), audio=talk).windows(10, step=10)) == [(3, 13, None), (13, 15, None)]


def test_a_row_with_segments_is_cut_between_them(talk):
    (whole,) = manifest((1, 4, "a"), (6, 9, "b"), (11, 16, "c"), audio=talk).windows(30)
    rows = voxmill.Manifest.from_rows([whole])
    assert spans(rows.windows(10)) == [(1, 9, "a b"), (11, 16, "c")]
    assert spans(rows.windows(7, step=7)) == [(1, 8, None), (8, 15, None), (15, 16, None)]


def test_commands_keep_segments_and_no_audio_is_written(talk, tmp_path):
    put(talk.with_suffix(".srt"), srt([(1, 4, "a"), (6, 9, "b"), (11, 16, "c")]))
    made = tmp_path / "windows.jsonl"
    command("windows", talk, made, "--seconds", 10)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["talk.srt", "talk.wav", "windows.jsonl"]
    want = [row["segments"] for row in map(json.loads, made.read_text().splitlines())]
    assert [[part["text"] for part in row] for row in want] == [["a", "b"], ["c"]]
    command("filter", made, tmp_path / "kept.jsonl", "--min-duration", 1)
    command("pack", made, tmp_path / "packed")
    for name in "w.csv", "w.parquet":
        command("convert", made, tmp_path / name)
    for name in "kept.jsonl", "packed", "w.csv", "w.parquet":
        (batch,) = voxmill.Loader(tmp_path / name, features="waveform")
        heard = dict(zip(batch.ids, batch.segments, strict=True))
        assert [heard[key] for (key,) in read(made, "id")] == want, name
    assert len(command("windows", talk, "-", "--seconds", 10, "--step", 5).stdout.splitlines()) == 4

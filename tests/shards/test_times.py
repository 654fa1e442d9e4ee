"""Times in fields, when `pack` cuts an utterance out of its recording."""

import pytest

import voxmill
from corpora import jsonl, read, sound
from support import command
from voxmill import errors

WORDS = [{"word": "hello", "start": 21.5, "end": 21.9, "score": 0.5}]
SHIFTED = [{"word": "hello", "start": 0.5, "end": 0.9, "score": 0.5}]


def pack(folder, fields, offset=21, **options):
    row = {"audio": sound(folder / "long.wav", 24, rate=8000).name, "offset": offset, "duration": 2}
    voxmill.pack(jsonl(folder / "m.jsonl", [row | fields]), folder / "packed", **options)
    (packed,) = read(folder / "packed")
    return {name: packed[name] for name in fields}


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"word": [["hello", 21.5, 0.4, None]]}, {"word": [["hello", 0.5, 0.4, None]]}),
        (
            {"phone": [{"symbol": "h", "start": 21.0, "duration": 0.1}]},
            {"phone": [{"symbol": "h", "start": 0.0, "duration": 0.1}]},
        ),
    ],
)
def test_an_alignment_moves_with_the_cut(given, wanted, tmp_path):
    assert pack(tmp_path, {"alignment": given}) == {"alignment": wanted}


def test_times_that_fit_only_the_utterance_are_kept(tmp_path):
    fields = {"words": SHIFTED, "alignment": {"word": [["hello", 0.5, 0.4]]}, "tags": [["a", 30, 2]]}
    assert pack(tmp_path, fields) == fields


def test_times_of_another_field_need_their_origin(tmp_path):
    with pytest.raises(errors.UnsupportedError, match='"words": "recording"'):
        pack(tmp_path, {"words": WORDS})
    assert not (tmp_path / "packed").exists()
    command("pack", tmp_path / "m.jsonl", tmp_path / "packed", "--times", "words=recording")
    assert read(tmp_path / "packed", "words") == [(SHIFTED,)]
    assert pack(tmp_path, {"words": WORDS}, times={"words": "utterance"}, overwrite=True) == {"words": WORDS}


def test_times_that_fit_both_ways_are_not_guessed(tmp_path):
    with pytest.raises(errors.UnsupportedError, match='"words": "utterance"'):
        pack(tmp_path, {"words": SHIFTED}, offset=0.25)

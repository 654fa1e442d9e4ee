"""Taking some rows of a manifest."""

import numpy as np
import pytest

import voxmill
from corpora import jsonl, put, sound
from support import command


@pytest.fixture
def source(tmp_path):
    return jsonl(tmp_path / "m.jsonl", [{"audio": sound(tmp_path / f"{key}.wav").name} for key in "abc"])


@pytest.mark.parametrize("kind", [list, np.array])
def test_booleans_are_a_mask(kind, source):
    manifest, ragged = voxmill.Manifest.read(source), voxmill.Ragged([[1], [2, 3], [4]])
    assert [row["id"] for row in manifest[kind([True, False, True])]] == ["a", "c"]
    assert ragged[kind([True, False, True])].tolist() == [[1], [4]]
    with pytest.raises(IndexError, match="mask"):
        manifest[kind([True, False])]


def test_a_row_of_unknown_length_is_not_dropped_for_it(tmp_path):
    put(tmp_path / "feats.scp", "a feats.ark:2\n")
    assert 'utterance "a": has no' in command("filter", tmp_path, "-", "--max-duration", 5, status=1).stderr


def test_the_loader_takes_the_kind_of_source(source):
    assert len(voxmill.Loader(source, from_="jsonl")) == 1


def test_skip_bad_drops_nothing_for_the_tokenizer_that_is_being_replaced(tmp_path):
    source = jsonl(tmp_path / "m.jsonl", [{"audio": sound(tmp_path / "a.wav").name, "text": "grinding " * 4}])
    voxmill.prepare(source, tmp_path / "chars", unit="char")
    assert (
        voxmill.prepare(tmp_path / "chars", tmp_path / "words", unit="word", skip_bad=True)["utterances"] == 1
    )

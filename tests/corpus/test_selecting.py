"""Taking some rows of a manifest."""

import json

import numpy as np
import pytest

import voxmill
from corpora import jsonl, put, sound
from support import command
from voxmill import errors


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


@pytest.fixture
def scored(tmp_path):
    fields = {
        "a": {"cer": 0.1, "language": "de", "text": "one, two"},
        "b": {"cer": 0.5, "language": "en", "text": "<unk> two"},
        "c": {"cer": 1, "language": "nl", "text": "one"},
        "d": {"cer": "9e-1", "language": "de", "text": "three"},
        "e": {"text": "two"},
    }
    rows = [{"id": key, "audio": f"{key}.wav", "duration": 1.0} | row for key, row in fields.items()]
    return jsonl(tmp_path / "m.jsonl", rows)


def kept(source, **options):
    return "".join(row["id"] for row in voxmill.Manifest.read(source).filter(**options))


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (["cer<0.5"], "a"),
        (["cer<=0.5"], "ab"),
        (["cer > 0.5"], "cd"),
        (["cer>=0.5", "cer<1"], "bd"),
        (["cer=1.0", "cer=0.50"], "bc"),
        (["language=de", "language = n*"], "acd"),
        (["language=de", "cer<0.95", "language=en"], "abd"),
        (["language!=de", "language!=en"], "c"),
        (["text=<unk>*"], "b"),
        ("text=one, two", "a"),
        ({"language": "d?", "text": "one*"}, "a"),
    ],
)
def test_every_condition_applies_and_equalities_are_alternatives(scored, where, expected):
    assert kept(scored, where=where) == expected


def test_the_command_applies_every_repeated_flag(scored, tmp_path):
    def run(*flags):
        done = command("filter", scored, "-", *flags)
        return "".join(json.loads(line)["id"] for line in done.stdout.splitlines()), done.stderr

    assert run("--matches", "text=one", "--matches", "text=o{1,2}$")[0] == "a"
    ids, notes = run("--where", "language=en", "--where", "language=de", "--where", "cer<0.6")
    assert ids == "ab"
    assert 'rows with no "language", which meet no condition on it (1): e' in notes
    assert "cer>=0.5" in command("filter", scored, "-", "--where", "cer=>0.5", status=2).stderr
    assert kept(scored, matches={"text": "^t"}) == "de"


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        ("cer=<0.5", errors.OptionError, "no valid operator"),
        ("language==de", errors.OptionError, "no valid operator"),
        ({"cer": ">0.5"}, errors.OptionError, "no valid operator"),
        ("cer<low", errors.OptionError, "not a number"),
        ("cer<nan", errors.OptionError, "not a number"),
        ("cer", errors.OptionError, "not a condition"),
        ("wer<1", errors.UnknownKeyError, 'no row has the field "wer"'),
        ("language<1", errors.DataError, r'm\.jsonl:1: utterance "a": language is "de"'),
    ],
)
def test_a_condition_that_cannot_be_judged_is_an_error(scored, where, error, message):
    with pytest.raises(error, match=message):
        kept(scored, where=where)


def test_a_condition_on_length_reads_the_headers(tmp_path):
    for key, samples in {"a": 8000, "b": 24000}.items():
        voxmill.write_audio(tmp_path / f"{key}.wav", np.zeros(samples), 16000)
    source = jsonl(tmp_path / "m.jsonl", [{"audio": "a.wav"}, {"audio": "b.wav"}])
    assert (kept(source, where="duration<1"), kept(source, where="num_samples>8000")) == ("a", "b")


def test_hours_are_a_seeded_subset_of_what_meets_the_conditions(tmp_path, caplog):
    rows = [{"id": f"{n},", "audio": f"{n}.wav", "duration": 10 + n % 7, "odd": n % 2} for n in range(1000)]
    forward, backward = jsonl(tmp_path / "a.jsonl", rows), jsonl(tmp_path / "b.jsonl", rows[::-1])

    def draw(source, **options):
        return [int(key) for key in kept(source, where="odd=1", **options).split(",")[:-1]]

    chosen = draw(forward, hours=0.5, seed=1)
    assert 1790 < sum(rows[n]["duration"] for n in chosen) <= 1800
    assert all(n % 2 for n in chosen)
    assert 400 < np.mean(chosen) < 600
    assert chosen == sorted(chosen) == draw(backward, hours=0.5, seed=1)[::-1] != draw(forward, hours=0.5)
    assert not caplog.text
    assert len(draw(forward, hours=2)) == 500
    assert "there are only 1.8" in caplog.text
    with pytest.raises(errors.OptionError, match="hours"):
        draw(forward, hours=0)


@pytest.mark.parametrize("values", [(True, False), ("True", "False"), ("TRUE", "FALSE")])
@pytest.mark.parametrize(
    ("condition", "want"), [("=True", "a"), ("=true", "a"), ("!=True", "b"), ("!=true", "b"), ("=False", "b")]
)
def test_booleans_match_in_any_spelling(tmp_path, values, condition, want):
    rows = [{"audio": f"{name}.wav", "is_test": value} for name, value in zip("ab", values, strict=True)]
    manifest = voxmill.Manifest.read(jsonl(tmp_path / "m.jsonl", rows))
    assert [row["id"] for row in manifest.filter(where=[f"is_test{condition}"])] == [want]

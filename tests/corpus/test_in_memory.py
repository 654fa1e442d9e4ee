"""Manifests that no file holds: `from_rows`, `map`, and a manifest as a source."""

import datetime
import json
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import voxmill
from corpora import awkward, jsonl, librispeech, put, read, sound
from support import command
from voxmill import Manifest, errors, kaldi, text


@pytest.fixture
def clips(tmp_path):
    return [sound(tmp_path / "clips" / f"{name}.wav", 0.25 * n) for n, name in enumerate("abc", 1)]


@pytest.fixture
def embedded(clips):
    return Manifest.from_rows({"id": c.stem, "audio": c.read_bytes(), "text": f"say {c.stem}"} for c in clips)


def ids(batches):
    return sorted(key for batch in batches for key in batch.ids)


@pytest.mark.parametrize(
    "row",
    [
        {"audio": "a.wav", "sentence": "hi", "duration": 0.5, "tags": ["x", {"y": None}]},
        {"audio_filepath": "a.wav", "offset": 0.25, "duration": 0.5, "lang": "de"},
        {"wav": "a.wav", "start": 800, "stop": 8000, "spk_id": 7},
    ],
)
def test_names_mean_what_they_mean_in_a_file(tmp_path, row):
    sound(tmp_path / "a.wav")
    from_file = Manifest.read(jsonl(tmp_path / "m.jsonl", [row])).probe()
    assert list(Manifest.from_rows([row], audio_root=tmp_path).probe()) == list(from_file)


def test_python_values_become_plain_ones(clips):
    odd = {"n": np.int64(3), "f": np.float32(0.5), "b": np.bool_(True), "a": np.arange(2), "t": (1, np.nan)}
    gone = {"text": float("nan"), "speaker": None, "x": np.float32("nan")}
    (row,) = Manifest.from_rows([{"audio": clips[0], "day": datetime.date(2024, 2, 1)} | odd | gone])
    assert [row[key] for key in ("audio", "day", *odd)] == [
        str(clips[0]),
        "2024-02-01",
        3,
        0.5,
        True,
        [0, 1],
        [1, None],
    ]
    assert not gone.keys() & row.keys()


def test_a_manifests_rows_make_it_again(tmp_path, embedded):
    for manifest in (Manifest.read(awkward(tmp_path)), embedded):
        assert list(Manifest.from_rows(list(manifest))) == list(manifest)
    assert len(Manifest.from_rows([])) == 0


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"audio": "a.wav"}, {"audio": "b.wav", "duration": -1}], "<rows>:2: duration"),
        ([{"audio": "a.wav"}, "b.wav"], "<rows>:2: expected a dict"),
        ([{"audio": "a.wav", "x": {1}}], "<rows>:1: the field x cannot hold .* set"),
        ([{"id": "a", "audio": "a.wav"}, {"id": "a", "audio": "b.wav"}], "duplicate id"),
        ([{"text": "hi"}], "no audio column"),
        ({"audio": ["a.wav"]}, "give a list of dicts"),
        ("m.jsonl", "Manifest.read"),
    ],
)
def test_bad_rows_are_named(rows, message):
    with pytest.raises(voxmill.Error, match=message):
        Manifest.from_rows(rows)


def test_map_keeps_labels_roots_and_embedded_audio(tmp_path, embedded):
    voxmill.prepare(librispeech(tmp_path / "corpus"), tmp_path / "data", unit="char")
    data = Manifest.read(tmp_path / "data", splits=["train*"])
    mapped = pickle.loads(pickle.dumps(data.map(lambda row: {"text": "THE", "speaker": None})))
    assert [(row["audio"], row.get("speaker")) for row in mapped] == [(row["audio"], None) for row in data]
    expected = list(voxmill.Tokenizer.load(tmp_path / "data/tokenizer.model").encode("THE"))
    assert next(iter(voxmill.Loader(mapped))).tokens.tolist() == [expected] * 4
    upper = embedded.map(lambda row: row | {"text": row["text"].upper()})
    assert list(upper) == [row | {"text": row["text"].upper()} for row in embedded]


def test_map_takes_a_row_that_was_changed_in_place(clips):
    def change(row):
        row["tags"][0]["n"] += 1
        row["duration"] = 0.125
        return row

    (row,) = Manifest.from_rows([{"audio": clips[0], "tags": [{"n": 1}]}]).probe().map(change).probe()
    assert (row["tags"], row["num_samples"]) == ([{"n": 2}], 2000)


def test_map_names_the_row_at_fault(embedded):
    with pytest.raises(voxmill.Error, match='"a": expected a dict of fields, not NoneType'):
        embedded.map(lambda row: None)
    with pytest.raises(voxmill.Error, match='"a": channel is'):
        embedded.map(lambda row: {"channel": "left"})
    with pytest.raises(ZeroDivisionError):
        embedded.map(lambda row: 1 / 0)


def test_convert_normalises_segments(tmp_path):
    row = {"audio": sound(tmp_path / "a.wav").name, "text": "A B"}
    source = jsonl(tmp_path / "m.jsonl", [row | {"segments": [{"offset": 0, "duration": 1, "text": "A"}]}])
    written = json.loads(command("convert", source, "-", "--case", "lower").stdout)
    assert (written["text"], written["segments"]) == ("a b", [{"offset": 0, "duration": 1, "text": "a"}])


def test_a_state_resumes_on_rows_that_are_made_again_or_pickled(clips):
    def make():
        rows = [{"id": f"u{n}", "audio": clips[n % 3].read_bytes()} for n in range(9)]
        return Manifest.from_rows(rows).map(lambda row: {"n": len(row["id"])})[1:]

    loader = voxmill.Loader(make(), batch_size=2)
    batches = iter(loader)
    next(batches)
    state, rest = loader.state_dict(), [batch.ids for batch in batches]
    for manifest in (make(), pickle.loads(pickle.dumps(make()))):
        resumed = voxmill.Loader(manifest, batch_size=2)
        resumed.load_state_dict(state)
        assert [batch.ids for batch in resumed] == rest
    with pytest.raises(voxmill.Error):
        voxmill.Loader(make().map(lambda row: {"n": 0}), batch_size=2).load_state_dict(state)


@pytest.mark.parametrize("form", ["manifest", "files", "file"])
def test_every_job_takes_every_form_of_source(tmp_path, clips, embedded, form):
    source = {"manifest": embedded, "files": clips, "file": clips[0]}[form]
    expected = ["a"] if form == "file" else ["a", "b", "c"]
    voxmill.prepare(source, tmp_path / "data", unit="none")
    voxmill.pack(source, tmp_path / "packed")
    kaldi.store_features(source, tmp_path / "features")
    for made in ("data", "packed", "features"):
        assert sorted(key for (key,) in read(tmp_path / made, "id")) == expected
    assert voxmill.check(source)["utterances"] == voxmill.stats(source)["utterances"] == len(expected)
    assert ids(voxmill.Loader(source)) == expected
    clean, noisy = (
        next(iter(voxmill.Loader(clips[1], **more)))
        for more in ({}, {"noise": source, "noise_probability": 1})
    )
    assert not np.array_equal(clean.inputs, noisy.inputs)


def test_workers_get_a_manifest(tmp_path, embedded):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        voxmill.pack(embedded.map(lambda row: {"n": 1}), tmp_path / "packed", executor=executor)
    assert sorted(read(tmp_path / "packed", "id", "n")) == [("a", 1), ("b", 1), ("c", 1)]


def test_text_jobs_take_a_manifest(tmp_path, embedded):
    embedded.write(path := tmp_path / "m.jsonl")
    ours, theirs = (
        voxmill.Tokenizer.train(one, model_type="char", vocab_size=9) for one in ([embedded], path)
    )
    assert list(ours.encode("say c")) == list(theirs.encode("say c"))
    assert sum(len(batch) for batch in voxmill.TextLoader(embedded, ours)) == 3
    text.build_vocab(embedded, tmp_path / "vocab.txt", unit_type="word")
    assert (tmp_path / "vocab.txt").read_text().split() == ["<blank>", "<unk>", "a", "b", "c", "say", "<eos>"]


def test_options_beside_a_manifest_apply(tmp_path, clips):
    manifest = Manifest.from_rows([{"audio": "a.wav"}, {"audio": "b.wav", "split": "dev"}])
    options = {"audio_root": clips[0].parent, "defaults": {"split": "train"}, "splits": ["train"]}
    (batch,) = voxmill.Loader(
        manifest, join=put(tmp_path / "t.csv", "id,mood\na,calm\n"), fields="mood", **options
    )
    assert (batch.ids, list(batch.fields["mood"])) == (["a"], ["calm"])
    piped = Manifest.from_rows([{"id": "a", "audio": f"cat {clips[0]} | cat |"}])
    with pytest.raises(voxmill.Error, match="allow.commands"):
        piped.probe()
    assert ids(voxmill.Loader(piped, allow_commands=True)) == ["a"]


@pytest.mark.parametrize(
    "option",
    [
        {"columns": {"text": "x"}},
        {"variables": {"a": "b"}},
        {"header": ["a"]},
        {"encoding": "gbk"},
        {"from_": "csv"},
    ],
)
def test_options_for_files_are_refused_beside_a_manifest(embedded, option):
    for job in (voxmill.Loader, voxmill.TextLoader, voxmill.stats):
        with pytest.raises(errors.OptionError, match=f"{next(iter(option))} does not apply to a Manifest"):
            job(embedded, **option)

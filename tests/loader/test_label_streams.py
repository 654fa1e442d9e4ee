"""Streams of tokens, classes and numbers."""

import numpy as np
import pytest

import voxmill
import voxmill.kaldi
from corpora import jsonl
from loader_support import ids
from voxmill import Loader, Tokenizer
from voxmill.errors import DataError, OptionError, UnknownKeyError
from voxmill.streams import Audio, Class, Tokens, Values

RATE = 16000


@pytest.fixture(scope="module")
def rows(manifest):
    """The corpus's rows, with their lengths, and a translation that is long where the text is short."""
    rows = list(voxmill.Manifest.read(manifest).probe())
    return [row | {"translation": "ab " * (30 - 4 * len(row["text"].split())) + "b"} for row in rows]


@pytest.fixture
def letters(tmp_path):
    (tmp_path / "vocab.txt").write_text("<blank>\n<unk>\n<space>\na\nb\n<s>\n</s>\n<audio>\n<\n>\ns\n")
    return Tokenizer.load(tmp_path / "vocab.txt")


def test_two_tokenizers_each_keep_to_max_tokens(rows, dataset, letters, tmp_path):
    pieces = Tokenizer.load(dataset / "tokenizer.model")
    streams = {
        "audio": Audio(),
        "source": Tokens(tokenizer=pieces),
        "target": Tokens("{translation}", letters, pad_id=-1),
    }
    batches = list(Loader(jsonl(tmp_path / "m.jsonl", rows), streams=streams, max_tokens=160))
    by_id = {row["id"]: row for row in rows}
    assert sorted(ids(batches)) == sorted(by_id)
    for batch in batches:
        assert batch["source"].size <= 160 and batch["target"].size <= 160
        assert (batch["target"][~batch.mask("target")] == -1).all()
        for name, field, tokenizer in [("source", "text", pieces), ("target", "translation", letters)]:
            want = [list(tokenizer.encode(by_id[key][field])) for key in batch.ids]
            assert [
                row[mask].tolist() for row, mask in zip(batch[name], batch.mask(name), strict=True)
            ] == want
    assert (
        max(batch["source"].size for batch in batches) > 80 < max(batch["target"].size for batch in batches)
    )


def test_a_prompt_with_placeholders_and_a_target(rows, letters, tmp_path):
    chosen = [rows[0] | {"question": "ab", "answer": "b"}, rows[1] | {"question": "a", "answer": "a"}]
    prompt = Tokens(
        "<s>{audio}{question}",
        letters,
        target="{answer}</s>",
        padding_side="left",
        pad_id=0,
        audio_token="<audio>",
        audio_tokens_per_second=12.5,
    )
    (batch,) = Loader(
        jsonl(tmp_path / "m.jsonl", chosen), streams={"x": prompt}, shuffle=False, max_tokens=99
    )
    for i, (row, question, answer) in enumerate(zip(chosen, ([3, 4], [3]), (4, 3), strict=True)):
        want = [5, *[7] * int(np.ceil(12.5 * row["duration"])), *question, answer, 6]
        padding = batch["x"].shape[1] - len(want)
        assert batch["x"][i].tolist() == [0] * padding + want
        assert batch.mask("x")[i].tolist() == [False] * padding + [True] * len(want)
        assert batch["x_labels"][i].tolist() == [-100] * (padding + len(want) - 2) + [answer, 6]


def test_only_the_transcript_is_refused_beside_a_crop(rows, letters, tmp_path):
    manifest = jsonl(tmp_path / "m.jsonl", [row | {"text": "ab", "tag": "b"} for row in rows])
    with pytest.raises(OptionError, match="no longer matches its transcript"):
        Loader(manifest, streams={"x": Tokens(tokenizer=letters)}, crop=0.2)
    (batch,) = Loader(manifest, streams={"x": Tokens("{tag}")}, tokenizer=letters, crop=0.2)
    assert batch["x"].tolist() == [[4]] * 60
    with pytest.raises(UnknownKeyError, match='no field "tga".*tag'):
        Loader(manifest, streams={"x": Tokens("{tga}", letters)})


def test_classes(manifest, rows):
    loader = Loader(
        manifest,
        streams={
            "who": Class("speaker"),
            "age": Class("age"),
            "given": Class("speaker", ["s2", "x", "s0", "s1"]),
        },
    )
    assert loader.classes == {
        "who": ["s0", "s1", "s2"],
        "age": list(range(60)),
        "given": ["s2", "x", "s0", "s1"],
    }
    (batch,) = loader
    assert batch.keys() == ("who", "age", "given") and batch["who"].dtype == np.int64
    for name in ("who", "given"):
        assert [loader.classes[name][i] for i in batch[name]] == [f"s{int(key[1:]) % 3}" for key in batch.ids]
    assert batch["age"].tolist() == [int(key[1:]) for key in batch.ids]
    with pytest.raises(
        UnknownKeyError, match='manifest.jsonl:3: utterance "u2": its speaker "s2" is not among'
    ):
        Loader(manifest, streams={"who": Class("speaker", ["s0", "s1"])})


def test_numbers_keep_their_type_and_shape(rows, tmp_path):
    extras = [
        {"score": 1, "count": 2**40, "codes": [[1, 2], [3, 4]], "curve": []},
        {"score": 0.5, "count": -3, "codes": [[5, 6]], "curve": [0.25, 1]},
    ]
    manifest = jsonl(tmp_path / "m.jsonl", [row | extra for row, extra in zip(rows, extras, strict=False)])
    voxmill.Manifest.read(manifest).write(tmp_path / "m.csv")
    streams = {name: Values(name, pad=-1) for name in extras[0]}
    for source in (manifest, tmp_path / "m.csv"):
        (batch,) = Loader(source, streams=streams, shuffle=False)
        assert {name: (array.dtype.name, array.tolist()) for name, array in batch.items()} == {
            "score": ("float32", [1, 0.5]),
            "count": ("int64", [2**40, -3]),
            "codes": ("int64", [[[1, 2], [3, 4]], [[5, 6], [-1, -1]]]),
            "codes_lengths": ("int64", [2, 1]),
            "curve": ("float32", [[-1, -1], [0.25, 1]]),
            "curve_lengths": ("int64", [0, 2]),
        }


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64"]
)
def test_numbers_from_npy_files(rows, tmp_path, dtype):
    array = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    np.save(tmp_path / "a.npy", array.T)
    np.save(tmp_path / "b.npy", array.T[:2].copy())
    manifest = jsonl(tmp_path / "m.jsonl", [rows[0] | {"codes": "a.npy"}, rows[1] | {"codes": "b.npy"}])
    (batch,) = Loader(manifest, streams={"x": Values("codes")}, shuffle=False)
    assert batch["x"].dtype == (np.float32 if "float" in dtype else np.int64)
    assert np.array_equal(batch["x"], [array.T, np.pad(array.T[:2], [(0, 2), (0, 0)])])


def test_a_pickled_array_is_refused(rows, tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(DataError, match=r"a\.npy: the array's type is \|O"):
        Loader(jsonl(tmp_path / "m.jsonl", [rows[0] | {"x": "a.npy"}]), streams={"x": Values("x")})


@pytest.mark.parametrize("short", ["keep", "pad", "repeat"])
@pytest.mark.parametrize("place", ["field", "archive"])
def test_frames_follow_a_crop(tmp_path, place, short):
    """Each sample holds the number of its frame, so the audio says which frames belong with it."""
    frames = {f"u{n}": np.arange(10 + 9 * n, dtype=np.int32) for n in range(8)}
    voxmill.kaldi.write(f"ark,scp:{tmp_path}/x.ark,{tmp_path}/x.scp", frames)
    places = dict(line.split() for line in (tmp_path / "x.scp").read_text().splitlines())
    for key, values in frames.items():
        voxmill.write_audio(tmp_path / f"{key}.wav", np.repeat(values, 320).astype(np.float32) / 32768, RATE)
    rows = [
        {"audio": f"{key}.wav", "x": places[key] if place == "archive" else frames[key].tolist()}
        for key in frames
    ]
    manifest, streams = (
        jsonl(tmp_path / "m.jsonl", rows),
        {"wave": Audio(), "x": Values("x", rate=50)},
    )
    (batch,) = Loader(manifest, streams=streams, crop=0.5, short=short)
    assert batch["x"].shape == (8, 25) and len(set(batch.offsets)) > 3
    assert np.array_equal(np.repeat(batch["x"], 320, 1), batch["wave"] * 32768)
    assert np.array_equal(320 * batch["x_lengths"], batch["wave_lengths"])
    with pytest.raises(OptionError, match="speed.*0.9"):
        Loader(manifest, streams=streams, speed=[0.9])
    with pytest.raises(DataError, match="correct rate"):
        list(Loader(manifest, streams={"x": Values("x", rate=75)}))


def test_the_splits_of_a_source_agree_on_class_ids(rows, tmp_path):
    splits = [rows[0] | {"split": "train"}, rows[1] | {"split": "train"}, rows[4] | {"split": "dev"}]
    loader = Loader(jsonl(tmp_path / "m.jsonl", splits), split="dev", streams={"x": Class("speaker")})
    assert loader.classes["x"] == ["s0", "s1"] and next(iter(loader))["x"].tolist() == [1]


def test_a_tag_that_the_tokenizer_lacks_is_refused_or_noted(rows, letters, tmp_path, caplog):
    manifest = jsonl(tmp_path / "m.jsonl", [rows[0] | {"text": "ab"}])
    with pytest.raises(OptionError, match=r"lacks .*\[SOS\]"):
        Loader(manifest, streams={"x": Tokens("[SOS]{text}", letters)})
    Loader(manifest, streams={"x": Tokens("<b>{text}", letters)})
    assert "<b> in a template is not a token" in caplog.text

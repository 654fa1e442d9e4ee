"""`voxmill vocab` and `voxmill.text`, against files that PaddleSpeech made."""

import io
import json
import pickle
from collections import Counter

import numpy as np
import pytest

from support import GOLDEN, command
from voxmill import Error, text

VOCAB = GOLDEN / "vocab"
MANIFEST = VOCAB / "manifest.jsonl"


def write_manifest(folder, *records):
    path = folder / "manifest.jsonl"
    path.write_text("".join((r if isinstance(r, str) else json.dumps(r)) + "\n" for r in records))
    return path


@pytest.mark.parametrize(
    ("name", "flags"),
    [("char", []), ("char_min3", ["--count_threshold", 3]), ("word", ["--unit-type", "word"])],
)
def test_golden_vocabularies(tmp_path, name, flags):
    out = tmp_path / "new" / "vocab.txt"
    settings = command("vocab", "--manifest_paths", MANIFEST, "--vocab_path", out, *flags).stdout.splitlines()
    assert out.read_bytes() == (VOCAB / f"{name}.txt").read_bytes()
    assert settings == sorted(settings) and "spm_character_coverage: 0.9995" in settings


@pytest.mark.parametrize("name", ["spm_unigram", "spm_bpe"])
def test_golden_models_give_the_golden_vocabularies(name):
    counter = Counter()
    text.count_manifest(counter, text.TextFeaturizer("spm", None, VOCAB / name), MANIFEST)
    assert ["<blank>", "<unk>", *sorted(counter), "<eos>"] == (VOCAB / f"{name}.txt").read_text().splitlines()


@pytest.mark.parametrize(("mode", "size"), [("unigram", 36), ("bpe", 50)])
def test_spm_vocabularies_are_trained(tmp_path, mode, size):
    options = {"unit_type": "spm", "spm_mode": mode, "spm_vocab_size": size}
    text.build_vocab(MANIFEST, tmp_path / "m.txt", spm_model_prefix=tmp_path / "m", **options)
    pieces = [line.split("\t")[0] for line in (tmp_path / "m.vocab").read_text().splitlines()]
    assert len(pieces) == size and set((tmp_path / "m.txt").read_text().split()[1:-1]) < set(pieces)
    for suffix in (".txt", ".vocab") if mode == "bpe" else ():
        assert (tmp_path / f"m{suffix}").read_text() == (VOCAB / f"spm_bpe{suffix}").read_text()


@pytest.mark.parametrize("name", ["char", "word", "spm_unigram", "spm_bpe"])
def test_golden_batches(name):
    expected = json.loads((VOCAB / "lm_expected.json").read_text())[name]
    collator = text.TextCollatorSpm(name.split("_")[0], str(VOCAB / f"{name}.txt"), str(VOCAB / name))
    collator = pickle.loads(pickle.dumps(collator))
    lines = text.TextDataset.from_file(VOCAB / "lm.txt")
    keys, *arrays = collator(lines[:])
    assert keys == expected["keys"] and len(lines) == 3
    for array, field in zip(arrays, ["input", "output", "lengths"], strict=True):
        assert array.dtype == np.int64 and array.tolist() == expected[field]
    featurizer = collator.text_featurizer
    assert [featurizer.tokenize(line.split(" ", 1)[1]) for line in lines] == expected["tokens"]
    assert [featurizer.defeaturize(row) for row in arrays[1]] == expected["defeaturized"]


def test_a_vocabulary_file_is_completed(tmp_path):
    (tmp_path / "v.txt").write_text("a 5\nb\t1\n\na")
    featurizer = text.TextFeaturizer("char", tmp_path / "v.txt", maskctc=True)
    assert featurizer.vocab_list == ["<blank>", "a", "b\t1", "", "a", "<eos>", "<mask>"]
    assert (featurizer.blank_id, featurizer.unk_id, featurizer.eos_id) == (0, -1, 5)
    assert featurizer.featurize(" a ") == [featurizer.vocab_dict["a"]] == [4]
    assert featurizer.defeaturize([[1, 0, 5, 1]]) == "a<blank>"
    for wrong in (lambda: featurizer.featurize("z"), lambda: featurizer.defeaturize([7])):
        with pytest.raises(KeyError):
            wrong()


def test_without_a_vocabulary_only_tokens_work():
    featurizer = text.TextFeaturizer("spm", "", VOCAB / "spm_bpe")
    assert featurizer.char_tokenize(" a b\tc ") == ["a", "<space>", "b", "\t", "c"]
    assert (
        featurizer.char_detokenize(["a", "<space>", "b"]) == featurizer.word_detokenize(["a", "b"]) == "a b"
    )
    assert featurizer.tokenize("  ") == [] and featurizer.tokenize("the ☃☃")[-1] == "☃☃"
    assert featurizer.detokenize(["▁the", "<unk>", "<blank>"]) == "the ⁇ <blank>"
    assert featurizer.spm_detokenize([0], input_format="id") == " ⁇ "
    for wrong in (lambda: featurizer.featurize("a"), lambda: text.TextFeaturizer("phone", None)):
        with pytest.raises(AssertionError):
            wrong()


def test_uncovered_text_has_its_own_id_if_listed():
    collator = text.TextCollatorSpm("spm", ["<blank>", "<unk>", "▁", "☃", "<eos>"], VOCAB / "spm_bpe")
    keys, inputs, _, lengths = collator(["a ☃ ☂", "b\t"])
    assert (keys, inputs.tolist(), lengths.tolist()) == (
        ["a", "b"],
        [[4, 2, 3, 2, 1], [4, 0, 0, 0, 0]],
        [5, 1],
    )


def test_padding():
    rows = [np.ones((2, 3), np.int16), np.ones((1, 3))]
    padded = text.pad_list(rows, -1)
    assert padded.dtype == np.int16 and padded[..., 0].tolist() == [[1, 1], [1, -1]]
    assert text.pad_sequence([[1, 2, 3], [4]], batch_first=False).tolist() == [[1, 4], [2, 0], [3, 0]]
    with pytest.raises(ValueError, match="no sequences"):
        text.pad_list([])


def test_every_key_is_counted_and_specials_are_listed_once(tmp_path):
    manifest = write_manifest(tmp_path, {"a": "<unk> x", "b": ["<eos>", "y"]}, "", {"a": "w", "b": []})
    text.build_vocab([manifest], tmp_path / "v", unit_type="word", text_keys=["a", "b"])
    assert (tmp_path / "v").read_text().split() == ["<blank>", "<unk>", "w", "x", "y", "<eos>"]
    text.dump_text_manifest(dumped := io.StringIO(), manifest, key="b")
    assert dumped.getvalue() == "<eos>\ny\n"


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "a\nb"}, "holds"),
        ({"txt": "a"}, "no key"),
        ({"text": 5}, "a string or"),
        ('{"text": "a', "EOF"),
        ("[]", "object"),
    ],
)
def test_bad_records_leave_the_old_vocabulary(tmp_path, record, message):
    (tmp_path / "v").write_text("old")
    with pytest.raises(Error, match=f"manifest.jsonl:2: .*{message}"):
        text.build_vocab(write_manifest(tmp_path, {"text": "a"}, record), tmp_path / "v")
    assert (tmp_path / "v").read_text() == "old"


def test_bad_usage(tmp_path):
    manifest = write_manifest(tmp_path, {"text": "a"})
    assert (
        "is an input"
        in command("vocab", "--manifest-paths", manifest, "--vocab-path", manifest, status=2).stderr
    )
    assert (
        "--spm-vocab-size"
        in command("vocab", "--manifest-paths", manifest, "--unit-type", "spm", status=2).stderr
    )
    assert "--manifest-paths" in command("vocab", status=2).stderr

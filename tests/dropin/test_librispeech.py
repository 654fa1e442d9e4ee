"""`voxmill.librispeech`."""

import numpy as np
import pytest

import voxmill
from voxmill import librispeech, pt

TRAINING = {"training_dataset": "LibriSpeech", "training_dataset_path": "./v1.0"}
TOKENIZER = {"tokenizer_path": "./a.model.d/t.model", "vocab_type": "bpe", "vocab_size": 20}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chapters = {
        "train/1/2": "\n  1-2-0 THE MILL\r\n1-2-1\n1-2-2  É TURNS",
        "dev/9/9": "9-9-0\tWHEEL\n",
        ".old/1/1": "x NO\n",
    }
    for name, text in chapters.items():
        folder = tmp_path / "v1.0" / name
        folder.mkdir(parents=True)
        (folder / "a.trans.txt").write_bytes(text.encode())
        for count, line in enumerate(filter(None, text.splitlines()), 1):
            voxmill.write_audio(folder / f"{line.split()[0]}.flac", np.zeros(100 * count), 16000)
    return tmp_path / "v1.0"


def test_d11_d13_lines_are_whole_and_files_sorted(root):
    librispeech.create_tokenizer(TRAINING, TOKENIZER)
    assert (root / "LibriSpeech_corpus.txt").read_text() == "wheel\nthe mill\n\n é turns\n"
    with pytest.raises(ValueError, match="Other"):
        librispeech.create_tokenizer(TRAINING | {"training_dataset": "Other"}, TOKENIZER)


def test_d12_d14_paths_keep_their_dots_and_the_whole_corpus_is_learnt(root):
    librispeech.create_tokenizer(TRAINING, TOKENIZER)
    assert sorted(path.name for path in (root.parent / "a.model.d").iterdir()) == ["t.model", "t.vocab"]
    tokenizer = voxmill.Tokenizer.load(TOKENIZER["tokenizer_path"])
    assert tokenizer.vocab_size == 20 and tokenizer.decode([0]) == ""
    assert tokenizer.decode(tokenizer.encode("é turns")) == "é turns"

    librispeech.prepare_dataset(TRAINING, TOKENIZER, tokenizer)
    for key, sentence, samples in (("1-2-0", "the mill", 100), ("1-2-1", "", 200)):
        ids, count, length = (
            pt.load(root / f"train/1/2/{key}.{end}") for end in ("bpe_20", "bpe_20_len", "flac_len")
        )
        assert (ids.dtype, ids.tolist(), count, length) == (
            np.int64,
            tokenizer.encode(sentence),
            len(ids),
            samples,
        )


def test_any_tokenizer_serves_and_audio_must_exist(root):
    class Lengths:
        def encode(self, sentence):
            return [len(sentence)]

    (root / "dev/9/9/9-9-0.bpe_20").write_text("old")
    librispeech.prepare_dataset(TRAINING, TOKENIZER, Lengths())
    assert pt.load(root / "dev/9/9/9-9-0.bpe_20").tolist() == [5]
    (root / "dev/9/9/9-9-0.flac").unlink()
    with pytest.raises(FileNotFoundError, match="9-9-0.flac"):
        librispeech.prepare_dataset(TRAINING, TOKENIZER, Lengths())


def test_d15_one_sample_is_kept_and_channels_are_refused():
    batch = [
        [np.float32([[1]]), np.int32([5, 6])],
        [np.float32([[2, 3]]), np.int32([7])],
        [np.float32([[4]]), np.int32([])],
    ]
    found = librispeech.collate_fn_pad(batch)
    assert [array.tolist() for array in found] == [
        [[2, 3], [1, 0], [4, 0]],
        [[7, 0], [5, 6], [0, 0]],
        [2, 1, 1],
        [1, 2, 0],
    ]
    assert [array.dtype for array in found] == [np.float32, np.int32, np.int64, np.int64]
    for bad in ([[np.zeros((2, 5)), [1]]], [], [[1, 2, 3]]):
        with pytest.raises(ValueError):
            librispeech.collate_fn_pad(bad)


def test_labels_alone_are_collated_for_a_language_model():
    found = librispeech.collate_fn_pad([[np.array([5])], [np.array([6, 7])], [np.array([8])]])
    assert [array.tolist() for array in found] == [
        [[6, 7], [5, 0], [8, 0]],
        [2, 1, 1],
        [[6, 7, 0], [5, 0, -1], [8, 0, -1]],
    ]

"""A dataset's normalisation goes wherever its tokenizer or lang directory does."""

import json
import pickle

import pytest

import voxmill
from corpora import librispeech, put
from support import command
from voxmill import Loader, TextLoader

TEXT = "the quick mill grinds"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A dataset in lower case, beside its corpus in capitals."""
    folder = tmp_path_factory.mktemp("lower")
    lexicon = put(folder / "dict", "".join(f"{word} {' '.join(word)}\n" for word in TEXT.split()))
    corpus = librispeech(folder / "corpus", ["train"])
    voxmill.prepare(corpus, folder / "data", case="lower", lexicon=lexicon)
    return folder / "data"


def labels(loader):
    return {
        (text, tuple(ids)) for batch in loader for text, ids in zip(batch.texts, batch.tokens, strict=True)
    }


def test_a_subset_has_the_labels_of_its_dataset(data, tmp_path):
    subset, model = tmp_path / "subset.jsonl", data / "tokenizer.model"
    command("filter", data, subset, "--limit", 2)
    want = {(TEXT, tuple(voxmill.Tokenizer.load(model).encode(TEXT)))}
    assert labels(Loader(data)) == labels(Loader(subset, tokenizer=model)) == want
    assert labels(pickle.loads(pickle.dumps(Loader(subset, tokenizer=voxmill.Tokenizer.load(model))))) == want
    assert labels(Loader([data, subset])) == want
    assert labels(Loader(subset, lexicon=data / "lang")) == labels(Loader(data, lexicon=data / "lang"))
    assert not voxmill.check(subset, tokenizer=model)["unknown_characters"]


def test_a_text_file_is_normalised_too(data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (batch,) = TextLoader(put(tmp_path / "text", TEXT.upper()), data / "tokenizer.model")
    assert batch.inputs[0, 1:].tolist() == voxmill.Tokenizer.load(data / "tokenizer.model").encode(TEXT)


def test_prepare_takes_it_with_the_tokenizer(data, tmp_path):
    voxmill.prepare(data.parent / "corpus", tmp_path, tokenizer=data / "tokenizer.model")
    assert json.loads((tmp_path / "voxmill.json").read_text())["normalization"]["case"] == "lower"


def test_prepare_takes_it_with_the_transcripts(data, tmp_path):
    voxmill.prepare(data, tmp_path, unit="char")
    assert {text for text, _ in labels(Loader(tmp_path))} == {TEXT}


def test_a_table_of_another_case_does_not_make_every_word_unknown(data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    table = put(tmp_path / "vocab.txt", "\n".join(["<unk>", "<eos>", *sorted(set(TEXT) - {" "})]))
    corpus = data.parent / "corpus"
    for kind, source in [
        (Loader, corpus),
        (TextLoader, corpus),
        (TextLoader, put(tmp_path / "text", "MILL")),
    ]:
        with pytest.raises(voxmill.Error, match="knows this text only in lower case"):
            kind(source, tokenizer=table)
    assert {text for text, _ in labels(Loader(data, tokenizer=table))} == {TEXT}

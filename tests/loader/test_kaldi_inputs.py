"""Stored features, alignments and phones."""

import numpy as np
import pytest

import voxmill
import voxmill.kaldi
from loader_support import WORDS, ids, rows
from voxmill import Loader


@pytest.fixture
def stored(tmp_path):
    """A Kaldi directory with no audio, its features, and a label for each frame."""
    rng = np.random.default_rng(0)
    features = {f"u{i:02}": rng.normal(size=(20 + 7 * i, 5)).astype(np.float32) for i in range(12)}
    labels = {key: rng.integers(1, 99, len(matrix), np.int32) for key, matrix in features.items()}
    voxmill.kaldi.write(f"ark,scp:{tmp_path}/feats.ark,{tmp_path}/feats.scp", features)
    voxmill.kaldi.write(f"ark:{tmp_path}/pdf.ark", labels)
    (tmp_path / "utt2spk").write_text("".join(f"{key} s\n" for key in features))
    return features, labels


def test_stored_features_with_alignments(stored, tmp_path):
    features, labels = stored
    batches = list(Loader(tmp_path, features="stored", alignments=f"ark:{tmp_path}/pdf.ark", max_duration=2))
    assert sorted(ids(batches)) == list(features)
    assert all(np.array_equal(got, features[key]) for key, got in rows(batches).items())
    for batch in batches:
        assert batch.alignments.shape == batch.inputs.shape[:2] and batch.alignments.size <= 200
        assert np.array_equal(
            batch.alignments[batch.input_mask], np.concatenate([labels[key] for key in batch.ids])
        )


def test_alignments_that_do_not_fit_are_named(stored, tmp_path):
    _, labels = stored
    labels["u03"] = labels["u03"][1:]
    del labels["u07"]
    voxmill.kaldi.write(f"ark:{tmp_path}/pdf.ark", labels)
    loader = Loader(tmp_path, features="stored", alignments=f"ark:{tmp_path}/pdf.ark", on_error="skip")
    assert len(ids(loader)) == 10
    errors = {skip["id"]: skip["error"] for skip in loader.stats()["skipped"]}
    assert "41 frames, but its alignment has 40" in errors["u03"] and "no alignment" in errors["u07"]


def test_phones_from_a_lexicon(manifest, tmp_path):
    (tmp_path / "lexicon.txt").write_text("".join(f"{word} {' '.join(word.upper())}\n" for word in WORDS))
    voxmill.prepare(manifest, tmp_path / "data", lexicon=tmp_path / "lexicon.txt")
    table = dict(line.split() for line in (tmp_path / "data/lang/tokens.txt").read_text().splitlines())
    (batch,) = Loader(tmp_path / "data", lexicon=tmp_path / "data/lang")
    want = [int(table[letter]) for text in batch.texts for letter in text.upper().replace(" ", "")]
    assert batch.tokens[batch.token_mask].tolist() == want


def test_a_state_is_refused_with_other_alignments(stored, tmp_path):
    def loader(labels):
        voxmill.kaldi.write(f"ark:{tmp_path}/pdf.ark", labels)
        return Loader(tmp_path, features="stored", alignments=f"ark:{tmp_path}/pdf.ark")

    _, labels = stored
    state = loader(labels).state_dict()
    loader(reversed(labels.items())).load_state_dict(state)
    with pytest.raises(voxmill.Error, match="alignments was"):
        loader(labels | {"u03": labels["u03"] + 1}).load_state_dict(state)

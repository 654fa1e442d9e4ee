"""A loader of stored features knows how they were made, and notices when they change."""

import shutil

import numpy as np
import pytest

import voxmill
import voxmill.kaldi
from loader_support import ids, make_corpus
from support import command
from voxmill import Loader
from voxmill.errors import DataError, OptionError


@pytest.fixture
def stored(tmp_path):
    """A Kaldi directory with twelve matrices of 50 frames, in two archives, and no audio."""
    for part in "ab":
        features = {f"{part}{i}": np.full((50, 3), i, np.float32) for i in range(6)}
        voxmill.kaldi.write(f"ark,scp:{tmp_path}/{part}.ark,{tmp_path}/{part}.scp", features)
    (tmp_path / "feats.scp").write_text((tmp_path / "a.scp").read_text() + (tmp_path / "b.scp").read_text())
    return tmp_path


def test_they_are_padded_and_counted_as_when_computed(manifest, tmp_path):
    command("features", manifest, tmp_path, "--preset", "lhotse", "--frame-shift-ms", "20")
    (batch,) = Loader(tmp_path, features="stored", shuffle=False)
    assert np.allclose(batch.inputs[~batch.input_mask], np.log(1e-10)) and not batch.input_mask.all()
    assert (
        200
        < max(batch.inputs[..., 0].size for batch in Loader(tmp_path, features="stored", max_duration=5))
        <= 250
    )


def test_the_budget_follows_kaldis_frame_shift(stored):
    assert [len(batch) for batch in Loader(stored, features="stored", max_duration=3)] == [6, 6]
    (stored / "frame_shift").write_text("0.03\n")
    assert [len(batch) for batch in Loader(stored, features="stored", max_duration=3)] == [2] * 6


def test_without_audio_the_default_features_are_refused(stored):
    with pytest.raises(OptionError, match="stored features but no audio.*stored"):
        Loader(stored)


def test_a_missing_archive_is_named_or_skipped(stored):
    (stored / "b.ark").unlink()
    with pytest.raises(FileNotFoundError, match="b.ark"):
        Loader(stored, features="stored")
    loader = Loader(stored, features="stored", on_error="skip")
    assert sorted(ids(loader)) == [f"a{i}" for i in range(6)] and len(loader.stats()["skipped"]) == 6


def test_an_archive_that_is_overwritten_stops_a_running_loader(stored):
    loader = Loader(stored, features="stored", on_error="skip")
    others = {f"a{i}": np.full((50, 3), -1, np.float32) for i in range(6)}
    voxmill.kaldi.write(f"ark:{stored}/a.ark", others)
    with pytest.raises(DataError, match="a.ark: changed since the loader was made"):
        list(loader)


def test_a_state_follows_the_contents_and_not_the_place(tmp_path):
    clean = make_corpus(tmp_path / "clean", 6)
    noisy = shutil.copytree(clean.parent, tmp_path / "noisy")
    for path in noisy.glob("*.flac"):
        voxmill.write_audio(path, voxmill.read_audio(path)[0] / 2, 16000)
    for source, out in [(clean, "a"), (noisy / clean.name, "b"), (clean, "c")]:
        command("features", source, tmp_path / out)
    state = Loader(tmp_path / "a", features="stored").state_dict()
    Loader(tmp_path / "c", features="stored").load_state_dict(state)
    with pytest.raises(OptionError, match="stored_features was"):
        Loader(tmp_path / "b", features="stored").load_state_dict(state)

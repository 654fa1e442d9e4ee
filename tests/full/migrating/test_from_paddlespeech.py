import os
from pathlib import Path

import numpy as np
import pytest

import voxmill
from corpora import sound
from feature_support import assert_close
from references import frameworks_python
from support import ROOT, command, python


@pytest.fixture(scope="module")
def folder(tmp_path_factory, toolkits, speech):
    """What the manual's commands write, and PaddleSpeech's results from those files."""
    folder = tmp_path_factory.mktemp("paddlespeech")
    speech.write(folder / "manifest.raw", to="paddle")
    for line in [
        "features manifest.raw fbank",
        "vocab --manifest_paths manifest.raw --unit_type char --vocab_path char.txt",
        "vocab --manifest_paths manifest.raw --unit_type spm --vocab_path spm.txt"
        " --spm_mode bpe --spm_vocab_size 50 --spm_model_prefix spm",
    ]:
        command(*line.split(), cwd=folder)
    env = {"PYTHONPATH": os.fspath(ROOT / "tests")}
    script = Path(__file__).with_name("beside_paddlespeech.py")
    python(script, toolkits, interpreter=frameworks_python(), cwd=folder, env=env)
    return folder


def first(folder, **options):
    return next(iter(voxmill.Loader(folder / "manifest.raw", batch_size=1, shuffle=False, **options)))


def test_features_and_cmvn(folder):
    theirs = np.load(folder / "theirs.npz")
    assert_close(first(folder).inputs[0], theirs["fbank"])
    loud = theirs["fbank"] > theirs["fbank"].max(1, keepdims=True) - np.log(1e6)
    ours = first(folder, cmvn=folder / "fbank/mean_std.json").inputs[0]
    assert np.abs(ours - theirs["normalised"])[loud].max() <= 2e-3


def test_ids_are_positions_in_the_vocabulary(folder):
    theirs = np.load(folder / "theirs.npz")
    assert np.array_equal(first(folder, tokenizer=folder / "char.txt").tokens[0], theirs["char"])
    with_table = voxmill.Tokenizer.load(folder / "spm.model", table=folder / "spm.txt")
    assert np.array_equal(first(folder, tokenizer=with_table).tokens[0], theirs["spm"])
    assert not np.array_equal(first(folder, tokenizer=folder / "spm.model").tokens[0], theirs["spm"])


def test_only_paddlespeechs_masks_run_off_the_end_and_ours_are_narrower_in_short_audio(folder):
    path = sound(folder / "a.wav", 0.615)
    source = voxmill.Manifest.from_rows({"id": str(n), "audio": path} for n in range(500))
    settings = {"time_warp": 0, "freq_masks": 0, "time_masks": 2, "time_width": 40, "time_share": 1}
    (batch,) = voxmill.Loader(source, batch_size=500, spec_augment=settings | {"probability": 1})
    ours, theirs = np.ptp(batch.inputs, axis=2) == 0, np.load(folder / "theirs.npz")["masked"]
    assert ours.shape[1] == theirs.shape[1] == 60
    # A mask that must fit ends on the last frame in under one draw in 20, since it has over 20 places.
    assert theirs[:, -1].mean() > 0.08 and ours[:, -1].mean() < 0.08
    # Two masks that could have 39 frames each would sometimes cover all 60.
    assert 0 < ours.sum(1).max() <= 58 and theirs.sum(1).max() == 39

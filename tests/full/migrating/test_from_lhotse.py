import random

import lhotse
import numpy as np
import pytest
import torch
from lhotse import CutSet, Recording
from lhotse.dataset import SpecAugment

import voxmill
from corpora import sound
from feature_support import assert_close


def test_the_default_features_are_higher_and_two_frames_shorter(rows):
    for row in rows:
        samples = voxmill.read_audio(row["audio"])[0]
        ours, theirs = voxmill.Fbank()(samples), lhotse.Fbank().extract(samples, 16000)
        assert len(theirs) - len(ours) in (1, 2)
        assert np.mean(ours) - np.mean(theirs) == pytest.approx(20.8, abs=0.3)


def test_a_mixed_cut_has_the_features_of_its_audio_and_not_of_mixed_matrices(tmp_path, rows):
    cuts = CutSet.from_cuts(Recording.from_file(row["audio"]).to_cut() for row in rows[:2])
    short, long = cuts.compute_and_store_features(lhotse.Fbank(), tmp_path / "feats")
    mixed = long.mix(short)
    CutSet.from_cuts([mixed]).to_file(tmp_path / "cuts.jsonl")
    (batch,) = voxmill.Loader(tmp_path / "cuts.jsonl")
    assert_close(batch.inputs[0], lhotse.Fbank().extract(mixed.load_audio(), 16000))
    assert np.abs(batch.inputs[0] - mixed.load_features()).max() > 1


def test_only_lhotses_masks_count_the_padding(speech):
    options = {"features": "lhotse", "shuffle": False}
    (plain,) = voxmill.Loader(speech, **options)
    (ours,) = voxmill.Loader(speech, spec_augment={"probability": 1, "time_warp": 0}, **options)
    random.seed(0), torch.manual_seed(0)
    theirs = SpecAugment(time_warp_factor=None, p=1)(torch.from_numpy(plain.inputs)).numpy()
    features, length = plain.inputs[0], plain.input_lengths[0]
    for masked, counted in [(ours.inputs[0], features[:length]), (theirs[0], features)]:
        np.testing.assert_allclose(masked[masked != features][0], counted.mean(), rtol=1e-4)
    assert np.array_equal(ours.inputs[0, length:], features[length:])
    assert not np.array_equal(theirs[0, length:], features[length:])


def test_a_small_source_runs_out_in_mux_and_repeats_with_weights(tmp_path):
    cut = Recording.from_file(sound(tmp_path / "a.wav", 0.1)).to_cut()
    sets = {
        name: CutSet.from_cuts(cut.with_id(f"{name}{n}") for n in range(size))
        for name, size in [("large", 90), ("small", 10)]
    }
    theirs = [one.id for one in CutSet.mux(*sets.values(), weights=[1, 1])]
    assert sum("small" in id for id in theirs[:50]) == 10 and not any("small" in id for id in theirs[50:])
    for name, cuts in sets.items():
        cuts.to_file(tmp_path / f"{name}.jsonl")
    loader = voxmill.Loader([tmp_path / f"{name}.jsonl" for name in sets], weights=[1, 1])
    assert sum(source == 1 for batch in loader for source in batch.sources) == 50

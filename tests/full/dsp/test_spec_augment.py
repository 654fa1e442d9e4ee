"""SpecAugment against Lhotse's. Their generators differ, so this compares what they can draw."""

import random

import numpy as np
import pytest
import torch
from lhotse.dataset import SpecAugment

import voxmill
import voxmill.kaldi

LHOTSE_NAMES = {
    "probability": "p",
    "time_warp": "time_warp_factor",
    "freq_masks": "num_feature_masks",
    "freq_width": "features_mask_size",
    "time_masks": "num_frame_masks",
    "time_width": "frames_mask_size",
    "time_share": "max_frames_mask_fraction",
}
DRAWS = 2000


def both(folder, features, **options):
    """`DRAWS` augmented copies of `features` by voxmill, and as many by Lhotse."""
    voxmill.kaldi.write(f"ark,scp:{folder}/feats.ark,{folder}/one.scp", {"u": features})
    position = (folder / "one.scp").read_text().split()[1]
    (folder / "feats.scp").write_text("".join(f"u{i:04} {position}\n" for i in range(DRAWS)))
    (folder / "utt2spk").write_text("".join(f"u{i:04} s\n" for i in range(DRAWS)))
    ours = np.concatenate([b.inputs for b in voxmill.Loader(folder, features="stored", spec_augment=options)])
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    theirs = SpecAugment(**{LHOTSE_NAMES[name]: value for name, value in options.items()})
    return ours, theirs(torch.from_numpy(features).expand(DRAWS, -1, -1)).numpy()


def noise(frames, bins):
    return np.random.default_rng(0).normal(3, 1, (frames, bins)).astype(np.float32)


def assert_same_distribution(ours, theirs):
    """Kolmogorov and Smirnov's test, at the 0.1% level."""
    points = np.union1d(ours, theirs)
    shares = [np.searchsorted(np.sort(it), points, "right") / len(it) for it in (ours, theirs)]
    assert np.abs(shares[0] - shares[1]).max() < 1.95 * np.sqrt(1 / len(ours) + 1 / len(theirs))


def runs(masked):
    """How many runs of masked places each row has, and the runs' starts and widths."""
    edges = np.diff(masked.astype(int), prepend=0, append=0)
    starts, ends = np.nonzero(edges == 1)[1], np.nonzero(edges == -1)[1]
    return (edges == 1).sum(1), starts, ends - starts


def test_the_defaults(tmp_path):
    (tmp_path / "m.jsonl").write_text('{"audio": "a.wav", "sample_rate": 16000, "duration": 1}')
    settings = voxmill.Loader(tmp_path / "m.jsonl", spec_augment=True).state_dict()["settings"]
    ours = {LHOTSE_NAMES[name]: value for name, value in settings["spec_augment_options"].items()}
    assert ours == SpecAugment().state_dict()


@pytest.mark.parametrize(
    ("frames", "options"),
    [
        *((frames, {}) for frames in (40, 300, 667, 1000, 3000)),
        (1000, {"time_masks": 3, "time_width": 4, "probability": 0.5}),
    ],
)
def test_time_masks(tmp_path, frames, options):
    features = noise(frames, 2)
    ours, theirs = (
        runs((it != features).all(2)) for it in both(tmp_path, features, time_warp=0, freq_masks=0, **options)
    )
    assert ours[0].max() == theirs[0].max()
    for measure in zip(ours, theirs, strict=True):
        assert_same_distribution(*measure)


@pytest.mark.parametrize("options", [{}, {"freq_masks": 1, "freq_width": 3}])
def test_frequency_masks_and_the_masks_value(tmp_path, options):
    features = noise(40, 80)
    ours, theirs = both(tmp_path, features, time_warp=0, **options)
    np.testing.assert_allclose(ours[ours != features], theirs[theirs != features][0], rtol=1e-6)
    for measure in zip(*(runs((it != features).all(1)) for it in (ours, theirs)), strict=True):
        assert_same_distribution(*measure)


@pytest.mark.parametrize(("frames", "factor"), [(7, 3), (8, 3), (13, 3), (21, 8)])
def test_warping_gives_the_same_matrices_as_often(tmp_path, frames, factor):
    options = {"time_warp": factor, "freq_masks": 0, "time_width": 1, "time_share": 1}
    ours, theirs = (it.reshape(DRAWS, -1) for it in both(tmp_path, noise(frames, 4), **options))
    possible, their_choices = np.unique(theirs, axis=0, return_inverse=True)
    distances = np.abs(ours[:, None] - possible).max(2)
    assert distances.min(1).max() < 1e-4 and distances.min(0).max() < 1e-4
    assert_same_distribution(distances.argmin(1), their_choices)

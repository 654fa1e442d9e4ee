"""A stereo file among mono ones may be a call with two speakers, so it is pointed out."""

import numpy as np
import pytest

import voxmill
from faulty import RATE, manifest
from support import command


def corpus(folder, channels, **fields):
    rng = np.random.default_rng(0)
    for number, count in enumerate(channels):
        voxmill.write_audio(folder / f"{number}.wav", rng.normal(0, 0.1, (RATE, count)), RATE)
    return manifest(folder, [{"id": str(n), "audio": f"{n}.wav"} | fields for n in range(len(channels))])


@pytest.mark.parametrize(
    ("channels", "fields", "odd"),
    [
        ([1, 1, 2, 1], {}, ["2"]),
        ([1, 2], {}, ["1"]),
        ([2, 2, 6, 1, 2], {}, ["2"]),
        ([2, 2, 2], {}, []),
        ([1, 1, 2, 1], {"channel": 0}, []),
    ],
)
def test_check_names_rows_that_mix_an_odd_number_of_channels(tmp_path, channels, fields, odd):
    faults = voxmill.check(corpus(tmp_path, channels, **fields))["faults"]
    assert [(fault["kind"], fault["severity"], fault["id"]) for fault in faults] == [
        ("odd_channels", "warning", name) for name in odd
    ]


def test_the_warning_survives_a_missing_file_before_it(tmp_path):
    source = corpus(tmp_path, [1, 1, 2, 1, 1])
    (tmp_path / "0.wav").unlink()
    assert 'utterance "2": has 2 channels' in command("check", source, status=1).stdout


def test_stats_counts_channels(tmp_path):
    source = corpus(tmp_path, [1, 2, 1, 1])
    assert voxmill.stats(source)["channels"] == {"1": 3, "2": 1}
    assert "channels: 1 (3), 2 (1)" in command("stats", source).stdout


def test_stats_counts_channels_beside_stated_lengths_if_asked(tmp_path):
    source = corpus(tmp_path, [1, 2, 1, 1], duration=0.01, offset=0)
    assert voxmill.stats(source)["channels"] == {}
    assert voxmill.stats(source, headers=True)["channels"] == {"1": 3, "2": 1}

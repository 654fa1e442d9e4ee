"""Manifests as Lhotse's own operations write them."""

import numpy as np
import pytest
from lhotse import CutSet, Recording, RecordingSet, SupervisionSegment, SupervisionSet

import voxmill
from corpora import read, samples_of, sound
from support import command

# Start, duration and channel. The second overlaps the first, the third lies inside the second, and
# the last two are at the same time.
SPOKEN = [(1, 4, 0), (4.8, 3, 1), (6, 0.5, 0), (8.2, 1.5, 0), (8.2, 1.5, 1)]


def manifests(folder, name="a", channels=2, rate=22050):
    recording = Recording.from_file(sound(folder / f"{name}.wav", 10, channels, rate))
    said = [
        SupervisionSegment(f"{name}{n}", name, start, duration, channel % channels, text=f"{name} {n}")
        for n, (start, duration, channel) in enumerate(SPOKEN)
    ]
    return RecordingSet.from_recordings([recording]), SupervisionSet.from_segments(said)


OPERATIONS = {
    "whole": lambda cuts: cuts,
    "windows": lambda cuts: cuts.cut_into_windows(5),
    "short windows": lambda cuts: cuts.cut_into_windows(1.5),
    "overlapping windows": lambda cuts: cuts.cut_into_windows(6, hop=2),
    "trimmed": lambda cuts: cuts.trim_to_supervisions(keep_all_channels=True),
    "trimmed with context": lambda cuts: cuts.trim_to_supervisions(min_duration=2.1, keep_all_channels=True),
    "trimmed alone": lambda cuts: cuts.trim_to_supervisions(keep_overlapping=False),
}


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_supervision_is_one_utterance_on_its_own_channel(tmp_path, operation, channels):
    recordings, said = manifests(tmp_path, channels=channels)
    cuts = OPERATIONS[operation](CutSet.from_manifests(recordings, said)).to_eager()
    for name in ("cuts.jsonl.gz", "cuts.json"):
        cuts.to_file(tmp_path / name)
        rows = sorted((row for row in read(tmp_path / name) if "text" in row), key=lambda row: row["text"])
        assert [row["text"] for row in rows] == [one.text for one in said]
        for row, one in zip(rows, said, strict=True):
            assert np.array_equal(
                samples_of(row), recordings["a"].load_audio(one.channel, one.start, one.duration)[0]
            )


def test_a_start_between_two_samples_is_rounded_as_lhotse_rounds_it(tmp_path):
    """A quarter of a second of context is 5512.5 samples."""
    recordings, said = manifests(tmp_path, channels=1)
    cuts = CutSet.from_manifests(recordings, said.filter(lambda one: one.id == "a3").to_eager())
    cuts = cuts.trim_to_supervisions(min_duration=2).to_eager()
    cuts.to_file(tmp_path / "cuts.jsonl")
    (row,), (trimmed,) = read(tmp_path / "cuts.jsonl"), cuts.trim_to_supervisions()
    assert np.array_equal(samples_of(row), trimmed.load_audio()[0])


def test_a_neighbour_does_not_come_back_after_its_cut_is_removed(tmp_path):
    cuts = CutSet.from_manifests(*manifests(tmp_path, channels=1)).trim_to_supervisions().to_eager()
    cuts.subset(first=1).to_file(tmp_path / "cuts.jsonl")
    assert len(cuts[0].supervisions) == 2
    assert read(tmp_path / "cuts.jsonl", "text") == [("a 0",)]
    assert "another's cut (1): a1" in command("convert", tmp_path / "cuts.jsonl", "-").stderr


@pytest.mark.parametrize(
    "pattern", ["x_{kind}_{part}.jsonl.gz", "{part}_{kind}.jsonl.gz", "eval-x_{kind}_{part}.json"]
)
def test_the_names_of_files_give_their_splits(tmp_path, pattern):
    parts = ["train-clean-100", "test"]
    for part in parts:
        recordings, said = manifests(tmp_path, part)
        kinds = {
            "recordings": recordings,
            "supervisions": said,
            "cuts": CutSet.from_manifests(recordings, said),
        }
        for kind, manifest in kinds.items():
            manifest.to_file(tmp_path / pattern.format(kind=kind, part=part))
    for kind in kinds:
        sources = [tmp_path / pattern.format(kind=kind, part=part) for part in parts]
        command("merge", *sources, tmp_path / f"{kind}.jsonl")
        assert read(tmp_path / f"{kind}.jsonl", "split") == [(part,) for part in parts for _ in SPOKEN]
    assert len(voxmill.Manifest.read(sources[1], splits=["test"])) == len(SPOKEN)

"""Which rows count as training data."""

import pytest

import voxmill
from corpora import jsonl, sound
from support import command
from voxmill import Loader


def source(folder, *splits):
    rows = [
        {"id": f"{split}", "audio": sound(folder / f"{split}.wav").name, "split": split} for split in splits
    ]
    return jsonl(folder / f"{splits[0]}.jsonl", rows)


def test_sources_of_one_split_each_do_not_mix_test_into_training(tmp_path):
    clean, other, test = (source(tmp_path, split) for split in ("train-clean", "Train-other", "test"))
    assert sum(map(len, Loader([clean, other]))) == 2
    with pytest.raises(voxmill.Error, match="has the split test, and another source has train-clean"):
        Loader([clean, test])
    assert sum(map(len, Loader([clean, test], split="*"))) == 2


def test_rows_in_no_split_are_counted(tmp_path):
    mixed = source(tmp_path, "train", "dev", None)
    assert "in no split: 1" in command("convert", mixed, tmp_path / "copy.jsonl").stdout
    assert "left out for being in no split: 1" in command("epoch", mixed, "--split", "train").stderr


def test_a_leak_goes_to_the_training_copy_in_any_case(tmp_path):
    for split in ("Train", "Val"):
        sound(tmp_path / split / "a.wav")
    faults = voxmill.check(tmp_path)["faults"]
    assert [fault["id"] for fault in faults if fault["kind"] == "split_leak"] == ["Train/a"]

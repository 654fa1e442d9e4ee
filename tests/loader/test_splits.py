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


def unsplit(path, name):
    """A manifest of one row that has no split."""
    return jsonl(path, [{"id": name, "audio": sound(path.parent / f"{name}.wav").name}])


@pytest.mark.parametrize("pattern", ["{}.jsonl", "en_{}.jsonl", "{}/manifest.jsonl"])
def test_sources_named_after_splits_do_not_mix(tmp_path, pattern):
    train, test = (unsplit(tmp_path / pattern.format(name), name) for name in ("train", "test"))
    with pytest.raises(voxmill.Error, match="has the split test, and another source has train"):
        Loader([train, test])
    with pytest.raises(voxmill.Error, match="named after the split test"):
        Loader([train, test], split="train*")
    assert sum(map(len, Loader([train, test], split="*"))) == 2

    command("merge", train, test, tmp_path / "all.jsonl")
    assert [batch.ids for batch in Loader(tmp_path / "all.jsonl", split="train")] == [["train"]]


def test_a_name_matters_only_where_training_and_evaluation_meet(tmp_path):
    train, extra, test = (unsplit(tmp_path / f"{name}.jsonl", name) for name in ("train", "extra", "test"))
    assert [batch.ids for batch in Loader(test)] == [["test"]]
    assert "split" not in voxmill.Manifest.read(test)[0]
    corpus = source(tmp_path, "train-clean", "dev")
    assert sum(map(len, Loader([corpus, train, extra], split="train-clean"))) == 3
    command("merge", train, extra, tmp_path / "all.jsonl")
    assert sum(map(len, Loader(tmp_path / "all.jsonl"))) == 2


def test_trainset_and_testset_are_splits(tmp_path):
    sound(tmp_path / "clean_trainset_wav/a.wav")
    sound(tmp_path / "clean_testset_wav/b.wav")
    with pytest.raises(voxmill.Error, match="several splits"):
        Loader(tmp_path)
    assert [batch.ids for batch in Loader(tmp_path, split="train*")] == [["clean_trainset_wav/a"]]

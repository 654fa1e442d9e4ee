"""Dealing, resuming and mixing, through the whole loader. The planner has its own property tests."""

import itertools
import json
import pickle
import random
import shutil
from collections import Counter

import pytest

import voxmill
from loader_support import contents, ids, make_corpus
from voxmill import Loader

AUGMENTED = {
    "speed": (0.9, 1.0, 1.1),
    "spec_augment": {"time_warp": 5},
    "gain_db": (-6, 6),
    "max_duration": 2.5,
}


def ranks(source, world_size, **options):
    return [Loader(source, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


@pytest.mark.parametrize("seed", range(12))
def test_each_utterance_once_in_equal_steps_within_budget(dataset, seed):
    rng = random.Random(seed)
    wanted = [f"u{i}" for i in range(rng.choice([1, 3, 17, 60]))]
    source = voxmill.Manifest.read(dataset)[: len(wanted)]
    options = {"seed": seed, "speed": (0.9, 1.1), "max_duration": 3, "max_tokens": 60, "max_utterances": 9}
    loaders = ranks(
        source, rng.choice([1, 2, 3, 7, 64]), features="waveform", threads=rng.choice([1, 3]), **options
    )
    steps = len(loaders[0])
    epochs = [list(loader) for loader in loaders]
    assert {len(batches) for batches in epochs} == {steps}
    batches = list(itertools.chain(*epochs))
    assert sorted(ids(batches)) == sorted(wanted)
    for batch in batches:
        assert batch.inputs.size <= 3 * 16000 and batch.tokens.size <= 60 and len(batch.ids) <= 9
        assert batch.empty == (batch.inputs.shape[0] == 0)


def test_threads_change_nothing_and_epochs_do(dataset, manifest):
    options = AUGMENTED | {"noise": manifest, "reverb": manifest, "features": voxmill.Fbank(dither=1)}
    one, many = Loader(dataset, threads=1, **options), Loader(dataset, threads=5, **options)
    first = contents(one)
    assert first == contents(many) and one.epoch == 1
    second = contents(one)
    assert second == contents(many) != first
    one.set_epoch(0)
    assert contents(one) == first
    assert contents(Loader(dataset, seed=1, **options)) not in (first, second)


def test_evaluation_keeps_the_order(dataset):
    by_step = zip(*ranks(dataset, 3, shuffle=False, max_duration=4), strict=True)
    assert ids(itertools.chain(*by_step)) == [f"u{i}" for i in range(60)]


def test_a_resume_continues_identically_from_every_step(dataset):
    loader, states, batches = Loader(dataset, rank=1, world_size=4, **AUGMENTED), [], []
    for batch in loader:
        batches.append(batch)
        states.append(json.loads(json.dumps(loader.state_dict())))
    following = contents(loader)
    for step, state in enumerate(states, 1):
        resumed = Loader(dataset, rank=1, world_size=4, threads=1, **AUGMENTED)
        assert resumed.state_dict(steps=step) == state
        resumed.load_state_dict(state)
        resumed.set_epoch(state["epoch"])
        if step < len(states):
            assert (len(resumed), resumed.steps_to_run) == (len(states), len(states) - step)
            assert contents(resumed) == contents(batches[step:])
        assert contents(resumed) == following


@pytest.mark.parametrize(("before", "after"), [(2, 3), (4, 1), (7, 16)])
def test_a_resume_on_other_ranks_loses_and_repeats_nothing(dataset, before, after):
    for taken in range(len(Loader(dataset, rank=0, world_size=before, max_duration=3))):
        old, new = ranks(dataset, before, max_duration=3), ranks(dataset, after, max_duration=3)
        seen = [key for loader in old for key in ids(itertools.islice(loader, taken))]
        assert all(loader.state_dict() == old[0].state_dict() for loader in old)
        for loader in new:
            loader.load_state_dict(old[0].state_dict())
            seen += ids(loader)
        assert sorted(seen) == sorted(f"u{i}" for i in range(60))


def test_a_state_from_elsewhere_is_refused(dataset, manifest, tmp_path):
    state = Loader(dataset).state_dict()
    assert len(json.dumps(state)) < 2000
    for other, message in [
        (Loader(dataset, max_duration=100), "max_duration was 200.0 and is 100.0"),
        (Loader(dataset, features=voxmill.Fbank(num_mel_bins=40)), "num_mel_bins was 80 and is 40"),
        (Loader(manifest), "tokenizer was"),
        (Loader(make_corpus(tmp_path, 60, seed=1)), "data was"),
    ]:
        with pytest.raises(voxmill.Error, match=message):
            other.load_state_dict(state)
    for damage, message in [
        ({"batches": 99}, "past the end"),
        ({"version": 9}, "version 9"),
        ({"epoch": -1}, "not a loader"),
    ]:
        with pytest.raises(voxmill.Error, match=message):
            Loader(dataset).load_state_dict(state | damage)
    Loader(shutil.copytree(dataset, tmp_path / "moved"), on_error="skip", threads=1).load_state_dict(state)


def test_a_pickled_loader_goes_on(dataset):
    loader = Loader(dataset, **AUGMENTED)
    batches = iter(loader)
    next(batches)
    assert contents(pickle.loads(pickle.dumps(loader))) == contents(batches)


def test_a_loader_of_a_derived_manifest_pickles(dataset):
    whole = voxmill.Manifest.read(dataset)
    subset = whole[5:].filter(lambda row: row["age"] % 2, min_duration=0.3).probe()[[3, 1, 0, 8]]
    halves = voxmill.Manifest.merge([whole[:9], whole[30:]], prefix_ids=True).split(
        shares={"a": 0.5, "b": 0.5}
    )
    for loader in (Loader(subset), Loader(halves, split="a")):
        assert contents(pickle.loads(pickle.dumps(loader))) == contents(loader)


def test_ranks_come_from_the_environment_at_first_use(dataset, monkeypatch):
    loader = Loader(dataset, max_duration=3)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(voxmill.Error, match="no rank is set"):
        len(loader)
    monkeypatch.setenv("RANK", "1")
    assert contents(loader) == contents(Loader(dataset, max_duration=3, rank=1, world_size=2))
    assert len(ids(Loader(dataset, world_size=1))) == 60


def test_weighted_sources_are_covered_once_a_pass(manifest, tmp_path):
    loader = Loader(
        [manifest, make_corpus(tmp_path, 12, rate=8000, prefix="v")], weights=[1, 1], max_duration=5
    )
    seen = Counter()
    for _ in range(5):
        batches = list(loader)
        assert Counter(key[0] for key in ids(batches)) == {"u": 36, "v": 36}
        assert all(batch.sources.tolist() == ["uv".index(key[0]) for key in batch.ids] for batch in batches)
        seen.update(ids(batches))
    assert {(key[0], count) for key, count in seen.items()} == {("u", 3), ("v", 15)}


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("kind", [Loader, voxmill.TextLoader])
def test_copies_of_an_utterance_never_share_a_batch(dataset, kind, shuffle):
    whole = voxmill.Manifest.read(dataset)
    loader = kind([whole[6:], whole[:6]], weights=[1, 1], max_utterances=12, shuffle=shuffle)
    for _ in range(3):
        batches = list(loader)
        assert all(len(set(batch.ids)) == len(batch) for batch in batches)
        counts = Counter(ids(batches))
        assert [counts[f"u{i}"] for i in range(6)] == [5] * 6 and counts.total() == 60
        assert len(batches) <= 8


def test_a_quadratic_cost_and_the_largest_batches(dataset):
    loader = Loader(dataset, features="waveform", max_duration=4, quadratic_duration=0.5)
    largest, batches = loader.largest_batches(), list(loader)
    for batch in batches:
        seconds = batch.inputs.shape[1] / 16000
        assert len(batch) * (seconds + seconds**2 / 0.5) <= 4
    for measure in (len, lambda b: b.inputs.size, lambda b: b.inputs.shape[1], lambda b: b.tokens.size):
        assert max(map(measure, largest)) == max(map(measure, batches))

"""An epoch that is cut short is never repeated, and a peek changes nothing."""

import pickle
from functools import partial
from itertools import islice

import pytest

import voxmill
from loader_support import contents, ids

EVERY_ID = sorted(f"u{i}" for i in range(60))


@pytest.fixture(params=["speech", "text"])
def make(request, dataset):
    if request.param == "text":
        return partial(voxmill.TextLoader, dataset, max_tokens=60)
    return partial(voxmill.Loader, dataset, features="waveform", max_duration=3, speed=(0.9, 1.1))


def epoch_of(make, epoch, **options):
    loader = make(**options)
    loader.set_epoch(epoch)
    return contents(loader)


@pytest.mark.parametrize("steps", [2, 5])
def test_each_capped_iteration_starts_the_next_epoch(make, steps):
    loader = make()
    for epoch in range(5):
        assert contents(islice(loader, steps)) == epoch_of(make, epoch)[:steps]
        assert loader.epoch == epoch
        assert len(loader) == loader.steps_to_run == len(epoch_of(make, epoch + 1))
    assert contents(loader) == epoch_of(make, 5)
    assert contents(loader) == epoch_of(make, 6)


def test_zip_moves_both_loaders_on(make):
    long, short = make(max_utterances=2), make()
    for epoch in range(3):
        left, right = zip(*zip(long, short, strict=False), strict=True)
        assert contents(right) == epoch_of(make, epoch)
        assert contents(left) == epoch_of(make, epoch, max_utterances=2)[: len(right)]


def test_an_iterator_that_is_still_held_counts_as_cut_short(make):
    loader = make()
    held = iter(loader)
    next(held), next(held)
    assert len(loader) == len(epoch_of(make, 0))
    assert contents(loader) == epoch_of(make, 1)
    with pytest.raises(voxmill.Error, match="restarted"):
        next(held)


def test_peeks_change_nothing(make):
    loader = make()
    for _ in range(3):
        iter(loader)
        assert contents([next(iter(loader))]) == epoch_of(make, 0)[:1]
    assert contents(pickle.loads(pickle.dumps(loader))) == epoch_of(make, 0)
    assert contents(islice(loader, 3)) == epoch_of(make, 0)[:3]
    next(iter(loader))
    assert contents(loader) == epoch_of(make, 1)


def test_set_epoch_decides(make):
    loader = make()
    for epoch in (0, 0, 1, 7, 7, 2):
        loader.set_epoch(epoch)
        assert loader.state_dict()["batches"] == 0
        assert contents(islice(loader, 3)) == epoch_of(make, epoch)[:3]


@pytest.mark.parametrize("epoch", [0, 4])
def test_set_epoch_may_follow_iter(make, epoch):
    loader = make()
    batches = iter(loader)
    loader.set_epoch(epoch)
    assert contents(batches) == epoch_of(make, epoch)


def test_a_state_decides(make):
    loader, whole = make(), epoch_of(make, 1)
    list(islice(loader, 3)), list(islice(loader, 4))
    state = loader.state_dict()
    assert (state["epoch"], state["batches"]) == (1, 4) and state == loader.state_dict(steps=4)
    loader.load_state_dict(state)
    next(iter(loader))
    loader.set_epoch(1)
    assert contents(islice(loader, 2)) == whole[4:6]
    assert contents(loader) == epoch_of(make, 2)
    loader.load_state_dict(state)
    list(islice(loader, 2))
    loader.set_epoch(1)
    assert contents(loader) == whole


def test_ranks_move_on_together(make):
    loaders = [make(rank=rank, world_size=3) for rank in range(3)]
    for loader in loaders:
        list(islice(loader, 2))
    assert sorted(key for loader in loaders for key in ids(loader)) == EVERY_ID
    assert {loader.epoch for loader in loaders} == {2}

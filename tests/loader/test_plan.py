"""The shape of an epoch: its length, its steps' costs, what is dropped, and `balance`. No audio is read."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest

import voxmill
from corpora import jsonl
from loader_support import ids
from voxmill import Loader, TextLoader
from voxmill.errors import OptionError
from voxmill.streams import Tokens

SPEED = (0.9, 1.0, 1.1)


class Data:
    """Rows with log-normal lengths, numbered from 0. `fields` has a value for each."""

    def __init__(self, folder, count, **fields):
        rng = np.random.default_rng(count)
        self.seconds = np.clip(5.5 * rng.lognormal(0, 0.7, count), 0.6, 40).round(3)
        self.tokens = np.ceil(4 * self.seconds * rng.lognormal(0, 0.3, count)).astype(int)
        rows = (
            {"id": str(n), "audio": f"{n}.wav", "sample_rate": 16000, "num_samples": round(16000 * seconds)}
            | {"text": "x" * self.tokens[n]}
            | {name: values[n] for name, values in fields.items()}
            for n, seconds in enumerate(self.seconds)
        )
        (folder / "tokens.txt").write_text("<blk> 0\nx 1\n")
        self.streams = {"tokens": Tokens(tokenizer=folder / "tokens.txt")}
        self.manifest = voxmill.Manifest.read(jsonl(folder / "rows.jsonl", rows))

    def loader(self, source=None, **options):
        return Loader(source or self.manifest, streams=self.streams, threads=1, **options)

    def ranks(self, world_size, **options):
        return [self.loader(rank=rank, world_size=world_size, **options) for rank in range(world_size)]

    def shapes(self, epochs):
        """Rows, seconds and tokens of each padded batch, each as `[rank][step]`."""
        batches = [[list(map(int, batch.ids)) for batch in epoch] for epoch in epochs]
        measures = len, lambda rows: self.seconds[rows].max(), lambda rows: self.tokens[rows].max()
        return [np.array([list(map(measure, epoch)) for epoch in batches]) for measure in measures]


def idle(costs):
    return 1 - costs.mean() / costs.max(axis=0).mean()


def attention(rows, seconds, _):
    return rows * (seconds + seconds**2 / 30)


def first_plan(loader):
    """The loader, one row into an epoch of the first release."""
    loader.load_state_dict(loader.state_dict() | {"version": 1, "items": 1})
    return loader


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return Data(tmp_path_factory.mktemp("large"), 24_000)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    languages = ["en"] * 260 + ["de"] * 33 + ["cy"] * 10
    return Data(tmp_path_factory.mktemp("small"), 303, language=languages)


@pytest.mark.parametrize("count", [3, 40, 303])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"speed": SPEED},
        {"speed": SPEED, "shuffle": False},
        {"speed": SPEED, "max_tokens": 500, "drop_last": True},
        {"speed": SPEED, "weights": [1, 2]},
        {"weights": [1, 2], "shuffle": False},
        {"weights": [1, 2], "batch_size": 7, "max_duration": None},
        {"speed": SPEED, "balance": "language", "balance_power": 0.5},
    ],
    ids=str,
)
def test_every_epoch_has_the_same_length(small, count, options):
    rows = small.manifest[-count:]
    source = [rows[: count * 2 // 3], rows[count * 2 // 3 :]] if "weights" in options else rows
    loader = small.loader(source, **{"max_duration": 90} | options)
    steps = len(loader)
    for epoch in [*range(1, 100, 3), 2**32 - 1]:
        loader.set_epoch(epoch)
        assert len(loader) == steps
    assert len(list(loader)) == steps


def test_data_that_fits_one_batch_is_one_batch(small):
    assert len(small.loader(small.manifest[:4], speed=SPEED)) == 1


@pytest.mark.parametrize("world_size", [3, 8])
def test_ranks_get_like_costs_and_lengths_in_random_order(large, world_size):
    loaders = large.ranks(world_size, max_duration=300)
    rows, seconds, _ = shapes = large.shapes(loaders)
    assert idle(attention(*shapes)) < 0.03
    assert large.seconds.sum() / (rows * seconds).sum() > 0.97
    assert len(loaders[0]) <= 1.04 * len(first_plan(loaders[0]))
    order = seconds[0].argsort().argsort()
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.3
    assert abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) < 0.3
    costliest = Counter(attention(*shapes).argmax(axis=0))
    assert costliest.most_common(1)[0][1] < 2 * len(order) / world_size


def test_a_budget_of_tokens_sorts_by_tokens_too(large):
    loaders = large.ranks(4, max_duration=200, max_tokens=1300)
    rows, seconds, tokens = large.shapes(loaders)
    assert large.tokens.sum() / (rows * tokens).sum() > 0.85
    assert large.seconds.sum() / (rows * seconds).sum() > 0.95
    assert idle(rows * seconds * tokens) < 0.1
    assert len(loaders[0]) <= len(first_plan(loaders[0]))


@pytest.mark.parametrize("options", [{}, {"max_tokens": 1300}])
def test_batch_mates_change_between_epochs(large, options):
    loader = large.loader(**options)
    first = {key: number for number, batch in enumerate(loader) for key in batch.ids}
    groups = [[first[key] for key in batch.ids] for batch in loader]
    again = sum(count * (count - 1) for group in groups for count in Counter(group).values())
    assert again < 0.3 * sum(len(group) * (len(group) - 1) for group in groups)


@pytest.mark.parametrize("options", [{"max_duration": 90}, {"batch_size": 8}])
def test_an_epoch_ends_on_any_length(small, options):
    loader = small.loader(**options)
    ends = [small.seconds[int(list(loader)[-1].ids[0])] for _ in range(20)]
    assert min(ends) < np.quantile(small.seconds, 0.4) and max(ends) > np.quantile(small.seconds, 0.7)


def test_resumes_on_other_ranks_are_exact_and_return_to_like_costs(large):
    state, seen = None, []
    for world_size, steps in [(4, 7), (1, 31), (3, 11), (5, None)]:
        loaders = large.ranks(world_size, max_duration=300, speed=(1.0, 1.001))
        for loader in loaders if state else []:
            loader.load_state_dict(state)
        epochs = [list(itertools.islice(loader, steps)) for loader in loaders]
        seen += ids(itertools.chain(*epochs))
        assert all(loader.state_dict() == loaders[0].state_dict() for loader in loaders)
        state = json.loads(json.dumps(loaders[0].state_dict()))
    assert sorted(map(int, seen)) == list(range(24_000))
    assert idle(attention(*large.shapes(epochs))) < 0.03


def test_a_state_that_lost_its_world_sizes_is_refused(small):
    loader = small.loader(max_duration=90)
    state = loader.state_dict(steps=3)
    for world_sizes in ([], [[1, 2]], [[0, 0]], [[0, 2], [9, 1]]):
        with pytest.raises(voxmill.Error, match="world_sizes"):
            loader.load_state_dict(state | {"world_sizes": world_sizes})


@pytest.mark.parametrize("shuffle", [True, False])
def test_drop_last_leaves_only_full_steps_and_counts_the_rest(small, shuffle):
    loaders, dropped = small.ranks(4, batch_size=8, drop_last=True, shuffle=shuffle), []
    for epoch in range(1, 9):
        batches = list(itertools.chain(*loaders))
        assert [len(batch) for batch in batches] == [8] * 36 and len(loaders[0]) == 9
        assert {(loader.epoch, loader.stats()["dropped"]) for loader in loaders} == {(epoch, 15 * epoch)}
        dropped += set(range(303)) - set(map(int, ids(batches)))
    assert len(dropped) == 8 * 15
    assert len(set(dropped)) > 70 if shuffle else set(dropped) == set(range(288, 303))


def test_drop_last_with_a_budget_and_with_text(small, dataset):
    texts = [TextLoader(dataset, max_tokens=90, drop_last=True, rank=rank, world_size=7) for rank in range(7)]
    for loaders, count in ((small.ranks(7, max_duration=90, drop_last=True), 303), (texts, 60)):
        steps, epochs = len(loaders[0]), [list(loader) for loader in loaders]
        assert all(len(epoch) == steps and all(len(batch) for batch in epoch) for epoch in epochs)
        assert 0 < loaders[0].stats()["dropped"] == count - len(set(ids(itertools.chain(*epochs))))


def test_drop_last_refuses_more_copies_than_full_batches(small):
    with pytest.raises(OptionError, match="cannot give full batches of 64: a row comes up to 11 times"):
        len(small.loader(balance="language", batch_size=64, drop_last=True))
    loader = small.loader(balance="language", batch_size=16, drop_last=True)
    assert [len(batch) for batch in loader] == [16] * 18


def test_drop_last_with_too_little_for_a_step(small):
    with pytest.raises(OptionError, match="303 rows do not fill one step at a world size of 4"):
        len(small.loader(batch_size=100, drop_last=True, rank=0, world_size=4))
    resumed = small.loader(batch_size=100, drop_last=True, rank=0, world_size=2)
    resumed.load_state_dict(small.loader(batch_size=100, drop_last=True).state_dict(steps=2))
    assert (resumed.steps_to_run, list(resumed), resumed.epoch) == (0, [], 1)
    assert resumed.stats()["dropped"] == 103 and len(list(resumed)) == 1


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_balance_shares_the_epoch_and_passes_carry_over(small, power):
    loader = small.loader(balance="language", balance_power=power, batch_size=16, fields="language")
    counts, seen = {"en": 260, "de": 33, "cy": 10}, Counter()
    for _ in range(6):
        batches = list(loader)
        assert [len(batch) for batch in batches] == [16] * 18 + [15]
        assert all(len(set(batch.ids)) == len(batch) for batch in batches)
        given = Counter(language for batch in batches for language in batch.fields["language"])
        for language, count in counts.items():
            assert abs(given[language] - 303 * count**power / sum(n**power for n in counts.values())) < 1
        seen.update(map(int, ids(batches)))
        for rows in (range(260), range(260, 293), range(293, 303)):
            assert np.ptp([seen[row] for row in rows]) <= 1


def test_balance_of_many_classes_in_several_sources(tmp_path):
    speakers = (np.random.default_rng(0).random(10_000) ** 3 * 1000).astype(int).tolist()
    data = Data(tmp_path, 10_000, speaker=[f"s{speaker}" for speaker in speakers])
    loader = data.loader([data.manifest[:3000], data.manifest[3000:]], balance="speaker")
    given, share = Counter(speakers[int(key)] for key in ids(loader)), 10_000 / len(set(speakers))
    assert given.total() == 10_000 and all(abs(given[speaker] - share) < 1 for speaker in speakers)


def test_balance_of_a_thousand_classes_over_a_hundred_thousand_rows(tmp_path):
    speakers = (np.random.default_rng(0).random(100_000) ** 3 * 1000).astype(int).tolist()
    loader = Data(tmp_path, 100_000, speaker=[f"s{speaker}" for speaker in speakers]).loader(
        balance="speaker"
    )
    assert Counter(speakers[int(key)] for key in ids(loader)) == dict.fromkeys(range(1000), 100)


def test_balance_refuses_what_it_cannot_do(small, tmp_path):
    for options, message in [
        ({"balance": "accent"}, 'has no field "accent"'),
        ({"balance": "language", "weights": [1]}, "pass only one"),
        ({"balance_power": 0.5}, "no field is balanced"),
        ({"balance": "language", "balance_power": 9}, '"cy" would give nothing'),
    ]:
        with pytest.raises(voxmill.Error, match=message):
            small.loader(**options)
    with pytest.raises(voxmill.Error, match='"1".*has no language'):
        Data(tmp_path, 2, language=["en", None]).loader(balance="language")


def test_a_state_records_the_new_options_only_when_they_are_set(small, tmp_path):
    state = small.loader().state_dict()
    assert not any(name.startswith(("balance", "drop")) for name in state["settings"])
    for name, value in (("balance", "language"), ("drop_last", True)):
        with pytest.raises(OptionError, match=f"{name} was null"):
            small.loader(**{name: value}).load_state_dict(state)
    relabelled = Data(tmp_path, 303, language=["en", "de", "cy"] * 101).loader(balance="language")
    with pytest.raises(OptionError, match="balanced_rows was"):
        relabelled.load_state_dict(small.loader(balance="language").state_dict())

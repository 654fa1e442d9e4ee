"""Each trainer, on one and two processes: what its model got, beside what a plain loop gives."""

import pytest

from loader_support import ids
from trainer_support import EPOCHS, EVERY_ID, MID, ROWS, as_first_release, three_rows, training, validation

pytestmark = pytest.mark.parametrize("count", [1, 2])

KINDS = ("no workers", "workers", "persistent workers")
#: A scenario's name starts with where it resumes.
SCENARIOS = {
    "transformers": [
        *(f"{run}, {kind}" for kind in ("Trainer", "Seq2SeqTrainer") for run in ("whole", "mid", "end")),
        "mid, by steps",
    ],
    "lightning": [
        *("whole", "mid", "end", "end, at the last batch", "end, after validation", "end, by steps"),
        *("mid, with estimated steps", "mid, stopped by max_steps"),
        *(
            "whole, in a DataLoader",
            "end, in a DataLoader",
            "whole, stateful",
            "mid, stateful",
            "end, stateful",
        ),
    ],
    "accelerate": ["whole", "mid", "end", "whole, registered too", "mid, registered too"],
    "torchdata": [
        *(f"{run}, {kind}" for kind in KINDS for run in ("whole", "mid", "end", "last batch", "odd step")),
        *(f"mid, {kind}, set_epoch" for kind in KINDS),
    ],
    "speechbrain": ["whole", "mid", "end", "last batch"],
    "paddle": ["whole", "mid", "end"],
    "jax": ["whole", "mid", "end"],
}
STARTS = {"whole": (0, 0), "mid": MID, "odd step": (1, 1), "last batch": (1, ROWS), "end": (2, 0)}


def plain_loop(source, rank, count, start, validates_alone=False):
    """The log of a loop that was never interrupted, from the epoch and the step `start`."""
    loader, log = training(source, rank=rank, world_size=count), []
    place = {"world_size": 1} if validates_alone else {"rank": rank, "world_size": count}
    for epoch in range(EPOCHS):
        log += [["train", batch.ids] for step, batch in enumerate(loader) if (epoch, step) >= start]
        log += [["valid", batch.ids] for batch in validation(source, **place) if epoch >= start[0]]
    return [entry for entry in log if entry[1]]


def stretches(logs):
    """Each stretch of training or of validation, with the sorted ids of all ranks."""
    merged = {}
    for log in logs:
        number, previous = 0, None
        for stage, keys in log:
            number, previous = number + (stage != previous), stage
            merged.setdefault((number, stage), []).extend(keys)
    return [(stage, sorted(keys)) for (_, stage), keys in sorted(merged.items())]


def of(results, trainer, count, name):
    return [rank[name] for rank in results(trainer, count)]


@pytest.mark.parametrize(("trainer", "name"), [(key, name) for key in SCENARIOS for name in SCENARIOS[key]])
def test_the_model_gets_what_a_plain_loop_gives(results, source, count, trainer, name):
    start, alone = STARTS[name.partition(",")[0]], trainer == "speechbrain"
    logs = of(results, trainer, count, name)
    assert logs == [plain_loop(source, rank, count, start, alone) for rank in range(count)]
    # `Brain` gathers no results, so each of its ranks validates on all rows.
    epoch = [("train", EVERY_ID), ("valid", sorted(EVERY_ID * count) if alone else EVERY_ID)]
    whole_epochs = EPOCHS - start[0] - bool(start[1])
    if start[1] != ROWS:
        assert stretches(logs)[2 * bool(start[1]) :] == epoch * whole_epochs


@pytest.mark.parametrize(
    ("trainer", "steps"),
    [("transformers", 4), ("lightning", 5), ("accelerate", 4), ("torchdata", 5), ("speechbrain", 5)],
)
def test_a_checkpoint_of_one_process_resumes_on_any_number(results, source, count, trainer, steps):
    loader = training(source)
    loader.set_epoch(1)
    rest = sorted(ids(list(loader)[steps:]))
    valid = ("valid", sorted(EVERY_ID * count) if trainer == "speechbrain" else EVERY_ID)
    got = stretches(of(results, trainer, count, "other ranks"))
    assert got == [("train", rest), valid, ("train", EVERY_ID), valid]


@pytest.mark.parametrize(
    ("trainer", "name", "way_out"),
    [
        ("transformers", "stock", "use voxmill.hf.Trainer"),
        ("transformers", "DataLoader", "use voxmill.hf.Trainer"),
        ("transformers", "world size", "rank=process_index // 1 and world_size="),
        ("transformers", "other options", "ignore_data_skip=True"),
        ("lightning", "DataLoader", "give Lightning the voxmill loader itself"),
        ("lightning", "no state", "resume from the end of an epoch"),
        ("accelerate", "DataLoader", "pass the loader itself to accelerator.prepare"),
        ("accelerate", "inside a dataset", "pass the loader itself to accelerator.prepare"),
        ("accelerate", "skipping", "needs no skip_first_batches"),
        ("torchdata", "other ranks", "resume on as many"),
        ("torchdata", "cut short", "call set_epoch"),
        ("speechbrain", "collation", "voxmill.speechbrain.Brain"),
        ("speechbrain", "mid", "voxmill.speechbrain.Brain"),
        ("speechbrain", "end", "voxmill.speechbrain.Brain"),
        ("speechbrain", "a share", "voxmill.speechbrain.Brain"),
        ("speechbrain", "keywords", "pass no loader_kwargs"),
    ],
)
def test_what_would_be_wrong_is_refused(results, count, trainer, name, way_out):
    for message in of(results, trainer, count, f"refused: {name}"):
        assert way_out in message


def test_transformers_own_trainer_is_right_or_refused(results, source, count):
    found = results("transformers", count)[0]
    if count > 1:
        assert "on several ranks" in found["refused: stock"]
        return
    for name, start in {"stock": (0, 0), "stock, resumed": MID}.items():
        assert found[name] == [entry for entry in plain_loop(source, 0, 1, start) if entry[0] == "train"]
    assert found["mid, from a stock checkpoint"] == plain_loop(source, 0, 1, MID)


@pytest.mark.parametrize("kind", ["Trainer", "Seq2SeqTrainer"])
def test_transformers_evaluates_and_predicts_each_row_once(results, source, count, kind):
    tokens = sum(batch["labels_lengths"].sum() for batch in validation(source))
    for found in results("transformers", count):
        metrics, (keys, numbers, labels) = found[f"metrics, {kind}"], found[f"predictions, {kind}"]
        assert metrics["eval_all_rows"] == metrics["eval_all_matches"] == ROWS
        assert metrics["eval_same_rows"] == metrics["eval_same_matches"] == ROWS
        assert metrics["eval_few_rows"] == metrics["eval_few_matches"] == 3
        assert keys == [f"u{number}" for number in range(ROWS)] and numbers == list(range(ROWS))
        # `Seq2SeqTrainer` pads labels with the model's own id, up to the length that it may generate.
        assert labels == tokens or kind == "Seq2SeqTrainer"
        assert found["batch by batch"] == ROWS


@pytest.mark.parametrize("kind", ["Trainer", "Seq2SeqTrainer"])
def test_transformers_resumes_to_the_same_weights(results, count, kind):
    for whole, mid, end in of(results, "transformers", count, f"weights, {kind}"):
        assert whole == mid == end


def test_transformers_evaluates_on_its_training_loader(results, source, count):
    for rank, log in enumerate(of(results, "transformers", count, "on itself")):
        want = plain_loop(source, rank, count, (0, 0))
        assert [one for one in log if one[0] == "train"] == [one for one in want if one[0] == "train"]


@pytest.mark.parametrize("name", ["empty", "empty, in lockstep"])
def test_an_empty_batch_adds_nothing_to_the_update_or_the_loss(results, source, count, name):
    assert count == 1 or list(three_rows(source, rank=1, world_size=2))[-1].empty
    tokens = {batch["row"].item() + 1: batch["labels_lengths"].item() for batch in three_rows(source)}
    weight = 1 - 0.01 * sum(value * number for value, number in tokens.items()) / sum(tokens.values())
    found = of(results, "transformers", count, name)
    for rank in found:
        assert rank["weight"] == pytest.approx(weight, abs=1e-6)
        assert rank["eval_loss"] == pytest.approx(2 * weight, abs=1e-6)
    rows = [len(keys) for _, keys in stretches(rank["log"] for rank in found)]
    assert rows == ([4, 4] if count == 2 and name != "empty" else [3, 3])


def test_accelerate_ends_each_epoch_on_an_update(results, source, count):
    steps = len(training(source, rank=0, world_size=count))
    epoch = [step % 2 == 0 or step == steps for step in range(1, steps + 1)]
    assert of(results, "accelerate", count, "updates") == [epoch * EPOCHS] * count


def test_lightning_finishes_a_first_release_epoch_and_then_runs_whole_ones(results, source, count):
    rest = []
    for rank in range(count):
        loader = training(source, rank=rank, world_size=count)
        loader.set_epoch(MID[0])
        loader.load_state_dict(as_first_release(loader.state_dict(steps=MID[1])))
        rest += ids(loader)
    got = stretches(of(results, "lightning", count, "first release"))
    assert got == [("train", sorted(rest)), ("valid", EVERY_ID), ("train", EVERY_ID), ("valid", EVERY_ID)]


def test_lightning_finds_the_size_of_a_batch(results, source, count):
    for rank, mean in enumerate(of(results, "lightning", count, "logged rows")):
        sizes = [len(batch) for batch in validation(source, rank=rank, world_size=count)]
        assert mean == pytest.approx(sum(size * size for size in sizes) / sum(sizes))


def test_speechbrain_tests_on_every_row(results, count):
    for log in of(results, "speechbrain", count, "test"):
        assert stretches([log]) == [("valid", EVERY_ID)]

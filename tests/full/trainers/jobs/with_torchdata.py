import copy

import torch
from common import FIRST_FOLDER, FOLDER, RANK, SOURCE, WORLD_SIZE, Model, logged, refusal
from torchdata.stateful_dataloader import StatefulDataLoader

from trainer_support import EPOCHS, MID, training, validation

KINDS = {
    "no workers": {},
    "workers": {"num_workers": 2},
    "persistent workers": {"num_workers": 3, "persistent_workers": True},
}


def train(states, options, resume=None, first_epoch=0, sets_epoch=False):
    loader, model = training(SOURCE, framework="torch"), Model()
    batches = StatefulDataLoader(loader, batch_size=None, **options)
    if resume:
        batches.load_state_dict(copy.deepcopy(resume))
    for epoch in range(first_epoch, EPOCHS):
        if sets_epoch:
            loader.set_epoch(epoch)
        model.train()
        for step, batch in enumerate(batches, 1):
            model(**batch)
            states[epoch, step] = copy.deepcopy(batches.state_dict())
        states[epoch, "over"] = copy.deepcopy(batches.state_dict())
        model.eval()
        for batch in validation(SOURCE, framework="torch"):
            model(**batch)


def scenarios():
    results, steps = {}, len(training(SOURCE))
    for kind, options in KINDS.items():
        states = {}
        results[f"whole, {kind}"] = logged(train, states, options)
        results[f"mid, {kind}"] = logged(train, {}, options, states[MID], 1)
        results[f"mid, {kind}, set_epoch"] = logged(train, {}, options, states[MID], 1, sets_epoch=True)
        results[f"end, {kind}"] = logged(train, {}, options, states[1, "over"], 2)
        results[f"last batch, {kind}"] = logged(train, {}, options, states[1, steps], 1)
        results[f"odd step, {kind}"] = logged(train, {}, options, states[1, 1], 1)
        if WORLD_SIZE == 1:
            torch.save(states[1, 5], FOLDER / f"torchdata-{kind}.pt")
    saved = {kind: torch.load(FIRST_FOLDER / f"torchdata-{kind}.pt") for kind in KINDS}
    results["other ranks"] = logged(train, {}, {}, saved["no workers"], 1)
    loader = training(SOURCE, rank=RANK, world_size=3)
    batches = StatefulDataLoader(loader, batch_size=None, **KINDS["workers"])
    batches.load_state_dict(saved["workers"])
    results["refused: other ranks"] = refusal(iter, batches)
    batches = StatefulDataLoader(
        training(SOURCE, batch_size=1, max_duration=None),
        None,
        **KINDS["persistent workers"],
        prefetch_factor=1,
    )
    next(iter(batches))
    results["refused: cut short"] = refusal(list, batches)
    return results

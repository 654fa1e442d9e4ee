import torch
from accelerate import Accelerator, DataLoaderConfiguration
from common import FIRST_FOLDER, FOLDER, SOURCE, Model, logged, refusal
from torch.utils.data import DataLoader, IterableDataset

from trainer_support import EPOCHS, MID, training, validation

updates = []


def train(resume=None, registers=False):
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), 0)
    model, optimizer, loader, valid = accelerator.prepare(
        model, optimizer, training(SOURCE), validation(SOURCE)
    )
    if registers:
        accelerator.register_for_checkpointing(loader)
    name = f"accelerate-{registers}"
    if resume:
        accelerator.load_state(resume)
    updates.clear()
    for epoch in range(loader.epoch, EPOCHS):
        model.train()
        for step, batch in enumerate(loader, 1):
            with accelerator.accumulate(model):
                accelerator.backward(model(**batch))
                optimizer.step()
                optimizer.zero_grad()
            updates.append(accelerator.sync_gradients)
            if not resume and epoch == MID[0]:
                accelerator.save_state(FOLDER / f"{name}-{step}")
        model.eval()
        with torch.no_grad():
            for batch in valid:
                model(**batch)


class Wrapper(IterableDataset):
    def __iter__(self):
        return (batch["row"] for batch in training(SOURCE, framework="torch", rank=0, world_size=2))


def scenarios():
    steps = len(training(SOURCE))
    results = {"whole": logged(train), "updates": list(updates)}
    accelerator = Accelerator(cpu=True)
    each_its_own = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=False))
    wrapped = each_its_own.prepare(DataLoader(Wrapper(), batch_size=1))
    return results | {
        "mid": logged(train, FOLDER / f"accelerate-False-{MID[1]}"),
        "end": logged(train, FOLDER / f"accelerate-False-{steps}"),
        "whole, registered too": logged(train, registers=True),
        "mid, registered too": logged(train, FOLDER / f"accelerate-True-{MID[1]}", registers=True),
        "other ranks": logged(train, FIRST_FOLDER / "accelerate-False-4"),
        "refused: DataLoader": refusal(accelerator.prepare, DataLoader(training(SOURCE), batch_size=None)),
        "refused: inside a dataset": refusal(list, wrapped),
        "refused: skipping": refusal(accelerator.skip_first_batches, training(SOURCE), 2),
    }

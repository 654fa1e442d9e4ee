import lightning
import torch
from common import FIRST_FOLDER, FOLDER, RANK, SOURCE, WORLD_SIZE, Model, logged, refusal
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import TorchElasticEnvironment
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from trainer_support import EPOCHS, MID, as_first_release, training, validation


class Module(lightning.LightningModule):
    def __init__(self, estimates):
        super().__init__()
        self.model, self.estimates = Model(), estimates

    def training_step(self, batch):
        return self.model(**batch)

    def validation_step(self, batch):
        self.model(**batch)
        # Lightning weighs each value by the size that it finds for the batch.
        self.log("rows", float(len(batch)))

    def configure_optimizers(self):
        assert not self.estimates or self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), 0)


class Checkpoint(ModelCheckpoint):
    @property
    def state_key(self):
        return self.filename


def fit(name=None, resume=None, wrap=None, estimates=False, saves=(), **options):
    options = {"max_epochs": EPOCHS, "num_sanity_val_steps": 0, "enable_checkpointing": bool(saves)} | options
    options |= {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    if WORLD_SIZE > 1:
        options |= {"strategy": "ddp", "plugins": [TorchElasticEnvironment()]}
    keep = {"dirpath": FOLDER / f"lightning-{name}", "save_top_k": -1}
    callbacks = [Checkpoint(**keep, **when) for when in saves]
    trainer = lightning.Trainer(accelerator="cpu", devices=WORLD_SIZE, callbacks=callbacks, **options)
    train = wrap(training(SOURCE), batch_size=None) if wrap else training(SOURCE)
    trainer.fit(Module(estimates), train, validation(SOURCE), ckpt_path=resume)
    return trainer


def scenarios():
    steps = len(training(SOURCE))
    saves = [
        {"filename": "{epoch}"},
        {"filename": "{step}", "every_n_train_steps": 1},
        {"filename": "valid-{epoch}", "save_on_train_epoch_end": False},
    ]
    mid_step = MID[0] * steps + MID[1]
    mid, end = f"step={mid_step}.ckpt", "epoch=1.ckpt"
    own, plain, stateful = (FOLDER / f"lightning-{name}" for name in ("own", "plain", "stateful"))
    by_steps = {"max_steps": EPOCHS * steps, "max_epochs": -1}
    results = {
        "whole": logged(fit, "own", saves=saves),
        "mid": logged(fit, resume=own / mid),
        "end": logged(fit, resume=own / end),
        "end, at the last batch": logged(fit, resume=own / f"step={2 * steps}.ckpt"),
        "end, after validation": logged(fit, resume=own / "valid-epoch=1.ckpt"),
        "end, by steps": logged(fit, resume=own / end, **by_steps),
        "mid, with estimated steps": logged(fit, resume=own / mid, estimates=True),
        "whole, in a DataLoader": logged(fit, "plain", wrap=DataLoader, saves=saves[:2]),
        "end, in a DataLoader": logged(fit, resume=plain / end, wrap=DataLoader),
        "refused: DataLoader": refusal(fit, resume=plain / mid, wrap=DataLoader),
        "refused: no state": refusal(fit, resume=plain / mid),
        "whole, stateful": logged(fit, "stateful", wrap=StatefulDataLoader, saves=saves[:2]),
        "mid, stateful": logged(fit, resume=stateful / mid, wrap=StatefulDataLoader),
        "end, stateful": logged(fit, resume=stateful / end, wrap=StatefulDataLoader),
    }
    fit("stopped", saves=[{"filename": "{epoch}"}], max_steps=mid_step)
    stopped = FOLDER / "lightning-stopped/epoch=1.ckpt"
    results["mid, stopped by max_steps"] = logged(fit, resume=stopped, **by_steps)
    results["logged rows"] = fit(max_epochs=1, num_sanity_val_steps=2).callback_metrics["rows"].item()
    checkpoint = torch.load(own / mid)
    (state,) = checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"]
    as_first_release(state)
    torch.save(checkpoint, old := FOLDER / f"lightning-old-{RANK}.ckpt")
    results["first release"] = logged(fit, resume=old)
    alone = len(training(SOURCE, world_size=1))
    results["other ranks"] = logged(fit, resume=FIRST_FOLDER / f"lightning-own/step={alone + 5}.ckpt")
    return results

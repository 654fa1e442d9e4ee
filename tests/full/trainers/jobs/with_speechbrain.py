from functools import partial

import speechbrain
import torch
from common import FIRST_FOLDER, FOLDER, SOURCE, WORLD_SIZE, Model, logged, refusal
from speechbrain.utils.checkpoints import Checkpointer
from speechbrain.utils.epoch_loop import EpochCounter
from torch.utils.data import DataLoader

import voxmill.speechbrain
from trainer_support import EPOCHS, training, validation


def make(base, counter, resume, saves):
    """A `Brain` that resumes from the checkpoint `resume`, and with `saves` keeps all of epoch 1's."""

    class Recipe(base):
        def compute_forward(self, batch, stage):
            return self.modules.model(**batch.to(self.device))

        def compute_objectives(self, loss, batch, stage):
            return loss

        def on_fit_start(self):
            super().on_fit_start()
            if resume:
                found = Checkpointer(resume.parent).list_checkpoints()
                self.checkpointer.load_checkpoint(next(one for one in found if one.path == resume))

        def on_fit_batch_end(self, *_):
            if saves and counter.current == 2:
                self.checkpointer.save_checkpoint(end_of_epoch=False, name=str(self.step))

        def on_stage_end(self, stage, loss, epoch):
            if saves and stage == speechbrain.Stage.VALID and epoch == 2:
                self.checkpointer.save_checkpoint(name="end")

    options = {"device": "cpu", "noprogressbar": True, "distributed_backend": "gloo"}
    checkpointer = Checkpointer(FOLDER / f"speechbrain-{saves}", {"counter": counter})
    brain = Recipe({"model": Model()}, partial(torch.optim.SGD, lr=0), {}, options, checkpointer)
    assert brain.distributed_launch == (WORLD_SIZE > 1)
    return brain


def fit(resume=None, saves=None, base=voxmill.speechbrain.Brain, wrap=lambda loader: loader, **options):
    counter = EpochCounter(EPOCHS)
    brain = make(base, counter, resume, saves)
    brain.fit(counter, wrap(training(SOURCE)), wrap(validation(SOURCE)), **options)


def scenarios():
    own, steps = FOLDER / "speechbrain-own", len(training(SOURCE))
    stock = partial(fit, base=speechbrain.Brain)
    plain = partial(DataLoader, batch_size=None)
    return {
        "whole": logged(fit, saves="own"),
        "mid": logged(fit, own / "CKPT+2"),
        "end": logged(fit, own / "CKPT+end"),
        "last batch": logged(fit, own / f"CKPT+{steps}"),
        "other ranks": logged(fit, FIRST_FOLDER / "speechbrain-own/CKPT+5"),
        "test": logged(
            make(voxmill.speechbrain.Brain, EpochCounter(1), None, None).evaluate, validation(SOURCE)
        ),
        "refused: collation": refusal(stock),
        "refused: mid": refusal(stock, own / "CKPT+2", wrap=plain),
        "refused: end": refusal(stock, own / "CKPT+end", wrap=plain),
        "refused: keywords": refusal(fit, train_loader_kwargs={"batch_size": 8}),
        "refused: a share": refusal(
            make(speechbrain.Brain, EpochCounter(1), None, None).evaluate,
            plain(validation(SOURCE, rank=0, world_size=2)),
        ),
    }

import math

import numpy as np
import torch
import transformers
from common import FIRST_FOLDER, FOLDER, SOURCE, WORLD_SIZE, logged, note, refusal
from torch.utils.data import DataLoader

import voxmill.hf
from trainer_support import EPOCHS, MID, three_rows, training, validation

ACCUMULATION = 2


class Scorer(torch.nn.Module):
    """Its loss is a mean over all ranks' tokens, as a language model's is. It predicts its rows' numbers."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.register_buffer("shared", torch.zeros(1))

    def forward(self, row, labels, **kwargs):
        note("train" if self.training else "valid", row)
        assert len(row) and set(kwargs) <= {"num_items_in_batch"}
        tokens = (labels != -100).sum(1)
        count = kwargs.get("num_items_in_batch", tokens.sum())
        return {"loss": (self.weight * (row + 1) * tokens).sum() / count, "logits": row}


class Transcriber(transformers.Speech2TextForConditionalGeneration):
    """Each transcript that it generates starts with the number of its row."""

    def forward(self, input_features=None, labels=None, row=None, **kwargs):
        if row is not None:
            note("train" if self.training else "valid", row)
        kwargs.pop("num_items_in_batch", None)
        return super().forward(input_features, labels=labels, **kwargs)

    def generate(self, input_features, row, labels=None, **kwargs):
        tokens = super().generate(input_features, **kwargs)
        return torch.cat([row[:, None], tokens], 1)


def transcriber():
    sizes = {"vocab_size": 12, "d_model": 8, "conv_channels": 8, "input_feat_per_channel": 8}
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_layers": 1, f"{part}_attention_heads": 1, f"{part}_ffn_dim": 8}
    return Transcriber(transformers.Speech2TextConfig(**sizes, max_source_positions=64))


def make(name, kind=voxmill.hf.Trainer, train=training, valid=validation, metrics=None, **options):
    generates = issubclass(kind, transformers.Seq2SeqTrainer)
    settings = {
        "num_train_epochs": EPOCHS,
        "gradient_accumulation_steps": ACCUMULATION,
        "eval_strategy": "epoch" if valid else "no",
        "save_strategy": "no",
        "optim": "sgd",
        "learning_rate": 0.01,
        "max_grad_norm": 0,
    }
    settings |= {"use_cpu": True, "report_to": "none", "disable_tqdm": True, "logging_strategy": "no"}
    if generates:
        settings |= {"predict_with_generate": True, "generation_max_length": 3}
    arguments = transformers.Seq2SeqTrainingArguments(str(FOLDER / name), **settings | options)
    datasets = {"train_dataset": train(SOURCE), "eval_dataset": valid and valid(SOURCE)}
    return kind(transcriber() if generates else Scorer(), arguments, compute_metrics=metrics, **datasets)


def matching(prediction):
    """How many rows came to `compute_metrics`, and how many with their own id."""
    numbers = prediction.predictions.reshape(len(prediction.label_ids), -1)[:, 0].tolist()
    matches = sum(key == f"u{number}" for key, number in zip(prediction.ids, numbers, strict=True))
    return {"rows": len(set(numbers)), "matches": matches}


def updates_per_epoch(**options):
    return math.ceil(len(training(SOURCE, **options)) / ACCUMULATION)


def runs(kind):
    """The three runs, their final weights, and the metrics and predictions of the first."""
    name, per_epoch = kind.__name__, updates_per_epoch()
    results, weights = {}, []
    mid, end = MID[0] * per_epoch + MID[1] // ACCUMULATION, 2 * per_epoch
    for run, step in {"whole": None, "mid": mid, "end": end}.items():
        trainer = make(
            name, kind, metrics=matching, **{} if step else {"save_strategy": "steps", "save_steps": 1}
        )
        results[f"{run}, {name}"] = logged(trainer.train, step and str(FOLDER / name / f"checkpoint-{step}"))
        weights.append(sum(one.double().sum().item() for one in trainer.model.parameters()))
    results[f"weights, {name}"] = weights
    results[f"metrics, {name}"] = trainer.evaluate({"all": validation(SOURCE), "few": three_rows(SOURCE)})
    # The processes of a tensor-parallel group also have the same rows.
    results[f"metrics, {name}"] |= trainer.evaluate({"same": validation(SOURCE, world_size=1)})
    output = trainer.predict(validation(SOURCE))
    first = np.reshape(output.predictions, (len(output.ids), -1))[:, 0]
    results[f"predictions, {name}"] = [output.ids, first.tolist(), (output.label_ids != -100).sum().item()]
    return results


class Lockstep(voxmill.hf.Trainer):
    def needs_every_rank(self):
        return True


def with_empty_batches(kind):
    """One update over three rows, with two ranks' last step half empty."""
    trainer = make("empty", kind, three_rows, three_rows, num_train_epochs=1, gradient_accumulation_steps=3)
    log = logged(trainer.train)
    loss = next(entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry)
    return {"log": log, "weight": trainer.model.weight.item(), "eval_loss": loss}


def batch_by_batch():
    seen = []

    def count(prediction, compute_result):
        seen.extend(prediction.predictions.tolist())
        return {"rows": len(seen)} if compute_result else None

    return make("batches", metrics=count, batch_eval_metrics=True).evaluate()["eval_rows"]


class Plain(transformers.Trainer):
    def get_train_dataloader(self):
        return DataLoader(self.train_dataset, batch_size=None, collate_fn=arguments_of)


def arguments_of(batch):
    return {name: torch.as_tensor(batch[name]) for name in ("row", "labels")}


def stock():
    """transformers' own `Trainer` in the one way that is right, and then ours from its checkpoint."""
    options = {"per_device_train_batch_size": 1, "remove_unused_columns": False, "valid": None}
    trainer = make("stock", transformers.Trainer, save_strategy="steps", save_steps=1, **options)
    trainer.data_collator = lambda batches: arguments_of(batches[0])
    checkpoint = str(FOLDER / f"stock/checkpoint-{MID[0] * updates_per_epoch() + MID[1] // ACCUMULATION}")
    return {
        "stock": logged(trainer.train),
        "stock, resumed": logged(trainer.train, checkpoint),
        "mid, from a stock checkpoint": logged(make("ours", save_strategy="epoch").train, checkpoint),
    }


def scenarios():
    results = runs(voxmill.hf.Trainer) | runs(voxmill.hf.Seq2SeqTrainer)
    per_epoch = updates_per_epoch()
    mid = str(FOLDER / f"Trainer/checkpoint-{per_epoch + 1}")
    first = str(FIRST_FOLDER / f"Trainer/checkpoint-{updates_per_epoch(world_size=1) + 2}")
    by_steps = make("steps", max_steps=EPOCHS * per_epoch, restore_callback_states_from_checkpoint=True)
    on_itself = make("itself", eval_strategy="steps", eval_steps=1)
    on_itself.eval_dataset = on_itself.train_dataset
    results |= {
        "mid, by steps": logged(by_steps.train, mid),
        "other ranks": logged(make("other").train, first),
        "on itself": logged(on_itself.train),
        "empty": with_empty_batches(voxmill.hf.Trainer),
        "empty, in lockstep": with_empty_batches(Lockstep),
        "batch by batch": batch_by_batch(),
        "refused: stock": refusal(lambda: make("refused", transformers.Trainer).train()),
        "refused: DataLoader": refusal(lambda: make("refused", Plain, valid=None).train(mid)),
        "refused: world size": refusal(
            make("refused", train=lambda source: training(source, rank=0, world_size=3)).train
        ),
        "refused: other options": refusal(make("refused", train=validation).train, mid),
    }
    return results | (stock() if WORLD_SIZE == 1 else {})

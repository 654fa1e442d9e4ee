"""The two trainers. Given anything but a loader, they behave as transformers' own do."""

from __future__ import annotations

import copy
import math
from typing import Any

import torch
import transformers
from transformers.trainer import is_fsdp_managed_module
from transformers.trainer_utils import EvalLoopOutput, PredictionOutput, get_last_checkpoint

from ..errors import OptionError
from ..loader.epochs import Epochs
from ..loader.trainers.accelerate import check_groups
from . import checkpoints
from .batches import Batches, Inputs, NoRows, zero_loss
from .evaluation import Evaluation

if not all(
    hasattr(transformers.Trainer, name) for name in ("get_resumed_dataloader", "_init_training_state")
):
    raise ImportError(
        f"voxmill.hf cannot resume the Trainer of transformers {transformers.__version__}; install 5.27"
    )


class Predictions(PredictionOutput):  # type: ignore[misc]
    """transformers' `PredictionOutput`, with the id of each row."""

    ids: list[Any]


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer`, taking loaders as `train_dataset` and `eval_dataset`, and in `predict`."""

    #: Tells a loader that it need not refuse this trainer.
    _takes_loaders = True
    _saved: checkpoints.Saved | None = None
    _training: Batches
    _evaluated_ids: list[Any]

    def model_inputs(self, batch: Any) -> Inputs:
        """The model's arguments for a batch of tensors, which may be empty. Override it to change them."""
        if not self.args.remove_unused_columns:
            return dict(batch.items())
        self._set_signature_columns_if_needed()
        inputs = {name: array for name, array in batch.items() if name in self._signature_columns}
        if not inputs:
            raise OptionError(
                f"the model takes none of the batch's arrays ({', '.join(dict(batch.items()))}); name the "
                f"loader's streams after its arguments ({', '.join(self._signature_columns)})"
            )
        return inputs

    def needs_every_rank(self) -> bool:
        """Whether ranks wait for one another inside the model, so that one with no rows must run it too."""
        is_sharded = self.is_fsdp_enabled or self.is_fsdp_xla_enabled or self.is_deepspeed_enabled
        is_sharded = is_sharded or is_fsdp_managed_module(self.model)
        return is_sharded or any(isinstance(one, torch.nn.SyncBatchNorm) for one in self.model.modules())

    def _batches(self, loader: Epochs[Any], is_for_training: bool) -> Batches:
        group_size = self.get_tp_size() * self.get_cp_size()
        # For evaluation, each process may also read every row.
        if is_for_training or loader.world_size > 1:
            check_groups(loader, self.args.world_size, group_size)
        if not is_for_training and loader is self.train_dataset:
            loader = copy.copy(loader)  # Evaluation must not move the position of training.
        return Batches(loader, self.model_inputs)

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        checkpoint = resume_from_checkpoint
        if checkpoint is True:
            checkpoint = get_last_checkpoint(self.args.output_dir)
        self._saved = checkpoints.read(checkpoint) if checkpoint and not self.args.ignore_data_skip else None
        return super().train(resume_from_checkpoint, *args, **kwargs)

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Epochs):
            return super().get_train_dataloader()
        if not any(isinstance(one, checkpoints.VoxmillLoader) for one in self.callback_handler.callbacks):
            self.add_callback(checkpoints.VoxmillLoader)
        return self._batches(self.train_dataset, is_for_training=True)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        *values, max_steps = super().set_initial_training_values(args, dataloader)
        if not isinstance(dataloader, Batches):
            self._saved = None
            return (*values, max_steps)
        self._training, loader = dataloader, dataloader.loader
        if self._saved:
            try:
                loader.load_state_dict(self._saved.loader)
            except OptionError as error:
                raise OptionError(f"{error}; in a Trainer, ignore_data_skip=True does the latter") from None
            # On another number of ranks, the steps so far say nothing of how many are left.
            per_epoch = values[1]
            in_this_epoch = math.ceil(loader.steps_to_run / args.gradient_accumulation_steps)
            after_this_epoch = self._saved.global_step + in_this_epoch
            if args.max_steps > 0:
                values[0] = loader.epoch + 1 + math.ceil((max_steps - after_this_epoch) / per_epoch)
            else:
                max_steps += after_this_epoch - (loader.epoch + 1) * per_epoch
        return (*values, max_steps)

    def _init_training_state(self, *args: Any, **kwargs: Any) -> Any:
        """The epochs, and the batches of the current one, that are behind."""
        counted = super()._init_training_state(*args, **kwargs)
        if not self._saved:
            return counted
        loader = self._training.loader
        taken = len(loader) - loader.steps_to_run
        return loader.epoch, taken - taken % self.args.gradient_accumulation_steps

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, Batches):
            return super().get_resumed_dataloader(dataloader, num_batches)
        if not self._saved:  # A checkpoint of transformers' own `Trainer` has only the count of steps.
            loader = dataloader.loader
            per_epoch = math.ceil(len(loader) / self.args.gradient_accumulation_steps)
            loader.set_epoch(self.state.global_step // per_epoch)
            loader.load_state_dict(loader.state_dict(steps=num_batches))
        return dataloader

    def training_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(inputs, NoRows):
            return super().training_step(model, inputs, *args, **kwargs)
        model.train()
        if callable(getattr(self.optimizer, "train", None)):
            self.optimizer.train()
        if self.needs_every_rank():
            with self.compute_loss_context_manager():
                loss = self.compute_loss(model, self._prepare_inputs(self._training.stand_in())).mean() * 0
        else:
            loss = zero_loss(model)
        self.accelerator.backward(loss)
        return torch.zeros((), device=self.args.device)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        given = self.eval_dataset if eval_dataset is None else eval_dataset
        given = self.eval_dataset[given] if isinstance(given, str) else given
        if isinstance(given, Epochs):
            return self._batches(given, is_for_training=False)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Epochs):
            return self._batches(test_dataset, is_for_training=False)
        return super().get_test_dataloader(test_dataset)

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        options = (description, prediction_loss_only, ignore_keys, metric_key_prefix)
        if not isinstance(dataloader, Batches):
            return super().evaluation_loop(dataloader, *options)
        # With no batches, transformers' loop only readies the model: its device, precision and mode.
        metrics = super().evaluation_loop([], *options).metrics
        self.callback_handler.eval_dataloader = dataloader
        args = self.args
        loss_only = args.prediction_loss_only if prediction_loss_only is None else prediction_loss_only
        evaluation = Evaluation(self, self._wrap_model(self.model, training=False), loss_only, ignore_keys)
        dataloader.set_epoch(0)  # Every evaluation then has the same batches, before and after a resume.
        # Averaging would make each rank wait for the others' counts of tokens, and some have no batch.
        averages, args.average_tokens_across_devices = args.average_tokens_across_devices, False
        try:
            rows, found = evaluation.run(dataloader, must_keep_outputs=description == "Prediction")
        finally:
            args.average_tokens_across_devices = averages
        self._evaluated_ids, prefix = rows.ids, f"{metric_key_prefix}_"
        metrics |= {prefix + name.removeprefix(prefix): value for name, value in found.items()}
        return EvalLoopOutput(rows.predictions, rows.label_ids, metrics, len(rows.ids))

    def predict(self, test_dataset: Any, *args: Any, **kwargs: Any) -> Any:
        """As transformers' `predict`. For a loader the result also has `ids`, in the order of its rows."""
        output = super().predict(test_dataset, *args, **kwargs)
        if isinstance(test_dataset, Epochs):
            output = Predictions(*output)
            output.ids = self._evaluated_ids
        return output


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):  # type: ignore[misc]
    """`transformers.Seq2SeqTrainer`, taking loaders as `Trainer` does."""

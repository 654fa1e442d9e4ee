"""Evaluation over ranks whose batches differ in size.

transformers gathers tensors of one shape from all ranks, and counts every batch as full. Here each
rank sends the rows that it has, which may be none, so every row counts once.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from accelerate.utils import gather_object, send_to_device
from transformers import EvalPrediction
from transformers.trainer_pt_utils import EvalLoopContainer, nested_concat
from transformers.trainer_utils import denumpify_detensorize

from .batches import Batches, Inputs


class Rows(NamedTuple):
    """What the model gave for some rows. Any part but `ids` may be `None`."""

    ids: list[Any]
    losses: Any
    predictions: Any
    label_ids: Any
    inputs: Any


def _joined(parts: list[Rows]) -> Rows:
    ids, *columns = zip(*parts, strict=True)
    tensors = (None if column[0] is None else functools.reduce(nested_concat, column) for column in columns)
    return Rows([key for part in ids for key in part], *tensors)


class Evaluation:
    """One pass over a loader."""

    def __init__(self, trainer: Any, model: Any, loss_only: bool, ignore_keys: list[str] | None) -> None:
        self._trainer, self._args = trainer, trainer.args
        self._model, self._loss_only, self._ignore_keys = model, loss_only, ignore_keys

    def _predict(self, inputs: Inputs) -> Any:
        step = self._trainer.prediction_step
        return step(self._model, inputs, self._loss_only, ignore_keys=self._ignore_keys)

    def _rows(self, ids: list[Any], inputs: Inputs) -> Rows:
        trainer, main_input = self._trainer, None
        if "inputs" in self._args.include_for_metrics:
            main_input = inputs[getattr(trainer.model, "main_input_name", "input_ids")]
        loss, logits, labels = self._predict(inputs)
        if logits is not None and trainer.preprocess_logits_for_metrics is not None:
            logits = trainer.preprocess_logits_for_metrics(logits, labels)
        losses = None if loss is None else loss.repeat(len(ids))
        return Rows(ids, *send_to_device((losses, logits, labels, main_input), "cpu"))

    def _steps(self, batches: Batches) -> Iterator[Rows]:
        """The rows of all ranks, step by step and in the order of the ranks."""
        trainer, rank = self._trainer, batches.loader.rank
        for ids, inputs in batches.with_ids():
            if not ids and trainer.needs_every_rank():
                self._predict(batches.stand_in())
            # The processes of a tensor-parallel group have one rank, and the same rows.
            by_rank = dict(gather_object([(rank, self._rows(ids, inputs))] if ids else []))
            trainer.control = trainer.callback_handler.on_prediction_step(
                self._args, trainer.state, trainer.control
            )
            if by_rank:
                yield _joined([by_rank[number] for number in sorted(by_rank)])

    def _metrics(self, rows: Rows, **options: Any) -> dict[str, Any]:
        compute, wanted = self._trainer.compute_metrics, self._args.include_for_metrics
        if compute is None or rows.predictions is None or rows.label_ids is None:
            return {}
        losses = rows.losses if "loss" in wanted else None
        prediction = EvalPrediction(rows.predictions, rows.label_ids, inputs=rows.inputs, losses=losses)
        prediction.ids = rows.ids
        metrics: dict[str, Any] = denumpify_detensorize(compute(prediction, **options)) or {}
        return metrics

    def _batch_metrics(self, rows: Rows, is_last: bool) -> dict[str, Any]:
        return self._metrics(send_to_device(rows, self._args.device), compute_result=is_last)

    def run(self, batches: Batches, must_keep_outputs: bool) -> tuple[Rows, dict[str, Any]]:
        """All rows, as NumPy arrays, and their metrics."""
        args, ids, latest = self._args, [], None
        columns = [EvalLoopContainer(args.eval_do_concat_batches) for _ in Rows._fields[1:]]
        kept = columns if must_keep_outputs or not args.batch_eval_metrics else columns[:1]
        for rows in self._steps(batches):
            ids += rows.ids
            for column, values in zip(kept, rows[1:], strict=False):
                if values is not None:
                    column.add(values)
            if args.batch_eval_metrics:
                if latest is not None:
                    self._batch_metrics(latest, is_last=False)
                latest = rows
        whole = Rows(ids, *(column.get_arrays() for column in columns))
        metrics = self._metrics(whole) if latest is None else self._batch_metrics(latest, is_last=True)
        if whole.losses is not None:
            losses = np.hstack(whole.losses) if isinstance(whole.losses, list) else whole.losses
            finite = losses[np.isfinite(losses)]
            metrics["loss"] = (
                (finite if args.logging_nan_inf_filter and finite.size else losses).mean().item()
            )
        return whole, metrics

"""SpeechBrain's `Brain`, taking voxmill's loaders. Importing this module imports SpeechBrain."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import speechbrain
from speechbrain.utils import checkpoints

from .errors import OptionError
from .loader.epochs import Epochs

__all__ = ["Brain"]


class _Training:
    """A loader as an object that a `Checkpointer` saves."""

    def __init__(self, loader: Epochs[Any]) -> None:
        self._loader, self._resumes_after_last_batch = loader, False

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        is_over, self._resumes_after_last_batch = self._resumes_after_last_batch, False
        return iter(() if is_over else self._loader)

    @checkpoints.mark_as_saver  # type: ignore[untyped-decorator]
    def save(self, path: Path) -> None:
        Path(path).write_text(json.dumps(self._loader.state_dict()))

    @checkpoints.mark_as_loader  # type: ignore[untyped-decorator]
    def load(self, path: Path, end_of_epoch: bool) -> None:
        state = json.loads(Path(path).read_text())
        self._loader.load_state_dict(state)
        is_mid_epoch = state["batches"] or state["items"]
        # `Brain` enters an epoch again unless the checkpoint is from its end, whatever was left of it.
        self._resumes_after_last_batch = not end_of_epoch and not is_mid_epoch
        if end_of_epoch and is_mid_epoch:
            self._loader.set_epoch(state["epoch"] + 1)


checkpoints.register_checkpoint_hooks(_Training)


class _Evaluation:
    """All of a loader's rows on every rank, since `Brain` gathers no results."""

    def __init__(self, loader: Epochs[Any]) -> None:
        self._loader = loader

    @contextmanager
    def _alone(self) -> Iterator[Epochs[Any]]:
        given, self._loader._given = self._loader._given, {"rank": 0, "world_size": 1}
        try:
            yield self._loader
        finally:
            self._loader._given = given

    def __len__(self) -> int:
        with self._alone() as loader:
            return len(loader)

    def __iter__(self) -> Iterator[Any]:
        with self._alone() as loader:
            return iter(loader)


class Brain(speechbrain.Brain):  # type: ignore[misc]
    """`speechbrain.Brain`, whose `fit` and `evaluate` also take loaders."""

    def make_dataloader(
        self, dataset: Any, stage: Any, ckpt_prefix: str | None = "dataloader-", **loader_kwargs: Any
    ) -> Any:
        if not isinstance(dataset, Epochs):
            return super().make_dataloader(dataset, stage, ckpt_prefix, **loader_kwargs)
        if loader_kwargs:
            raise OptionError(
                f"a voxmill loader makes its own batches, so {', '.join(loader_kwargs)} would do nothing; "
                "pass no loader_kwargs, and give the loader its own options"
            )
        if stage != speechbrain.Stage.TRAIN:
            return _Evaluation(dataset)
        training = _Training(dataset)
        if self.checkpointer is not None and ckpt_prefix is not None:
            # A checkpoint that lacks an object with "dataloader" in its name would load all the same.
            self.checkpointer.add_recoverable("voxmill-loader", training)
        return training

"""Keeps the loader's state in a checkpoint's `trainer_state.json`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from transformers import TrainerCallback
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_callback import ExportableState

from .batches import Batches


class VoxmillLoader(TrainerCallback, ExportableState):  # type: ignore[misc]
    """The trainer saves what `state` returns under the name of this class."""

    _batches: Batches | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        batches = objects["train_dataloader"]
        self._batches = batches if isinstance(batches, Batches) else None
        # The trainer expects the entry, which a checkpoint of transformers' own `Trainer` lacks.
        state.stateful_callbacks[type(self).__name__] = self.state()

    def state(self) -> dict[str, Any]:
        return {} if self._batches is None else {"loader": self._batches.loader.state_dict()}


class Saved(NamedTuple):
    loader: dict[str, Any]
    global_step: int


def read(checkpoint: str | Path) -> Saved | None:
    """What a checkpoint says of the loader, if anything."""
    path = Path(checkpoint, TRAINER_STATE_NAME)
    state = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    loader = state.get("stateful_callbacks", {}).get(VoxmillLoader.__name__, {}).get("loader")
    return Saved(loader, state["global_step"]) if loader else None

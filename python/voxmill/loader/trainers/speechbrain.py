"""SpeechBrain's own `Brain`, which puts every dataset in a `DataLoader` and saves no iterable's state."""

from __future__ import annotations

from types import FrameType
from typing import TYPE_CHECKING, Any

from ...errors import OptionError

if TYPE_CHECKING:
    from ..epochs import Epochs


def _refusal(fault: str) -> OptionError:
    return OptionError(
        f"SpeechBrain's Brain would {fault}; derive your class from voxmill.speechbrain.Brain, and give it "
        "the loader itself"
    )


def check_dataloader(loader: Epochs[Any], dataloader: Any, caller: FrameType) -> None:
    """Called as a stage of `Brain` takes the length of a `DataLoader` of a loader."""
    stage, brain = caller.f_code.co_name, caller.f_locals.get("self")
    if stage not in ("_fit_train", "_fit_valid", "evaluate") or brain is None:
        return
    if dataloader.batch_size is not None:
        raise _refusal("collate the voxmill loader's batches as if they were rows")
    if stage != "_fit_train":
        if loader.world_size > 1:
            raise _refusal("evaluate only one rank's share of the voxmill loader")
    elif not loader._trainer.has_loaded_state and (brain.step or (brain.optimizer_step and not loader.epoch)):
        raise _refusal("resume without the voxmill loader's state")

"""Keeps the guarantees inside trainers that offer a dataset no hook.

A trainer may shard a loader again or resume without its state, and tell it nothing. All that the
loader sees is `isinstance`, `len`, `iter` and `set_epoch`. On those calls, and never for a batch, it
looks at the stack for who is calling, and then puts things right or raises an error that names the
way out. No trainer is imported here.
"""

from __future__ import annotations

import dataclasses
import sys
from types import FrameType
from typing import TYPE_CHECKING, Any

from . import accelerate, lightning, speechbrain, transformers
from .stack import find, outwards, package

if TYPE_CHECKING:
    from ..epochs import Epochs

#: Packages that only pass a trainer's call of `len` on to the loader.
_GO_BETWEENS = ("torch", "torchdata", "accelerate", "tqdm")
_LIGHTNING = ("lightning", "pytorch_lightning", "lightning_fabric")


@dataclasses.dataclass
class Notes:
    """What a loader remembers about the trainer that runs it."""

    has_loaded_state: bool = False
    prepared: accelerate.Prepared | None = None
    #: How far Lightning's count of epochs is ahead of the loader's.
    epochs_ahead: int = 0


def on_isinstance(loader: Epochs[Any], frame: FrameType) -> None:
    caller = next(one for one in outwards(frame) if package(one) != "abc" or not one.f_back)
    if package(caller) == "accelerate":
        if caller.f_code.co_name == "prepare":
            accelerate.prepare(loader, caller.f_locals["self"])
        elif caller.f_code.co_name == "prepare_data_loader":
            if find(caller, "transformers.trainer"):
                transformers.check_preparation(caller.f_locals["dataloader"])
            else:
                raise accelerate.refusal()


def on_iteration(loader: Epochs[Any]) -> None:
    # This also finds a loader inside a dataset of the user's, which `on_isinstance` cannot.
    if "accelerate" in sys.modules and find(sys._getframe(), "accelerate.data_loader", "__iter__"):
        accelerate.check_iteration(loader)


def on_len(loader: Epochs[Any], frame: FrameType) -> None:
    """Trainers ask for the length before they train, and in the main process even if there are workers."""
    dataloader = None
    for caller in outwards(frame):
        if package(caller) not in _GO_BETWEENS:
            break
        if caller.f_code.co_name == "__len__" and package(caller) != "tqdm":
            dataloader = caller.f_locals["self"]
    if package(caller) == "transformers":
        transformers.check(loader, dataloader, caller)
    elif package(caller) in _LIGHTNING and dataloader is not None:
        if setup := find(caller, "loops.fit_loop", "setup_data"):
            lightning.check_dataloader(loader, dataloader, setup.f_locals["self"])
    elif package(caller) == "speechbrain" and dataloader is not None:
        speechbrain.check_dataloader(loader, dataloader, caller)


def on_set_epoch(loader: Epochs[Any], epoch: int, frame: FrameType) -> int:
    """The epoch that the loader is to move to."""
    caller = frame.f_back
    if package(frame) in _LIGHTNING and caller and caller.f_code.co_name == "on_advance_start":
        return lightning.begin_epoch(loader, epoch, caller.f_locals["self"])
    return epoch

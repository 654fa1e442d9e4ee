"""transformers' own `Trainer`, which is right only on one process, and only with a collator for batches."""

from __future__ import annotations

from types import FrameType
from typing import TYPE_CHECKING, Any

from ...errors import OptionError
from .accelerate import process_count
from .stack import find

if TYPE_CHECKING:
    from ..epochs import Epochs


def _refusal(fault: str) -> OptionError:
    return OptionError(
        f"transformers' Trainer would {fault}; use voxmill.hf.Trainer or voxmill.hf.Seq2SeqTrainer, with "
        "the loader itself as train_dataset or eval_dataset"
    )


def check_preparation(dataloader: Any) -> None:
    """Called as the trainer has Accelerate prepare a `DataLoader` of a loader."""
    if process_count() > 1:
        raise _refusal("shard the voxmill loader a second time")
    if dataloader.batch_size not in (None, 1):
        raise _refusal("collate the voxmill loader's batches as if they were rows")


def check(loader: Epochs[Any], dataloader: Any, caller: FrameType) -> None:
    """Called as the trainer takes the length of a loader, or of a `DataLoader` of one."""
    method = find(caller, "transformers.trainer")
    if not method or (dataloader is None and hasattr(method.f_locals.get("self"), "_takes_loaders")):
        return
    if loader.world_size > 1:
        raise _refusal("lose rows of a voxmill loader on several ranks")
    loop = find(method, "transformers.trainer", "_inner_training_loop")
    is_resuming = loop and loop.f_locals["resume_from_checkpoint"]
    is_for_training = method.f_code.co_name == "set_initial_training_values"
    if is_resuming and is_for_training and dataloader is not None and not hasattr(dataloader, "set_epoch"):
        raise _refusal("resume this DataLoader on the wrong batches")

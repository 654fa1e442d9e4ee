"""Lightning, which counts an epoch's batches itself, and does not always load the state that it saved."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...errors import OptionError

if TYPE_CHECKING:
    from ..epochs import Epochs


def begin_epoch(loader: Epochs[Any], epoch: int, fit_loop: Any) -> int:
    """The loader's epoch for Lightning's `epoch`. On a resume it first makes the two agree."""
    notes = loader._trainer
    if fit_loop.restarting:
        # Lightning has left this out if `estimated_stepping_batches` set the data up early.
        fit_loop._load_combined_loader_states()
        if len(fit_loop._combined_loader.flattened) == 1:
            _resume(loader, epoch, fit_loop)
    elif not epoch:
        notes.epochs_ahead = 0
    return epoch - notes.epochs_ahead


def _resume(loader: Epochs[Any], epoch: int, fit_loop: Any) -> None:
    notes, progress = loader._trainer, fit_loop.epoch_loop.batch_progress
    if progress.is_last_batch:
        is_counted = not fit_loop.restarted_mid_epoch or fit_loop.epoch_loop.restarted_on_train_batch_end
        if is_counted and notes.has_loaded_state:
            state = loader.state_dict()
            notes.epochs_ahead = epoch - state["epoch"] - bool(state["batches"] or state["items"])
        if not fit_loop.restarted_mid_epoch:
            # With `max_steps`, Lightning would carry the finished epoch's count into the new one.
            progress.reset_on_run()
    elif progress.current.ready:
        if not notes.has_loaded_state:
            raise OptionError(
                "the checkpoint is from the middle of an epoch, but holds no state of the voxmill loader; "
                "resume from the end of an epoch, or call load_state_dict on the loader first"
            )
        # Stopping at `max_steps` counts the epoch as done, though the resumed run finishes it.
        notes.epochs_ahead = epoch - loader.epoch
        # On another number of ranks, the same rows took another number of steps.
        taken = _steps_per_epoch(loader, fit_loop) - loader.steps_to_run
        progress.current.increment_by(taken - progress.current.ready)


def _steps_per_epoch(loader: Epochs[Any], fit_loop: Any) -> int:
    """The steps of every later epoch, which Lightning is then made to count up to.

    An epoch that an earlier release began may have another length, and Lightning read that one last.
    """
    trainer = fit_loop.trainer
    if not isinstance(trainer.limit_train_batches, float) or trainer.limit_train_batches < 1:
        return len(loader)
    steps: int = fit_loop._combined_loader.limits[0]  # From before the state was loaded.
    if trainer.val_check_batch == fit_loop.max_batches:
        trainer.val_check_batch = steps
    fit_loop.max_batches = fit_loop._data_fetcher.length = steps
    return steps


def check_dataloader(loader: Epochs[Any], dataloader: Any, fit_loop: Any) -> None:
    """Called as Lightning sets up a `DataLoader` of a loader for training."""
    epoch = fit_loop.epoch_progress.current.processed
    is_mid_epoch = fit_loop.restarting and not fit_loop.epoch_loop.batch_progress.is_last_batch
    if loader._trainer.has_loaded_state or (is_mid_epoch and hasattr(dataloader, "load_state_dict")):
        return
    if fit_loop.restarting or (fit_loop.trainer.ckpt_path and not epoch):
        raise OptionError(
            "Lightning would resume this DataLoader on the wrong batches; give Lightning the voxmill loader "
            "itself, whose state it saves, or call load_state_dict on the loader first"
        )
    if epoch > loader.epoch:
        loader.set_epoch(epoch)

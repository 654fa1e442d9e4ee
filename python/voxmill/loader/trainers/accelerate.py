"""Accelerate, whose `prepare` returns a loader as it is, but would shard a `DataLoader` of one again."""

from __future__ import annotations

import sys
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any

from ...errors import OptionError

if TYPE_CHECKING:
    from ..epochs import Epochs


class Prepared:
    """Stands for a loader among an `Accelerator`'s dataloaders, with what Accelerate reads of those."""

    _is_accelerate_prepared = True
    #: With this, `save_state` and `load_state` include the state.
    use_stateful_dataloader = True
    dataset = None
    #: No rows are repeated to fill the last step, so `gather_for_metrics` must drop none.
    remainder = 0
    #: Makes `accumulate` step the optimizer on an epoch's last batch.
    end_of_dataloader = False

    def __init__(self, loader: Epochs[Any], accelerator: Any) -> None:
        self._loader, self.accelerator = loader, accelerator

    def state_dict(self) -> dict[str, Any]:
        return dict(self._loader.state_dict())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._loader.load_state_dict(state)

    def deliver(self, batches: Generator[Any, None, None]) -> Generator[Any, None, None]:
        """`batches`, on the accelerator's device."""
        accelerator, epoch = self.accelerator, self._loader.epoch
        self.end_of_dataloader = False
        accelerator.gradient_state._add_dataloader(self)
        try:
            for batch in batches:
                self.end_of_dataloader = self._loader.epoch != epoch
                if accelerator.device_placement:
                    batch = batch.to(accelerator.device, non_blocking=accelerator.non_blocking)
                yield batch
        finally:
            batches.close()
            accelerator.gradient_state._remove_dataloader(self)


def check_groups(loader: Epochs[Any], processes: int, group_size: int) -> None:
    """Refuses a loader that is not split among the groups of processes that each hold one model."""
    if loader.world_size != (groups := processes // group_size):
        raise OptionError(
            f"the loader's world_size is {loader.world_size}, but {groups} copies of the model train, on "
            f"{processes} processes; give the loader rank=process_index // {group_size} and "
            f"world_size={groups}"
        )


def prepare(loader: Epochs[Any], accelerator: Any) -> None:
    config = accelerator.parallelism_config
    if config and (group_size := config.tp_size * config.cp_size) > 1:
        check_groups(loader, accelerator.num_processes, group_size)
    notes = loader._trainer
    if not notes.prepared or notes.prepared.accelerator is not accelerator:
        notes.prepared = Prepared(loader, accelerator)
    accelerator.prepare_data_loader(notes.prepared)


def process_count() -> int:
    count: int = sys.modules["accelerate"].PartialState().num_processes
    return count


def refusal() -> OptionError:
    return OptionError(
        "Accelerate would shard this DataLoader again and move its epochs, but the voxmill loader in it "
        "does both itself; pass the loader itself to accelerator.prepare, or use voxmill.hf.Trainer"
    )


def check_iteration(loader: Epochs[Any]) -> None:
    if loader.world_size > 1:
        raise refusal()

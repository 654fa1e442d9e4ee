"""A loader in the place of a trainer's `DataLoader`, and what a rank does when its batch is empty."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from ..loader.epochs import Epochs

Inputs = dict[str, Any]


class Batches:
    """Gives each of a loader's batches as the arguments of the model."""

    def __init__(self, loader: Epochs[Any], inputs_of: Callable[[Any], Inputs]) -> None:
        self.loader, self._inputs_of = loader, inputs_of
        self._latest: Any = None

    def __len__(self) -> int:
        return len(self.loader)

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def _inputs(self, batch: Any) -> Inputs:
        return self._inputs_of(batch.map(torch.as_tensor))

    def with_ids(self) -> Iterator[tuple[list[Any], Inputs]]:
        for batch in self.loader:
            if not batch.empty:
                self._latest = batch
            yield batch.ids, self._inputs(batch)

    def __iter__(self) -> Iterator[Inputs]:
        return (inputs if ids else NoRows(inputs) for ids, inputs in self.with_ids())

    def stand_in(self) -> Inputs:
        """Real rows, for a rank that has none but must run the model along with the others."""
        if self._latest is None:
            self._latest = self.loader.largest_batches()[0]
        return self._inputs(self._latest)


class NoRows(Inputs):
    """The arguments of an empty batch. They keep their names, since all ranks count `labels` together."""


class _ZeroLoss(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, _: Any = None) -> Any:
        return sum(weights.flatten()[:0].sum() for weights in self.parameters() if weights.requires_grad)


def zero_loss(model: Any) -> Any:
    """A loss that gives every weight a gradient of zero, without running the model."""
    parallel = getattr(model, "_orig_mod", model)  # `torch.compile` wraps the parallel model.
    if not isinstance(parallel, DistributedDataParallel):
        return _ZeroLoss(model)()
    # The other ranks wait for this one's gradients, which are shared only after the wrapper's `forward`.
    inner, parallel.module = parallel.module, _ZeroLoss(parallel.module)
    try:
        return parallel(None)
    finally:
        parallel.module = inner

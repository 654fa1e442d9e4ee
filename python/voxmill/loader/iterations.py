"""What `iter(loader)` returns.

torchdata's `StatefulDataLoader` saves the state of the loader and of its iterator. The loader's holds
the position. The iterator's adds whether it has given its last batch, because by torchdata's rules
a loop that resumes at that point ends at once, where the loader alone would begin the next epoch.
"""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..errors import OptionError
from .batch import Arrays

if TYPE_CHECKING:
    from .epochs import Epochs

B = TypeVar("B", bound=Arrays)


class Iteration(Generic[B]):
    """The batches of one epoch, in the process that made the loader."""

    def __init__(self, loader: Epochs[B], batches: Generator[B, None, None]) -> None:
        self._loader, self._batches, self._done = loader, batches, False

    def __iter__(self) -> Iteration[B]:
        return self

    def __next__(self) -> B:
        epoch = self._loader.epoch
        batch = next(self._batches)
        self._done = self._loader.epoch != epoch
        return batch

    def close(self) -> None:
        """Ends the iteration, and stops the threads that make batches ahead."""
        self._batches.close()

    def state_dict(self) -> dict[str, Any]:
        return {"done": self._done}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._done = state["done"]
        if self._done:
            self.close()


class WorkerIteration(Generic[B]):
    """Every `of`-th batch of one epoch, in a `DataLoader`'s worker.

    It raises only from `next`, since an exception from `iter` or `state_dict` would kill a persistent
    worker unexplained.
    """

    def __init__(self, loader: Epochs[B], worker: int, of: int) -> None:
        self._loader, self._worker, self._of = loader, worker, of
        self._batches: Generator[B, None, None] | None = None
        self._epoch: int | None = None
        #: The steps of other workers between the loader's position and this worker's next step.
        self._skip = worker
        #: The steps that this worker has yet to take.
        self._left = 0
        self._error: OptionError | None = None

    def __iter__(self) -> WorkerIteration[B]:
        return self

    def _find_position(self, may_go_on: bool) -> None:
        if self._epoch is None:
            # After an error this iteration is over. Trying again could take a post meant for the next.
            self._epoch = self._loader.epoch
            native, board = self._loader._native, self._loader._board
            native.load_state(native.state(None) | board.position(self._worker, self._of, may_go_on))
            self._enter(self._loader.epoch, len(range(self._skip, self._loader.steps_to_run, self._of)))

    def _enter(self, epoch: int, left: int) -> None:
        self._epoch = epoch
        self._loader._board.sign(self._worker, epoch)
        self._count(left)

    def _count(self, left: int) -> None:
        self._left = left
        if not left:
            self._loader._board.finish(self._worker)

    def __next__(self) -> B:
        if error := self._error:
            self._error = None
            raise error
        self._find_position(may_go_on=False)
        if not self._left:
            raise StopIteration
        if self._batches is None:
            self._batches = self._loader._begin(self._skip, self._of)
        batch = next(self._batches)
        self._skip = self._of - 1
        self._count(self._left - 1)
        return batch

    def state_dict(self) -> dict[str, Any]:
        # torchdata asks every worker for this before any makes a batch, so all find the same position.
        try:
            self._find_position(may_go_on=True)
        except OptionError as error:
            self._error = error
        world_size = self._loader.world_size
        return {"epoch": self._epoch, "skip": self._skip, "left": self._left, "world_size": world_size}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["left"] and state["world_size"] != self._loader.world_size:
            raise OptionError(
                f"the workers' states are from the middle of an epoch on {state['world_size']} ranks, and "
                f"there are {self._loader.world_size} now; resume on as many. With num_workers=0, a state "
                "resumes on any number"
            )
        self._skip = state["skip"]
        self._enter(state["epoch"], state["left"])

"""What both loaders do: iterate, save and resume, and fit into PyTorch's machinery."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from .._native import loader as native
from ..errors import OptionError
from . import trainers, workers
from .batch import Arrays
from .frameworks import can_pin, converter, process_group
from .iterations import Iteration, WorkerIteration

if TYPE_CHECKING:
    from ..results import LoaderState, LoaderStats

B = TypeVar("B", bound=Arrays)
#: In place of an iteration that ended after one batch.
_PEEKED = object()


class Epochs(Generic[B]):
    """An endless series of epochs, each of which gives every item once across all ranks."""

    _batch_type: type[B]

    def __init__(
        self,
        build: Callable[[], native.Epochs],
        rank: int | None,
        world_size: int | None,
        framework: str,
        pin_memory: bool,
    ) -> None:
        if pin_memory and framework != "torch":
            raise OptionError('pin_memory needs framework="torch"')
        self._build, self._framework = build, framework
        self._given = {"rank": rank, "world_size": world_size}
        # What the process group said where this was pickled; a spawned worker cannot ask it.
        self._inherited: dict[str, int] = {}
        self._pin = pin_memory and can_pin()
        self._board = workers.Board()
        self._open()
        self._post()

    def _open(self) -> None:
        self._convert = converter(self._framework)
        self._native = self._build()
        self._iteration: object = None
        self._trainer = trainers.Notes()

    def _distributed(self) -> dict[str, int]:
        return process_group() or self._inherited

    def _place(self) -> tuple[int, int]:
        given = {name: value for name, value in self._given.items() if value is not None}
        return self._native.place(**(given if given.get("world_size") == 1 else self._distributed() | given))

    def _post(self) -> None:
        self._board.post(self._native.start())

    def _wrap(self, arrays: dict[str, Any]) -> B:
        batch = self._batch_type.from_native(arrays).map(self._convert)
        return batch.pin_memory() if self._pin and not workers.turn() else batch

    def __iter__(self) -> Iterator[B]:
        """The current epoch, from its start or from a loaded state.

        After an iteration that was cut short it is the next epoch, unless that took only one batch.
        """
        if turn := workers.turn():
            return WorkerIteration(self, *turn)
        batches = self._begin(0, 1)
        prepared = self._trainer.prepared
        return Iteration(self, prepared.deliver(batches) if prepared else batches)

    def _begin(self, worker: int, of: int) -> Generator[B, None, None]:
        trainers.on_iteration(self)
        return self._batches(self._start(worker, of), worker, of)

    def _start(self, worker: int, of: int) -> object:
        self._place()
        self._native.begin(worker, of)
        self._iteration = object()
        return self._iteration

    def _batches(self, iteration: object, worker: int, of: int) -> Generator[B, None, None]:
        if self._iteration is None:
            # Lightning makes its iterator first, and only then calls `set_epoch`.
            iteration = self._start(worker, of)
        epoch, taken = self.epoch, 0
        try:
            while self._iteration is iteration and (arrays := self._native.next()) is not None:
                taken += 1
                if self.epoch != epoch:
                    self._iteration = None
                    self._post()
                    yield self._wrap(arrays)
                    return
                if taken == 2:  # No longer a peek, so workers too must begin with the next epoch.
                    self._post()
                yield self._wrap(arrays)
            if self._iteration is not iteration:
                raise OptionError("the loader was restarted or moved during this iteration; begin a new one")
        finally:
            if self._iteration is iteration:
                self._iteration = _PEEKED if taken == 1 else None
                self._native.stop()

    def __len__(self) -> int:
        """The steps of the whole epoch that is running, or else that runs next. Every rank takes them."""
        trainers.on_len(self, sys._getframe(1))
        self._place()
        return self._native.steps()

    @property
    def steps_to_run(self) -> int:
        """The steps that a new iteration takes: fewer than `len()` after a resume."""
        self._place()
        return self._native.steps_to_run()

    @property
    def epoch(self) -> int:
        """The current epoch. Taking its last batch advances it, as does iterating after cutting it short."""
        return self._native.epoch()

    @property
    def rank(self) -> int:
        return self._place()[0]

    @property
    def world_size(self) -> int:
        return self._place()[1]

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of `epoch`, unless a loaded state is waiting in that very epoch."""
        epoch = trainers.on_set_epoch(self, epoch, sys._getframe(1))
        if not 0 <= operator.index(epoch) < 2**32:
            raise OptionError(f"there is no epoch {epoch}")
        if epoch != self.epoch:
            self._iteration = None
        self._native.set_epoch(epoch)
        self._post()

    def state_dict(self, steps: int | None = None) -> LoaderState:
        """The place after the batches taken so far: small, fit for JSON, and the same on every rank.

        Where `DataLoader` workers iterate, give the `steps` taken since `set_epoch` or `load_state_dict`.
        """
        if steps is not None:
            self._place()
            if self._board.is_signed() and (posted := self._native.start()["epoch"]) != self.epoch:
                self._native.set_epoch(posted)  # The workers went on after an epoch that was cut short.
                self._iteration = None
        elif self._board.is_signed():
            raise OptionError("DataLoader workers hide how far the epoch is; call state_dict(steps=n)")
        return self._native.state(steps)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state`, with any number of ranks. Other data or options are refused."""
        if isinstance(state, str | bytes | os.PathLike):
            raise OptionError("the state is a path or text; give the dict that state_dict() returned")
        self._native.load_state(dict(state))
        self._trainer.has_loaded_state = True
        self._iteration = None
        self._post()

    def stats(self) -> LoaderStats:
        """What this copy of the loader has delivered and skipped, and where its time went."""
        return self._native.stats()

    def largest_batches(self) -> list[B]:
        """The batches of this epoch that need the most memory, to try on the model first."""
        return [self._wrap(arrays) for arrays in self._native.largest_batches()]

    @property
    def sampler(self) -> Epochs[B]:
        """Trainers such as Lightning call `sampler.set_epoch`, and then look for a `batch_sampler`."""
        return self

    batch_sampler = None

    @property
    def dataset(self) -> NoReturn:
        """Absent. `skip_first_batches` asks for it, and so its callers learn what to do instead."""
        raise AttributeError(
            "a voxmill loader has no dataset, and needs no skip_first_batches: it goes on from its state, "
            "which Accelerate's load_state and voxmill.hf.Trainer load for you"
        )

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `DataLoader` asks `isinstance(loader, IterableDataset)`, which looks here first. Joining that
        # class only now spares every other user the import of PyTorch.
        if (data := sys.modules.get("torch.utils.data")) and hasattr(self, "_native"):
            data.IterableDataset.register(Epochs)
            if not self._board.is_up():
                self._post()
            trainers.on_isinstance(self, sys._getframe(1))
        return type(self)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: getattr(self, name) for name in ("_build", "_framework", "_given", "_pin", "_board")}
        state = self._native.start() if self._iteration is _PEEKED else self._native.state(None)
        return kept | {"_inherited": self._distributed(), "state": state}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        state = saved.pop("state")
        vars(self).update(saved)
        self._open()
        self.load_state_dict(state)

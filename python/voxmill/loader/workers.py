"""Keeps the copies of a loader in `DataLoader` workers in step with the original.

A worker's copy may be new each epoch or may persist, and in neither case can it tell the original
that an epoch is done. So the original posts its position in shared memory, and each worker signs
for it: a second signature for the same post would repeat an epoch. Workers also note which epoch
they began and which they finished, so that torchdata's can go on to the next one by themselves.

`multiprocessing` is imported on use, since it takes longer to import than all of voxmill.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from ..errors import OptionError

MAX_WORKERS = 1024
#: The first cells hold the position: a state without its settings, as JSON padded with spaces.
_POSITION_BYTES = 4096
_POST = _POSITION_BYTES // 8
# Each of these starts a cell for every worker. A finished epoch is noted as its number plus one.
_SIGNATURES = _POST + 1
_BEGUN = _SIGNATURES + MAX_WORKERS
_FINISHED = _BEGUN + MAX_WORKERS


def turn() -> tuple[int, int] | None:
    """This worker's number and the number of workers; `None` outside a worker."""
    data = sys.modules.get("torch.utils.data")
    info = data.get_worker_info() if data else None
    return (info.id, info.num_workers) if info else None


def _parent() -> int:
    """The id of the process that started this one, or 0."""
    from multiprocessing import parent_process

    parent = parent_process()
    return (parent and parent.pid) or 0


class Board:
    """The shared memory. Each process that may start workers has its own, so ranks never share one."""

    def __init__(self) -> None:
        self._by_process: dict[int, Any] = {}
        #: The number of each process's latest post. A worker's copy has it as of the worker's start.
        self._latest: dict[int, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.context import get_spawning_popen

        # Shared memory can be pickled only for a process that is being started.
        starting = get_spawning_popen() is not None
        return Board, (), vars(self) if starting else {}

    def is_up(self) -> bool:
        return os.getpid() in self._by_process

    def post(self, state: dict[str, Any]) -> None:
        from multiprocessing import RawArray

        if not self.is_up():
            self._by_process[os.getpid()] = RawArray("Q", _FINISHED + MAX_WORKERS)
        cells = self._by_process[os.getpid()]
        position = json.dumps({name: value for name, value in state.items() if name != "settings"})
        memoryview(cells).cast("B")[:_POSITION_BYTES] = position.encode().ljust(_POSITION_BYTES)
        cells[_FINISHED:] = [0] * MAX_WORKERS
        cells[_POST] += 1
        self._latest[os.getpid()] = cells[_POST]

    def is_signed(self) -> bool:
        """Whether workers have iterated since the last post."""
        cells = self._by_process.get(os.getpid())
        return cells is not None and cells[_POST] in cells[_SIGNATURES:_BEGUN]

    def _of_parent(self, worker: int) -> Any:
        cells = self._by_process.get(_parent())
        if cells is None or worker >= MAX_WORKERS:
            raise OptionError(
                f"a loader in DataLoader workers (at most {MAX_WORKERS}) must be made, or have set_epoch "
                "called, in the process that starts them"
            )
        return cells

    def position(self, worker: int, of: int, may_go_on: bool) -> dict[str, Any]:
        """Where a worker begins: at the parent's post, or with `may_go_on` after a finished epoch."""
        cells = self._of_parent(worker)
        posted: dict[str, Any] = json.loads(bytes(cells)[:_POSITION_BYTES])
        # A slow worker that was started for a used post must not take one meant for later workers.
        started_for = self._latest.get(_parent())
        if cells[_SIGNATURES + worker] not in (cells[_POST], started_for):
            return posted
        begun = cells[_BEGUN + worker]
        if may_go_on and cells[_FINISHED : _FINISHED + of] == [begun + 1] * of:
            return posted | {"epoch": begun + 1, "batches": 0, "items": 0}
        self._latest.pop(_parent(), None)
        raise OptionError(
            f"the DataLoader's workers would repeat epoch {begun}; "
            "call set_epoch on the voxmill loader before each epoch"
        )

    def sign(self, worker: int, epoch: int) -> None:
        """Notes that a worker has used the parent's post, and is in `epoch`."""
        cells = self._of_parent(worker)
        cells[_SIGNATURES + worker], cells[_BEGUN + worker] = cells[_POST], epoch
        self._latest.pop(_parent(), None)

    def finish(self, worker: int) -> None:
        """Notes that a worker has given its last batch of the epoch that it signed for."""
        cells = self._of_parent(worker)
        cells[_FINISHED + worker] = cells[_BEGUN + worker] + 1

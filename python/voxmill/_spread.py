"""Hands the parts of a job to an executor."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ._option_tables import PATHS

if TYPE_CHECKING:
    from _typeshed import StrPath

    from ._rows import Source

T = TypeVar("T")

#: Each part reads the index and plans anew, so more would cost more than they spread.
MAX_PARTS = 256


def anchored(path: StrPath) -> str:
    """`path` as a process in another working folder must spell it."""
    path = os.fspath(path)
    return path if "://" in path or path == "-" else os.path.join(os.getcwd(), path)


def _with_anchored_paths(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_with_anchored_paths(item) for item in value]
    return anchored(value) if isinstance(value, str | os.PathLike) else value


def for_workers(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, with absolute paths and, since the executor runs many calls at once, one thread each."""
    paths = {name: _with_anchored_paths(value) for name, value in options.items() if name in PATHS}
    return {"threads": 1, **options, **paths}


def gather(executor: Any, calls: Iterable[Callable[[], T]]) -> list[T]:
    """The result of each call, in order. The first failure cancels those that have not begun."""
    from concurrent.futures import as_completed

    if hasattr(executor, "get_executor"):
        # Dask would otherwise take a call that it has seen before as already made.
        executor = executor.get_executor(pure=False)
    futures = [executor.submit(call) for call in calls]
    try:
        for future in as_completed(futures):
            future.result()
    finally:
        for future in futures:
            future.cancel()
    return [future.result() for future in futures]


def run(job: Callable[..., T], paths: Sequence[Source], executor: Any, options: Mapping[str, Any]) -> T:
    """Runs `job(*paths)` here, or begins and finishes it here and has `executor` run its parts."""
    if executor is None:
        return job(*paths, **options)
    # Before the last step, a job returns how far it has come, and not its report.
    step: Callable[..., Any] = job
    count = min(step(*paths, begin=True, **options)["tasks"], MAX_PARTS)
    call = partial(step, *map(_with_anchored_paths, paths), **for_workers(options))
    parts = gather(executor, [partial(call, part=f"{number + 1}/{count}") for number in range(count)])
    return job(*paths, finish=True, results=[part["result"] for part in parts if "result" in part], **options)

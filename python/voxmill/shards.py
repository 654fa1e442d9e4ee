"""Packed datasets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _spread
from ._native import pack as _native

if TYPE_CHECKING:
    from _typeshed import StrPath


def pack(source: StrPath, dest: StrPath, *, executor: Any = None, **options: Any) -> dict[str, Any]:
    """Write `source` as indexed tar shards, in a folder or an object store.

    The options are those of `voxmill pack`. `executor` is a Dask client or any `concurrent.futures`
    executor, whose workers must see the same source and destination.
    """
    return _spread.run(_native.pack, [source, dest], executor, options)

"""Packed datasets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _spread
from ._keywords import takes
from ._native import pack as _native

if TYPE_CHECKING:
    from _typeshed import StrPath
    from typing_extensions import Unpack

    from ._rows import Source
    from .options import PackKeywords
    from .results import Packed


@takes("PackKeywords")
def pack(source: Source, dest: StrPath, *, executor: Any = None, **options: Unpack[PackKeywords]) -> Packed:
    """Write `source` as indexed tar shards, in a folder or an object store.

    `executor` is a Dask client or any `concurrent.futures` executor, whose workers must see the same
    source and destination.
    """
    return _spread.run(_native.pack, [source, dest], executor, options)

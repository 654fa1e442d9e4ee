"""Kaldi's tables and transition models, without Kaldi."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _spread
from ._keywords import takes
from ._native import kaldi as _native
from ._native.kaldi import TransitionModel
from ._tensors import to_numpy
from .errors import UnsupportedError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._rows import Source
    from .options import StoreFeaturesKeywords
    from .results import StoredFeatures

__all__ = ["TransitionModel", "read", "read_at", "store_features", "write"]


def read(specifier: str | os.PathLike[str]) -> Iterator[tuple[str, NDArray[Any]]]:
    """The `(key, array)` entries of `ark:FILE`, `scp:FILE` or a bare file name, in order."""
    return _native.Reader(os.fspath(specifier))


def read_at(position: str | os.PathLike[str]) -> NDArray[Any]:
    """The array at `path:offset`, as an scp line gives it, with any ranges such as `[0:9]`."""
    return _native.read_at(os.fspath(position))


def _storable(key: str, value: Any) -> tuple[str, NDArray[Any]]:
    array = to_numpy(value)
    if array.dtype.kind == "f" and array.ndim in (1, 2):
        return key, np.require(array, np.float64 if array.dtype.itemsize > 4 else np.float32, ["C", "A"])
    if array.dtype.kind in "iu" and array.ndim == 1:
        narrowed = array.astype(np.int32, copy=False)
        if narrowed is array or np.array_equal(narrowed, array):
            return key, narrowed
    raise UnsupportedError(
        f"{key!r} is {array.dtype} {array.shape}; Kaldi stores vectors and matrices of floats, "
        "and vectors of 32-bit integers"
    )


def write(
    specifier: str | os.PathLike[str],
    items: Mapping[str, Any] | Iterable[tuple[str, Any]],
    *,
    compress: bool = False,
    compression_method: int = 1,
) -> int:
    """Writes `ark:FILE`, `ark,t:FILE` or `ark,scp:FILE,FILE`, and returns the number of entries."""
    entries = (_storable(*entry) for entry in (items.items() if isinstance(items, Mapping) else items))
    return _native.write(os.fspath(specifier), entries, compression_method if compress else None)


@takes("StoreFeaturesKeywords")
def store_features(
    source: Source,
    out: str | os.PathLike[str],
    *,
    executor: Any = None,
    **options: Unpack[StoreFeaturesKeywords],
) -> StoredFeatures:
    """Store features and their CMVN statistics in the folder `out`, as `voxmill features` does.

    `executor` is a Dask client or any `concurrent.futures` executor, whose workers share that folder.
    """
    return _spread.run(_native.store_features, [source, out], executor, options)

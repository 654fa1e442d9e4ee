"""Arrays and sequences."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._tensors import like, to_numpy


def to_floatTensor(x: Any) -> Any:
    """A list, tuple or array as float32."""
    return like(x, to_numpy(x).astype(np.float32))


def to_doubleTensor(x: Any) -> Any:
    """A list, tuple or array as float64."""
    return like(x, to_numpy(x).astype(np.float64))


def to_longTensor(x: Any) -> Any:
    """A list, tuple or array as int64, truncated."""
    return like(x, to_numpy(x).astype(np.int64))


def convert_index_to_lab(batch: Iterable[Any], ind2lab: Any) -> list[list[Any]]:
    """The label of each index in each sequence."""
    rows = (row.tolist() if hasattr(row, "tolist") else row for row in batch)
    return [[ind2lab[int(index)] for index in row] for row in rows]


def relative_time_to_absolute(batch: Any, relative_lens: Any, rate: float) -> Any:
    """Seconds, from lengths relative to the batch's second axis."""
    lens = to_numpy(relative_lens)
    lens = lens if lens.dtype.kind == "f" else lens.astype(np.float32)
    return like(relative_lens, np.rint(lens * lens.dtype.type(batch.shape[1])) / lens.dtype.type(rate))


def length_to_mask(length: Any, max_len: int | None = None, dtype: Any = None, device: Any = None) -> Any:
    """`(B, max_len)`: 1 where the column is below the row's length. `device` has no effect."""
    lengths = to_numpy(length)
    if lengths.ndim != 1:
        raise AssertionError(f"length has shape {lengths.shape}, not (B,)")
    mask = np.arange(int(lengths.max(initial=0) if max_len is None else max_len)) < lengths[:, None]
    framework = type(dtype).__module__.partition(".")[0]
    if framework == "torch":
        return sys.modules["torch"].as_tensor(like(length, mask)).to(dtype)
    if framework == "paddle":
        return sys.modules["paddle"].to_tensor(like(length, mask)).astype(dtype)
    return like(length, mask.astype(lengths.dtype if dtype is None else dtype))


def prepend_bos_token(label: Any, bos_index: int) -> Any:
    """int64 `(B, T + 1)`, with a first column of `bos_index`."""
    return like(label, np.insert(to_numpy(label).astype(np.int64), 0, bos_index, axis=1))


def append_eos_token(label: Any, length: Any, eos_index: int) -> Any:
    """int32 `(B, T + 1)`, with `eos_index` after each row's `length` labels."""
    labels = to_numpy(label)
    longer = np.zeros((len(labels), labels.shape[1] + 1), np.int32)
    longer[:, :-1] = labels
    longer[np.arange(len(labels)), to_numpy(length).astype(np.int64)] = eos_index
    return like(label, longer)


def merge_char(sequences: Iterable[Sequence[str]], space: str = "_") -> list[list[str]]:
    """The words of each sequence of characters."""
    return ["".join(sequence).split(space) for sequence in sequences]


def split_word(sequences: Iterable[Sequence[str]], space: str = "_") -> list[list[str]]:
    """The characters of each sequence of words."""
    return [list(space.join(sequence)) for sequence in sequences]

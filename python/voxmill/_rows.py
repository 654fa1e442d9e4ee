"""Sources in memory, and what `Manifest.from_rows` needs to know of polars, pandas and `datasets`."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .errors import OptionError

if TYPE_CHECKING:
    from _typeshed import StrPath

    from ._native.manifest import Manifest

    #: What a job takes its rows from. A sequence is of audio files.
    Source: TypeAlias = StrPath | Manifest | Sequence[StrPath]


class Rows(NamedTuple):
    """Rows in a form that Rust reads."""

    #: An iterable of dicts, or an object with `__arrow_c_stream__`.
    rows: Any
    #: Which of a table's rows to take, as a uint64 array.
    picks: Any = None
    #: The column that is known to hold the audio.
    audio: str | None = None


def unpack(rows: Any) -> Rows:
    """`rows`, as the user gave them."""
    if _is(rows, "datasets", "Dataset"):
        return _of_dataset(rows)
    if _is(rows, "datasets", "IterableDataset"):
        return Rows(rows.decode(False) if rows.features else rows)
    if _is(rows, "pandas", "DataFrame"):
        return Rows(_of_frame(rows))
    if _is(rows, "polars", "LazyFrame"):
        return unpack(rows.collect())
    if _is(rows, "polars", "DataFrame"):
        types = {name: _without_null(kind) for name, kind in rows.schema.items()}
        return Rows(rows.cast({name: kind for name, kind in types.items() if kind != rows.schema[name]}))
    if isinstance(rows, str | os.PathLike):
        raise OptionError(f"{rows!r} is a path, not rows; use Manifest.read")
    if isinstance(rows, Mapping):
        raise OptionError(
            f"rows is a {type(rows).__name__} of {', '.join(map(str, list(rows)[:10]))};"
            " give a list of dicts, a table, or one split of a dataset"
        )
    return Rows(rows)


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _without_null(kind: Any) -> Any:
    """A type of polars, with strings for its `Null`. It exports that with a buffer, which Arrow forbids."""
    polars = sys.modules["polars"]
    if isinstance(kind, polars.Struct):
        return polars.Struct({field.name: _without_null(field.dtype) for field in kind.fields})
    if isinstance(kind, polars.Array):
        return polars.Array(_without_null(kind.inner), kind.size)
    if isinstance(kind, polars.List):
        return polars.List(_without_null(kind.inner))
    return polars.String if kind == polars.Null else kind


def _of_frame(frame: Any) -> Any:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    try:
        return import_module("pyarrow").Table.from_pandas(frame, preserve_index=False)
    except (ImportError, TypeError, ValueError, OverflowError):
        # Arrow has no type for a column of paths, or of values of several types.
        return frame.to_dict("records")


def _of_dataset(dataset: Any) -> Rows:
    """The dataset's own table, which stays mapped from its files. No audio is decoded."""
    table = dataset.data.table
    for name, feature in dataset.features.items():
        if _is(getattr(feature, "feature", feature), "datasets", "ClassLabel"):
            table = table.set_column(table.column_names.index(name), name, _named(table[name], feature))
    recordings = [name for name, feature in dataset.features.items() if _is(feature, "datasets", "Audio")]
    audio = recordings[0] if len(recordings) == 1 else None
    # `select`, `shuffle`, `sort` and `filter` leave the table as it is, and list the rows to take.
    picks = None if dataset._indices is None else dataset._indices.column(0).to_numpy().astype("uint64")
    return Rows(table, picks, audio)


def _named(column: Any, feature: Any) -> Any:
    """A column of `ClassLabel` numbers, or of lists of them, as their names. -1 is no label."""
    arrow, compute = import_module("pyarrow"), import_module("pyarrow.compute")
    column = column.combine_chunks()
    if hasattr(feature, "names"):
        known = compute.if_else(compute.less(column, 0), None, column)
        return arrow.array(feature.names, arrow.string()).take(known)
    lists = column.cast(arrow.large_list(arrow.int64()))
    names = _named(arrow.chunked_array([lists.values]), feature.feature)
    return arrow.LargeListArray.from_arrays(lists.offsets, names, mask=lists.is_null())

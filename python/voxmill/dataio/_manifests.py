"""JSON and CSV annotations."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

from .._native import dataio as _native
from ..errors import DataError, OptionError, UnknownKeyError

_Path = str | os.PathLike[str]


def load_data_json(json_path: _Path, replacements: Mapping[str, Any] | None = None) -> Any:
    """The document, with `str.format_map(replacements)` applied to each string inside it."""
    try:
        document = _native.read_json(json_path)
    except json.JSONDecodeError as error:
        raise DataError(f"{json_path}:{error.lineno}: not JSON: {error.msg}") from error
    try:
        _native.expand_json(document, {} if replacements is None else replacements)
    except KeyError as error:
        raise UnknownKeyError(f"{json_path}: {error} has no replacement; add it to replacements") from error
    except ValueError as error:
        raise DataError(f"{json_path}: {error}; write a literal brace twice") from error
    return document


def load_data_csv(
    csv_path: _Path, replacements: Mapping[str, Any] | None = None
) -> dict[str, dict[str, Any]]:
    """`{ID: {column: value}}`, with each `$name` replaced and `duration` as a float."""
    return _native.load_csv(csv_path, {} if replacements is None else replacements)


def merge_csvs(data_folder: _Path, csv_lst: Iterable[_Path], merged_csv: _Path) -> None:
    """Joins CSV files of the folder that have one header."""
    _native.merge_csvs(data_folder, list(csv_lst), merged_csv)


class IterativeCSVWriter:
    """Writes a CSV file a row at a time: `ID`, `duration`, and three columns for each data field."""

    def __init__(
        self, outstream: IO[str], data_fields: Iterable[str], defaults: Mapping[str, Any] | None = None
    ) -> None:
        self._outstream = outstream
        self.fields = ["ID", "duration"]
        self.fields += [field + suffix for field in data_fields for suffix in ("", "_format", "_opts")]
        self.defaults = dict(defaults or {})
        outstream.write(_native.csv_record(self.fields))

    def set_default(self, field: str, value: Any) -> None:
        """Sets what a field holds when a row given by name omits it."""
        if field not in self.fields:
            raise OptionError(f"{field!r} is not one of the fields {self.fields}")
        self.defaults[field] = value

    def write(self, *args: Any, **kwargs: Any) -> None:
        """Writes one row, from a value for each field, or from named values that include `ID`."""
        self._check(args, kwargs)
        self._write(args, kwargs)

    def write_batch(self, *args: Sequence[Any], **kwargs: Sequence[Any]) -> None:
        """As `write`, with a column of values for each argument."""
        if not args and not kwargs:
            return
        self._check(args, kwargs)
        columns = [list(column) for column in args or kwargs.values()]
        if len(set(map(len, columns))) > 1:
            raise OptionError(f"the columns have different lengths: {list(map(len, columns))}")
        for row in zip(*columns, strict=True):
            self._write(row if args else (), dict(zip(kwargs, row, strict=False)))

    def _check(self, values: Sequence[Any], named: Mapping[str, Any]) -> None:
        if (named or len(values) != len(self.fields)) if values else "ID" not in named:
            raise OptionError(f"give either one value for each of {self.fields}, or named values with ID")

    def _write(self, values: Sequence[Any], named: Mapping[str, Any]) -> None:
        row = values or [named.get(field, self.defaults.get(field, "")) for field in self.fields]
        self._outstream.write("\n" + _native.csv_record(list(map(str, row))))

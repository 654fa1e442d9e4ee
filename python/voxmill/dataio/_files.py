"""Text, checksums, pickles and Kaldi labels."""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import dataio as _native
from .._native import kaldi

_Path = str | os.PathLike[str]


def _as_lines(data: Any) -> str:
    data = data.tolist() if hasattr(data, "tolist") else data
    return "".join(f"{line!s}\n" for line in (data if isinstance(data, list | tuple) else [data]))


def write_txt_file(data: Any, filename: _Path, sampling_rate: int | None = None) -> None:
    """Writes a line for each element of a list or array, or else one line. The rate is unused."""
    _native.write_file(filename, _as_lines(data).encode())


def write_stdout(data: Any, filename: _Path | None = None, sampling_rate: int | None = None) -> None:
    """Prints what `write_txt_file` would write. The other arguments are unused."""
    sys.stdout.write(_as_lines(data))


def get_md5(file: _Path) -> str:
    """The MD5 of a file, in hexadecimal."""
    digest = hashlib.md5(usedforsecurity=False)
    with open(file, "rb") as stream:
        while block := stream.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


def save_md5(files: Iterable[_Path], out_file: _Path) -> None:
    """Pickles `{path: MD5}`."""
    save_pkl({file: get_md5(file) for file in files}, out_file)


def save_pkl(obj: Any, file: _Path) -> None:
    """Pickles `obj`. Readers see the old file or the new one, never a part."""
    _native.write_file(file, pickle.dumps(obj))


def load_pkl(file: _Path) -> Any:
    """Unpickles a file. A pickle can run any code: load only those that you trust."""
    with open(file, "rb") as stream:
        return pickle.load(stream)


def load_pickle(pickle_path: _Path) -> Any:
    """The same as `load_pkl`."""
    return load_pkl(pickle_path)


def read_kaldi_lab(kaldi_ali: _Path, kaldi_lab_opts: str) -> dict[str, NDArray[np.int32]]:
    """The labels of each utterance in a folder's `ali*.gz`, through its `final.mdl`.

    `kaldi_lab_opts` is `ali-to-pdf`, `ali-to-phones` or `ali-to-phones --per-frame=true`.
    """
    return kaldi.read_labels(kaldi_ali, kaldi_lab_opts)

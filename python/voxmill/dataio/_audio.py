"""Audio, without its rate. Ranges count samples, and are clamped to the file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import audio as _native
from .._tensors import to_numpy
from ..errors import DataError, OptionError


def _read(path: Any, start: Any, stop: Any) -> NDArray[np.float32]:
    start, stop = int(start), None if stop is None else int(stop)
    if start < 0 or (stop is not None and stop < start):
        raise OptionError(f"{path}: start {start} and stop {stop} are not a range of samples")
    try:
        return _native.read_audio(path, start, stop)[0]
    except (DataError, OptionError):
        # Most ranges fit, so the length is only looked up when a read fails.
        length = _native.audio_info(path).num_samples
        if max(start, stop or 0) <= length:
            raise
    return _native.read_audio(path, min(start, length), length)[0]


def read_audio(waveforms_obj: Any) -> NDArray[np.float32]:
    """`(N,)` or `(N, C)` from a path or `{"file", "start", "stop"}`; `stop == start` reads to the end."""
    if not isinstance(waveforms_obj, Mapping):
        return _native.read_audio(waveforms_obj)[0]
    start, stop = int(waveforms_obj.get("start", 0)), waveforms_obj.get("stop")
    return _read(waveforms_obj["file"], start, None if stop is None or int(stop) == start else stop)


def read_audio_multichannel(waveforms_obj: Any) -> NDArray[np.float32]:
    """A path as `read_audio` reads it, or `{"files", "start", "stop"}` side by side as `(N, C)`."""
    if not isinstance(waveforms_obj, Mapping):
        return read_audio(waveforms_obj)
    files = waveforms_obj["files"]
    files = [files] if isinstance(files, str | os.PathLike) else list(files)
    parts = [_read(path, waveforms_obj.get("start", 0), waveforms_obj.get("stop")) for path in files]
    if len({len(part) for part in parts}) != 1:
        lengths = ", ".join(f"{path} has {len(part)}" for path, part in zip(files, parts, strict=True))
        raise DataError(f"channels need equally many samples: {lengths or 'no file is listed'}")
    return np.column_stack(parts)


def write_audio(filepath: str | os.PathLike[str], audio: Any, samplerate: int) -> None:
    """Writes `(N,)` or `(N, C)` as 16-bit WAV or FLAC, by the extension."""
    _native.write_audio(filepath, to_numpy(audio), samplerate)

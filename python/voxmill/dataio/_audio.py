"""Audio, without its rate. Ranges count samples, and are clamped to the file.

Samples are libsndfile's, as in the originals: Opus in Ogg is at its encoder's input rate.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import audio as _native
from .._tensors import to_numpy
from ..dsp import resample
from ..errors import DataError, OptionError

_OPUS_RATE = 48000
# Samples decoded on each side of a range, so that resampling it equals resampling the whole.
_FILTER_MARGIN = 512


def _read(path: Any, start: Any, stop: Any) -> NDArray[np.float32]:
    start, stop = int(start), None if stop is None else int(stop)
    if start < 0 or (stop is not None and stop < start):
        raise OptionError(f"{path}: start {start} and stop {stop} are not a range of samples")
    source = path.read() if hasattr(path, "read") else path
    # Most ranges fit and most files are not Opus, so the header is only looked up after a read.
    try:
        samples, rate = _native.read_audio(source, start, stop)
    except (DataError, OptionError):
        info = _native.audio_info(source)
        if max(start, stop or 0) <= info.num_samples:
            raise
        return _read_clamped(source, info, start, stop)
    if rate != _OPUS_RATE:
        return samples
    info = _native.audio_info(source)
    if info.sndfile_rate == rate:
        return samples
    if (start, stop) == (0, None):
        return resample(samples, rate, info.sndfile_rate)[: len(samples) * info.sndfile_rate // rate]
    return _read_clamped(source, info, start, stop)


def _read_clamped(source: Any, info: _native.AudioInfo, start: int, stop: int | None) -> NDArray[np.float32]:
    """A range that counts libsndfile's samples, and may reach past the end."""
    ratio = info.sample_rate // info.sndfile_rate
    length = info.num_samples // ratio
    start, stop = min(start, length), length if stop is None else min(stop, length)
    margin = _FILTER_MARGIN if ratio > 1 else 0
    first, end = max(start - margin, 0), min((stop + margin) * ratio, info.num_samples)
    return _native.read_audio(source, first * ratio, end, info.sndfile_rate)[0][start - first : stop - first]


def read_audio(waveforms_obj: Any) -> NDArray[np.float32]:
    """`(N,)` or `(N, C)` from a path or `{"file", "start", "stop"}`; `stop == start` reads to the end."""
    if not isinstance(waveforms_obj, Mapping):
        return _read(waveforms_obj, 0, None)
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

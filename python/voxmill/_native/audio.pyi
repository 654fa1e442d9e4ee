from os import PathLike
from typing import BinaryIO, TypeAlias, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self

__all__ = ["AudioInfo", "audio_info", "encode_audio", "read_audio", "write_audio"]

_Source: TypeAlias = str | PathLike[str] | bytes | bytearray | memoryview | BinaryIO

@final
class AudioInfo:
    def __new__(
        cls, sample_rate: int, channels: int, num_samples: int, codec: str, sndfile_rate: int | None = None
    ) -> Self: ...
    @property
    def sample_rate(self) -> int: ...
    @property
    def channels(self) -> int: ...
    @property
    def num_samples(self) -> int: ...
    @property
    def codec(self) -> str: ...
    @property
    def sndfile_rate(self) -> int: ...
    @property
    def duration(self) -> float: ...
    def __getnewargs__(self) -> tuple[int, int, int, str, int]: ...

def audio_info(path: _Source) -> AudioInfo: ...
def read_audio(
    path: _Source,
    start: int = 0,
    stop: int | None = None,
    sample_rate: int | None = None,
    channel: int | None = None,
    *,
    mono: bool = False,
) -> tuple[NDArray[np.float32], int]: ...
def write_audio(path: str | PathLike[str], samples: ArrayLike, sample_rate: int) -> None: ...
def encode_audio(samples: ArrayLike, sample_rate: int, format: str = "flac") -> bytes: ...

"""Speech features and resampling."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._keywords import takes
from ._native import dsp as native
from .errors import OptionError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import ExtractorKeywords, FbankKeywords, MfccKeywords, Preset


def _as_samples(samples: ArrayLike) -> NDArray[np.float32]:
    array = np.asarray(samples)
    if array.dtype.kind != "f":
        raise OptionError(f"samples must be floats in [-1, 1], not {array.dtype}; divide 16-bit PCM by 32768")
    return np.require(array, np.float32, ["C", "A"])


@takes("ExtractorKeywords")
class Extractor:
    """Turns mono samples in [-1, 1] into float32 `(frames, dim)`. Threads can share one."""

    def __init__(self, **options: Unpack[ExtractorKeywords]) -> None:
        self._native = native.Extractor(**options)

    def __call__(self, samples: ArrayLike) -> NDArray[np.float32]:
        array = _as_samples(samples)
        if array.ndim != 1:
            raise OptionError(f"samples must have shape (N,), not {array.shape}; pick or mix the channels")
        return self._native.extract(array)

    @property
    def options(self) -> dict[str, Any]:
        """Every option, with the preset's values filled in."""
        return self._native.options

    @property
    def dim(self) -> int:
        """Values per frame."""
        return self._native.dim

    def num_frames(self, num_samples: int) -> int:
        """The frames given for this many samples."""
        return self._native.num_frames(num_samples)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(
            type(self), **{name: value for name, value in self.options.items() if name != "kind"}
        ), ()


@takes("FbankKeywords")
class Fbank(Extractor):
    """Log mel filterbank features. A preset is a set of options, and further keywords override them.

    They have Kaldi's names; `n_fft`, `win_length` and `hop_length` are sizes in samples.
    """

    def __init__(
        self,
        preset: Preset = "kaldi",
        num_mel_bins: int | None = None,
        **options: Unpack[FbankKeywords],
    ) -> None:
        super().__init__(kind="fbank", preset=preset, num_mel_bins=num_mel_bins, **options)


@takes("MfccKeywords")
class Mfcc(Extractor):
    """Kaldi's MFCC, without dither unless asked. Keywords are Kaldi's options."""

    def __init__(self, **options: Unpack[MfccKeywords]) -> None:
        super().__init__(kind="mfcc", **options)


@takes()
def resample(
    samples: ArrayLike, from_rate: int, to_rate: int, quality: Literal["high", "fast"] = "high"
) -> NDArray[np.float32]:
    """Convert `(N,)` or `(N, channels)` to another rate, with no delay; the length is rounded up."""
    array = _as_samples(samples)
    if array.ndim != 1 and (array.ndim != 2 or not 1 <= array.shape[1] <= 256):
        raise OptionError(f"samples must have shape (N,) or (N, channels), not {array.shape}")
    channels = array.shape[1] if array.ndim == 2 else 1
    flat = native.resample(array.reshape(-1), channels, from_rate=from_rate, to_rate=to_rate, quality=quality)
    return flat.reshape(-1, *array.shape[1:])

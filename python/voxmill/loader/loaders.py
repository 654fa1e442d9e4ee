"""The arguments of the two loaders."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._native import loader as native
from ..dsp import Extractor
from .batch import Batch, TextBatch
from .epochs import Epochs

if TYPE_CHECKING:
    from .. import Manifest, Tokenizer

    Source = str | os.PathLike[str] | Manifest
    AnyTokenizer = Tokenizer | str | os.PathLike[str] | Callable[[str], Sequence[int]]
    Transform = Callable[[NDArray[np.float32], np.random.Generator], ArrayLike]
    Framework = Literal["numpy", "torch", "paddle", "jax"]


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | np.ndarray) else [value]


def _transform(function: Transform, samples: NDArray[np.float32], seed: int) -> NDArray[np.float32]:
    return np.require(function(samples, np.random.default_rng(seed)), np.float32, ["C", "A"])


# Module-level, so that a pickled loader can be built again from its arguments.
def _of_speech(*args: Any, **options: Any) -> native.Epochs:
    return native.Epochs.of_speech(*args, **options)


def _of_text(*args: Any, **options: Any) -> native.Epochs:
    return native.Epochs.of_text(*args, **options)


class Loader(Epochs[Batch]):
    """Shuffled, bucketed and padded batches of speech, made by Rust threads.

    `source` is a prepared dataset, a corpus folder, a manifest or a `Manifest`; a list is mixed.
    Further keywords are the flags of `voxmill epoch`, with underscores. `transform(samples, rng)`
    returns a waveform of the same length.
    """

    _batch_type = Batch

    def __init__(
        self,
        source: Source | Sequence[Source],
        *,
        split: str | Sequence[str] | None = None,
        tokenizer: AnyTokenizer | None = None,
        features: Literal["fbank", "mfcc", "waveform", "stored"] | Extractor = "fbank",
        speed: Sequence[float] | None = None,
        spec_augment: bool | dict[str, float] = False,
        fields: str | Sequence[str] | None = None,
        transform: Transform | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        framework: Framework = "numpy",
        pin_memory: bool = False,
        **options: Any,
    ) -> None:
        options |= {"split": _listed(split), "speed": _listed(speed), "fields": _listed(fields)}
        options |= {"features": features, "spec_augment": spec_augment}
        if isinstance(features, Extractor):
            options |= {"features": features.options["kind"], "feature_options": features.options}
        if isinstance(spec_augment, dict):
            options |= {"spec_augment": True, "spec_augment_options": spec_augment}
        hook = partial(_transform, transform) if transform else None
        build = partial(_of_speech, _listed(source), tokenizer, hook, threads, **options)
        super().__init__(build, rank, world_size, framework, pin_memory)


class TextLoader(Epochs[TextBatch]):
    """Batches of lines for a language model, under a budget of `max_tokens` padded tokens.

    `source` is a text file or any speech source; a list is mixed. The text is encoded once, into a
    cache that is memory-mapped, so it may be far larger than memory.
    """

    _batch_type = TextBatch

    def __init__(
        self,
        source: Source | Sequence[Source],
        tokenizer: AnyTokenizer | None = None,
        *,
        split: str | Sequence[str] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        framework: Framework = "numpy",
        pin_memory: bool = False,
        **options: Any,
    ) -> None:
        build = partial(_of_text, _listed(source), tokenizer, threads, split=_listed(split), **options)
        super().__init__(build, rank, world_size, framework, pin_memory)

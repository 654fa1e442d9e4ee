"""The arguments of the two loaders."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._keywords import takes
from .._native import loader as native
from .._native.manifest import pinned
from ..errors import OptionError
from ..streams import Stream, split_objects
from .batch import Batch, TextBatch
from .epochs import Epochs

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .. import Manifest
    from ..dsp import Extractor
    from ..options import Features, LoaderKeywords, TextLoaderKeywords
    from ..streams import AnyTokenizer, Transform

    Source = str | os.PathLike[str] | Manifest
    Framework = Literal["numpy", "torch", "paddle", "jax"]


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | np.ndarray) else [value]


def _sources(source: Any) -> list[Any]:
    """A pickled loader opens its sources again, and must find the same commit of a dataset on the Hub."""
    if isinstance(source, Mapping) or hasattr(source, "column_names"):
        raise OptionError(
            f"the source is a {type(source).__name__}; pass voxmill.Manifest.from_rows(dataset), "
            'or for one split of several, from_rows(dataset["train"])'
        )
    return [
        pinned(one) if isinstance(one, str) and one.startswith("hf://") else one for one in _listed(source)
    ]


def _split_streams(streams: Mapping[str, Stream]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The streams' options and their objects, each by name."""
    if not (
        isinstance(streams, Mapping) and streams and all(isinstance(one, Stream) for one in streams.values())
    ):
        raise OptionError(
            f'streams is {streams!r}; give a dict such as {{"clean": voxmill.streams.Audio("clean")}}'
        )
    parts = {name: (stream.kind, *split_objects(stream.options)) for name, stream in streams.items()}
    options = {name: {kind: own} for name, (kind, own, _) in parts.items()}
    return options, {name: objects for name, (_, _, objects) in parts.items()}


# Module-level, so that a pickled loader can be built again from its arguments.
def _of_speech(*args: Any, **given: Any) -> native.Epochs:
    return native.Epochs.of_speech(*args, **given)


def _of_text(*args: Any, **given: Any) -> native.Epochs:
    return native.Epochs.of_text(*args, **given)


@takes("LoaderKeywords")
class Loader(Epochs[Batch]):
    """Shuffled, bucketed and padded batches of speech, made by Rust threads.

    `source` is a prepared dataset, a corpus folder, a manifest or a `Manifest`; a list is mixed,
    unless it is of audio files, which are then one source.
    `features` may also be an `Fbank` or an `Mfcc`, `tokenizer` a `Tokenizer` or a function from text
    to ids, and `spec_augment` a dict of its settings. `transform(samples, rng)` returns a waveform of
    the same length. With `model`, a batch is the arguments of that checkpoint's `forward`. Arrays are
    those of `framework`: NumPy's, or PyTorch's with a `model`. `pin_memory` page-locks PyTorch's.
    """

    _batch_type = Batch

    def __init__(
        self,
        source: Source | Sequence[Source],
        *,
        split: str | Sequence[str] | None = None,
        tokenizer: AnyTokenizer | None = None,
        streams: Mapping[str, Stream] | None = None,
        features: Features | Extractor = "fbank",
        speed: Sequence[float] | None = None,
        spec_augment: bool | dict[str, float] = False,
        fields: str | Sequence[str] | None = None,
        transform: Transform | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        model: str | os.PathLike[str] | None = None,
        framework: Framework | None = None,
        pin_memory: bool = False,
        **options: Unpack[LoaderKeywords],
    ) -> None:
        given: dict[str, Any] = {
            **options,
            "split": _listed(split),
            "speed": _listed(speed),
            "fields": _listed(fields),
        }
        if not isinstance(model, str | os.PathLike | None):
            raise OptionError(f"model is a {type(model).__name__}; give the checkpoint's name or folder")
        given |= {"features": features, "spec_augment": spec_augment, "model": model}
        given, objects = split_objects(given | {"tokenizer": tokenizer, "transform": transform})
        if streams is not None:
            given["streams"], objects["streams"] = _split_streams(streams)
        build = partial(_of_speech, _sources(source), objects, threads, **given)
        super().__init__(build, rank, world_size, framework or ("torch" if model else "numpy"), pin_memory)

    @property
    def classes(self) -> dict[str, list[Any]]:
        """The classes of each `Class` stream, in the order of their ids."""
        return self._native.classes()


@takes("TextLoaderKeywords")
class TextLoader(Epochs[TextBatch]):
    """Batches of lines for a language model, under a budget of `max_tokens` padded tokens.

    `source` is a text file or any speech source; a list is mixed. The text is encoded once, into a
    cache that is memory-mapped, so it may be far larger than memory. `tokenizer` is a `Tokenizer`,
    its file, or a function from text to ids; by default it is a prepared dataset's own. Arrays are
    those of `framework`, and with `pin_memory` PyTorch's are page-locked.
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
        **options: Unpack[TextLoaderKeywords],
    ) -> None:
        _, objects = split_objects({"tokenizer": tokenizer})
        build = partial(_of_text, _sources(source), objects, threads, split=_listed(split), **options)
        super().__init__(build, rank, world_size, framework, pin_memory)

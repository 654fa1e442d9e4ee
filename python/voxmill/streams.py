"""What a loader can put in a batch: `Loader(source, streams={"name": Audio(), ...})`.

The loader's `crop` and `speed` are drawn once for a row, and every stream follows them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._keywords import takes
from ._native.manifest import Manifest
from .dsp import Extractor

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._tokenizer_types import TokenizerLike
    from .options import (
        ActivityKeywords,
        AudioKeywords,
        ClassKeywords,
        Features,
        TokensKeywords,
        ValuesKeywords,
    )

    AnyTokenizer = TokenizerLike | Callable[[str], Sequence[int]]
    Transform = Callable[[NDArray[np.float32], np.random.Generator], ArrayLike]

__all__ = ["Activity", "Audio", "Class", "Stream", "Tokens", "Values"]


def _transform(function: Transform, samples: NDArray[np.float32], seed: int) -> NDArray[np.float32]:
    return np.require(function(samples, np.random.default_rng(seed)), np.float32, ["C", "A"])


def split_objects(keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A stream's or a loader's keywords, as plain options and as the objects among them."""
    options, objects = dict(keywords), {}
    if (tokenizer := options.pop("tokenizer", None)) is not None:
        objects["tokenizer"] = tokenizer
    if (transform := options.pop("transform", None)) is not None:
        objects["transform"] = partial(_transform, transform)
    for name in ("noise", "reverb"):
        given = options.get(name)
        sources = given if isinstance(given, list | tuple) else [given]
        if manifests := [source for source in sources if isinstance(source, Manifest)]:
            objects[name] = manifests
            options[name] = [source for source in sources if not isinstance(source, Manifest)] or None
    if isinstance(extractor := options.get("features"), Extractor):
        options |= {"features": extractor.options["kind"], "feature_options": extractor.options}
    if isinstance(settings := options.get("spec_augment"), dict):
        options |= {"spec_augment": True, "spec_augment_options": settings}
    return options, objects


class Stream:
    """The options of one stream. Their values are checked by the loader that is given it."""

    kind: ClassVar[str]
    options: dict[str, Any]

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"{type(self).__name__}({options})"


@takes("AudioKeywords")
class Audio(Stream):
    """A waveform, float32 `(B, N)` or `(B, C, N)` with `channels="all"`, or features, `(B, T, bins)`.

    Another `field` names a second recording on the row's timeline. With `aligned=False` that is read
    whole, as a voice prompt is. `features` may also be an `Fbank` or an `Mfcc`, and
    `transform(samples, rng)` returns a waveform of the same length.
    """

    kind = "audio"

    def __init__(
        self,
        field: str = "audio",
        features: Features | Extractor = "waveform",
        *,
        transform: Transform | None = None,
        **options: Unpack[AudioKeywords],
    ) -> None:
        self.options = {"field": field, "features": features, **options}
        if transform is not None:
            self.options["transform"] = transform


@takes("TokensKeywords")
class Tokens(Stream):
    """int64 `(B, U)`: the ids of a template over the row's fields, such as `"<s>{translation}</s>"`."""

    kind = "tokens"

    def __init__(
        self,
        template: str = "{text}",
        tokenizer: AnyTokenizer | None = None,
        **options: Unpack[TokensKeywords],
    ) -> None:
        self.options = {"template": template, "tokenizer": tokenizer, **options}


@takes("ClassKeywords")
class Class(Stream):
    """int64 `(B,)`: the index of a field's value in `classes`, which `loader.classes` lists."""

    kind = "class"

    def __init__(
        self, field: str, classes: Sequence[str | int] | None = None, **options: Unpack[ClassKeywords]
    ) -> None:
        self.options = {"field": field, "classes": classes if classes is None else list(classes), **options}


@takes("ValuesKeywords")
class Values(Stream):
    """Numbers from a field, or from the `.npy` file or Kaldi archive that it names: int64 or float32.

    With `rate`, the first axis is frames from the row's start, and follows a crop.
    """

    kind = "values"

    def __init__(
        self, field: str, rate: float | None = None, pad: float = 0, **options: Unpack[ValuesKeywords]
    ) -> None:
        self.options = {"field": field, "rate": rate, "pad": pad, **options}


@takes("ActivityKeywords")
class Activity(Stream):
    """uint8 `(B, frames, speakers)`: 1 where the middle of a frame is inside one of the row's segments.

    Speakers are in the order of their first speech, after any crop. More than `speakers` are an error.
    """

    kind = "activity"

    def __init__(self, rate: float = 100, speakers: int = 4, **options: Unpack[ActivityKeywords]) -> None:
        self.options = {"rate": rate, "speakers": speakers, **options}

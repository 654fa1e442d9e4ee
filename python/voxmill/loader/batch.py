"""What loaders yield."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._tensors import Array, MaybeNone, like, to_numpy

Self = TypeVar("Self", bound="Arrays")


def _mask(lengths: Any, padded: Any, axis: int = 1, left: bool = False) -> Array:
    positions = np.arange(padded.shape[axis])
    mask: Array = like(padded, (positions[::-1] if left else positions) < to_numpy(lengths)[:, None])
    return mask


def _relative(lengths: Any, padded: Any) -> Array:
    shares: Array = like(padded, (to_numpy(lengths) / max(padded.shape[1], 1)).astype(np.float32))
    return shares


@dataclasses.dataclass(eq=False)
class Arrays:
    """What both kinds of batch have. Arrays stay valid for as long as they are held."""

    ids: list[Any]
    #: int64 `(B,)`: which of the loader's sources each row is from.
    sources: Array
    inputs: Array

    @classmethod
    def from_native(cls: type[Self], parts: dict[str, Any]) -> Self:
        """The batch of what the native loader gave."""
        return cls(**parts)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def empty(self) -> bool:
        """Whether there are no rows: the rank had none left, or all were skipped."""
        return not self.ids

    def map(self: Self, change: Callable[[Any], Any]) -> Self:
        """A batch with `change` applied to every array."""
        arrays = {name: change(value) for name, value in vars(self).items() if hasattr(value, "shape")}
        return dataclasses.replace(self, **arrays)

    def to(self: Self, *args: Any, **kwargs: Any) -> Self:
        """A batch with `Tensor.to` applied to every array. A dtype changes only the floating-point ones."""
        import torch

        def keeping(dtype: torch.dtype, argument: Any) -> Any:
            if isinstance(argument, torch.Tensor):
                return argument.new_empty(0, dtype=dtype)
            return dtype if isinstance(argument, torch.dtype | type) else argument

        def move(array: Any) -> Any:
            tensor = torch.as_tensor(array)
            if tensor.is_floating_point():
                return tensor.to(*args, **kwargs)
            keywords = {name: keeping(tensor.dtype, value) for name, value in kwargs.items()}
            return tensor.to(*(keeping(tensor.dtype, value) for value in args), **keywords)

        return self.map(move)

    def pin_memory(self: Self) -> Self:
        """A copy in page-locked memory from PyTorch's allocator, which knows when a transfer ends."""
        import torch

        return self.map(lambda array: torch.as_tensor(array).pin_memory())


#: The arrays of plain speech recognition, by their names as streams. They are attributes too.
_ATTRIBUTES = {
    "inputs": "inputs",
    "inputs_lengths": "input_lengths",
    "tokens": "tokens",
    "tokens_lengths": "token_lengths",
    "tokens_bos": "tokens_bos",
    "tokens_eos": "tokens_eos",
    "alignments": "alignments",
}


class Segment(TypedDict):
    """A stretch of speech, in seconds from the start of its row as that is heard."""

    id: str
    offset: float
    duration: float
    text: str | None
    speaker: str | None


@dataclasses.dataclass(eq=False)
class Batch(Arrays):
    """Rows of speech, as named arrays: `batch["x"]` is the stream `x`, and `model(**batch)` passes all.

    Without named streams, `inputs` is float32 `(B, T, bins)` or `(B, N)`, and tokens are int64.
    """

    texts: list[str | None]
    #: For each name in the loader's `fields`, a value for each row.
    fields: dict[str, list[Any]]
    #: Where each row starts in its recording, in seconds, with any crop. Always NumPy's.
    offsets: NDArray[np.float64]
    #: How much faster each row is played. Always NumPy's.
    speeds: NDArray[np.float64]
    #: The rate of the first stream of audio; `None` if there is none.
    sample_rate: int | None
    segments_json: str = dataclasses.field(repr=False)
    #: The names of the streams' arrays; with a `model`, of the arguments of its `forward`.
    names: tuple[str, ...]
    #: For each stream with lengths, the axis that is padded, and whether on the left.
    padding: dict[str, tuple[int, bool]] = dataclasses.field(repr=False)
    #: The arrays that are not among the attributes below.
    streams: dict[str, Array]
    input_lengths: Array | MaybeNone = None
    #: `(B, U)`; `None` without a tokenizer.
    tokens: Array | MaybeNone = None
    token_lengths: Array | MaybeNone = None
    #: `(B, U + 1)`, given `bos_eos`. Each row holds `token_lengths + 1` ids.
    tokens_bos: Array | MaybeNone = None
    tokens_eos: Array | MaybeNone = None
    #: `(B, T)`, given `alignments`.
    alignments: Array | MaybeNone = None

    @classmethod
    def from_native(cls, parts: dict[str, Any]) -> Batch:
        streams = parts["streams"]
        attributes = {attribute: streams.pop(name, None) for name, attribute in _ATTRIBUTES.items()}
        return cls(**attributes, **parts)

    def keys(self) -> tuple[str, ...]:
        """The names of the streams' arrays."""
        return self.names

    def items(self) -> list[tuple[str, Array]]:
        """Each of the streams' arrays, with its name."""
        return [(name, self[name]) for name in self.names]

    # There is no `__iter__`: Lightning's `log` would look for the batch size in the names that it gave.
    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Array:
        """A stream's array, or any array that is an attribute."""
        if name in self.streams:
            return self.streams[name]
        array: Array | MaybeNone = vars(self).get(_ATTRIBUTES.get(name, name))
        if not hasattr(array, "shape"):
            raise KeyError(f"the batch has no array {name!r}; it has {', '.join(self.names)}")
        return array

    def map(self, change: Callable[[Any], Any]) -> Batch:
        """A batch with `change` applied to every array but `offsets` and `speeds`."""
        present = (name for name in ("sources", *_ATTRIBUTES.values()) if getattr(self, name) is not None)
        streams = {name: change(array) for name, array in self.streams.items()}
        return dataclasses.replace(
            self, streams=streams, **{name: change(getattr(self, name)) for name in present}
        )

    def mask(self, name: str) -> Array:
        """bool `(B, positions)`: true where the stream is not padding."""
        if name not in self.padding:
            raise KeyError(f"no stream {name!r} is padded; these are: {', '.join(self.padding)}")
        return _mask(self[f"{name}_lengths"], self[name], *self.padding[name])

    @functools.cached_property
    def segments(self) -> list[list[Segment]]:
        """Each row's segments, as they are heard. One that a crop cuts is clipped, and has no text."""
        import json

        segments: list[list[Segment]] = json.loads(self.segments_json)
        return segments

    @property
    def input_mask(self) -> Array:
        """bool `(B, T)`: true where the inputs are not padding."""
        return self.mask("inputs")

    @property
    def token_mask(self) -> Array:
        """bool `(B, U)`: true where the tokens are not padding."""
        return self.mask("tokens")

    @property
    def relative_input_lengths(self) -> Array:
        """float32 `(B,)`: lengths as shares of the padded length, as SpeechBrain takes them."""
        return _relative(self.input_lengths, self.inputs)

    @property
    def relative_token_lengths(self) -> Array:
        """float32 `(B,)`: the same for the tokens."""
        return _relative(self.token_lengths, self.tokens)


@dataclasses.dataclass(eq=False)
class TextBatch(Arrays):
    """Lines, as int64 `(B, U)`: `inputs` start with the start symbol, `targets` end with the end symbol."""

    targets: Array
    lengths: Array

    def items(self) -> list[tuple[str, Any]]:
        """Each array, with its name."""
        return [("inputs", self.inputs), ("targets", self.targets), ("lengths", self.lengths)]

    @property
    def mask(self) -> Array:
        """bool `(B, U)`: true where inputs and targets are not padding."""
        return _mask(self.lengths, self.inputs)

"""What loaders yield."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._tensors import like, to_numpy

Self = TypeVar("Self", bound="Arrays")


def _mask(lengths: Any, padded: Any) -> Any:
    return like(padded, np.arange(padded.shape[1]) < to_numpy(lengths)[:, None])


def _relative(lengths: Any, padded: Any) -> Any:
    return like(padded, (to_numpy(lengths) / max(padded.shape[1], 1)).astype(np.float32))


@dataclasses.dataclass(eq=False)
class Arrays:
    """What both kinds of batch have. Arrays stay valid for as long as they are held."""

    ids: list[Any]
    #: int64 `(B,)`: which of the loader's sources each row is from.
    sources: Any
    inputs: Any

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


@dataclasses.dataclass(eq=False)
class Batch(Arrays):
    """Utterances: `inputs` is float32 `(B, T, bins)` or `(B, N)`, and all other arrays are int64."""

    texts: list[str | None]
    input_lengths: Any
    #: For each name in the loader's `fields`, a value for each utterance.
    fields: dict[str, list[Any]]
    #: `(B, U)`; `None` without a tokenizer.
    tokens: Any = None
    token_lengths: Any = None
    #: `(B, U + 1)`, given `bos_eos`. Each row holds `token_lengths + 1` ids.
    tokens_bos: Any = None
    tokens_eos: Any = None
    #: `(B, T)`, given `alignments`.
    alignments: Any = None

    @property
    def input_mask(self) -> Any:
        """bool `(B, T)`: true where the inputs are not padding."""
        return _mask(self.input_lengths, self.inputs)

    @property
    def token_mask(self) -> Any:
        """bool `(B, U)`: true where the tokens are not padding."""
        return _mask(self.token_lengths, self.tokens)

    @property
    def relative_input_lengths(self) -> Any:
        """float32 `(B,)`: lengths as shares of the padded length, as SpeechBrain takes them."""
        return _relative(self.input_lengths, self.inputs)

    @property
    def relative_token_lengths(self) -> Any:
        """float32 `(B,)`: the same for the tokens."""
        return _relative(self.token_lengths, self.tokens)


@dataclasses.dataclass(eq=False)
class TextBatch(Arrays):
    """Lines, as int64 `(B, U)`: `inputs` start with the start symbol, `targets` end with the end symbol."""

    targets: Any
    lengths: Any

    @property
    def mask(self) -> Any:
        """bool `(B, U)`: true where inputs and targets are not padding."""
        return _mask(self.lengths, self.inputs)

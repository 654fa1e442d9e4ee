"""What `tokenizer=` takes, for type checkers."""

from __future__ import annotations

from os import PathLike
from typing import Any, Protocol, TypeAlias

from ._native.tokenizer import Tokenizer


class OfTransformers(Protocol):
    """A tokenizer or a processor of transformers."""

    def save_pretrained(self, save_directory: str, /) -> Any: ...


class OfTokenizers(Protocol):
    """A `tokenizers.Tokenizer`."""

    def to_str(self) -> str: ...
    def save(self, path: str, /) -> Any: ...


TokenizerLike: TypeAlias = Tokenizer | OfTransformers | OfTokenizers | str | PathLike[str]

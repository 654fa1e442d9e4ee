from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from .manifest import Manifest
from .tokenizer import Tokenizer

__all__ = [
    "Featurizer",
    "build_vocab",
    "count_tokens",
    "detokenize",
    "dump_texts",
    "read_lines",
    "read_vocabulary",
    "tokenize",
]

_Path: TypeAlias = str | PathLike[str]
_Unit: TypeAlias = str | Tokenizer
_Ids: TypeAlias = NDArray[np.int64]

@final
class Featurizer:
    def __new__(cls, unit: _Unit, tokens: list[str]) -> Featurizer: ...
    def special_ids(self) -> tuple[int, int, int]: ...
    def featurize(self, text: str) -> list[int]: ...
    def defeaturize(self, ids: Iterable[Any]) -> str: ...
    def collate(self, lines: Iterable[str]) -> tuple[list[str], _Ids, _Ids, _Ids]: ...

def tokenize(unit: _Unit, text: str, name_spaces: bool) -> list[str]: ...
def detokenize(unit: _Unit, tokens: Iterable[str]) -> str: ...
def read_vocabulary(path: _Path, with_mask: bool) -> list[str]: ...
def read_lines(path: _Path) -> list[str]: ...
def build_vocab(manifests: list[Manifest], threads: int | None = None, **options: object) -> None: ...
def count_tokens(unit: _Unit, manifest: _Path, key: str) -> dict[str, int]: ...
def dump_texts(write: Callable[[str], object], manifest: _Path, key: str) -> None: ...

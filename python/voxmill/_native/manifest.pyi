from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import SupportsIndex, final, overload

from _typeshed import StrPath
from typing_extensions import Unpack

from .._rows import Source
from ..options import FilterKeywords, Format, PrepareKeywords, ReadKeywords, SplitKeywords
from ..results import Prepared, Row

__all__ = ["Manifest", "pinned", "prepare"]

@final
class Manifest:
    @staticmethod
    def read(source: Source, *, threads: int | None = None, **options: Unpack[ReadKeywords]) -> Manifest: ...
    @staticmethod
    def from_rows(
        rows: object, *, threads: int | None = None, **options: Unpack[ReadKeywords]
    ) -> Manifest: ...
    @staticmethod
    def merge(
        manifests: Sequence[Manifest], *, prefix_ids: bool = False, threads: int | None = None
    ) -> Manifest: ...
    def write(
        self,
        dest: StrPath,
        to: Format | None = None,
        *,
        overwrite: bool | None = None,
        threads: int | None = None,
    ) -> None: ...
    def filter(
        self,
        predicate: Callable[[Row], object] | None = None,
        *,
        threads: int | None = None,
        **options: Unpack[FilterKeywords],
    ) -> Manifest: ...
    def map(self, function: Callable[[Row], Mapping[str, object]]) -> Manifest: ...
    def split(self, **options: Unpack[SplitKeywords]) -> Manifest: ...
    def windows(
        self,
        seconds: float,
        step: float | None = None,
        *,
        max_gap: float | None = None,
        threads: int | None = None,
    ) -> Manifest: ...
    def probe(self, *, threads: int | None = None) -> Manifest: ...
    @property
    def fields(self) -> list[str]: ...
    @property
    def splits(self) -> list[str]: ...
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> Row: ...
    @overload
    def __getitem__(self, index: slice | list[int], /) -> Manifest: ...
    def __iter__(self) -> Iterator[Row]: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...

def pinned(url: str) -> str: ...
def prepare(
    source: Source, out: StrPath, *, threads: int | None = None, **options: Unpack[PrepareKeywords]
) -> Prepared: ...

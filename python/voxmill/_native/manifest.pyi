from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex, final, overload

from _typeshed import StrPath

__all__ = ["Manifest", "prepare"]

@final
class Manifest:
    @staticmethod
    def read(source: StrPath, *, threads: int | None = None, **options: Any) -> Manifest: ...
    @staticmethod
    def merge(
        manifests: Sequence[Manifest], *, prefix_ids: bool = False, threads: int | None = None
    ) -> Manifest: ...
    def write(
        self,
        dest: StrPath,
        to: str | None = None,
        *,
        overwrite: bool | None = None,
        threads: int | None = None,
    ) -> None: ...
    def filter(
        self,
        predicate: Callable[[dict[str, Any]], object] | None = None,
        *,
        threads: int | None = None,
        **options: Any,
    ) -> Manifest: ...
    def split(self, **options: Any) -> Manifest: ...
    def probe(self, *, threads: int | None = None) -> Manifest: ...
    @property
    def fields(self) -> list[str]: ...
    @property
    def splits(self) -> list[str]: ...
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice | list[int], /) -> Manifest: ...
    def __iter__(self) -> Iterator[dict[str, Any]]: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...

def prepare(
    source: StrPath, out: StrPath, *, threads: int | None = None, **options: Any
) -> dict[str, Any]: ...

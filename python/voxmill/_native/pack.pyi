from _typeshed import StrPath

from .._rows import Source
from ..results import Packed

__all__ = ["pack"]

def pack(source: Source, dest: StrPath, *, threads: int | None = None, **options: object) -> Packed: ...

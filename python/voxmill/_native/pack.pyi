from _typeshed import StrPath

from ..results import Packed

__all__ = ["pack"]

def pack(source: StrPath, dest: StrPath, *, threads: int | None = None, **options: object) -> Packed: ...

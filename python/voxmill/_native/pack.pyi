from typing import Any

from _typeshed import StrPath

__all__ = ["pack"]

def pack(source: StrPath, dest: StrPath, *, threads: int | None = None, **options: Any) -> dict[str, Any]: ...

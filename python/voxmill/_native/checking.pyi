from typing import Any

from _typeshed import StrPath

__all__ = ["check", "stats"]

def check(source: StrPath, *, threads: int | None = None, **options: Any) -> dict[str, Any]: ...
def stats(source: StrPath, *, threads: int | None = None, **options: Any) -> dict[str, Any]: ...

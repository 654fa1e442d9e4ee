from typing import Any

from _typeshed import StrPath

__all__ = ["check", "check_part", "stats"]

def check_part(source: StrPath, which: str, *, threads: int | None = None, **options: Any) -> str: ...
def check(
    source: StrPath, parts: list[str] | None, *, threads: int | None = None, **options: Any
) -> dict[str, Any]: ...
def stats(source: StrPath, *, threads: int | None = None, **options: Any) -> dict[str, Any]: ...

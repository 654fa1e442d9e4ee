from os import PathLike
from typing import Any

__all__ = ["load", "save"]

def load(path: str | PathLike[str]) -> Any: ...
def save(obj: Any, path: str | PathLike[str]) -> None: ...

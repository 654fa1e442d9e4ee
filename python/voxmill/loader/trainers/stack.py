"""Finds out who is calling."""

from collections.abc import Iterator
from types import FrameType


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    """`frame`, and then each of its callers."""
    while frame:
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def package(frame: FrameType) -> str:
    return _module(frame).partition(".")[0]


def find(frame: FrameType, module: str, function: str | None = None) -> FrameType | None:
    """The nearest frame of a module whose name ends in `module`, and of `function` if that is given."""
    for one in outwards(frame):
        if f".{_module(one)}".endswith(f".{module}") and function in (None, one.f_code.co_name):
            return one
    return None

"""Hands NumPy arrays to a framework without a copy."""

import importlib
from collections.abc import Callable
from typing import Any

from ..errors import OptionError

_CONSTRUCTORS = {
    "numpy": ("numpy", "asarray"),
    "torch": ("torch", "from_numpy"),
    "paddle": ("paddle", "from_dlpack"),
    "jax": ("jax.dlpack", "from_dlpack"),
}


def converter(framework: str) -> Callable[[Any], Any]:
    if framework not in _CONSTRUCTORS:
        raise OptionError(f"framework is {framework!r}; use one of {', '.join(_CONSTRUCTORS)}")
    module, function = _CONSTRUCTORS[framework]
    convert: Callable[[Any], Any] = getattr(importlib.import_module(module), function)
    return convert


def can_pin() -> bool:
    available = bool(importlib.import_module("torch").cuda.is_available())
    if not available:
        import logging

        logging.getLogger("voxmill").warning("pin_memory does nothing without a CUDA device")
    return available

"""Hands NumPy arrays to a framework without a copy, and asks it which process this is."""

import importlib
import sys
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


def process_group() -> dict[str, int]:
    """The `rank` and `world_size` of PyTorch's or JAX's group of processes; empty if there is none."""
    torch = sys.modules.get("torch.distributed")
    if torch and torch.is_available() and torch.is_initialized():
        return {"rank": torch.get_rank(), "world_size": torch.get_world_size()}
    jax = sys.modules.get("jax")
    # Asking any earlier would start JAX's backend, after which no group can be formed.
    if jax and jax.distributed.is_initialized():
        return {"rank": jax.process_index(), "world_size": jax.process_count()}
    return {}


def can_pin() -> bool:
    available = bool(importlib.import_module("torch").cuda.is_available())
    if not available:
        import logging

        logging.getLogger("voxmill").warning("pin_memory does nothing without a CUDA device")
    return available

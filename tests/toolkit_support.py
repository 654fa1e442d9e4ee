"""Imports single modules of a toolkit whose packages would import all of its dependencies."""

import sys
from types import ModuleType


def skip_initialisers(folder, *packages):
    """Let these packages of `folder` be imported without running their `__init__.py`."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    for package in packages:
        parts = package.split(".")
        for count in range(1, len(parts) + 1):
            name = ".".join(parts[:count])
            module = sys.modules.setdefault(name, ModuleType(name))
            module.__path__ = [str(folder.joinpath(*parts[:count]))]

"""Comparisons for the tests of packed datasets."""

import os
from unittest import mock

import voxmill
from loader_support import contents


def files(folder):
    """The bytes of everything but the caches."""
    found = (path for path in sorted(folder.rglob("*")) if path.is_file() and ".voxmill" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def epoch(source, **options):
    return contents(voxmill.Loader(source, **{"max_duration": 10} | options))


def environment(variables, folder):
    """Makes `variables` the whole environment, with the user's cache in `folder`."""
    return mock.patch.dict(os.environ, variables | {"XDG_CACHE_HOME": str(folder)}, clear=True)

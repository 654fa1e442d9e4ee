import pytest

import voxmill
from loader_support import make_corpus


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A prepared dataset of 300 short files."""
    folder = tmp_path_factory.mktemp("source")
    voxmill.prepare(make_corpus(folder / "corpus", 300), folder / "data", unit="char")
    return folder / "data"


@pytest.fixture(scope="session")
def packed(source, tmp_path_factory):
    dest = tmp_path_factory.mktemp("packed") / "speech"
    voxmill.pack(source, dest, shard_size="1MB")
    return dest

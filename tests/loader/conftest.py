import pytest

import voxmill
from loader_support import make_corpus


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("corpus"), 60)


@pytest.fixture(scope="session")
def dataset(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared") / "data"
    voxmill.prepare(manifest, folder, vocab_size=40)
    return folder

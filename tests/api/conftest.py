import pytest

from loader_support import make_corpus


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("corpus"), 12)

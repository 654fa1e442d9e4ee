import pytest

from environments import SHARED


@pytest.fixture(scope="session")
def data():
    """The folder of real corpora. It is read-only."""
    assert (SHARED / "data").is_dir(), f"no corpora in {SHARED}; set VOXMILL_SHARED"
    return SHARED / "data"

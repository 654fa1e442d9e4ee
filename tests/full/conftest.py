import pytest

from environments import SHARED


@pytest.fixture(scope="session")
def data():
    """The folder of real corpora. It is read-only."""
    assert (SHARED / "data").is_dir(), f"no corpora in {SHARED}; set VOXMILL_SHARED"
    return SHARED / "data"


@pytest.fixture(scope="module")
def datasets():
    """That library, offline in this process and its children. Other modules' tests download models."""
    import datasets

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
        for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
            patch.setenv(name, "1")
        yield datasets

"""A checkpoint's name on the Hub, on a mock of it."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import voxmill
from hub_mock import TOKEN, running
from model_support import corpus, whisper
from support import python
from voxmill import errors

#: A process keeps to one commit, so what a later run sees takes a process of its own.
BINS = """
import sys, voxmill
[batch] = voxmill.Loader(sys.argv[1], model=sys.argv[2], language="en", framework="numpy")
print(batch["input_features"].shape[1])
"""


@pytest.fixture
def hub(tmp_path):
    with running(tmp_path / "cache") as hub:
        hub.data = corpus(tmp_path, [{"text": "one"}])
        hub.commit = hub.push("me/whisper", whisper(tmp_path / "old"), kind="models")
        yield hub


def bins(hub, model="me/whisper", **variables):
    return int(python("-c", BINS, hub.data, model, env=variables).stdout)


def loader(hub, model):
    return voxmill.Loader(hub.data, model=model, language="en", framework="numpy")


def test_ranks_fill_the_cache_together_and_it_serves_without_the_hub(hub):
    with ThreadPoolExecutor(8) as ranks:
        assert list(ranks.map(lambda _: bins(hub), range(8))) == [80] * 8
    cache = hub.home / "hub/models--me--whisper"
    assert (cache / "refs/main").read_text() == hub.commit
    assert (cache / f"snapshots/{hub.commit}/config.json").resolve().parent == (cache / "blobs").resolve()
    hub.counted()
    assert (bins(hub), len(hub.counted())) == (80, 1)
    assert (bins(hub, HF_HUB_OFFLINE="1"), hub.counted()) == (80, [])
    for fault in ("drop", "503"):
        hub.server.fault = lambda request, fault=fault: fault
        assert (bins(hub), len(hub.counted())) == (80, 1)


def test_all_files_come_from_one_commit(hub, tmp_path):
    def move_branch(request):
        if len(hub.server.requests) == 2:
            hub.push("me/whisper", whisper(tmp_path / "new", bins=128), kind="models")

    hub.server.fault = move_branch
    assert [bins(hub), bins(hub), bins(hub, f"me/whisper@{hub.commit}")] == [80, 128, 80]


def test_refusals_say_what_to_do(hub, tmp_path):
    hub.push("me/gated", tmp_path / "old", kind="models", access="gated")
    for model, words in [
        ("me/wisper", "no such folder, and the Hub shows no model of this name"),
        ("me/gated", "gated; accept its terms .* set HF_TOKEN"),
        ("me/whisper@v2", "no such revision"),
        (str(tmp_path / "olt"), "there is no such folder; give a checkpoint's folder"),
    ]:
        with pytest.raises(errors.FileError, match=words):
            loader(hub, model)
    os.environ["HF_TOKEN"] = TOKEN
    assert len(loader(hub, "me/gated")) == 1
    hub.server.fault = lambda request: "drop"
    hub.counted()
    with pytest.raises(errors.FileError, match="the Hub cannot be reached"):
        loader(hub, "me/whisper")
    assert len(hub.counted()) == 3

"""`huggingface_hub` and `datasets` read the mock of the Hub, and share their cache with voxmill."""

import json
import os

import pytest

import voxmill
from corpora import put, read, sound
from hub_mock import CARD, TOKEN, URL, running
from shard_support import epoch
from support import python

#: Those libraries read their variables once, so each use is a process. It can reach only this machine.
PRELUDE = """
import json, sys
def refuse_others(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise OSError(f"{arguments[0]} is not the mock")
sys.addaudithook(refuse_others)
"""
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_XET": "1"}


def peer(code, **variables):
    return json.loads(python("-c", PRELUDE + code, env=QUIET | variables).stdout)


@pytest.fixture
def hub(tmp_path):
    with running(tmp_path / "cache") as hub:
        os.environ["HF_TOKEN"] = TOKEN
        yield hub
        assert not hub.tokens_at_cdn


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """As `datasets` writes them. Each training shard holds 30 minutes, at a low rate."""
    import datasets

    folder = tmp_path_factory.mktemp("tables")
    clips = [sound(folder / f"clips/{n}.wav", 12, rate=1000).read_bytes() for n in range(7)]
    for name, count in [("de/a-0", 150), ("de/a-1", 150), ("de/b-0", 5), ("fr/0", 3)]:
        keys = [f"{name.replace('/', '-')}-{n}" for n in range(count)]
        audio = [{"bytes": clips[n % 7], "path": f"{key}.wav"} for n, key in enumerate(keys)]
        rows = datasets.Dataset.from_dict({"id": keys, "audio": audio, "text": keys})
        (path := folder / f"speech/{name}.parquet").parent.mkdir(parents=True, exist_ok=True)
        rows.cast_column("audio", datasets.Audio(decode=False)).to_parquet(path)
    put(folder / "speech/README.md", CARD)
    return folder / "speech"


def tables_epoch(source, **options):
    return epoch(source, features="waveform", sample_rate=1000, max_duration=60, split="train", **options)


def test_parquet_is_read_in_place_with_a_request_for_each_ten_minutes(hub, tables):
    hub.push("me/speech", tables, access="private")
    hub.page_size = 4
    assert tables_epoch(URL, config="de") == tables_epoch(tables, config="de")
    counted = hub.counted()
    assert len(counted) <= 300 * 12 / 600, counted
    assert not any("de/b-" in path or "fr/" in path for path in counted)
    kept = [path.stat().st_size for path in hub.home.rglob("*") if path.is_file()]
    assert sum(kept) < 0.001 * 300 * 12 * 2000


def test_parquet_through_links_that_expire_and_the_hubs_conversion(hub, tables):
    hub.push("me/speech", {"README.md": b"The audio is elsewhere."})
    converted = {f"de/train/{n:04}.parquet": (tables / f"de/a-{n}.parquet").read_bytes() for n in (0, 1)}
    hub.push("me/speech", converted, "refs/convert/parquet")
    hub.link_uses = 20
    assert tables_epoch(f"{URL}@refs/convert/parquet") == tables_epoch(tables, config="de")
    assert len(hub.links) > 4


def test_datasets_finds_the_same_rows(hub, tables):
    hub.push("me/speech", tables, access="gated")
    hub.page_size = 2
    theirs = peer("""
import datasets
datasets.config.USE_PARQUET_EXPORT = False
splits = datasets.load_dataset("me/speech", "de")
print(json.dumps([[key, name] for name, rows in splits.items() for key in rows["id"]]))
""")
    assert [list(row) for row in read(URL, "id", "split", config="de")] == theirs


def test_the_cache_is_shared_both_ways(hub, tmp_path):
    for name in ("a", "b", "c"):
        put(sound(tmp_path / f"speech/train/{name}.flac").with_suffix(".txt"), name)
    hub.push("me/speech", tmp_path / "speech")
    hub.page_size = 3
    listed, middle = peer("""
from huggingface_hub import HfFileSystem, hf_hub_download
hf_hub_download("me/speech", "train/a.flac", repo_type="dataset")
with (files := HfFileSystem()).open("datasets/me/speech/train/b.flac", block_size=100) as file:
    file.seek(500)
    print(json.dumps([files.find("datasets/me/speech"), list(file.read(9))]))
""")
    assert len(listed) == 6 and bytes(middle) == (tmp_path / "speech/train/b.flac").read_bytes()[500:509]
    hub.counted()
    assert epoch(URL) == epoch(tmp_path / "speech")
    assert sorted(path[-6:] for path in hub.counted() if path.endswith(".flac")) == ["b.flac", "c.flac"]
    warnings, path = peer(
        """
from huggingface_hub import hf_hub_download, scan_cache_dir
path = hf_hub_download("me/speech", "train/c.flac", repo_type="dataset")
print(json.dumps([list(map(str, scan_cache_dir().warnings)), path]))
""",
        HF_HUB_OFFLINE="1",
    )
    assert warnings == []
    assert (
        voxmill.read_audio(path)[0].tolist()
        == voxmill.read_audio(tmp_path / "speech/train/c.flac")[0].tolist()
    )

"""Lhotse Shar by URL. The full tests read what Lhotse itself writes."""

import gzip
import json
import tarfile

import pytest

import voxmill
from shard_support import epoch


def write_shar(source, folder, shards=2):
    rows = list(voxmill.Manifest.read(source))
    folder.mkdir()
    for shard in range(shards):
        with (
            tarfile.open(folder / f"recording.{shard:06}.tar", "w") as tar,
            gzip.open(folder / f"cuts.{shard:06}.jsonl.gz", "wt") as cuts,
        ):
            for row in rows[shard::shards]:
                key, times = row["id"], {"start": 0, "duration": row["duration"], "channel": 0}
                tar.add(row["audio"], f"{key}.flac")
                tar.addfile(tarfile.TarInfo(f"{key}.json"))
                recording = {
                    "id": key,
                    "sources": [{"type": "shar", "channels": [0], "source": ""}],
                    "sampling_rate": row["sample_rate"],
                    "num_samples": row["num_samples"],
                }
                said = [{"id": key, "recording_id": key, "text": row["text"]} | times]
                print(
                    json.dumps({"id": key, "supervisions": said, "recording": recording} | times), file=cuts
                )
    return folder


@pytest.mark.parametrize("name", ["", "cuts.000001.jsonl.gz"])
def test_an_epoch_by_url_equals_one_from_disk(web, source, name):
    local = write_shar(source, web.folder / "shar")
    assert epoch(f"{web.url}/shar/{name}") == epoch(local / name)


def test_neighbours_of_one_length_are_one_read(web, source):
    first = voxmill.Manifest.read(source)[0]
    write_shar(voxmill.Manifest.from_rows([first | {"id": f"u{n}"} for n in range(512)]), web.folder / "shar")
    loader = voxmill.Loader(f"{web.url}/shar", batch_size=32)
    web.requests.clear()
    assert sum(len(batch.ids) for batch in loader) == 512
    assert len(web.requests) < 128


def test_the_tars_are_listed_once(web, source):
    write_shar(source, web.folder / "shar")
    for expected in (True, False):
        web.requests.clear()
        assert len(voxmill.Manifest.read(f"{web.url}/shar")) == 300
        assert any(method == "GET" and path.endswith(".tar") for method, path in web.requests) == expected

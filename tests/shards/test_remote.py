"""Reading by URL, from a small server of files. The full tests use a real S3 server."""

import base64
import json
import multiprocessing
import random
import shutil
import urllib.parse

import pytest

import voxmill
from loader_support import write_manifest
from shard_support import environment, epoch
from stores import HOST, Answer, Handler, serve, store_environment
from voxmill import errors


@pytest.fixture
def web(packed, tmp_path):
    """A server with the packed dataset at /bucket/speech. Every provider's endpoint is this server."""
    root = tmp_path / "root"
    shutil.copytree(packed, root / "bucket" / "speech", ignore=shutil.ignore_patterns(".voxmill"))

    class Files(Handler):
        def answer(self, body):
            path = root / urllib.parse.unquote(self.path).lstrip("/")
            if "forbidden" in path.parts:
                return Answer(403, {}, f"<Error><Code>Denied</Code>{self.headers}</Error>".encode())
            if not path.is_file():
                return Answer(404, {}, b"")
            data = path.read_bytes()
            headers = {"ETag": f'"{hash(data)}"', "Last-Modified": self.date_time_string(0)}
            if not (asked := self.headers.get("Range")):
                return Answer(200, headers | {"Content-Length": str(len(data))}, data)
            first, last = map(int, asked.removeprefix("bytes=").split("-"))
            if first >= len(data):
                return Answer(416, {}, b"")
            last = min(last, len(data) - 1)
            return Answer(
                206, headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1]
            )

    with serve(Files) as server:
        endpoint = f"http://{HOST}:{server.server_port}"
        account = {"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True}
        variables = store_environment(
            AWS_ENDPOINT_URL=endpoint,
            AWS_ACCESS_KEY_ID="untold-id",
            AWS_SECRET_ACCESS_KEY="untold-secret",
            AWS_SESSION_TOKEN="untold-token",
            GOOGLE_BASE_URL=endpoint,
            GOOGLE_SERVICE_ACCOUNT_KEY=json.dumps(account),
            AZURE_STORAGE_ENDPOINT=endpoint,
            AZURE_STORAGE_ACCOUNT_NAME="account",
            AZURE_STORAGE_ACCOUNT_KEY=base64.b64encode(b"untold-key").decode(),
        )
        server.folder, server.url = root / "bucket", f"{endpoint}/bucket"
        with environment(variables, tmp_path / "cache"):
            yield server


@pytest.mark.parametrize("scheme", ["http", "s3", "gs", "az"])
def test_an_epoch_by_url_equals_one_from_disk(web, packed, scheme):
    url = f"{web.url}/speech" if scheme == "http" else f"{scheme}://bucket/speech/"
    assert epoch(url) == epoch(packed)
    assert 0 < sum("tar" in path for _, path in web.requests) < 240


def test_a_state_moves_between_disk_and_store(web, packed):
    local, remote = (voxmill.Loader(it, max_duration=10) for it in (packed, f"{web.url}/speech"))
    batches = iter(local)
    next(batches)
    remote.load_state_dict(local.state_dict())
    assert [batch.ids for batch in remote] == [batch.ids for batch in batches]


def test_faults_on_the_way_change_nothing(web, packed):
    draw = random.Random(0)
    web.fault = lambda: draw.choice(["drop", "503", "cut", "short", *[None] * 16])
    assert epoch(f"{web.url}/speech") == epoch(packed)


def test_damage_in_the_store_is_named(web):
    shard, url = web.folder / "speech" / "shard-000001.tar", f"{web.url}/speech"
    data = bytearray(shard.read_bytes())
    data[600] ^= 1
    shard.write_bytes(data)
    with pytest.raises(errors.DataError, match=r"speech/shard-000001\.tar:512: .*checksum"):
        epoch(url)
    shard.write_bytes(data[:500])
    with pytest.raises(errors.DataError, match=r"speech/shard-000001\.tar:\d+: .*cut short"):
        epoch(url)
    shard.unlink()
    with pytest.raises(errors.MissingFileError, match=r"shard-000001\.tar"):
        epoch(url)
    manifest = shutil.copytree(web.folder / "speech", web.folder / "other") / "manifest.jsonl"
    manifest.write_text(manifest.read_text().replace("mill", "mall", 1))
    with pytest.raises(errors.DataError, match=r"other/manifest\.jsonl: is not what"):
        epoch(f"{web.url}/other")


def test_manifests_files_and_tars_by_url(web, source, tmp_path):
    corpus = shutil.copytree(source.parent / "corpus", web.folder / "corpus")
    lines = (corpus / "manifest.jsonl").read_text().splitlines()[:20]
    local = write_manifest(corpus / "few.jsonl", map(json.loads, lines))
    assert epoch(f"{web.url}/corpus/few.jsonl") == epoch(local)
    voxmill.prepare(f"{web.url}/corpus/few.jsonl", tmp_path / "data", unit="char")
    assert epoch(tmp_path / "data", tokens=False) == epoch(local)
    assert epoch(f"{web.url}/speech/shard-000000.tar") == epoch(web.folder / "speech" / "shard-000000.tar")


def test_the_cache_spares_requests_and_keeps_to_its_size(web, packed, tmp_path, monkeypatch):
    def requests():
        web.requests.clear()
        assert epoch(f"{web.url}/speech") == epoch(packed)
        return sum("tar" in path for _, path in web.requests)

    monkeypatch.setenv("VOXMILL_CACHE_DIR", str(tmp_path / "ranges"))
    with pytest.raises(errors.OptionError, match="VOXMILL_CACHE_SIZE"):
        requests()
    monkeypatch.setenv("VOXMILL_CACHE_SIZE", "2MB")
    assert requests() > requests() > 0
    copies = list((tmp_path / "ranges").glob("*/*/*"))
    assert 1.5e6 < sum(copy.stat().st_size for copy in copies) <= 2e6
    monkeypatch.setenv("VOXMILL_CACHE_SIZE", "1GB")
    assert requests() > requests() == 0
    copies[0].write_bytes(b"damaged")
    assert (requests(), requests()) == (1, 0)


def test_a_forked_child_makes_its_own_connections(web, packed):
    url = f"{web.url}/speech"
    assert epoch(url)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(epoch, [url]).get(60) == epoch(packed)


def test_no_credential_is_shown_or_stored(web, tmp_path):
    with_password = web.url.replace("//", "//user:untold-password@")
    refused = {"s3://bucket/forbidden": r"access \(Denied\)", f"{with_password}/speech": "password"}
    for url, cause in (refused | {f"{web.url}/m.jsonl?signature=untold": "query"}).items():
        with pytest.raises(voxmill.Error, match=cause) as caught:
            voxmill.Manifest.read(url)
        assert "untold" not in f"{caught.value} {caught.value.path}"
    voxmill.prepare("s3://bucket/speech", tmp_path / "data", unit="char")
    assert not any(b"untold" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_speed_factors_leave_most_runs_whole(web, packed):
    def requests(**options):
        web.requests.clear()
        batches = epoch(f"{web.url}/speech", max_duration=40, features="waveform", **options)
        return sum("tar" in path for _, path in web.requests), batches

    (plain, _), (perturbed, batches) = requests(), requests(speed=(0.9, 1.0, 1.1))
    assert sum(len(batch["ids"]) for batch in batches) == 300
    assert perturbed < 1.25 * plain

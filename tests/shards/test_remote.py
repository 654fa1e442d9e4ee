"""Reading by URL, from a small server of files. The full tests use a real S3 server."""

import json
import multiprocessing
import random
import shutil

import pytest

import voxmill
from corpora import jsonl
from shard_support import epoch
from stores import Answer
from support import command
from voxmill import errors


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
    web.fault = lambda request: draw.choice(["drop", "503", "cut", "short", *[None] * 16])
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
    local = jsonl(corpus / "few.jsonl", map(json.loads, lines))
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
    kept = list((tmp_path / "ranges").glob("*/*/*"))
    assert 1.5e6 < sum(copy.stat().st_size for copy in kept) <= 2e6
    monkeypatch.setenv("VOXMILL_CACHE_SIZE", "1GB")
    assert requests() > requests() == 0
    kept[0].write_bytes(b"damaged")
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


def copies(tmp_path):
    return len(list((tmp_path / "cache" / "voxmill").glob("*/copy-*")))


def test_only_the_current_version_of_a_manifest_stays_in_the_cache(web, tmp_path):
    for count in (1, 2, 3):
        jsonl(web.folder / "m.jsonl", [{"audio": f"{n}.wav"} for n in range(count)])
        assert len(voxmill.Manifest.read(f"{web.url}/m.jsonl")) == count
        assert copies(tmp_path) == 1


def test_an_old_version_of_a_dataset_stays_only_while_it_is_in_use(web, tmp_path):
    url, description = f"{web.url}/speech", web.folder / "speech" / "voxmill.json"
    old = voxmill.Manifest.read(url)
    description.write_text(description.read_text() + "\n")
    command("stats", url)
    assert copies(tmp_path) == 2
    assert vars(voxmill.Loader(old, max_duration=10).largest_batches()[0])["tokens"].any()
    del old
    voxmill.Manifest.read(url)
    assert copies(tmp_path) == 1


def test_a_folder_of_tars_needs_only_an_index_page(web, packed, tmp_path):
    tars = sorted(packed.glob("*.tar"))
    (web.folder / "my tars" / "old").mkdir(parents=True)
    for tar, name in zip(tars, ["a b.tar", "c&d.tar", "old/e.tar"], strict=False):
        shutil.copy(tar, web.folder / "my tars" / name)
    expected = [row["id"] for tar in tars[:2] for row in voxmill.Manifest.read(tar)]
    assert [row["id"] for row in voxmill.Manifest.read(f"{web.url}/my tars")] == expected

    links = '<A HREF=?C=N>Name</A> <a href="../speech/shard-000002.tar"></a> <a href="old/e.tar"></a>'
    links += """<a href='./a%20b.tar'></a> <a href="/bucket/my%20tars/c&amp;d.tar"></a> <a href="a b.tar">"""
    (web.folder / "my tars" / "index.html").write_text(links)
    assert [row["id"] for row in voxmill.Manifest.read(f"{web.url}/my tars/")] == expected

    web.fault = lambda request: Answer(403, {}, b"") if request.path.endswith("/") else None
    with pytest.raises(voxmill.Error, match="index page"):
        voxmill.Manifest.read(f"{web.url}/my tars")


def test_a_server_without_ranges_is_named(web):
    web.fault = lambda request: Answer(200, {}, b"all of it") if "Range" in request.headers else None
    with pytest.raises(errors.FileError, match="does not answer range requests"):
        epoch(f"{web.url}/speech")

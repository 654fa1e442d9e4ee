import json
import os
import random
import signal
import subprocess
import threading
import time
from email.utils import formatdate

import numpy as np
import pytest
import soundfile
import webdataset
from braceexpand import braceexpand
from distributed import Client, LocalCluster

import voxmill
from shard_support import environment, epoch, files
from stores import ACCESS_KEY, BUCKET, HOST, SECRET_KEY, Answer, proxy, s3_environment, seaweedfs
from support import command
from tar_support import SOUNDS, write_tar
from voxmill import errors, kaldi

OPTIONS = {"max_duration": 60, "split": "*"}


@pytest.fixture(scope="module")
def source(data, tmp_path_factory):
    voxmill.prepare(data / "librispeech", out := tmp_path_factory.mktemp("source"), train_split="*")
    return out


@pytest.fixture(scope="module")
def packed(source, tmp_path_factory):
    voxmill.pack(source, dest := tmp_path_factory.mktemp("packed"), shard_size="2MB")
    return dest


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A proxy in front of SeaweedFS, which is this process's endpoint."""
    with (
        seaweedfs(tmp_path_factory.mktemp("weed")) as port,
        proxy(port) as server,
        environment(s3_environment(server.server_port), tmp_path_factory.mktemp("cache")),
    ):
        yield server


def test_tar_and_webdataset_read_the_shards(source, packed):
    shards = sorted(map(str, packed.glob("*.tar")))
    samples = {sample["__key__"]: sample for sample in webdataset.WebDataset(shards, shardshuffle=False)}
    listed = list(voxmill.Manifest.read(source))
    assert len(samples) == len(listed)
    for row in listed:
        with open(row["audio"], "rb") as original:
            assert samples[row["id"]]["flac"] == original.read()
    listing = subprocess.run(["tar", "-tf", shards[0]], capture_output=True, text=True, check=True)
    assert (listing.stdout.split()[0].removesuffix(".flac") in samples, listing.stderr) == (True, "")


@pytest.mark.parametrize(
    ("corpus", "ending"),
    [("librispeech", "tar.gz"), ("ljspeech", "tar.bz2"), ("common-voice", "tgz")],
)
def test_a_real_corpus_is_packed_from_the_archive_that_tar_makes(data, tmp_path, corpus, ending):
    subprocess.run(["tar", "-chaf", archive := tmp_path / f"c.{ending}", "-C", data, corpus], check=True)
    voxmill.pack(archive, tmp_path / "streamed")
    voxmill.pack(data / corpus, tmp_path / "unpacked")
    assert members(tmp_path / "streamed") == members(tmp_path / "unpacked") != []


def test_an_archive_that_lacks_some_audio_is_refused(data, tmp_path):
    """AN4's transcripts name 130 recordings, of which 26 are here."""
    subprocess.run(["tar", "-chzf", tmp_path / "c.tgz", "-C", data, "an4"], check=True)
    with pytest.raises(voxmill.Error, match=r"an4_test\.transcription:14: .* not in the archive"):
        voxmill.pack(tmp_path / "c.tgz", tmp_path / "streamed")


def members(dataset):
    """Each row with the checksum of its audio, less its place."""
    placeless = [row | {"audio": None, "byte_offset": None} for row in voxmill.Manifest.read(dataset)]
    return sorted(placeless, key=lambda row: row["id"])


def test_an_archive_is_packed_into_a_store(s3, data, tmp_path):
    subprocess.run(["tar", "-chzf", tmp_path / "c.tar.gz", "-C", data, "librispeech"], check=True)
    voxmill.pack(tmp_path / "c.tar.gz", tmp_path / "local", shard_size="2MB")
    report = voxmill.pack(tmp_path / "c.tar.gz", url := f"s3://{BUCKET}/streamed", shard_size="2MB")
    assert report["shards"] > 1
    assert epoch(url, **OPTIONS) == epoch(tmp_path / "local", **OPTIONS)


@pytest.mark.parametrize("pattern", ["{0..11}", "{08..11}", "{009..11..2}", "{3..1}{a,b}", "{0..010}"])
def test_patterns_expand_as_for_nemo_and_webdataset(tmp_path, pattern):
    names = list(braceexpand(pattern))
    for name in names:
        write_tar(tmp_path / f"s{name}.tar", {f"{name}.flac": SOUNDS[0]})
    assert [row["id"] for row in voxmill.Manifest.read(tmp_path / f"s{pattern}.tar")] == names


def test_an_epoch_from_s3_equals_one_from_disk(s3, source, packed):
    url = f"s3://{BUCKET}/parts"
    command("pack", source, url, "--shard-size", "2MB", "--part", "1/2")
    with pytest.raises(errors.DataError, match="unfinished"):
        voxmill.Manifest.read(url)
    command("pack", source, url, "--shard-size", "2MB")
    assert epoch(url, **OPTIONS) == epoch(packed, **OPTIONS)
    assert voxmill.check(url)["sound"] == voxmill.check(packed)["sound"]
    s3.requests.clear()
    voxmill.pack(source, url, shard_size="2MB")
    assert {method for method, _ in s3.requests} == {"GET", "HEAD"}


def test_faults_change_neither_what_is_packed_nor_what_is_read(s3, source, tmp_path, monkeypatch):
    draw, url = random.Random(0), f"s3://{BUCKET}/faults"
    monkeypatch.setattr(
        s3, "fault", lambda request: draw.choice(["drop", "503", "cut", "short", *[None] * 20])
    )
    monkeypatch.setattr(s3, "delay", 0.05)
    for dest in (url, tmp_path):
        voxmill.pack(source, dest, codec="wav", sample_rate=48000)
    assert any("partNumber=2" in path for _, path in s3.requests)
    assert epoch(url, **OPTIONS) == epoch(tmp_path, **OPTIONS)


def test_upload_parts_outlast_a_slow_link_and_an_outage(s3, source, tmp_path, monkeypatch):
    """The first part takes longer than a stall, and the second fails a few times."""
    monkeypatch.setenv("VOXMILL_STALL_SECONDS", "2")
    faults, url = iter(["503", "drop", "503"]), f"s3://{BUCKET}/slow"
    monkeypatch.setattr(s3, "pause", lambda request: 0.3 * ("partNumber=1" in request.path))
    monkeypatch.setattr(
        s3, "fault", lambda request: next(faults, None) if "partNumber=2" in request.path else None
    )
    s3.requests.clear()
    for dest in (url, tmp_path):
        voxmill.pack(source, dest, codec="wav", sample_rate=48000)
    sent = [path for _, path in s3.requests if "partNumber" in path]
    assert all(sent.count(path) == 1 for path in sent if "partNumber=1" in path)
    assert len(sent) == len(set(sent)) + 3
    assert epoch(url, **OPTIONS) == epoch(tmp_path, **OPTIONS)


def test_a_real_server_accepts_the_keys_of_a_profile(s3, source, tmp_path, monkeypatch):
    keys = {"Version": 1, "AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY}
    (tmp_path / "config").write_text(f"[profile lab]\ncredential_process = echo '{json.dumps(keys)}'\n")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    voxmill.pack(source, f"s3://{BUCKET}/profile")
    assert len(voxmill.Manifest.read(f"s3://{BUCKET}/profile")) == len(voxmill.Manifest.read(source))


def test_an_outage_within_a_file_is_not_taken_for_damage(s3, tmp_path, monkeypatch):
    """Symphonia takes a failed search for an Ogg stream's last page to mean that there is none."""
    soundfile.write(tmp_path / "a.ogg", np.random.default_rng(0).uniform(-0.5, 0.5, 480_000), 16000)
    ogg = (tmp_path / "a.ogg").read_bytes()
    headers = {"ETag": '"1"', "Last-Modified": formatdate(0, usegmt=True)}
    head = Answer(206, headers | {"Content-Range": f"bytes 0-65535/{len(ogg)}"}, ogg[:65536])
    monkeypatch.setattr(s3, "fault", lambda it: head if it.headers["Range"] == "bytes=0-65535" else "503")
    monkeypatch.setenv("VOXMILL_OUTAGE_SECONDS", "0")
    with pytest.raises(errors.FileError, match="gave up"):
        voxmill.audio_info(f"s3://{BUCKET}/a.ogg")


def test_wrong_keys_are_refused_and_not_shown(s3):
    env = {"AWS_ACCESS_KEY_ID": "hidden-id", "AWS_SECRET_ACCESS_KEY": "hidden-secret"}
    message = command("epoch", f"s3://{BUCKET}/parts", env=env, status=1).stderr
    assert "refused access" in message
    assert "hidden" not in message


@pytest.fixture
def client(tmp_path_factory):
    local = {"host": HOST, "dashboard_address": f"{HOST}:0", "worker_dashboard_address": f"{HOST}:0"}
    local |= {"local_directory": tmp_path_factory.mktemp("dask"), "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        yield client


def test_dask_packs_the_same_bytes_even_if_a_worker_is_killed(client, source, packed, tmp_path):
    voxmill.pack(source, tmp_path / "calm", shard_size="2MB", executor=client)
    assert files(tmp_path / "calm") == files(packed)

    victim, dest, done_at_kill = next(iter(client.run(os.getpid).values())), tmp_path / "killed", []

    def kill():
        while not (done := list(dest.glob("*.tar"))):
            time.sleep(0.001)
        os.kill(victim, signal.SIGKILL)
        done_at_kill.extend(done)

    threading.Thread(target=kill, daemon=True).start()
    report = voxmill.pack(source, dest, shard_size="2MB", executor=client)
    assert 0 < len(done_at_kill) < report["shards"]
    assert files(dest) == files(packed)


def test_dask_checks_and_stores_features_alike(client, packed, tmp_path):
    assert voxmill.check(packed, executor=client) == voxmill.check(packed)
    kaldi.store_features(packed, tmp_path / "spread", executor=client)
    kaldi.store_features(packed, tmp_path / "single")
    spread, single = ({k: v for k, v in files(it).items() if ".scp" not in k} for it in tmp_path.iterdir())
    assert spread == single

"""`features` and `check`, in parts."""

import shutil
from concurrent.futures import ProcessPoolExecutor

import pytest

import voxmill
from loader_support import make_corpus
from shard_support import files
from support import command
from voxmill import kaldi


def test_features_in_parts_are_the_same_bytes(packed, tmp_path):
    out = tmp_path / "out"
    report = kaldi.store_features(packed, out)
    whole = files(out)
    assert "feats.2.ark" in whole
    shutil.rmtree(out)
    command("features", packed, out, "--part", "2/2")
    command("features", packed, out, "--finish", status=1)
    command("features", packed, out, "--part", "1/2")
    command("features", packed, out, "--finish")
    assert files(out) == whole
    shutil.rmtree(out)
    with ProcessPoolExecutor(2) as executor:
        assert kaldi.store_features(packed, out, executor=executor) == report
    assert files(out) == whole


def test_a_check_in_parts_has_the_same_findings(tmp_path):
    manifest = make_corpus(tmp_path / "corpus", 20)
    manifest.with_name("u3.flac").unlink()
    shutil.copy(manifest.with_name("u0.flac"), manifest.with_name("u19.flac"))
    whole = voxmill.check(manifest, clean=tmp_path / "whole.jsonl")
    assert {"missing_audio", "duplicate_audio"} <= {fault["kind"] for fault in whole["faults"]}
    with ProcessPoolExecutor(2) as executor:
        assert voxmill.check(manifest, clean=tmp_path / "parts.jsonl", executor=executor) == whole
    assert (tmp_path / "parts.jsonl").read_text() == (tmp_path / "whole.jsonl").read_text()

    def run(*share, status=0):
        return command("check", manifest, "--parts-dir", tmp_path / "parts", "--json", *share, status=status)

    run("--part", "2/2")
    assert "no part has rows 0..10" in run("--finish", status=1).stderr
    run("--part", "1/2")
    assert run("--finish", status=1).stdout == command("check", manifest, "--json", status=1).stdout


def test_a_check_finds_a_flipped_byte_in_a_shard(packed, tmp_path):
    shard = shutil.copytree(packed, tmp_path / "copy") / "shard-000002.tar"
    data = bytearray(shard.read_bytes())
    data[540] ^= 1
    shard.write_bytes(data)
    (fault,) = (it for it in voxmill.check(shard.parent)["faults"] if "checksum" in it["message"])
    assert fault["severity"] == "error"
    assert "shard-000002.tar" in fault["message"]


@pytest.mark.parametrize("job", ["prepare", "convert", "features"])
def test_only_pack_takes_a_url_to_write_to(packed, tmp_path, job):
    refused = command(job, packed, "store://bucket/out", cwd=tmp_path, status=2)
    assert "only pack" in refused.stderr
    assert not list(tmp_path.iterdir())

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

import voxmill
from corpora import jsonl, librispeech, put, read, sound
from shard_support import files
from support import ROOT, command


@pytest.fixture
def corpus(tmp_path):
    return librispeech(tmp_path / "corpus")


def test_the_dataset(corpus, tmp_path):
    before, out = files(corpus), tmp_path / "out"
    done = command("prepare", corpus, out, "--json")
    assert json.loads(done.stdout)["splits"]["dev-clean"]["utterances"] == 4
    assert "not 500" in done.stderr
    tokens = (out / "tokens.txt").read_text()
    assert tokens.startswith("<blk> 0\n<sos/eos> 1\n<unk> 2\n")
    assert "Q" in tokens
    assert "Z" not in tokens, "it learnt from the dev split"
    assert read(out) == read(out / "manifest.jsonl") == read(corpus)
    assert files(corpus) == before


def test_splits_without_train_must_be_chosen(tmp_path):
    corpus = librispeech(tmp_path / "corpus", ("dev", "test"))
    assert "--train-split" in command("prepare", corpus, tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()
    voxmill.prepare(corpus, tmp_path / "out", train_split="test", unit="char")
    assert "Z" in (tmp_path / "out/tokens.txt").read_text()


def test_normalisation_and_lexicon(corpus, tmp_path):
    lexicon = put(tmp_path / "lexicon.txt", "the DH AH\nquick K W IH K\nmill M IH L\nzebra Z IY B R AH\n")
    voxmill.prepare(corpus, tmp_path / "out", case="lower", unit="word", lexicon=lexicon)
    assert "▁quick" in (tmp_path / "out/tokens.txt").read_text()
    assert "zebra" in (tmp_path / "out/lang/words.txt").read_text()
    assert json.loads((tmp_path / "out/voxmill.json").read_text())["normalization"]["case"] == "lower"
    assert read(tmp_path / "out", "text")[0] == ("THE ZEBRA",)


def test_reruns(corpus, tmp_path):
    out = tmp_path / "out"
    notes = put(out / "notes.txt", "mine")
    assert voxmill.prepare(corpus, out)["changed"]
    first = files(out)
    assert not voxmill.prepare(corpus, out)["changed"]
    assert "--overwrite" in command("prepare", corpus, out, "--unit", "char", status=1).stderr
    assert files(out) == first
    shutil.rmtree(corpus / "dev-clean/11")
    assert "other utterances" in command("prepare", corpus, out, status=1).stderr
    assert files(out) == first
    assert voxmill.prepare(corpus, out, overwrite=True)["utterances"] == 6
    put(out / "manifest.jsonl", (out / "manifest.jsonl").read_text().replace("ZEBRA", "HORSE"))
    assert "edited" in command("prepare", corpus, out, status=1).stderr
    voxmill.prepare(corpus, out, overwrite=True, tokenizer=put(tmp_path / "vocab.txt", "<blank>\n<unk>\nA\n"))
    assert read(out, "text")[0] == ("THE ZEBRA",)
    assert not (out / "tokenizer.model").exists()
    assert notes.read_text() == "mine"
    for source in (out, out / "manifest.jsonl"):
        assert "is an input" in command("prepare", source, out, "--overwrite", status=2).stderr


def test_the_index_follows_the_manifest(corpus, tmp_path):
    out = tmp_path / "out"
    voxmill.prepare(corpus, out)
    manifest, (index,) = out / "manifest.jsonl", out.glob(".voxmill/index-v2-*[!k]")
    built = index.stat().st_ino
    os.utime(manifest, (1, 1))
    assert len(read(out)) == 8
    assert index.stat().st_ino == built
    sound(out / "new.wav")
    put(manifest, manifest.read_text().replace("ZEBRA", "HORSE") + '{"audio": "new.wav", "duration": 1}\n')
    rows = read(out)
    assert (rows[0]["text"], rows[-1]["num_samples"]) == ("THE HORSE", 16000)
    (index,) = out.glob(".voxmill/index-v2-*[!k]")
    index.write_bytes(index.read_bytes()[:-100])
    assert read(out) == rows


def test_an_index_goes_to_the_user_cache_when_it_must(corpus, tmp_path, monkeypatch):
    voxmill.prepare(corpus, tmp_path / "out")
    shutil.rmtree(tmp_path / "out/.voxmill")
    put(tmp_path / "out/.voxmill", "not a folder, which stops root too")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert len(read(tmp_path / "out")) == 8
    assert list((tmp_path / "cache").rglob("index-v2-*"))


def test_a_dataset_can_move_with_or_without_its_audio(tmp_path):
    voxmill.prepare(librispeech(tmp_path / "a/corpus"), tmp_path / "a/out")
    shutil.copytree(tmp_path / "a/out", tmp_path / "alone")
    assert read(tmp_path / "alone") == read(tmp_path / "a/out")
    (tmp_path / "a").rename(tmp_path / "b")
    assert read(tmp_path / "b/out") == read(tmp_path / "b/corpus")


def test_a_later_format_is_refused(corpus, tmp_path):
    voxmill.prepare(corpus, tmp_path / "out")
    put(tmp_path / "out/voxmill.json", '{"version": 2}')
    with pytest.raises(voxmill.Error, match="version 2"):
        read(tmp_path / "out")


def test_a_missing_file_is_found_though_its_length_is_known(tmp_path):
    source = jsonl(
        tmp_path / "m.jsonl", [{"audio": "a.wav", "sample_rate": 8000, "num_samples": 8, "text": "x"}]
    )
    assert 'm.jsonl:1: utterance "a"' in command("prepare", source, tmp_path / "out", status=1).stderr


def test_a_job_killed_while_publishing_is_finished_by_the_next_reader(corpus, tmp_path):
    out = tmp_path / "out"
    voxmill.prepare(corpus, out)
    whole = files(out)
    (out / ".voxmill/ready").mkdir()
    for name in ("voxmill.json", "tokens.txt"):
        (out / name).rename(out / ".voxmill/ready" / name)
    assert len(read(out)) == 8
    assert files(out) == whole


def test_kills_and_a_full_disk_leave_one_dataset_or_the_other(corpus, tmp_path):
    out = tmp_path / "out"
    states = []
    for unit in ("char", "bpe"):
        voxmill.prepare(corpus, out, unit=unit, overwrite=True)
        states.append(files(out))
    loop = "import voxmill, sys\nprint(flush=True)\nwhile True:\n for unit in ('char', 'bpe'):\n"
    loop += "  voxmill.prepare(*sys.argv[1:], unit=unit, overwrite=True)"
    draw, env = random.Random(0), os.environ | {"PYTHONPATH": str(ROOT / "python")}
    for _ in range(6):
        with subprocess.Popen(
            [sys.executable, "-c", loop, corpus, out], stdout=subprocess.PIPE, env=env
        ) as job:
            job.stdout.readline()
            time.sleep(draw.uniform(0, 0.2))
            job.kill()
        assert job.returncode == -signal.SIGKILL
        assert len(read(out)) == 8
        assert files(out) in states

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    before = files(out)
    command("prepare", corpus, out, "--unit", "word", "--overwrite", preexec_fn=fill_disk, status=1)
    assert files(out) == before
    voxmill.prepare(corpus, out, unit="bpe", overwrite=True)
    assert files(out) == states[1]

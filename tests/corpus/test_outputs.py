"""What a job may write over, and what its messages may show."""

import json
import os
import socket
import stat

import pytest

import voxmill
from corpora import jsonl, librispeech, put, read, sound
from support import command


@pytest.fixture
def source(tmp_path):
    rows = [{"audio": sound(tmp_path / f"{key}.wav").name, "text": f"say {key}"} for key in "ab"]
    return jsonl(tmp_path / "m.jsonl", rows)


def refused(kept, *arguments, status=2):
    before = kept.read_bytes()
    message = command(*arguments, status=status).stderr
    assert kept.read_bytes() == before
    return message


def test_a_pipe_is_not_replaced_by_a_file(source, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in command("convert", source, tmp_path / "pipe", status=2).stderr
    assert (tmp_path / "pipe").is_fifo()


def test_a_url_does_not_become_a_local_folder(source, tmp_path):
    done = command("audio", "convert", "a.wav", "store://bucket/a.flac", cwd=tmp_path, status=2)
    assert "only pack" in done.stderr and not (tmp_path / "store:").exists()


def test_a_private_file_stays_private(source, tmp_path):
    put(tmp_path / "out.jsonl", "").chmod(0o600)
    command("convert", source, tmp_path / "out.jsonl", "--overwrite")
    assert stat.S_IMODE((tmp_path / "out.jsonl").stat().st_mode) == 0o600


@pytest.mark.parametrize("flag", ["--clean", "--html"])
@pytest.mark.parametrize("name", ["words.txt", "L.pt"])
def test_check_keeps_a_lang_directory(flag, name, source, tmp_path):
    lang = tmp_path / "lang"
    command("lang", "phone", lang, "--lexicon", put(tmp_path / "dict", "say S EY\n"))
    assert "is an input" in refused(lang / name, "check", source, "--lexicon", lang, flag, lang / name)


def test_check_needs_two_names_for_two_outputs(source, tmp_path):
    done = command("check", source, "--clean", "out", "--html", "./out", cwd=tmp_path, status=2)
    assert "the same file" in done.stderr


def test_every_file_that_a_source_names_is_kept(source, tmp_path):
    ids, left_out = put(tmp_path / "ids.txt", "a\n"), tmp_path / "b.wav"
    for kept in (ids, left_out):
        assert "is an input" in refused(kept, "filter", source, kept, "--ids", ids)
    voxmill.pack(source, tmp_path / "packed")
    command("features", source, tmp_path / "fbank")
    for kept in (tmp_path / "packed/shard-000000.tar", tmp_path / "fbank/feats.1.ark"):
        assert "is an input" in refused(kept, "convert", kept.parent, kept)


def test_prepare_keeps_the_index_of_a_packed_dataset(source, tmp_path):
    voxmill.pack(source, tmp_path / "packed")
    index = tmp_path / "packed/manifest.jsonl"
    assert "packed dataset" in refused(index, "prepare", source, index.parent, status=1)


def test_an_empty_table_replaces_nothing(tmp_path):
    old, empty = put(tmp_path / "old.ark", "a [ 1 ]\n"), put(tmp_path / "empty.ark", "")
    assert "no entries" in refused(old, "kaldi", "copy-feats", empty, old, status=1)


def test_reading_a_dataset_moves_nothing_out_of_it(tmp_path):
    data = tmp_path / "deep/data"
    voxmill.prepare(librispeech(tmp_path / "corpus"), data)
    description = json.loads((data / "voxmill.json").read_text())
    description["files"]["../../mine.txt"] = "0"
    put(data / ".voxmill/ready/voxmill.json", json.dumps(description))
    put(data / "mine.txt", "theirs")
    mine = put(tmp_path / "mine.txt", "mine")
    assert "outside the dataset" in refused(mine, "stats", data, status=1)


def test_a_password_in_a_manifest_reaches_no_message(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        urls = [f"http://me:secret@{host}/a.wav", f"http://{host}/b.wav?key=secret/1.2"]
        source = jsonl(tmp_path / "m.jsonl", [{"audio": url} for url in urls])
        done = command("check", source, "--html", tmp_path / "r.html", status=1)
        assert done.stdout.count("is refused") == 2
        assert "secret" not in done.stdout + done.stderr + (tmp_path / "r.html").read_text()
        assert "secret" not in command("stats", source, "--tokenizer", urls[0], status=1).stderr


def test_merging_keeps_urls_whole(tmp_path):
    rows = [{"audio": f"{key}.wav", "sample_rate": 8000, "num_samples": 8} for key in "ab"]
    parts = [
        voxmill.Manifest.read(
            jsonl(tmp_path / f"{number}.jsonl", [row]), audio_root=f"store://bucket{number}/x"
        )
        for number, row in enumerate(rows)
    ]
    voxmill.Manifest.merge(parts).write(tmp_path / "all.jsonl")
    assert read(tmp_path / "all.jsonl", "audio") == [
        ("store://bucket0/x/a.wav",),
        ("store://bucket1/x/b.wav",),
    ]


def test_merge_does_not_take_its_last_source_for_the_output(source, tmp_path):
    other, last = (jsonl(tmp_path / f"{key}.jsonl", [{"id": key, "audio": "a.wav"}]) for key in "xy")
    assert "--overwrite" in refused(last, "merge", source, other, last, status=1)
    command("merge", source, other, last, "--overwrite")
    assert len(read(last)) == 3


def test_a_transcript_beside_its_audio_is_an_input(tmp_path):
    transcript = put(sound(tmp_path / "a.wav").with_suffix(".txt"), "say a")
    assert "is an input" in refused(transcript, "convert", tmp_path, transcript)

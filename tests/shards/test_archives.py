"""Corpora in compressed tars, which `pack` reads once."""

import gzip
import io
import os
import shutil
import tarfile

import numpy as np
import pytest

import voxmill
from corpora import jsonl, librispeech, put, read, sound
from shard_support import files
from stores import Answer
from support import command
from tar_support import write_tar
from voxmill import errors


def ljspeech(folder):
    put(folder / "metadata.csv", "".join(f'LJ-{n}|Dr. "{n}"|Doctor "{n}"\n' for n in range(4)))
    for number in range(4):
        sound(folder / f"wavs/LJ-{number}.wav", 0.5 - number / 10, rate=22050)


def common_voice(folder):
    for split in ("train", "dev", "other"):
        lines = [
            f"s{n}\t{sound(folder / f'en/clips/{split}_{n}.wav', 0.2).name}\tSay {n}.\ten\n" for n in range(2)
        ]
        put(folder / f"en/{split}.tsv", "client_id\tpath\tsentence\tlocale\n" + "".join(lines))


def segments(folder):
    sound(folder / "long.wav", 2, channels=2)
    rows = [
        {"id": f"s{n}", "file_name": "long.wav", "offset": n / 2, "duration": 0.5, "channel": n % 2}
        for n in range(3)
    ]
    jsonl(folder / "metadata.jsonl", rows)


def archive_of(folder, ending="gz", reverse=False):
    path = folder.with_name(f"{folder.name}.tar.{ending}")
    with tarfile.open(path, f"w:{ending}") as tar:
        for file in sorted(folder.rglob("*"), reverse=reverse):
            tar.add(file, f"./{file.relative_to(folder)}", recursive=False)
    return path


def heard(dataset):
    """Each row's labels and samples, by id."""
    loader = voxmill.Loader(
        dataset, split="*" if read(dataset)[0].get("split") else None, features="waveform"
    )
    sounds = {
        key: batch.inputs[i, : batch.input_lengths[i]] for batch in loader for i, key in enumerate(batch.ids)
    }
    labels = ("text", "speaker", "language", "split", "sample_rate", "num_samples")
    return {key: (values, sounds[key]) for key, *values in read(dataset, "id", *labels)}


def unpacked(folder, **options):
    voxmill.pack(folder, dest := folder.with_name("expected"), **options)
    return heard(dest)


@pytest.fixture
def corpus(tmp_path):
    librispeech(tmp_path / "corpus/LibriSpeech")
    return tmp_path / "corpus"


@pytest.mark.parametrize("reverse", [False, True], ids=["in order", "backwards"])
@pytest.mark.parametrize(
    ("make", "ending"), [(librispeech, "gz"), (ljspeech, "bz2"), (common_voice, "gz"), (segments, "gz")]
)
def test_an_archive_gives_what_its_folder_gives(tmp_path, make, ending, reverse):
    make(tmp_path / "corpus/Name-1.1")
    report = voxmill.pack(
        archive_of(tmp_path / "corpus", ending, reverse), tmp_path / "packed", shard_size="20kB"
    )
    np.testing.assert_equal(heard(tmp_path / "packed"), expected := unpacked(tmp_path / "corpus"))
    assert report["utterances"] == len(expected) and report["shards"] == len(
        list(tmp_path.glob("packed/*.tar"))
    )


def test_audio_is_converted_on_the_way(tmp_path):
    ljspeech(tmp_path / "corpus")
    voxmill.pack(archive_of(tmp_path / "corpus"), tmp_path / "packed", sample_rate=16000)
    np.testing.assert_equal(heard(tmp_path / "packed"), unpacked(tmp_path / "corpus", sample_rate=16000))
    lengths = [length for (length,) in read(tmp_path / "packed", "num_samples")]
    assert lengths == sorted(lengths)

    segments(tmp_path / "long")
    voxmill.pack(archive_of(tmp_path / "long"), tmp_path / "slow", sample_rate=8000)
    assert read(tmp_path / "slow", "start", "num_samples", "channel") == [
        (0, 4000, 0),
        (4000, 4000, 1),
        (8000, 4000, 0),
    ]


def test_splits_are_chosen_and_unused_audio_is_counted(tmp_path):
    common_voice(tmp_path / "corpus")
    done = command("pack", archive_of(tmp_path / "corpus"), tmp_path / "packed", "--splits", "other")
    assert sorted(read(tmp_path / "packed", "id", "split")) == [("other_0", "other"), ("other_1", "other")]
    assert "recordings in the shards that no row uses (4)" in done.stderr


def test_archives_inside_an_archive(tmp_path):
    put(tmp_path / "corpus/data_aishell/transcript/aishell_transcript_v0.8.txt", "A1 你 好\n")
    sound(tmp_path / "S01/train/S01/A1.wav")
    (tmp_path / "corpus/data_aishell/wav").mkdir()
    shutil.move(archive_of(tmp_path / "S01"), tmp_path / "corpus/data_aishell/wav")
    voxmill.pack(archive_of(tmp_path / "corpus").rename(tmp_path / "data_aishell.tgz"), tmp_path / "packed")
    assert read(tmp_path / "packed", "id", "text", "speaker", "split") == [("A1", "你 好", "S01", "train")]


def test_standard_input_takes_a_tar_or_several(corpus, tmp_path):
    expected, whole = unpacked(corpus), archive_of(corpus).read_bytes()
    parts = [
        archive_of(librispeech(tmp_path / name / "LibriSpeech", splits).parent)
        for name, splits in [("a", ["train-clean"]), ("b", ["train-clean", "dev-clean"])]
    ]
    for number, stream in enumerate(
        [whole, gzip.decompress(whole), b"".join(part.read_bytes() for part in parts)]
    ):
        command("pack", "-", tmp_path / f"packed{number}", input=stream, text=False)
        np.testing.assert_equal(heard(tmp_path / f"packed{number}"), expected)
    manifest = gzip.compress(command("convert", corpus, "-", text=False).stdout)
    command("pack", "-", tmp_path / "listed", input=manifest, text=False)
    np.testing.assert_equal(heard(tmp_path / "listed"), expected)


@pytest.mark.parametrize("knows_ranges", [True, False])
def test_a_url_is_read_once_even_if_it_breaks_off(web, corpus, tmp_path, knows_ranges):
    data = archive_of(corpus).read_bytes()
    (web.folder / "c.tar.gz").write_bytes(data)
    if knows_ranges:
        faults = iter([None, "cut", "503"])
        web.fault = lambda request: next(faults, None)
    else:
        web.fault = lambda request: Answer(200, {"Content-Length": str(len(data))}, data)
    voxmill.pack(f"{web.url}/c.tar.gz", tmp_path / "packed")
    np.testing.assert_equal(heard(tmp_path / "packed"), unpacked(corpus))
    assert [method for method, _ in web.requests].count("GET") == (3 if knows_ranges else 2)


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="Linux counts the bytes that are written")
def test_the_audio_is_written_only_to_the_shards(tmp_path):
    for number in range(10):
        put(sound(tmp_path / f"corpus/{number}.wav", 10).with_suffix(".txt"), "text")
    archive = archive_of(tmp_path / "corpus")

    def written():
        with open("/proc/self/io") as counts:
            return int(counts.read().split("wchar:")[1].split()[0])

    before = written()
    voxmill.pack(archive, tmp_path / "packed")
    assert written() - before < 1.02 * 10 * 10 * 32000


def test_other_commands_point_to_pack(corpus, tmp_path):
    archive = archive_of(corpus)
    for arguments in (["stats", archive], ["check", archive], ["prepare", archive, tmp_path / "data"]):
        assert "voxmill pack ARCHIVE DEST" in command(*arguments, status=1).stderr
    assert b"voxmill pack" in command("stats", "-", input=archive.read_bytes(), text=False, status=1).stderr
    with pytest.raises(errors.UnsupportedError, match="voxmill pack"):
        voxmill.Loader(archive)
    assert (
        "cannot be shared" in command("pack", archive, tmp_path / "packed", "--part", "1/2", status=2).stderr
    )


def test_a_damaged_archive_leaves_no_dataset_and_a_rerun_cleans_up(corpus, tmp_path):
    for number in range(30):
        sound(corpus / f"LibriSpeech/extra/{number}.wav", 10)
    whole, dest = archive_of(corpus).read_bytes(), tmp_path / "packed"
    plain = gzip.decompress(whole)
    with tarfile.open(fileobj=io.BytesIO(plain)) as tar:
        between = tar.getmembers()[-1].offset
    for stream in (plain[:between], plain[: between + 600], whole[:-8] + bytes(8), whole[:-2000]):
        (tmp_path / "bad.tar.gz").write_bytes(stream)
        with pytest.raises(errors.DataError, match=r"bad\.tar\.gz: the archive is damaged or cut short"):
            voxmill.pack(tmp_path / "bad.tar.gz", dest, shard_size="1MB")
        with pytest.raises(errors.DataError, match="unfinished"):
            read(dest)
    assert len(list(dest.glob("*.tar"))) > 1
    voxmill.pack(archive_of(corpus), dest)
    assert sorted(files(dest)) == ["manifest.jsonl", "shard-000000.tar", "voxmill.json"]


def test_a_dataset_is_replaced_only_with_overwrite(corpus, tmp_path):
    archive, dest = archive_of(corpus), tmp_path / "packed"
    report, before = voxmill.pack(archive, dest, shard_size="20kB"), files(dest)
    assert voxmill.pack(archive, dest, shard_size="20kB") == report
    with pytest.raises(errors.Error, match="overwrite"):
        voxmill.pack(archive, dest)
    assert files(dest) == before
    voxmill.pack(archive, dest, overwrite=True)
    assert sorted(files(dest)) == ["manifest.jsonl", "shard-000000.tar", "voxmill.json"]
    put(tmp_path / "mine/shard-000007.tar", "mine")
    with pytest.raises(errors.Error, match=r"shard-000007\.tar is there"):
        voxmill.pack(archive, tmp_path / "mine")


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"../a.txt": b"x"}, "leads out of the archive"),
        ({"a.wav": b"not audio", "a.txt": b"x"}, r"c\.tar\.gz/a\.wav"),
        ({"metadata.csv": b"file_name,text\nb.wav,x\n"}, r"metadata\.csv:2.*not in the archive"),
        ({"notes.pdf": b"x"}, r"c\.tar\.gz: the folder holds no audio"),
    ],
)
def test_faults_are_named_by_their_place_in_the_archive(tmp_path, members, words):
    write_tar(tmp_path / "c.tar.gz", members)
    with pytest.raises(errors.Error, match=words):
        voxmill.pack(tmp_path / "c.tar.gz", tmp_path / "packed")

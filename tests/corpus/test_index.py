"""A dataset's index: what happens to its file changes no row, and its memory follows its contents."""

import json
import os
import shutil
import sys

import pytest

import voxmill
from corpora import jsonl, sound
from support import python


def dataset(folder, count, word):
    """`count` rows of one clip. Their index is mapped if there are over about 30,000."""
    sound(folder.parent / "a.wav", 0.05)
    row = {"audio": "a.wav", "sample_rate": 16000, "num_samples": 800, "note": "x" * 500}
    rows = [row | {"id": f"u{n}", "text": f"{word} {n}"} for n in range(count)]
    voxmill.prepare(jsonl(folder.with_suffix(".jsonl"), rows), folder, unit="char")
    return folder


def index_of(folder):
    return max((folder / ".voxmill").glob("index-*"), key=lambda path: path.stat().st_size)


@pytest.mark.parametrize("count", [50, 35_000])
def test_a_changed_byte_changes_no_transcript(tmp_path, count):
    data = dataset(tmp_path / "data", count, "mill")
    voxmill.Manifest.read(data)

    def damage():
        index = index_of(data)
        index.write_bytes(index.read_bytes().replace(b"mill 7", b"mall 7", 1))
        return index

    damage()
    assert voxmill.Manifest.read(data)[7]["text"] == "mill 7"
    # As a failing disk would: the file's time stays.
    before = index_of(data).stat()
    os.utime(damage(), ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(KeyError, match="no split matches"):  # Ends the check before it decodes a clip.
        voxmill.check(data, splits=["none"])
    assert voxmill.Manifest.read(data)[7]["text"] == "mill 7"


@pytest.mark.parametrize("count", [50, 35_000])
def test_a_dataset_copied_over_an_open_one_changes_none_of_its_rows(tmp_path, count):
    data, new = dataset(tmp_path / "data", count, "mill"), dataset(tmp_path / "new", 20, "wheel")
    opened = voxmill.Manifest.read(data)
    shutil.copytree(new, data, dirs_exist_ok=True)
    assert [opened[n]["text"] for n in (0, count - 1)] == ["mill 0", f"mill {count - 1}"]
    assert [row["text"] for row in voxmill.Manifest.read(data)] == [f"wheel {n}" for n in range(20)]


def test_an_index_in_place_is_never_written_to(tmp_path):
    data = dataset(tmp_path / "data", 50, "mill")
    before = index_of(data).stat()
    os.utime(data / "manifest.jsonl", (1, 1))
    assert len(voxmill.Manifest.read(data)) == 50
    assert (index_of(data).stat().st_mtime_ns, index_of(data).stat().st_ino) == (
        before.st_mtime_ns,
        before.st_ino,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_many_rare_fields_fit_in_little_memory(tmp_path):
    """With a place for each row in each field, these would take 2.7 GB."""
    with open(tmp_path / "m.jsonl", "w") as file:
        file.writelines(
            json.dumps({"audio": f"{n}.wav", "duration": 1, f"f{n % 1000}": n}) + "\n" for n in range(300_000)
        )
    script = """import resource, sys, voxmill
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
row = voxmill.Manifest.read(sys.argv[1], threads=2)[299_123]
print(row["f123"], "f124" in row)"""
    assert (
        python("-c", script, tmp_path / "m.jsonl", env={"OPENBLAS_NUM_THREADS": "1"}).stdout
        == "299123 False\n"
    )

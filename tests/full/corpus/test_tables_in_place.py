"""Parquet and Arrow files with audio in them, as `datasets` and pyarrow wrote them, are read in place."""

import itertools
import json
import os
import pickle
import re
import shutil
from pathlib import Path

import datasets
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

import voxmill
from corpora import RATE, jsonl, put, read, sound
from loader_support import contents, ids, rows
from shard_support import environment
from stores import HOST, Answer, Handler, serve, store_environment
from support import command, python
from voxmill.streams import Audio, Class

pytestmark = pytest.mark.usefixtures("datasets")

SHARD = "data/train-00000-of-00001.parquet"
#: How pyarrow, and so each release of `datasets`, has laid out a column of audio.
LAYOUTS = {
    "plain": {
        "compression": "none",
        "use_dictionary": False,
        "write_page_index": True,
        "write_batch_size": 2,
    },
    "dictionary": {"compression": "none"},
    "snappy": {"row_group_size": 10},
    "snappy, past the dictionary": {"write_batch_size": 4},
    "snappy v2": {"data_page_version": "2.0", "use_dictionary": False},
    "zstd": {"compression": "zstd", "row_group_size": 10},
    "zstd v2": {"compression": "zstd", "data_page_version": "2.0", "write_batch_size": 4},
    "gzip": {"compression": "gzip", "use_dictionary": False, "write_page_checksum": True},
    "delta": {"use_dictionary": False, "column_encoding": {"audio.bytes": "DELTA_BYTE_ARRAY"}},
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """30 files of 6 MB in all. The last third are half silence, which compresses, and one is there twice."""
    folder = tmp_path_factory.mktemp("clips")
    paths = [sound(folder / f"u{n}.{'flac' if n < 8 else 'wav'}", 4 + n / 6) for n in range(30)]
    for path in paths[20:]:
        samples = voxmill.read_audio(path)[0]
        voxmill.write_audio(path, samples * (np.arange(len(samples)) // 1000 % 2).astype(np.float32), RATE)
    shutil.copy(paths[9], paths[15])
    return paths


def records(paths):
    return [
        {
            "id": path.stem,
            "audio": {"bytes": path.read_bytes(), "path": path.name},
            "text": f"say {path.stem}",
        }
        for path in paths
    ]


def parquet(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path, **options)
    return path


def dataset(rows, **features):
    made = datasets.Dataset.from_list(rows)
    return made.cast(datasets.Features(made.features | features))


def epoch(source, **options):
    return contents(voxmill.Loader(source, **{"features": "waveform", "max_duration": 40} | options))


@pytest.fixture(scope="module")
def from_files(clips):
    listed = [{"id": path.stem, "audio": str(path), "text": f"say {path.stem}"} for path in clips]
    return epoch(jsonl(clips[0].parent / "files.jsonl", listed))


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_epoch_is_that_of_the_files(tmp_path, clips, from_files, layout, cache):
    path = parquet(tmp_path / "set" / SHARD, records(clips), **LAYOUTS[layout])
    assert epoch(tmp_path / "set") == from_files
    assert 0 < size(cache) < path.stat().st_size / 100
    assert epoch(tmp_path / "set") == from_files


def test_what_datasets_writes_by_default(tmp_path, clips, from_files):
    made = dataset(records(clips), audio=datasets.Audio())
    made.to_parquet(tmp_path / "a.parquet")
    made.save_to_disk(tmp_path / "one", num_shards=2)
    datasets.DatasetDict(train=made, test=made.select([3])).save_to_disk(tmp_path / "two")
    # This leaves a cache file beside the data.
    saved = datasets.load_from_disk(tmp_path / "one").map(lambda text: {"n": 1}, input_columns="text")
    assert epoch(tmp_path / "a.parquet") == epoch(tmp_path / "one") == from_files
    assert epoch(tmp_path / "two", split="train") == epoch(voxmill.Manifest.from_rows(saved)) == from_files
    assert read(tmp_path / "two/test/data-00000-of-00001.arrow", "id") == [("u3",)]


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_arrays_of_samples(tmp_path, clips, kind):
    samples = {path.stem: voxmill.read_audio(path)[0][:9000] for path in clips[:5]}
    decoded = [
        {"id": key, "audio": {"path": None, "array": array.astype(kind), "sampling_rate": RATE}}
        for key, array in samples.items()
    ]
    made = datasets.Dataset(pyarrow.Table.from_pylist(decoded))
    made.to_parquet(tmp_path / "a.parquet", batch_size=2)
    made.save_to_disk(tmp_path / "saved")
    flat = [{"id": row["id"], "array": row["audio"]["array"], "sampling_rate": RATE} for row in decoded]
    sources = [tmp_path / "a.parquet", tmp_path / "saved", parquet(tmp_path / "flat.parquet", flat)]
    for source in [*sources, voxmill.Manifest.from_rows(made)]:
        np.testing.assert_equal(rows(list(voxmill.Loader(source, features="waveform"))), samples)


def test_paths_and_bytes_in_one_column(tmp_path, clips):
    mixed = [
        *records(clips[:1]),
        {"id": "by path", "audio": {"bytes": None, "path": str(clips[1])}, "text": ""},
    ]
    dataset(mixed, audio=datasets.Audio()).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", "audio") == [(clips[0].read_bytes(),), (str(clips[1]),)]


def test_class_labels_have_their_names(tmp_path, clips):
    labelled = [row | {"label": n - 1, "tags": [1, 0]} for n, row in enumerate(records(clips[:3]))]
    names = datasets.ClassLabel(names=["yes", "no"])
    made = dataset(labelled, audio=datasets.Audio(), label=names, tags=datasets.List(names))
    made.to_parquet(tmp_path / "a.parquet")
    made.save_to_disk(tmp_path / "saved")
    parquet(tmp_path / "carded" / SHARD, labelled)
    card = datasets.info.DatasetCardData()
    datasets.info.DatasetInfosDict(default=made.info).to_dataset_card_data(card)
    put(tmp_path / "carded/README.md", f"---\n{card.to_yaml()}\n---\n")
    for source in ("a.parquet", "saved", "carded"):
        assert read(tmp_path / source, "label", "tags") == [
            (name, ["no", "yes"]) for name in (None, "yes", "no")
        ]


CARD = """---
configs:
- config_name: de
  data_files:
  - split: train
    path: [de/a-*, "more/**/[x-y].parquet"]
  - split: hard.test
    path: de/b.parquet
- config_name: fr
  data_dir: fr
- config_name: one
  data_files: "*/b.parquet"
---
"""


def test_configurations_are_those_of_datasets(tmp_path, clips):
    folder, row = tmp_path / "set", records(clips[:1])[0]
    for name in ["de/a-0", "de/a-1", "de/b", "de/c", "more/in/deep/x", "more/z", "fr/train-0", "fr/test-0"]:
        parquet(folder / f"{name}.parquet", [row | {"id": name}])
    put(folder / "README.md", CARD)
    for config in ("de", "fr", "one"):
        theirs = datasets.load_dataset(str(folder), config, cache_dir=tmp_path / "theirs")
        expected = sorted((key, split) for split in theirs for key in theirs[split]["id"])
        assert sorted(read(folder, "id", "split", config=config)) == expected
    with pytest.raises(voxmill.Error, match="several configurations.*de, fr, one"):
        read(folder)
    assert "de, fr, one with --config" in command("stats", folder, "--config", "es", status=1).stderr
    put(folder / "README.md", CARD.replace("  data_dir", "  default: true\n  data_dir"))
    assert ids(voxmill.Loader(folder, split="test")) == ["fr/test-0"]
    with pytest.raises(voxmill.Error, match="has no configurations"):
        read(folder / "de/b.parquet", config="de")


@pytest.mark.parametrize("named", ["*.wav", "metadata.jsonl"])
def test_configurations_of_a_folder_of_audio(tmp_path, named):
    for folder in ("a", "b", "c"):
        sound(tmp_path / f"set/{folder}/{folder}.wav", 0.1)
        jsonl(tmp_path / f"set/{folder}/metadata.jsonl", [{"file_name": f"{folder}.wav", "text": folder}])
    splits = [{"split": "fit", "path": f"a/{named}"}, {"split": "held", "path": f"b/{named}"}]
    configs = [{"config_name": "two", "data_files": splits}, {"config_name": "one", "data_dir": "c"}]
    put(tmp_path / "set/README.md", f"---\nconfigs: {json.dumps(configs[: 1 + (named == '*.wav')])}\n---\n")
    assert read(tmp_path / "set", "text", "split", config="two") == [("a", "fit"), ("b", "held")]
    with pytest.raises(voxmill.Error, match='no configuration "three"'):
        read(tmp_path / "set", config="three")


def test_the_hubs_conversions_have_configurations(tmp_path, clips):
    for name in ("clean/train.100", "clean/other", "noisy/partial-train"):
        parquet(tmp_path / f"set/{name}/0000.parquet", records(clips[:1]))
    with pytest.raises(voxmill.Error, match="clean, noisy"):
        read(tmp_path / "set")
    assert read(tmp_path / "set", "split", config="clean") == [("other",), ("train.100",)]
    assert read(tmp_path / "set", "split", config="noisy") == [("train",)]


def test_a_card_that_expands_without_bound_is_refused(tmp_path, clips):
    parquet(tmp_path / "set" / SHARD, records(clips[:1]))
    levels = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    put(tmp_path / "set/README.md", f"---\nconfigs: &a0 []\n{levels}---\n")
    with pytest.raises(voxmill.Error, match="too large"):
        read(tmp_path / "set")


def test_other_splits_are_not_opened(tmp_path, clips):
    parquet(tmp_path / "set" / SHARD, records(clips[:2]))
    put(tmp_path / "set/data/test-00000-of-00001.parquet", "not Parquet")
    assert sorted(ids(voxmill.Loader(tmp_path / "set", split="train"))) == ["u0", "u1"]
    command("epoch", tmp_path / "set", "--split", "train")
    with pytest.raises(voxmill.Error, match="test-00000-of-00001.parquet.*no footer"):
        voxmill.Loader(tmp_path / "set", split="test")


def test_splits_that_are_not_loaded_still_count_where_they_matter(tmp_path, clips):
    first, second = records(clips[:2])
    parquet(tmp_path / "set/train.parquet", [first | {"mood": "glad"}])
    parquet(tmp_path / "set/test.parquet", [second | {"mood": "calm"}])
    loader = voxmill.Loader(tmp_path / "set", split="train", streams={"mood": Class("mood")})
    assert loader.classes["mood"] == ["calm", "glad"]
    with pytest.raises(voxmill.Error, match="several splits: test, train"):
        voxmill.Loader(tmp_path / "set")
    with pytest.raises(voxmill.Error, match="choose from test, train"):
        voxmill.Loader(tmp_path / "set", split="dev")
    for name, row in (("train", first), ("test", second)):
        parquet(tmp_path / f"set/{name}.parquet", [row | {"split": "train"}])
    assert sorted(ids(voxmill.Loader(tmp_path / "set", split="train"))) == ["u0", "u1"]


@pytest.fixture
def pairs(tmp_path):
    """A dataset with two columns of audio, and the samples of each by id."""
    paths = {
        side: [sound(tmp_path / f"{side}{n}.wav", 0.2 + n / 10) for n in range(3)]
        for side in ("noisy", "clean")
    }
    listed = [{"id": str(n)} | {side: records(paths[side])[n]["audio"] for side in paths} for n in range(3)]
    made = dataset(listed, noisy=datasets.Audio(), clean=datasets.Audio())
    made.to_parquet(tmp_path / "pairs.parquet")
    samples = {
        side: {str(n): voxmill.read_audio(path)[0] for n, path in enumerate(paths[side])} for side in paths
    }
    return tmp_path / "pairs.parquet", made, samples


def heard(source, field="audio", **options):
    streams = {"noisy": Audio(field), "clean": Audio("clean")}
    (batch,) = voxmill.Loader(source, streams=streams, **options)
    return {
        side: {key: batch[side][n, : batch[f"{side}_lengths"][n]] for n, key in enumerate(batch.ids)}
        for side in streams
    }


def test_several_columns_of_audio(tmp_path, pairs):
    path, made, samples = pairs
    np.testing.assert_equal(heard(path, "noisy"), samples)
    with pytest.raises(voxmill.Error, match="several columns hold audio: noisy, clean"):
        read(path)
    own = {"columns": {"audio": "noisy"}}
    manifest = voxmill.Manifest.read(path, **own)
    mapped = manifest.map(lambda row: row | {"text": "new"})
    for name in ("copy.jsonl", "copy.csv", "copy.parquet"):
        manifest.write(tmp_path / "out" / name)
    voxmill.prepare(mapped, tmp_path / "prepared", unit="char")
    with pytest.raises(voxmill.Error, match='"clean" have no files'):
        voxmill.pack(manifest, tmp_path / "packed")
    voxmill.pack(tmp_path / "prepared", tmp_path / "packed")
    copies = [pickle.loads(pickle.dumps(mapped)), voxmill.Manifest.from_rows(made, **own)]
    copies += [voxmill.Manifest.from_rows(rows) for rows in (pyarrow.table(manifest), list(manifest))]
    for source in [*copies, voxmill.Manifest.merge([manifest])]:
        np.testing.assert_equal(heard(source), samples)
    path.unlink()
    for name in ("out/copy.jsonl", "out/copy.csv", "out/copy.parquet", "prepared", "packed"):
        np.testing.assert_equal(heard(tmp_path / name), samples)


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def test_columns_that_are_not_asked_for_are_not_read(pairs):
    path, _, samples = pairs
    group = pyarrow.parquet.read_metadata(path).row_group(0)
    (clean,) = (group.column(n) for n in range(5) if group.column(n).path_in_schema == "clean.bytes")
    overwrite(path, clean.data_page_offset, b"\xff" * 20)
    loader = voxmill.Loader(path, features="waveform", columns={"audio": "noisy"})
    np.testing.assert_equal(rows(list(loader)), samples["noisy"])
    with pytest.raises(voxmill.Error, match="pairs.parquet: unreadable Parquet"):
        heard(path, "noisy")


def test_every_job_takes_the_rows(tmp_path, clips):
    path = parquet(tmp_path / "set" / SHARD, records(clips[6:10]), compression="zstd")
    expected = {path.stem: voxmill.read_audio(path)[0] for path in clips[6:10]}
    command("check", tmp_path / "set")
    assert "4" in command("stats", tmp_path / "set").stdout
    command("prepare", tmp_path / "set", tmp_path / "prepared", "--unit", "char")
    command("pack", tmp_path / "set", tmp_path / "packed")
    command("filter", tmp_path / "set", tmp_path / "subset.jsonl", "--min-duration", "1")
    command("convert", tmp_path / "set", tmp_path / "nemo.json", "--to", "nemo")
    command("features", tmp_path / "set", tmp_path / "features")
    features = rows(list(voxmill.Loader(path)))
    path.unlink()
    for name in ("prepared", "packed", "subset.jsonl", "nemo.json"):
        found = rows(list(voxmill.Loader(tmp_path / name, features="waveform"))).values()
        np.testing.assert_equal(sorted(found, key=len), sorted(expected.values(), key=len))
    assert set(rows(list(voxmill.Loader(tmp_path / "features", features="stored")))) == set(features)


@pytest.mark.parametrize("layout", ["plain", "snappy", "zstd"])
def test_a_damaged_page_is_named(tmp_path, clips, layout):
    # No codec shrinks the noise in these, so each can be found in the file.
    clips = clips[:8]
    path = parquet(tmp_path / "a.parquet", records(clips), **LAYOUTS[layout])
    loader, skipping = (voxmill.Loader(path, features="waveform", on_error=it) for it in ("raise", "skip"))
    overwrite(path, path.read_bytes().index(clips[3].read_bytes()[5000:5032]), b"\0\0")
    with pytest.raises(voxmill.Error, match=r"a\.parquet.*u3.*damaged"):
        list(loader)
    assert {path.stem for path in clips} - set(ids(skipping)) == {"u3"}


def test_a_page_that_fails_its_own_checksum_is_named(tmp_path, clips):
    path = parquet(
        tmp_path / "a.parquet", records(clips[10:13]), compression="none", write_page_checksum=True
    )
    overwrite(path, path.read_bytes().index(clips[12].read_bytes()[5000:5032]), b"\0\0")
    with pytest.raises(voxmill.Error, match=r"a\.parquet.*checksum"):
        voxmill.Loader(path)


@pytest.mark.parametrize("layout", ["plain", "snappy", "zstd"])
def test_a_replaced_shard_never_gives_other_audio(tmp_path, layout):
    before, after = (records([sound(tmp_path / f"{side}{n}.wav", 9) for n in range(16)]) for side in "ab")
    path = parquet(tmp_path / "a.parquet", before, **LAYOUTS[layout])
    loader, times = voxmill.Loader(path), path.stat()
    parquet(path, after, **LAYOUTS[layout])
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(voxmill.Error, match=r"a\.parquet.*replaced"):
        next(iter(loader))
    assert read(path, "id", "audio") == [(row["id"], row["audio"]["bytes"]) for row in after]


def test_resuming_does_not_need_the_cache(tmp_path, clips, from_files, cache):
    path = parquet(tmp_path / "a.parquet", records(clips))
    loader, again = (lambda: voxmill.Loader(path, features="waveform", max_duration=40) for _ in range(2))
    first = loader()
    begun = contents(itertools.islice(first, 2))
    shutil.rmtree(cache)
    second = again()
    second.load_state_dict(first.state_dict())
    assert begun + contents(second) == from_files


MEASURE = """
import json, re, sys, voxmill
def numbers(name):
    pairs = re.findall(r"(\\w+):\\s+(\\d+)", open(f"/proc/self/{name}").read())
    return {key: int(number) for key, number in pairs}
start, memory = numbers("io"), numbers("status")["VmRSS"]
loader = voxmill.Loader(sys.argv[1], features="waveform", crop=0.1, batch_size=8, threads=2)
opened = numbers("io")
ids = [batch.ids for batch in loader]
end = numbers("io")
print(json.dumps({
    "ids": ids, "written": end["wchar"] - start["wchar"], "read to open": opened["rchar"] - start["rchar"],
    "read": end["rchar"] - opened["rchar"], "memory": (numbers("status")["VmHWM"] - memory) << 10,
}))
"""


def large(path, count, page=10, **options):
    """`count` clips of 1 MB, `page` to a page."""
    clip = sound(path.with_suffix(".wav"), 32).read_bytes()

    def group(first):
        return [{"id": str(n), "audio": clip[:-4] + n.to_bytes(4, "big")} for n in range(first, first + page)]

    options |= {"dictionary_pagesize_limit": 1 << 30}
    with pyarrow.parquet.ParquetWriter(path, pyarrow.Table.from_pylist(group(0)).schema, **options) as writer:
        for first in range(0, count, page):
            writer.write_table(pyarrow.Table.from_pylist(group(first)))
    return path


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_an_epoch_makes_no_copy_and_reads_each_clip_once(tmp_path, compression):
    path = large(tmp_path / "a.parquet", 600, compression=compression)
    first, second = (json.loads(python("-c", MEASURE, path).stdout) for _ in range(2))
    whole = path.stat().st_size
    assert first["written"] < whole / 100 and first["memory"] < whole / 2
    assert second["read to open"] < whole / 100 and second["read"] < 1.1 * whole


def test_rows_of_a_compressed_page_come_together(tmp_path, clips):
    path = large(tmp_path / "a.parquet", 600, compression="zstd")
    found, whole = json.loads(python("-c", MEASURE, path).stdout), path.stat().st_size
    order = [int(key) for batch in found["ids"] for key in batch]
    assert sorted(order) == list(range(600)) and found["read"] < 1.1 * whole and found["memory"] < 400e6
    assert np.mean([len({int(key) // 10 for key in batch}) for batch in found["ids"]]) > 4

    # Beside it, a source of files is shuffled as ever; and ranks and resuming still cover each row once.
    files = jsonl(tmp_path / "m.jsonl", [{"id": f"f{n}", "audio": str(clips[10])} for n in range(300)])
    options = {"features": "waveform", "crop": 0.1, "max_duration": 0.8}
    first = voxmill.Loader([path, files], **options)
    seen = ids(itertools.islice(first, 30))
    assert 50 < sum(key.startswith("f") for key in seen) < 110
    assert len({int(key[1:]) // 30 for key in seen if key.startswith("f")}) == 10
    for rank in range(2):
        rest = voxmill.Loader([path, files], rank=rank, world_size=2, **options)
        rest.load_state_dict(first.state_dict())
        seen += ids(rest)
    assert len(seen) == len(set(seen)) == 900


def test_orders_that_cannot_follow_the_pages(tmp_path, caplog):
    path = large(tmp_path / "a.parquet", 210, 70, compression="zstd")
    manifest = voxmill.Manifest.read(path)
    parts = [manifest[first : first + 70] for first in (0, 70, 140)]
    assert sorted(map(int, ids(voxmill.Loader(parts, features="waveform", crop=0.1)))) == list(range(210))
    assert "unpacked to a temporary file" in caplog.text


def test_a_first_releases_state_from_all_splits_resumes_a_loader_that_opens_one(tmp_path, clips):
    parquet(tmp_path / "set/test.parquet", records(clips[:2]))
    parquet(tmp_path / "set/train.parquet", records(clips[2:8]))
    sources = (voxmill.Manifest.read(tmp_path / "set"), tmp_path / "set")
    whole, narrow = (voxmill.Loader(source, split="train", batch_size=2, shuffle=False) for source in sources)
    begun = ids(itertools.islice(whole, 1))
    narrow.load_state_dict(whole.state_dict() | {"version": 1})
    assert sorted(begun + ids(narrow)) == [path.stem for path in clips[2:8]]


@pytest.fixture
def web(tmp_path):
    """A web server for `tmp_path`, which lists the ranges that it is asked for."""

    class Files(Handler):
        def log_message(self, *arguments):
            """It would mention each WebDAV request that it refuses."""

        def answer(self, body):
            path = tmp_path / self.path.lstrip("/")
            if self.path.endswith("/") and path.is_dir():
                links = (f'<a href="{it.name}{"/" * it.is_dir()}"></a>' for it in path.iterdir())
                return Answer(200, {}, "".join(links).encode())
            if not path.is_file():
                return Answer(404, {}, b"")
            data = path.read_bytes()
            headers = {"ETag": f'"{hash(data)}"', "Last-Modified": self.date_time_string(0)}
            if not (asked := self.headers.get("Range")):
                return Answer(200, headers | {"Content-Length": str(len(data))}, data)
            first, last = map(int, re.findall(r"\d+", asked))
            part = data[first : last + 1]
            server.ranges.append((Path(self.path).name, len(part)))
            return Answer(
                206, headers | {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(data)}"}, part
            )

    with serve(Files) as server, environment(store_environment(), tmp_path / "cache"):
        server.url, server.ranges = f"http://{HOST}:{server.server_port}", []
        yield server


@pytest.mark.parametrize("layout", ["plain", "snappy", "zstd", "saved"])
def test_a_dataset_on_a_server(tmp_path, clips, from_files, web, layout, cache):
    if layout == "saved":
        made = dataset(records(clips), audio=datasets.Audio())
        datasets.DatasetDict(train=made, test=made.select([0])).save_to_disk(tmp_path / "set")
    else:
        parquet(tmp_path / "set/de/a.parquet", records(clips), **LAYOUTS[layout])
        put(tmp_path / "set/de/b.parquet", "not Parquet")
        put(tmp_path / "set/README.md", CARD.replace("a-*", "a*").replace(": de\n", ": default\n"))
    voxmill.Loader(f"{web.url}/set", split="train")
    assert 0 < len(web.ranges) <= 10
    web.ranges.clear()
    loader = voxmill.Loader(f"{web.url}/set", split="train", features="waveform", max_duration=40)
    assert web.ranges == []
    assert contents(loader) == from_files
    assert len(web.ranges) <= len(clips) and size(cache) < size(clips[0].parent) / 100


def test_one_file_on_a_server(tmp_path, clips, web):
    shutil.copy(clips[0], tmp_path)
    parquet(tmp_path / "held.parquet", records(clips[:1]))
    parquet(tmp_path / "named.parquet", [{"id": "u0", "path": clips[0].name, "text": "say u0"}])
    assert (
        epoch(f"{web.url}/held.parquet")
        == epoch(f"{web.url}/named.parquet")
        == epoch(tmp_path / "held.parquet")
    )

"""Manifests to and from pyarrow, polars, pandas and `datasets`."""

import datetime
import decimal

import numpy as np
import pytest

import voxmill
from corpora import jsonl, sound
from stores import HOST
from voxmill import Manifest

pytestmark = pytest.mark.usefixtures("datasets")


@pytest.fixture
def manifest(tmp_path):
    """Every kind of row and of value."""
    clip = sound(tmp_path / "a.wav").read_bytes()
    sound(tmp_path / "two.flac", channels=2)
    np.save(tmp_path / "codes.npy", np.arange(3))
    (tmp_path / "blob").write_bytes(b"12345" + clip)
    segments = [
        {"offset": 0.0, "duration": 0.5, "text": "é", "speaker": "s"},
        {"offset": 0.5, "duration": 0.25},
    ]
    rows = [
        {"id": "whole", "audio": "a.wav", "duration": 1.0, "whole_file": True, "segments": segments},
        {"id": "prefix", "audio": "a.wav", "duration": 0.5, "codes": "codes.npy", "odd": 1, "segments": []},
        {"id": "part", "audio": "two.flac", "start": 7, "num_samples": 900, "channel": 1, "odd": "1"},
        {"id": "timed", "audio": "two.flac", "offset": 0.25, "clean": "a.wav", "odd": [1, {"a": None}]},
        {
            "id": "range",
            "audio": "blob",
            "byte_offset": 5,
            "byte_length": len(clip),
            "deep": {"a": [[1], []]},
        },
        {"id": "mix", "tracks": [{"audio": "a.wav"}, {"audio": "two.flac", "at": 0.5}], "deep": {"b": {}}},
    ]
    part = {"id": "held", "audio": clip, "start": 100, "num_samples": 800, "sentence": "x", "text": "y"}
    held = Manifest.from_rows([part])
    return Manifest.merge([Manifest.read(jsonl(tmp_path / "m.jsonl", rows)), held])


def through_polars(manifest):
    import polars

    frame = polars.DataFrame(manifest)
    return frame.join(frame.select("id", n=polars.col("id").str.len_chars()), on="id").drop("n").sort("id")


def through_pandas(manifest):
    import pandas

    return pandas.DataFrame.from_arrow(manifest).sort_values("id")


def through_pyarrow(manifest):
    import pyarrow

    table = pyarrow.table(manifest).sort_by("id")
    return pyarrow.concat_tables([table[:2], table[2:]])


def through_datasets(manifest):
    import datasets
    import pyarrow

    return datasets.Dataset(pyarrow.table(manifest)).sort("id")


@pytest.mark.parametrize("through", [through_polars, through_pandas, through_pyarrow, through_datasets])
def test_a_round_trip_keeps_everything(tmp_path, monkeypatch, manifest, through):
    monkeypatch.chdir("/")
    expected = manifest[np.argsort([row["id"] for row in manifest])]
    back = Manifest.from_rows(through(manifest))
    assert list(back) == list(expected)
    assert list(back.probe()) == list(expected.probe())
    # A file that has grown is an error for the row that was all of it, and for that row alone.
    sound(tmp_path / "a.wav", 2)
    assert back.filter(where="id=prefix").probe()[0]["num_samples"] == 8000
    with pytest.raises(voxmill.Error, match="lasts 2.000 s"):
        back.filter(where="id=whole").probe()


def test_parquet_has_the_same_types(tmp_path, manifest):
    import polars

    manifest.probe().write(tmp_path / "m.parquet")
    assert list(Manifest.read(tmp_path / "m.parquet")) == list(manifest.probe())
    assert (
        polars.read_parquet(tmp_path / "m.parquet")["segments"].dtype
        == polars.DataFrame(manifest)["segments"].dtype
    )


def test_polars_works_on_segments(manifest):
    import polars

    late = polars.col("segments").list.filter(polars.element().struct["offset"] > 0)
    changed = Manifest.from_rows(polars.DataFrame(manifest).with_columns(late))
    assert changed[0]["segments"] == [{"offset": 0.5, "duration": 0.25}]


def test_every_type_of_pyarrow(tmp_path):
    import pyarrow as pa

    texts, lists, day = (
        ["x", "a string of over twelve bytes", None],
        [[0], [1, None], None],
        datetime.date(2024, 2, 1),
    )
    strings = (pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string()))
    kinds = (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    cases = [(pa.array(texts, kind), texts[1]) for kind in strings]
    cases += [(pa.array(lists, kind(pa.uint8())), lists[1]) for kind in kinds]
    cases += [
        (pa.array([[0, 1], [2, 3], None], pa.list_(pa.int64(), 2)), [2, 3]),
        (pa.array([{"a": "x", "b": 1}, {"a": "y", "b": None}, None]), {"a": "y"}),
        (pa.array([[], [(1, "y")], None], pa.map_(pa.int32(), pa.string())), {"1": "y"}),
        (pa.array([7, 8, None]).dictionary_encode(), 8),
        (pa.array([0, 2**64 - 1, None], pa.uint64()), 2**64 - 1),
        (pa.array(np.array([0, 0.5, np.nan], np.float16)), 0.5),
        (pa.array([0, float("inf"), float("nan")]), float("inf")),
        (pa.array([None, decimal.Decimal("1.25"), None]), 1.25),
        (pa.array([None, day, None]), "2024-02-01"),
        (
            pa.array([None, datetime.datetime(2024, 2, 1, 3), None], pa.timestamp("ms", "UTC")),
            "2024-02-01T03:00:00Z",
        ),
        (pa.array([None, datetime.timedelta(seconds=1.5), None]), 1.5),
        (pa.array(["1", '{"a": null}', None], pa.json_()), {"a": None}),
        (pa.nulls(3), None),
    ]
    for array, expected in cases:
        rows = Manifest.from_rows(pa.table({"audio": ["a.wav", "b.wav", "c.wav"], "x": array})[1:])
        assert [row.get("x") for row in rows] == [expected, None], array.type
    clip = sound(tmp_path / "a.wav", 0.1).read_bytes()
    binaries = (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(len(clip)))
    for array in [pa.array([clip], kind) for kind in binaries] + [pa.array([clip]).dictionary_encode()]:
        (row,) = Manifest.from_rows(pa.table({"wav": array, "picture": array}))
        assert (row["audio"], row["num_samples"], "picture" in row) == (clip, 1600, False)
    with pytest.raises(voxmill.Error, match='drop the column "x"'):
        Manifest.from_rows(pa.table({"audio": ["a.wav"], "x": [pa.MonthDayNano([1, 2, 3])]}))


def test_the_types_of_polars():
    import polars

    columns = {
        "path": ["/a.wav", "/b.wav"],
        "locale": ["de", None],
        "mood": ["up", "down"],
        "none": [None, None],
    }
    kinds = {"locale": polars.Categorical, "mood": polars.Enum(["down", "up"])}
    frame = polars.DataFrame(
        columns | {"empty": [[], []], "s": [{"a": None, "b": 1}] * 2}, schema_overrides=kinds
    )
    first = {"id": "/a", "audio": "/a.wav", "language": "de", "mood": "up", "empty": [], "s": {"b": 1}}
    second = {"id": "/b", "audio": "/b.wav", "mood": "down", "empty": [], "s": {"b": 1}}
    assert list(Manifest.from_rows(frame)) == [first, second]
    assert list(Manifest.from_rows(frame[1:])) == list(Manifest.from_rows(frame[1:].lazy())) == [second]
    assert len(Manifest.from_rows(frame.clear())) == 0


@pytest.mark.parametrize("path", [str, lambda path: path], ids=["strings", "objects"])
def test_the_habits_of_pandas(tmp_path, path):
    import pandas

    columns = {"id": ["a", "b", "c"], "file": [path(tmp_path / f"{key}.wav") for key in "abc"]}
    columns |= {"text": ["x", "y", np.nan], "speaker": [7, 8, None], "n": pandas.array([1, 2, None], "Int64")}
    frame = pandas.DataFrame(columns).iloc[[2, 0]]
    first = {"id": "a", "audio": str(tmp_path / "a.wav"), "text": "x", "speaker": "7", "n": 1}
    for rows in (frame, frame.set_index("id"), frame.to_dict("records")):
        assert list(Manifest.from_rows(rows)) == [{"id": "c", "audio": str(tmp_path / "c.wav")}, first]


def test_a_dataset_gives_its_chosen_rows_and_the_names_of_its_labels(tmp_path):
    import datasets

    files = [sound(tmp_path / f"{n}.wav", 0.1) for n in range(5)]
    label = datasets.ClassLabel(names=["no", "yes"])
    speech = [{"bytes": file.read_bytes(), "path": file.name} for file in files[:4]]
    columns = {"speech": [*speech, {"bytes": None, "path": str(files[4])}], "id": list("abcde")}
    columns |= {"label": [0, 1, -1, 1, 0], "tags": [[1], [], [0, 1], None, [0]]}
    dataset = datasets.Dataset.from_dict(columns).cast_column("speech", datasets.Audio())
    dataset = dataset.cast_column("label", label).cast_column("tags", datasets.List(label))
    expected = {
        "a": (speech[0]["bytes"], "no", ["yes"]),
        "b": (speech[1]["bytes"], "yes", []),
        "c": (speech[2]["bytes"], None, ["no", "yes"]),
        "d": (speech[3]["bytes"], "yes", None),
        "e": (str(files[4]), "no", ["no"]),
    }
    for part in (dataset, dataset.select(range(2, 5)), dataset.shuffle(seed=1).select([3, 0, 4])):
        rows = [
            (row["id"], row["audio"], row.get("label"), row.get("tags")) for row in Manifest.from_rows(part)
        ]
        assert rows == [(key, *expected[key]) for key in part["id"]]


def test_rows_reach_dataloader_workers_and_dask(tmp_path, manifest):
    import distributed
    import torch

    rows = Manifest.from_rows(through_polars(manifest.filter(where="id!=mix"))).map(lambda row: {"n": 1})
    loader = voxmill.Loader(rows, batch_size=2)
    workers = torch.utils.data.DataLoader(
        loader, batch_size=None, num_workers=1, multiprocessing_context="spawn"
    )
    assert sorted(key for batch in workers for key in batch.ids) == [row["id"] for row in rows]
    local = {"host": HOST, "dashboard_address": f"{HOST}:0", "worker_dashboard_address": f"{HOST}:0"}
    local |= {"n_workers": 1, "local_directory": tmp_path / ".dask", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster) as client:
        assert voxmill.check(rows, executor=client)["faults"] == voxmill.check(rows)["faults"]

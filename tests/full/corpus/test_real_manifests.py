"""Published corpora and manifests, and other tools reading what voxmill writes."""

import json
import random

import numpy as np
import pytest

import voxmill
from corpora import awkward, read, samples_of, sound

VARIABLES = {"data_root": "/corpus", "data_folder": "/corpus"}
# What is under manifests/ and is not a manifest that voxmill can represent, and the words that say so.
REFUSED = {
    "LM_*": "no audio column",
    "vocab.txt": "a vocabulary",
    "mean_std.json": "CMVN statistics",
    "dev-clean-2mix.jsonl.gz": "LibriSpeechMix",
    "*.ctm": "no audio file is called",
    "overlayed_cut_manifest.json": "features but no recording",
    "cuts.000000.jsonl.gz": "features but no recording",
    "cuts_no_recording.json": "features but no recording",
    "features.jsonl.gz": "features manifest",
    "supervision.json": "supervisions manifest",
    "ES2011a_sups.jsonl.gz": "supervisions manifest",
}


def test_every_manifest_loads_or_is_named(data):
    paths = [
        path
        for path in (data / "manifests").rglob("*")
        if path.suffix in [".json", ".gz", ".csv", ".tsv", ".txt", ".ctm"]
    ]
    assert len(paths) > 50
    for path in paths:
        words = next((words for pattern, words in REFUSED.items() if path.match(pattern)), None)
        if words:
            with pytest.raises(voxmill.Error, match=words):
                voxmill.Manifest.read(path, variables=VARIABLES)
        else:
            assert len(read(path, variables=VARIABLES)) > 0, path


@pytest.mark.parametrize(
    ("folder", "rows", "has_audio"),
    [
        ("librispeech", 260, True),
        ("aishell", 20, True),
        ("ljspeech", 8, True),
        ("common-voice", 20, True),
        ("an4", 130, False),
        ("kaldi/punjabi/data/train", 320, False),
        ("kaldi/yesno/data/train_yesno", 31, False),
        ("kaldi/speechocean762/test", 2500, False),
    ],
)
def test_corpora(data, folder, rows, has_audio):
    manifest = voxmill.Manifest.read(data / folder)
    assert sum(bool(row["text"]) for row in manifest) == rows
    for row in manifest.probe()[:10] if has_audio else []:
        assert len(voxmill.read_audio(row["audio"])[0]) == row["num_samples"]


def test_a_kaldi_directory_equals_its_lhotse_twin(data):
    folder = data / "manifests/lhotse/test/fixtures/mini_librispeech"
    for ours, twin in zip(read(folder), read(folder / "lhotse/recordings.jsonl.gz"), strict=True):
        assert all(ours[field] == twin[field] for field in ("id", "audio", "text", "speaker", "gender"))
        # Lhotse floored the twin's durations to milliseconds.
        assert ours["duration"] == pytest.approx(twin["duration"], abs=0.0011)


def test_lhotse_reads_the_same_audio(tmp_path):
    import lhotse

    manifest = voxmill.Manifest.read(awkward(tmp_path / "in")).probe()
    manifest.write(tmp_path / "cuts.jsonl.gz", to="lhotse")
    cuts = lhotse.load_manifest(tmp_path / "cuts.jsonl.gz")
    lhotse.validate(cuts, read_data=True)
    for row, cut in zip(manifest, cuts, strict=True):
        assert (cut.id, cut.supervisions[0].text, cut.supervisions[0].mood) == (
            row["id"],
            row["text"],
            "calm",
        )
        assert np.array_equal(cut.load_audio()[0], samples_of(row))


def test_we_read_the_same_audio_as_lhotse(data, monkeypatch):
    import lhotse

    monkeypatch.chdir(data / "manifests/lhotse")
    path = "test/fixtures/ami/cuts.json"
    cuts = lhotse.load_manifest(path).drop_features().trim_to_supervisions()
    for row, cut in zip(read(path), cuts, strict=True):
        assert row["text"] == cut.supervisions[0].text
        assert np.array_equal(cut.load_audio()[0], samples_of(row))


@pytest.mark.parametrize("form", ["csv", "json"])
def test_speechbrain_reads_the_same_audio(tmp_path, form):
    from speechbrain.dataio import dataio

    manifest = voxmill.Manifest.read(awkward(tmp_path / "in")).probe()[:3]
    manifest.write(tmp_path / "out", to=f"speechbrain-{form}")
    theirs = getattr(dataio, f"load_data_{form}")(str(tmp_path / "out"))
    for row in manifest:
        item = theirs[row["id"]]
        audio = dataio.read_audio(
            {"file": item["wav"], "start": int(item["start"]), "stop": int(item["stop"])}
        )
        assert (item["text"], item["duration"]) == (row["text"], row["duration"])
        assert np.array_equal(audio.numpy(), samples_of(row))


def test_arrow_libraries_read_a_manifest(tmp_path):
    import polars
    import pyarrow
    import pyarrow.parquet

    manifest = voxmill.Manifest.read(awkward(tmp_path)).probe()
    for part in (manifest, manifest[1:]):
        rows = [
            {key: value for key, value in row.items() if value is not None}
            for row in pyarrow.table(part).drop_columns("whole_file").to_pylist()
        ]
        assert rows == list(part)
    assert polars.DataFrame(manifest)["num_samples"].to_list() == [16000, 7777, 9000, 16000]
    manifest.write(tmp_path / "m.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "m.parquet")["text"].to_pylist() == [
        row["text"] for row in manifest
    ]


def hugging_face(folder, compression):
    import pyarrow
    import pyarrow.parquet

    clips = [sound(folder / "clips" / name, 0.1).read_bytes() for name in ("a.flac", "b.wav")]
    rows = [
        {"audio": {"bytes": clip, "path": path}, "sentence": "hi there", "speaker_id": 7, "tags": ["x"]}
        for clip, path in zip(clips, ["a.flac", None], strict=True)
    ]
    path = folder / "set/data/train-00000-of-00001.parquet"
    path.parent.mkdir(parents=True)
    pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist(rows), path, compression=compression, row_group_size=1
    )
    return path, clips


@pytest.mark.parametrize("compression", ["snappy", "zstd", "gzip"])
def test_embedded_audio(tmp_path, compression):
    path, clips = hugging_face(tmp_path, compression)
    expected = [(clip, "hi there", "7", ["x"], "train", 1600) for clip in clips]
    fields = ("audio", "text", "speaker", "tags", "split", "num_samples")
    assert read(tmp_path / "set", *fields) == expected
    voxmill.Manifest.read(tmp_path / "set").write(tmp_path / "copy.parquet")
    assert read(tmp_path / "copy.parquet", *fields) == expected
    voxmill.prepare(path, tmp_path / "out")
    written = [
        json.loads(line)["audio"] for line in (tmp_path / "out/manifest.jsonl").read_text().splitlines()
    ]
    assert [(tmp_path / "out" / name).read_bytes() for name in written] == clips


def test_damaged_parquet_is_an_error(tmp_path):
    path, _ = hugging_face(tmp_path, "snappy")
    whole, draw, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[-draw.randrange(1, 2500)] = draw.randrange(256)
        path.write_bytes(damaged)
        try:
            voxmill.Manifest.read(path)
        except voxmill.Error:
            refused += 1
    assert refused > 0

"""Fbank epochs from Parquet with the audio in it, as in jobs_epoch.py.

epoch_parquet    voxmill: as `datasets` writes it today, and opened once before
                 voxmill-first-open: the same, with the pass that finds the clips in the timed region
                 voxmill-snappy: as older releases wrote it, in Snappy pages of 100 clips
                 voxmill-zstd: the same in zstd, which can only be unpacked a page at a time
                 voxmill-files: the FLAC files that it was made from
"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from cases import Context, Timed, register
from corpus import read_utterances
from jobs_epoch import epoch
from jobs_shards import voxmill_batches

SHARDS = 2
OLD_ROW_GROUP = 100


def shards(ctx: Context, folder: Path) -> list[tuple[Path, Any]]:
    """Each shard's path below `folder`, with its rows as a `datasets.Dataset`."""
    import datasets

    utterances, string = read_utterances(ctx.data), datasets.Value("string")
    paths = [Path(utterance.audio) for utterance in utterances]
    columns = {
        "id": [f"{number}-{path.stem}" for number, path in enumerate(paths)],
        "audio": [{"bytes": path.read_bytes(), "path": path.name} for path in paths],
        "text": [utterance.text for utterance in utterances],
    }
    whole = datasets.Dataset.from_dict(
        columns, datasets.Features(id=string, audio=datasets.Audio(), text=string)
    )
    (folder / "data").mkdir(parents=True)
    return [
        (folder / f"data/train-{number:05}-of-{SHARDS:05}.parquet", whole.shard(SHARDS, number))
        for number in range(SHARDS)
    ]


def parquet_corpus(ctx: Context) -> Path:
    """The directory of a dataset with one split, `train`, and the columns `id`, `audio` and `text`."""
    folder = ctx.scratch / "parquet"
    for path, rows in [] if folder.exists() else shards(ctx, folder):
        rows.to_parquet(path)
    return folder


def compressed_corpus(compression: str, ctx: Context) -> Path:
    """As pyarrow wrote it for `datasets` 2 and 3: each row group's clips are one dictionary page."""
    import pyarrow.parquet

    folder = ctx.scratch / compression
    for path, rows in shards(ctx, folder):
        table = rows.with_format("arrow")[:].combine_chunks()
        pyarrow.parquet.write_table(
            table, path, OLD_ROW_GROUP, compression=compression, dictionary_pagesize_limit=1 << 30
        )
    return folder


def from_parquet(build: Any, ctx: Context, opened_before: bool = True) -> Timed:
    import voxmill

    folder = build(ctx)
    if opened_before:
        voxmill.Manifest.read(folder)
    return epoch(partial(voxmill_batches, folder), "fbank", ctx)


def from_files(ctx: Context) -> Timed:
    return epoch(partial(voxmill_batches, ctx.data / "utterances.jsonl"), "fbank", ctx)


for peer, setup in {
    "voxmill": partial(from_parquet, parquet_corpus),
    "voxmill-first-open": partial(from_parquet, parquet_corpus, opened_before=False),
    "voxmill-snappy": partial(from_parquet, partial(compressed_corpus, "snappy")),
    "voxmill-zstd": partial(from_parquet, partial(compressed_corpus, "zstd")),
}.items():
    register("epoch_parquet", peer, "audio_s", "voxmill datasets", setup)
register("epoch_parquet", "voxmill-files", "audio_s", "voxmill", from_files)

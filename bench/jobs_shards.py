"""Fbank epochs from tar shards, as in jobs_epoch.py, and the writing of the shards.

epoch_shards     local shards of the same FLAC bytes; voxmill-files reads the files instead, and
                 litdata reads chunks in its own format
epoch_s3         SeaweedFS on the same cores: directly, through a proxy, and with 50 ms added there
pack             writing the shards
"""

from __future__ import annotations

import atexit
import contextlib
import os
import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from cases import Context, Outcome, Timed, register
from corpus import read_utterances
from jobs_dsp import lhotse_extractor, tuned_fbank
from jobs_epoch import BATCH_SECONDS, BUCKETS, LEAN, LHOTSE, TOKENIZER, Batch, assemble, epoch, repeated
from jobs_text import load_model, pad_ids

SHARDS = 8
#: How many samples a peer's loader sorts at a time, to make batches of like lengths.
POOL = 500


def tokenizer_path(ctx: Context) -> Path:
    return ctx.data / TOKENIZER


def write_voxmill(ctx: Context, dest: str | Path | None = None) -> None:
    import voxmill

    size = sum(os.path.getsize(utterance.audio) for utterance in read_utterances(ctx.data)) // SHARDS
    voxmill.pack(
        ctx.data / "utterances.jsonl", dest or ctx.scratch / "shards", shard_size=size, threads=ctx.cores
    )


def write_webdataset(ctx: Context) -> None:
    import webdataset

    utterances = read_utterances(ctx.data)
    pattern, count = str(ctx.scratch / "%06d.tar"), -(-len(utterances) // SHARDS)
    with webdataset.ShardWriter(pattern, maxcount=count, verbose=0) as writer:
        for number, utterance in enumerate(utterances):
            writer.write(
                {"__key__": str(number), "flac": Path(utterance.audio).read_bytes(), "txt": utterance.text}
            )


def write_litdata(ctx: Context) -> None:
    """Not a peer for `pack`: this is slower than WebDataset's writer, and `optimize` is slower still."""
    from litdata.streaming import Cache

    utterances = read_utterances(ctx.data)
    (ctx.scratch / "chunks").mkdir()
    cache = Cache(str(ctx.scratch / "chunks"), chunk_size=-(-len(utterances) // SHARDS))
    for number, utterance in enumerate(utterances):
        cache[number] = {"flac": Path(utterance.audio).read_bytes(), "txt": utterance.text.encode()}
    cache.done()
    cache.merge()


def write_shar(ctx: Context) -> None:
    from lhotse import CutSet

    cuts = CutSet.from_file(ctx.data / "cuts.jsonl.gz").to_eager()
    (ctx.scratch / "shar").mkdir()
    cuts.to_shar(ctx.scratch / "shar", fields={"recording": "flac"}, shard_size=-(-len(cuts) // SHARDS))


def voxmill_batches(source: str | Path, ctx: Context, mode: str) -> Iterator[Batch]:
    import voxmill

    tokenizer = tokenizer_path(ctx)
    loader = voxmill.Loader(source, tokenizer=tokenizer, max_duration=BATCH_SECONDS, threads=ctx.cores)
    for _ in range(ctx.epochs):
        for batch in loader:
            yield Batch(batch.inputs, batch.input_lengths, batch.tokens, batch.token_lengths)


def batcher(ctx: Context, mode: str) -> Callable[[Iterable[dict[str, bytes]]], Iterator[Batch]]:
    """Turns a stream of records into batches, with the lean loaders' parts for each step."""
    import io
    from itertools import islice
    from types import SimpleNamespace

    import soundfile

    model, fbank = load_model(tokenizer_path(ctx)), tuned_fbank()

    def decode(sample: dict[str, bytes]) -> tuple[Any, Any]:
        samples, _ = soundfile.read(io.BytesIO(sample["flac"]), dtype="float32")
        return fbank(samples), SimpleNamespace(text=sample["txt"].decode())

    def batches(records: Iterable[dict[str, bytes]]) -> Iterator[Batch]:
        samples = (decode(record) for record in records)
        while pool := sorted(islice(samples, POOL), key=lambda sample: len(sample[0])):
            groups: list[list[Any]] = [[]]
            for sample in pool:
                if (len(groups[-1]) + 1) * len(sample[0]) > BATCH_SECONDS * 100:
                    groups.append([])
                groups[-1].append(sample)
            random.shuffle(groups)
            for group in groups:
                yield assemble([(label, 1.0) for _, label in group], [item for item, _ in group], model, mode)

    return batches


def webdataset_batches(ctx: Context, mode: str) -> Iterable[Batch]:
    import webdataset
    from torch.utils.data import DataLoader

    shards = sorted(map(str, ctx.scratch.glob("*.tar")))
    data = webdataset.WebDataset(shards, shardshuffle=SHARDS).compose(batcher(ctx, mode))
    return DataLoader(data, batch_size=None, num_workers=ctx.workers)


def litdata_batches(ctx: Context, mode: str) -> Iterable[Batch]:
    import litdata
    from torch.utils.data import DataLoader, IterableDataset

    records, batches = litdata.StreamingDataset(str(ctx.scratch / "chunks"), shuffle=True), batcher(ctx, mode)

    class Batches(IterableDataset[Batch]):
        def __iter__(self) -> Iterator[Batch]:
            return batches(records)

    return DataLoader(Batches(), batch_size=None, num_workers=ctx.workers)


def shar_batches(ctx: Context, mode: str) -> Iterator[Batch]:
    """The arrangement of Lhotse's Shar tutorial: the sampler runs in each worker, on its own shards."""
    from lhotse import CutSet, dataset
    from torch.utils.data import DataLoader

    cuts = CutSet.from_shar(in_dir=ctx.scratch / "shar", split_for_dataloading=True, shuffle_shards=True)
    sampler = dataset.DynamicBucketingSampler(
        cuts, max_duration=BATCH_SECONDS, num_buckets=BUCKETS, shuffle=True, rank=0, world_size=1
    )
    strategy = dataset.OnTheFlyFeatures(lhotse_extractor(), use_batch_extract=False)
    data = dataset.IterableDatasetWrapper(
        dataset.K2SpeechRecognitionDataset(input_strategy=strategy), sampler
    )
    model = load_model(tokenizer_path(ctx))
    for batch in DataLoader(data, batch_size=None, num_workers=ctx.workers):
        labels = batch["supervisions"]
        yield Batch(
            batch["inputs"], labels["num_frames"], *pad_ids(model.encode(labels["text"], num_threads=1))
        )


def from_shards(write: Any, loader: Any, ctx: Context) -> Timed:
    write(ctx)
    return epoch(loader, "fbank", ctx)


def from_packed(ctx: Context) -> Timed:
    return from_shards(write_voxmill, partial(voxmill_batches, ctx.scratch / "shards"), ctx)


def from_files(ctx: Context) -> Timed:
    """From a prepared dataset, which like a packed one has nothing to probe."""
    import voxmill

    tokenizer = tokenizer_path(ctx)
    voxmill.prepare(ctx.data / "utterances.jsonl", ctx.scratch / "data", tokenizer=tokenizer)
    return epoch(partial(voxmill_batches, ctx.scratch / "data"), "fbank", ctx)


def from_s3(delay: float | None, ctx: Context) -> Timed:
    import stores

    running = contextlib.ExitStack()
    atexit.register(running.close)
    port = running.enter_context(stores.seaweedfs(ctx.scratch))
    server = None if delay is None else running.enter_context(stores.proxy(port))
    variables = stores.s3_environment(server.server_port if server else port)
    os.environ.clear()
    os.environ.update(variables | {"XDG_CACHE_HOME": str(ctx.scratch / "cache")})
    url = f"s3://{stores.BUCKET}/packed"
    timed = from_shards(partial(write_voxmill, dest=url), partial(voxmill_batches, url), ctx)
    if server is None:
        return timed
    server.delay = delay

    def counted() -> Outcome:
        server.requests.clear()
        outcome = timed()
        ctx.notes["requests"] = len(server.requests)
        return outcome

    return counted


def packing(write: Any, ctx: Context) -> Timed:
    seconds = sum(utterance.duration for utterance in read_utterances(ctx.data))
    return lambda: write(ctx) or Outcome(seconds)


register("epoch_shards", "voxmill", "audio_s", "voxmill", from_packed)
register("epoch_shards", "voxmill-files", "audio_s", "voxmill", from_files)
register("pack", "voxmill", "audio_s", "voxmill", partial(packing, write_voxmill))
for peer, write, loader in (
    ("webdataset", write_webdataset, webdataset_batches),
    ("litdata", write_litdata, litdata_batches),
):
    case = partial(from_shards, write, partial(repeated, loader))
    register("epoch_shards", peer, "audio_s", f"{peer} {LEAN}", case)
register("pack", "webdataset", "audio_s", f"webdataset {LEAN}", partial(packing, write_webdataset))
register("pack", "lhotse-shar", "audio_s", LHOTSE, partial(packing, write_shar))
for peer, delay in (("voxmill", None), ("voxmill-proxy", 0.0), ("voxmill-50ms", 0.05)):
    register("epoch_s3", peer, "audio_s", "voxmill", partial(from_s3, delay))

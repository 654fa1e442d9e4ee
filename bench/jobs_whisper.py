"""From Parquet to Whisper's batches of 16, with labels.

Opening the data is timed, and loading the checkpoint is not. Caches are warm.

    epoch_whisper    voxmill: `model=`
                     voxmill-files: the same from the FLAC files
                     voxmill-concatenate: with `concatenate=30`
                     datasets: the processor in two `DataLoader` workers
                     datasets-map: `map` with the processor, then an epoch over its cache
                     asrfront: its decoder and spectrogram on threads, over the Arrow table
"""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cases import SAMPLE_RATE, Context, Outcome, Timed, register
from corpus import read_utterances
from jobs_parquet import parquet_corpus

MODEL, BATCH_SIZE = "openai/whisper-tiny", 16

Epoch = Callable[[], Iterable[Any]]


def padded(labels: list[list[int]]) -> Any:
    """Without the start token, which the model adds."""
    matrix = np.full((len(labels), max(map(len, labels)) - 1), -100)
    for row, ids in zip(matrix, labels, strict=True):
        row[: len(ids) - 1] = ids[1:]
    return matrix


def processor() -> Any:
    from transformers import WhisperProcessor

    return WhisperProcessor.from_pretrained(MODEL, language="en", task="transcribe")


def voxmill_epoch(source: Path, **options: Any) -> Epoch:
    import voxmill

    tokenizer = voxmill.Tokenizer.load(checkpoint_folder())
    make = partial(
        voxmill.Loader,
        source,
        model=MODEL,
        tokenizer=tokenizer,
        language="en",
        batch_size=BATCH_SIZE,
        **options,
    )
    make()
    return make


def checkpoint_folder() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(MODEL, "tokenizer.json")).parent


def load_dataset(ctx: Context) -> Callable[[], Any]:
    """Opens the split, which has been copied to the cache of Arrow files before."""
    import datasets

    load = partial(
        datasets.load_dataset, str(parquet_corpus(ctx)), split="train", cache_dir=str(ctx.scratch / "cache")
    )
    load()
    return load


def data_loader(ctx: Context, rows: Any, collate: Callable[[Any], Any]) -> Any:
    from torch.utils.data import DataLoader

    return DataLoader(rows, BATCH_SIZE, shuffle=True, collate_fn=collate, num_workers=ctx.workers)


def datasets_epoch(ctx: Context) -> Epoch:
    load, whisper = load_dataset(ctx), processor()

    def collate(rows: list[dict[str, Any]]) -> Any:
        audio = [row["audio"]["array"] for row in rows]
        batch = whisper.feature_extractor(
            audio, sampling_rate=SAMPLE_RATE, return_attention_mask=True, return_tensors="pt"
        )
        return {**batch, "labels": padded(whisper.tokenizer([row["text"] for row in rows]).input_ids)}

    return lambda: data_loader(ctx, load(), collate)


def mapped_epoch(ctx: Context) -> Epoch:
    load, whisper = load_dataset(ctx), processor()

    def prepare(row: dict[str, Any]) -> dict[str, Any]:
        features = whisper.feature_extractor(row["audio"]["array"], sampling_rate=SAMPLE_RATE)
        return {
            "input_features": features.input_features[0],
            "labels": whisper.tokenizer(row["text"]).input_ids,
        }

    def collate(rows: list[dict[str, Any]]) -> Any:
        features = np.stack([row["input_features"] for row in rows])
        return {"input_features": features, "labels": padded([row["labels"] for row in rows])}

    def epoch() -> Any:
        rows = load()
        mapped = rows.map(prepare, remove_columns=rows.column_names, num_proc=ctx.cores)
        return data_loader(ctx, mapped.with_format("numpy"), collate)

    return epoch


def asrfront_epoch(ctx: Context) -> Epoch:
    import asrfront
    import pyarrow.parquet

    folder, tokenizer = parquet_corpus(ctx), processor().tokenizer.backend_tokenizer

    def batches() -> Iterator[Any]:
        table = pyarrow.parquet.read_table(folder / "data", columns=["audio", "text"], memory_map=True)
        audio, texts = table["audio"], table["text"].to_pylist()

        def make(rows: list[int]) -> Any:
            samples = [asrfront.load(memoryview(audio[row]["bytes"].as_buffer()).cast("B")) for row in rows]
            mask = np.arange(3000) * 160 < np.array(list(map(len, samples)))[:, None]
            labels = padded([tokenizer.encode(texts[row]).ids for row in rows])
            features = asrfront.whisper.log_mel_batch(samples, n_threads=1)
            return {"input_features": features, "attention_mask": mask, "labels": labels}

        order = random.Random(0).sample(range(len(texts)), len(texts))
        waiting: deque[Future[Any]] = deque()
        with ThreadPoolExecutor(ctx.cores) as pool:
            for start in range(0, len(order), BATCH_SIZE):
                waiting.append(pool.submit(make, order[start : start + BATCH_SIZE]))
                if len(waiting) > 2 * ctx.cores:
                    yield waiting.popleft().result()
            yield from (batch.result() for batch in waiting)

    return batches


def timed_epoch(make: Callable[[Context], Epoch], ctx: Context) -> Timed:
    epoch, seconds = make(ctx), sum(utterance.duration for utterance in read_utterances(ctx.data))

    def timed() -> Outcome:
        for _ in range(ctx.epochs):
            for batch in epoch():
                assert batch["input_features"].shape[1:] == (80, 3000) and len(batch["labels"])
        return Outcome(seconds * ctx.epochs)

    return timed


PEERS: dict[str, tuple[str, Callable[[Context], Epoch]]] = {
    "voxmill": ("voxmill torch", lambda ctx: voxmill_epoch(parquet_corpus(ctx))),
    "voxmill-files": ("voxmill torch", lambda ctx: voxmill_epoch(ctx.data / "utterances.jsonl")),
    "voxmill-concatenate": ("voxmill torch", lambda ctx: voxmill_epoch(parquet_corpus(ctx), concatenate=30)),
    "datasets": ("datasets transformers torch", datasets_epoch),
    "datasets-map": ("datasets transformers torch", mapped_epoch),
    "asrfront": ("asrfront transformers pyarrow", asrfront_epoch),
}
for peer, (imports, make) in PEERS.items():
    register("epoch_whisper", peer, "audio_s", imports, partial(timed_epoch, make), MODEL)

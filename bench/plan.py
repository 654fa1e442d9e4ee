"""The shape of an epoch's batches, beside Lhotse's DynamicBucketingSampler. Nothing is timed.

    python3 bench/plan.py [--ranks 8] [--manifests ../shared/data/manifests]

No audio is read: each sampler sees only durations and counts of tokens.
"""

from __future__ import annotations

import argparse
import gzip
import json
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import voxmill
from voxmill.streams import Tokens

SAMPLE_RATE = 16_000
#: `[rank][step]`: the rows of a batch.
Epoch = list[list[list[int]]]


@dataclass(frozen=True)
class Data:
    name: str
    seconds: NDArray[np.float64]
    tokens: NDArray[np.int64]
    max_duration: float
    max_tokens: int


def synthetic(rows: int) -> Data:
    rng = np.random.default_rng(0)
    seconds = np.clip(5.5 * rng.lognormal(0, 0.7, rows), 0.6, 40).round(3)
    tokens = np.maximum(1, np.round(4 * seconds * rng.lognormal(0, 0.3, rows))).astype(np.int64)
    return Data("log-normal", seconds, tokens, 600, 4000)


def read_lines(path: Path) -> list[Any]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def real(manifests: Path) -> Iterator[Data]:
    """A small set has small budgets. Tokens are characters, and words."""
    rows = read_lines(manifests / "paddlespeech/aishell/manifest.test.raw.gz")
    seconds, tokens = [row["feat_shape"][0] for row in rows], [len(row["text"]) for row in rows]
    yield Data("AISHELL-1 test", np.array(seconds), np.array(tokens), 100, 400)
    rows = read_lines(manifests / "librispeechmix/dev-clean-2mix.jsonl.gz")
    seconds, tokens = [row["durations"][0] for row in rows], [len(row["texts"][0].split()) for row in rows]
    yield Data("LibriSpeech dev-clean", np.array(seconds), np.array(tokens), 100, 400)
    yield Data("dev-clean, 40 times", np.tile(seconds, 40), np.tile(tokens, 40), 600, 2400)


def write_manifest(data: Data, path: Path) -> voxmill.Manifest:
    with path.open("w") as file:
        for row, (seconds, tokens) in enumerate(zip(data.seconds, data.tokens, strict=True)):
            lengths = {"sample_rate": SAMPLE_RATE, "num_samples": round(seconds * SAMPLE_RATE)}
            print(
                json.dumps({"id": str(row), "audio": f"{row}.wav", "text": "x" * tokens} | lengths), file=file
            )
    return voxmill.Manifest.read(path)


def of_voxmill(manifest: voxmill.Manifest, ranks: int, **options: Any) -> Epoch:
    epoch = []
    for rank in range(ranks):
        loader = voxmill.Loader(manifest, rank=rank, world_size=ranks, **options)
        epoch.append([[int(key) for key in batch.ids] for batch in loader])
    return epoch


def of_lhotse(data: Data, ranks: int) -> Epoch:
    from lhotse import CutSet, MonoCut
    from lhotse.dataset import DynamicBucketingSampler

    warnings.filterwarnings("ignore", module="lhotse")
    cuts = CutSet.from_cuts(
        MonoCut(str(row), 0, float(seconds), 0) for row, seconds in enumerate(data.seconds)
    )
    options = {"max_duration": data.max_duration, "num_buckets": 30, "shuffle": True, "world_size": ranks}
    samplers = (DynamicBucketingSampler(cuts, rank=rank, **options) for rank in range(ranks))
    # It fills the last step with renamed copies of cuts.
    return [[[int(cut.id.split("_")[0]) for cut in batch] for batch in sampler] for sampler in samplers]


def figures(data: Data, epoch: Epoch) -> list[str]:
    """Steps, idle time under the two costs, and the padding of audio and of tokens."""

    def by_batch(measure: Any) -> NDArray[np.float64]:
        return np.array([[measure(batch) if batch else 0 for batch in batches] for batches in epoch])

    rows, seconds = by_batch(len), by_batch(lambda batch: data.seconds[batch].max())
    tokens = by_batch(lambda batch: data.tokens[batch].max())
    costs = rows * (seconds + seconds**2 / 30), rows * seconds * tokens
    shares = [cost.mean() / cost.max(axis=0).mean() for cost in costs]
    for lengths, longest in ((data.seconds, seconds), (data.tokens, tokens)):
        shares.append(by_batch(lambda batch, of=lengths: of[batch].sum()).sum() / (rows * longest).sum())
    return [str(rows.shape[1]), *(f"{1 - share:.1%}" for share in shares)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--rows", type=int, default=200_000, help="of the synthetic data")
    parser.add_argument("--manifests", type=Path, default=Path("../shared/data/manifests"))
    args = parser.parse_args()
    print("| Data | Sampler | Steps | Idle, attention | Idle, transducer | Audio padding | Token padding |")
    print("|---|---|---|---|---|---|---|")
    for data in (synthetic(args.rows), *real(args.manifests)):
        with tempfile.TemporaryDirectory() as folder:
            manifest = write_manifest(data, Path(folder, "manifest.jsonl"))
            (table := Path(folder, "tokens.txt")).write_text("<blk> 0\nx 1\n")
            streams = {"tokens": Tokens(tokenizer=voxmill.Tokenizer.load(table))}
        plain = {"streams": streams, "max_duration": data.max_duration}
        both = plain | {"max_tokens": data.max_tokens}
        epochs = {
            "voxmill": of_voxmill(manifest, args.ranks, **plain),
            "voxmill, `max_tokens`": of_voxmill(manifest, args.ranks, **both),
            "Lhotse": of_lhotse(data, args.ranks),
        }
        for sampler, epoch in epochs.items():
            print("|", " | ".join([data.name, sampler, *figures(data, epoch)]), "|", flush=True)


if __name__ == "__main__":
    main()

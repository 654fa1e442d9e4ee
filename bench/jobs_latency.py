"""Jobs on a slow file system, beside the same jobs on the local disk (`no-delay`).

latency.c, which needs a C compiler, adds 5 ms to each open of a file or a folder and to its first read,
for all inputs and outputs. `voxmill-stat` has 5 ms added to each stat as well. Options are the defaults.

epoch_latency            `epoch_fbank`, which also reads every header first
epoch_prepared_latency   the same files as a prepared dataset
epoch_shards_latency     `epoch_shards`
prepare_latency          from LibriSpeech's folders, with a given tokenizer
prepare_source_latency   the same, written to a disk with no delay
prepare_pairs_latency    from a folder with a transcript beside each file
check_latency, check_shards_latency, pack_latency, features_latency
"""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cases import Context, Outcome, Setup, Timed, register
from corpus import read_utterances
from jobs_epoch import epoch, voxmill_epochs
from jobs_shards import from_files, from_packed, packing, tokenizer_path, write_voxmill

DELAY_MICROS = 5000


def load_shim(ctx: Context) -> ctypes.CDLL:
    """A library can only be preloaded at the start, so the first call starts this process again."""
    library = ctx.scratch / "latency.so"
    if os.environ.get("LD_PRELOAD") != str(library):
        source = Path(__file__).with_name("latency.c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | {"LD_PRELOAD": str(library)})
    return ctypes.CDLL(str(library))


def delayed(setup: Setup, folder: str, micros: int, lookups: bool, ctx: Context) -> Timed:
    shim = load_shim(ctx)
    timed = setup(ctx)

    def run() -> Outcome:
        shim.latency_set(bytes(ctx.data / folder), ctypes.c_long(micros), lookups)
        outcome = timed()
        ctx.notes |= {"opens": shim.latency_opens(), "most_waiting": shim.latency_most_waiting()}
        return outcome

    return run


def over_corpus(job: Callable[[], object], ctx: Context) -> Timed:
    outcome = Outcome(sum(utterance.duration for utterance in read_utterances(ctx.data)))
    return lambda: (job(), outcome)[1]


def prepare(source: Path, ctx: Context) -> Timed:
    import voxmill

    job = partial(voxmill.prepare, source, ctx.scratch / "data", tokenizer=tokenizer_path(ctx))
    return over_corpus(job, ctx)


def prepare_pairs(ctx: Context) -> Timed:
    (folder := ctx.scratch / "pairs").mkdir()
    for number, utterance in enumerate(read_utterances(ctx.data)):
        os.link(utterance.audio, folder / f"{number}.flac")
        (folder / f"{number}.txt").write_text(utterance.text)
    return prepare(folder, ctx)


def check(source: Path, ctx: Context) -> Timed:
    import voxmill

    return over_corpus(partial(voxmill.check, source), ctx)


def check_shards(ctx: Context) -> Timed:
    write_voxmill(ctx)
    return check(ctx.scratch / "shards", ctx)


def features(ctx: Context) -> Timed:
    import voxmill.kaldi

    job = partial(voxmill.kaldi.store_features, ctx.data / "utterances.jsonl", ctx.scratch / "features")
    return over_corpus(job, ctx)


JOBS: dict[str, Setup] = {
    "epoch": partial(epoch, voxmill_epochs, "fbank"),
    "epoch_prepared": from_files,
    "epoch_shards": from_packed,
    "prepare": lambda ctx: prepare(ctx.data / "LibriSpeech", ctx),
    "prepare_source": lambda ctx: prepare(ctx.data / "LibriSpeech", ctx),
    "prepare_pairs": prepare_pairs,
    "check": lambda ctx: check(ctx.data / "utterances.jsonl", ctx),
    "check_shards": check_shards,
    "pack": partial(packing, write_voxmill),
    "features": features,
}
for job, setup in JOBS.items():
    for peer, micros, lookups in (
        ("no-delay", 0, False),
        ("voxmill", DELAY_MICROS, False),
        ("voxmill-stat", DELAY_MICROS, True),
    ):
        case = partial(delayed, setup, "LibriSpeech" if job == "prepare_source" else "", micros, lookups)
        register(f"{job}_latency", peer, "audio_s", "voxmill", case)

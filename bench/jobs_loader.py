"""The loader away from the headline corpus: short clips, and ten million utterances."""

from __future__ import annotations

import random
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from cases import SAMPLE_RATE, Context, Outcome, Timed, built, register
from corpus import Utterance, read_utterances, write_corpus
from jobs_epoch import LEAN, Loader, epoch, lean_dataloader, repeated, voxmill_epochs

HUGE = 10_000_000


def cut_short_clips(data: Path, folder: Path) -> None:
    import soundfile

    rng, clips = random.Random(0), []
    for whole in read_utterances(data):
        samples, start = soundfile.read(whole.audio, dtype="int16")[0], 0
        while (end := start + rng.randint(SAMPLE_RATE, 3 * SAMPLE_RATE)) <= len(samples):
            key = f"{whole.id}-{start}"
            soundfile.write(folder / f"{key}.flac", samples[start:end], SAMPLE_RATE)
            clips.append(Utterance(key, f"{folder}/{key}.flac", (end - start) / SAMPLE_RATE, whole.text[:28]))
            start = end
    write_corpus(data, folder, clips)


def short_epoch(loader: Loader, ctx: Context) -> Timed:
    folder = built(ctx.data / "short", partial(cut_short_clips, ctx.data))
    return epoch(loader, "fbank", replace(ctx, data=folder))


def prepare_huge(data: Path, folder: Path) -> None:
    real = read_utterances(data)
    (folder / "audio").symlink_to(Path(real[0].audio).parents[2])
    ends = [
        f'"audio":"audio/{"/".join(Path(u.audio).parts[-3:])}","sample_rate":{SAMPLE_RATE},'
        f'"num_samples":{round(u.duration * SAMPLE_RATE)},"text":"{u.text[:20]}","split":'
        for u in real
    ]
    with (folder / "rows.jsonl").open("w") as file:
        file.writelines(
            f'{{"id":"{i}",{ends[i % len(ends)]}"{"train" if i % 100 else "dev"}"}}\n' for i in range(HUGE)
        )
    # In another process, so that its memory is not counted as the loader's.
    arguments = [folder / "rows.jsonl", folder / "data", "--tokenizer", data / "models" / "bpe500.model"]
    subprocess.run([sys.executable, "-m", "voxmill", "prepare", *arguments], check=True)
    (folder / "rows.jsonl").unlink()


def first_batch_of_huge(share_done: float, ctx: Context) -> Timed:
    """From opening the dataset to holding a batch, as one rank of eight."""
    import voxmill

    dataset = built(ctx.data / "huge", partial(prepare_huge, ctx.data)) / "data"
    make = partial(voxmill.Loader, dataset, split="train", speed=(0.9, 1, 1.1), rank=3, world_size=8)
    earlier = make()
    state = earlier.state_dict(steps=int(share_done * len(earlier)))
    del earlier

    def run() -> Outcome:
        started, loader = time.perf_counter(), make()
        loader.load_state_dict(state)
        batches = iter(loader)
        next(batches)
        ctx.notes["first_batch_s"] = round(time.perf_counter() - started, 3)
        memory = psutil.Process().memory_info()
        ctx.notes["private_mb"] = (memory.rss - memory.shared) >> 20
        return Outcome(HUGE, batches)

    return run


register(
    "epoch_short",
    "lean-dataloader",
    "audio_s",
    LEAN,
    partial(short_epoch, partial(repeated, lean_dataloader)),
)
register("epoch_short", "voxmill", "audio_s", "voxmill", partial(short_epoch, voxmill_epochs))
for peer, share_done in (("voxmill-fresh", 0.0), ("voxmill-resumed", 0.9)):
    register("first_batch_10m", peer, "rows", "voxmill", partial(first_batch_of_huge, share_done))

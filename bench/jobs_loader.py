"""The loader away from the headline corpus: short clips, 48 kHz MP3, and ten million utterances."""

from __future__ import annotations

import json
import random
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from cases import SAMPLE_RATE, Context, Outcome, Timed, register
from corpus import Utterance, read_utterances
from jobs_epoch import LEAN, Loader, epoch, lean_dataloader, repeated, voxmill_epochs

HUGE = 10_000_000


def built(folder: Path, build: Callable[[Path], None]) -> Path:
    """`folder`, which `build` fills on first use."""
    if not (folder / "built").exists():
        folder.mkdir(exist_ok=True)
        build(folder)
        (folder / "built").touch()
    return folder


def write_corpus(data: Path, folder: Path, utterances: list[Utterance]) -> None:
    (folder / "utterances.jsonl").write_text("".join(json.dumps(u._asdict()) + "\n" for u in utterances))
    (folder / "models").symlink_to(data / "models")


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


def encode_mp3_48k(data: Path, folder: Path) -> None:
    import soundfile
    import soxr

    clips = []
    for whole in read_utterances(data)[::6]:
        clips.append(whole._replace(audio=f"{folder}/{whole.id}.mp3"))
        soundfile.write(
            clips[-1].audio, soxr.resample(soundfile.read(whole.audio)[0], SAMPLE_RATE, 48_000), 48_000
        )
    write_corpus(data, folder, clips)


def epoch_on(
    name: str, build: Callable[[Path, Path], None], loader: Loader, mode: str, ctx: Context
) -> Timed:
    return epoch(loader, mode, replace(ctx, data=built(ctx.data / name, partial(build, ctx.data))))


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


for job, build, mode in (("short", cut_short_clips, "fbank"), ("mp3_48k", encode_mp3_48k, "fbank_48k")):
    for peer, imports, loader in (
        ("lean-dataloader", LEAN, partial(repeated, lean_dataloader)),
        ("voxmill", "voxmill", voxmill_epochs),
    ):
        register(f"epoch_{job}", peer, "audio_s", imports, partial(epoch_on, job, build, loader, mode))
for peer, share_done in (("voxmill-fresh", 0.0), ("voxmill-resumed", 0.9)):
    register("first_batch_10m", peer, "rows", "voxmill", partial(first_batch_of_huge, share_done))

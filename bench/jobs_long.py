"""One-second segments of a minute and of ten hours in each container; subtitles; and windows.

A segment costs what its own length does if `long_segment_X` and `short_segment_X` have equal rates.
The first opening of a long file, which counts its packets where the container needs that, is in the notes.
"""

from __future__ import annotations

import os
import random
import subprocess
import time
from functools import partial
from pathlib import Path

from cases import Context, Outcome, Timed, built, register

#: The minutes of a long file, and the cues of the subtitles. The variable is for trying the jobs out.
SCALE = float(os.environ.get("VOXMILL_BENCH_LONG_SCALE", "1"))
MINUTES, CUES = max(2, round(600 * SCALE)), max(2000, round(2_000_000 * SCALE))
CUES_PER_FILE, READS = 1000, 1000
OPUS = ["-c:a", "libopus", "-b:a", "16k"]
#: Each file's name, how its minute is encoded, and how the copies are put together. None encodes them all.
CONTAINERS: dict[str, tuple[str, list[str], list[str] | None]] = {
    "m4a": ("a.m4a", ["-ar", "44100", "-b:a", "32k"], []),
    "m4a_fragments": ("a.m4a", ["-ar", "44100", "-b:a", "32k"], ["-frag_duration", "10000000"]),
    "webm": ("a.webm", OPUS, []),
    "webm_no_cues": ("a.webm", OPUS, ["-live", "1"]),
    "opus": ("a.opus", OPUS, []),
    "vorbis": ("a.ogg", ["-ar", "8000", "-q:a", "0"], None),
    "mp3": ("a.mp3", ["-b:a", "24k"], []),
    "adts": ("a.aac", ["-b:a", "24k"], []),
    "flac": ("a.flac", ["-ar", "8000", "-compression_level", "0"], None),
    "wav": ("a.wav", ["-ar", "8000", "-c:a", "pcm_mulaw"], []),
}


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def write_audio(ctx: Context, container: str, folder: Path) -> None:
    name, encoding, joining = CONTAINERS[container]
    minute, short, long = folder / "minute.wav", folder / f"short-{name}", folder / f"long-{name}"
    ffmpeg("-stream_loop", -1, "-i", ctx.data / "long.wav", "-t", 60, minute)
    ffmpeg("-i", minute, *encoding, *(joining or []), short)
    loop = ["-stream_loop", MINUTES - 1]
    if joining is None:
        ffmpeg(*loop, "-i", minute, *encoding, long)
    elif container == "opus":
        # Ogg's times must count its samples, which those of copies do not.
        ffmpeg(*loop, "-i", short, "-c", "copy", copies := folder / "copies.opus")
        ffmpeg("-i", copies, "-c", "copy", "-bsf:a", "setts=ts=N*960-312:duration=960", long)
        copies.unlink()
    else:
        ffmpeg(*loop, "-i", short, "-c", "copy", *joining, long)


def segments(container: str, length: str, ctx: Context) -> Timed:
    """Open the file anew for each read, as a loader does."""
    import voxmill

    folder = built(ctx.data / f"long-{container}-{MINUTES}", partial(write_audio, ctx, container))
    path, began = folder / f"{length}-{CONTAINERS[container][0]}", time.perf_counter()
    info = voxmill.audio_info(path)
    ctx.notes |= {
        "first_open_ms": round(1000 * (time.perf_counter() - began), 1),
        "file_s": round(info.duration),
    }
    starts = random.Random(0).choices(range(info.num_samples - info.sample_rate), k=READS)

    def run() -> Outcome:
        for start in starts:
            voxmill.read_audio(path, start, start + info.sample_rate)
        return Outcome(READS)

    return run


def write_subtitles(folder: Path) -> None:
    """The audio files are empty, since nothing opens them."""

    def clock(ms: int) -> str:
        return f"{ms // 3600000:02}:{ms // 60000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"

    cues = (
        f"{n + 1}\n{clock(3500 * n)} --> {clock(3500 * n + 3000)}\nthe <i>mill</i> turns\nall day long\n\n"
        for n in range(CUES_PER_FILE)
    )
    text = "".join(cues)
    for number in range(CUES // CUES_PER_FILE):
        (folder / f"talk{number}.webm").touch()
        (folder / f"talk{number}.en.srt").write_text(text)


def subtitles(make_windows: bool, ctx: Context) -> Timed:
    import voxmill

    read = partial(
        voxmill.Manifest.read, built(ctx.data / f"subtitles-{CUES}", write_subtitles), threads=ctx.cores
    )
    if not make_windows:
        return lambda: Outcome(len(read()))
    cues = read()
    return lambda: Outcome(len(cues), cues.windows(30, threads=ctx.cores))


for name in CONTAINERS:
    for length in ("short", "long"):
        register(f"{length}_segment_{name}", "voxmill", "reads", "voxmill", partial(segments, name, length))
register("subtitles", "voxmill", "rows", "voxmill", partial(subtitles, False))
register("windows", "voxmill", "rows", "voxmill", partial(subtitles, True))

"""Decoding and segment reads."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cases import SAMPLE_RATE, Context, Outcome, Timed, fan_out, register
from corpus import read_utterances

Samples = NDArray[np.float32]
# Reads a whole mono file, or the one second that begins at the second given.
Reader = Callable[[str, int | None], Samples]

# Segment reads differ a thousandfold between peers, so each gets a time, not a count.
SEGMENT_SECONDS = 1.0


def read_soundfile(path: str, second: int | None = None) -> Samples:
    import soundfile

    start, frames = (0, -1) if second is None else (second * SAMPLE_RATE, SAMPLE_RATE)
    if path.endswith(".mp3"):
        return soundfile.read(path, frames, start, dtype="float32")[0]
    # For 16-bit files, scaling in NumPy is faster than asking libsndfile for floats.
    return np.multiply(soundfile.read(path, frames, start, dtype="int16")[0], np.float32(2**-15))


def read_voxmill(path: str, second: int | None = None) -> Samples:
    import voxmill

    span = () if second is None else (second * SAMPLE_RATE, (second + 1) * SAMPLE_RATE)
    return voxmill.read_audio(path, *span)[0]


def read_sphn(path: str, second: int | None = None) -> Samples:
    import sphn

    return sphn.read(path, start_sec=second, duration_sec=None if second is None else 1)[0][0]


def read_torchcodec(path: str, second: int | None = None) -> Samples:
    from torchcodec.decoders import AudioDecoder

    span = () if second is None else (second, second + 1)
    return AudioDecoder(path).get_samples_played_in_range(*span).data[0].numpy()


def read_spdl(path: str, second: int | None = None) -> Samples:
    import spdl.io

    span = None if second is None else (second, second + 1)
    return spdl.io.to_numpy(spdl.io.load_audio(path, span)).reshape(-1)


def decode(read: Reader, codec: str, ctx: Context) -> Timed:
    if codec == "flac":
        paths = [utterance.audio for utterance in read_utterances(ctx.data)]
    else:
        paths = sorted(map(str, (ctx.data / codec).iterdir()))
    read(paths[0], None)
    return lambda: Outcome(sum(fan_out(lambda path: len(read(path, None)), paths, ctx.cores)) / SAMPLE_RATE)


def segment(read: Reader, codec: str, ctx: Context) -> Timed:
    """Open the long file anew for each read, as a loader does."""
    import soundfile

    path = str(ctx.data / f"long.{codec}")
    length = int(soundfile.info(path).duration)
    ctx.notes["file_s"] = length
    ctx.notes["sample_exact"] = all(
        np.array_equal(read(path, at), read_soundfile(path, at)) for at in (1, length // 3)
    )

    def read_for_a_while(seed: int) -> int:
        rng, deadline, reads = random.Random(seed), time.perf_counter() + SEGMENT_SECONDS, 0
        while time.perf_counter() < deadline:
            read(path, rng.randrange(length))
            reads += 1
        return reads

    return lambda: Outcome(sum(fan_out(read_for_a_while, range(ctx.cores), ctx.cores)))


for peer, imports, reader in (
    ("voxmill", "voxmill", read_voxmill),
    ("soundfile", "soundfile", read_soundfile),
    ("sphn", "sphn", read_sphn),
    ("torchcodec", "torchcodec.decoders", read_torchcodec),
    ("spdl", "spdl.io", read_spdl),
):
    for codec in ("flac", "wav", "mp3"):
        register(f"decode_{codec}", peer, "audio_s", imports, partial(decode, reader, codec))
    for codec in ("flac", "wav"):
        register(f"segment_{codec}", peer, "reads", imports, partial(segment, reader, codec))

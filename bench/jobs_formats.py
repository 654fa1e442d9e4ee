"""Decoding and fbank epochs on other audio than 16 kHz FLAC, and on segments of a long recording."""

from __future__ import annotations

import json
import random
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cases import SAMPLE_RATE, Context, Outcome, Timed, built, fan_out, register
from corpus import Utterance, read_utterances, write_corpus
from jobs_audio import Samples
from jobs_epoch import LEAN, Batch, epoch, lean_dataloader, repeated, voxmill_epochs

#: One utterance in `THINNING` is transcoded, and listed `COPIES` times.
THINNING, COPIES = 12, 6


class Format(NamedTuple):
    extension: str
    ffmpeg: str
    #: The peers that read it. The first feeds the lean loader, being the fastest way to 16 kHz.
    peers: str


FORMATS = {
    "mulaw_8k": Format("wav", "-ar 8000 -c:a pcm_mulaw", "sphn soundfile torchcodec"),
    "flac_48k_stereo": Format("flac", "-ar 48000 -af {wide}", "sphn soundfile torchcodec"),
    "flac_48k_24bit": Format("flac", "-ar 48000 -sample_fmt s32", "sphn soundfile torchcodec"),
    "mp3_48k": Format("mp3", "-ar 48000 -b:a 64k", "sphn soundfile torchcodec"),  # As Common Voice has it.
    "mp3_44k_stereo": Format("mp3", "-ar 44100 -af {wide} -b:a 128k", "soundfile sphn torchcodec"),
    # From 16 kHz, libopus codes the first two with SILK and the third with CELT.
    "opus_16kbps": Format("opus", "-c:a libopus -b:a 16k", "soundfile sphn torchcodec"),
    "opus": Format("opus", "-c:a libopus -b:a 32k", "soundfile sphn torchcodec"),
    "opus_64kbps": Format("opus", "-c:a libopus -b:a 64k", "sphn soundfile torchcodec"),
    "vorbis": Format("ogg", "-c:a libvorbis", "sphn soundfile torchcodec"),
    "aac_44k": Format("m4a", "-ar 44100 -b:a 64k -aac_coder fast", "torchcodec spdl"),
    "aac_16k": Format("m4a", "-aac_coder fast", "torchcodec spdl"),  # As VoxCeleb2 has it.
}
#: Two channels that differ, as those of two microphones do.
WIDE = "aformat=channel_layouts=stereo,adelay=0|3"


def transcode(form: Format, data: Path, folder: Path) -> None:
    def one(whole: Utterance) -> Utterance:
        path, options = f"{folder}/{whole.id}.{form.extension}", form.ffmpeg.format(wide=WIDE).split()
        subprocess.run(
            ["ffmpeg", "-v", "error", "-nostdin", "-y", "-i", whole.audio, *options, path], check=True
        )
        return whole._replace(audio=path)

    with ThreadPoolExecutor() as pool:
        clips = list(pool.map(one, read_utterances(data)[::THINNING]))
    write_corpus(data, folder, [u._replace(id=f"{u.id}-{copy}") for copy in range(COPIES) for u in clips])


def in_format(name: str, ctx: Context) -> Context:
    return replace(ctx, data=built(ctx.data / f"as_{name}", partial(transcode, FORMATS[name], ctx.data)))


def read(peer: str, path: str) -> tuple[Samples, int]:
    """`(channels, N)` or `(N,)` at the rate that the peer decodes to, but Opus always at 16 kHz."""
    wanted = SAMPLE_RATE if path.endswith(".opus") else None
    if peer == "voxmill":
        import voxmill

        samples, rate = voxmill.read_audio(path, sample_rate=wanted)
        return samples.T, rate
    if peer == "soundfile":
        import soundfile

        samples, rate = soundfile.read(path, dtype="float32")
        return samples.T, rate
    if peer == "sphn":
        import sphn

        if wanted is None:
            return sphn.read(path)
        import soxr

        # soxr resamples faster than sphn does.
        samples, rate = sphn.read_opus(path)
        return soxr.resample(samples[0], rate, wanted), wanted
    if peer == "spdl":
        import spdl.io

        packets = spdl.io.demux_audio(path)
        rate, frames = packets.sample_rate, spdl.io.decode_packets(packets, filter_desc=None)
        return spdl.io.to_numpy(spdl.io.convert_frames(frames)), rate
    from torchcodec.decoders import AudioDecoder

    decoded = AudioDecoder(path, sample_rate=wanted).get_all_samples()
    return decoded.data.numpy(), decoded.sample_rate


def decode(peer: str, name: str, ctx: Context) -> Timed:
    def seconds(path: str) -> float:
        samples, rate = read(peer, path)
        return samples.shape[-1] / rate

    paths = [utterance.audio for utterance in read_utterances(in_format(name, ctx).data)]
    ctx.notes["decoded_at"] = read(peer, paths[0])[1]
    return lambda: Outcome(sum(fan_out(seconds, paths, ctx.cores)))


def lean_epoch(name: str, ctx: Context, mode: str) -> Iterable[Batch]:
    def load(utterance: Utterance) -> tuple[Samples, int]:
        samples, rate = read(FORMATS[name].peers.split()[0], utterance.audio)
        samples = np.atleast_2d(samples)
        return (samples[0] if len(samples) == 1 else (samples[0] + samples[1]) / 2), rate

    return lean_dataloader(ctx, mode, load)


def format_epoch(loader: Any, name: str, ctx: Context) -> Timed:
    return epoch(loader, "fbank", in_format(name, ctx))


def cut_segments(data: Path, folder: Path) -> None:
    """Four hours of segments of 2 to 12 s, from a recording of an hour. The start is in the id too."""
    import soundfile

    rng, path, rows = random.Random(0), str(data / "long.flac"), []
    length = soundfile.info(path).frames
    for number, whole in enumerate(read_utterances(data) * 2):
        samples = rng.randint(2 * SAMPLE_RATE, 12 * SAMPLE_RATE)
        start = rng.randrange(length - samples)
        rows.append(Utterance(f"{number}@{start}", path, samples / SAMPLE_RATE, whole.text[:100]))
    write_corpus(data, folder, rows)
    lines = (json.dumps(u._asdict() | {"start": start_of(u)}) + "\n" for u in rows)
    (folder / "utterances.jsonl").write_text("".join(lines))


def start_of(segment: Utterance) -> int:
    return int(segment.id.partition("@")[2])


def lean_segments(ctx: Context, mode: str) -> Iterable[Batch]:
    import sphn

    def load(u: Utterance) -> tuple[Samples, int]:
        samples, rate = sphn.read(u.audio, start_sec=start_of(u) / SAMPLE_RATE, duration_sec=u.duration)
        return samples[0], rate

    return lean_dataloader(ctx, mode, load)


def segments_epoch(loader: Any, ctx: Context) -> Timed:
    folder = built(ctx.data / "segments", partial(cut_segments, ctx.data))
    return epoch(loader, "fbank", replace(ctx, data=folder))


for name, form in FORMATS.items():
    for peer in ("voxmill", *form.peers.split()):
        imports = {"torchcodec": "torchcodec.decoders", "spdl": "spdl.io", "sphn": "sphn soxr"}.get(
            peer, peer
        )
        register(f"decode_{name}", peer, "audio_s", imports, partial(decode, peer, name))
    lean = partial(repeated, partial(lean_epoch, name))
    register(f"epoch_{name}", "lean-dataloader", "audio_s", LEAN, partial(format_epoch, lean, name))
    register(f"epoch_{name}", "voxmill", "audio_s", "voxmill", partial(format_epoch, voxmill_epochs, name))
lean = partial(repeated, lean_segments)
register("epoch_segments", "lean-dataloader", "audio_s", LEAN, partial(segments_epoch, lean))
register("epoch_segments", "voxmill", "audio_s", "voxmill", partial(segments_epoch, voxmill_epochs))

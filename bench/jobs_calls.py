"""What a small job costs: one call on a second of audio or a line of text, and starting up."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from cases import SAMPLE_RATE, Context, Outcome, Timed, register
from corpus import read_utterances
from jobs_audio import Reader, Samples, read_soundfile, read_sphn, read_voxmill
from jobs_dsp import Transform, knf_fbank, soxr_resampler, tuned_fbank, voxmill_fbank, voxmill_resampler
from jobs_epoch import TOKENIZER

Call = Callable[[], object]
CALLING_SECONDS = 0.4


def calls(make: Callable[[Context], Call], ctx: Context) -> Timed:
    call = make(ctx)
    call()

    def run() -> Outcome:
        deadline, count = time.perf_counter() + CALLING_SECONDS, 0
        while time.perf_counter() < deadline:
            call()
            count += 1
        return Outcome(count)

    return run


def second(ctx: Context) -> Samples:
    return read_soundfile(read_utterances(ctx.data)[0].audio, 0)


def second_on_disk(ctx: Context) -> str:
    import soundfile

    soundfile.write(ctx.scratch / "second.flac", second(ctx), SAMPLE_RATE)
    return str(ctx.scratch / "second.flac")


def reading(read: Reader, ctx: Context) -> Call:
    return partial(read, second_on_disk(ctx), None)


def probing(module: str, function: str, ctx: Context) -> Call:
    return partial(getattr(sys.modules[module], function), second_on_disk(ctx))


def transforming(make: Callable[[], Transform], repeats: int, ctx: Context) -> Call:
    return partial(make(), second(ctx).repeat(repeats))


def encoding(module: str, ctx: Context) -> Call:
    package, path = sys.modules[module], str(ctx.data / TOKENIZER)
    model = package.Tokenizer.load(path) if module == "voxmill" else package.SentencePieceProcessor(path)
    return partial(model.encode, read_utterances(ctx.data)[0].text)


def importing(module: str, ctx: Context) -> Call:
    """A whole interpreter, with NumPy, which every peer needs too."""
    return partial(subprocess.run, [sys.executable, "-c", f"import numpy, {module}"], check=True)


for job, peer, imports, make in (
    ("read", "voxmill", "voxmill", partial(reading, read_voxmill)),
    ("read", "sphn", "sphn", partial(reading, read_sphn)),
    ("read", "soundfile", "soundfile", partial(reading, read_soundfile)),
    ("info", "voxmill", "voxmill", partial(probing, "voxmill", "audio_info")),
    ("info", "soundfile", "soundfile", partial(probing, "soundfile", "info")),
    ("fbank", "voxmill", "voxmill", partial(transforming, voxmill_fbank, 1)),
    ("fbank", "kaldi-native-fbank", "kaldi_native_fbank", partial(transforming, knf_fbank, 1)),
    ("fbank", "torch-tuned", "torch torchaudio", partial(transforming, tuned_fbank, 1)),
    ("resample", "voxmill", "voxmill", partial(transforming, partial(voxmill_resampler, "high", 48_000), 3)),
    ("resample", "soxr-hq", "soxr", partial(transforming, partial(soxr_resampler, 48_000), 3)),
    ("encode", "voxmill", "voxmill", partial(encoding, "voxmill")),
    ("encode", "sentencepiece", "sentencepiece", partial(encoding, "sentencepiece")),
    *(
        ("import", name, name, partial(importing, name))
        for name in ("voxmill", "sphn", "soundfile", "lhotse")
    ),
):
    register(f"call_{job}", peer, "calls", imports, partial(calls, make))

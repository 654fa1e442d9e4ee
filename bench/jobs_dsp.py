"""Resampling and filterbanks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cases import SAMPLE_RATE, Context, Outcome, Timed, chunks, fan_out, register
from corpus import read_utterances
from jobs_audio import Samples, read_soundfile

Transform = Callable[[Samples], Any]

MEL_BINS, WINDOW, HOP, FFT = 80, 400, 160, 512
# Jobs on decoded audio take only this much, so that the samples fit in memory.
IN_MEMORY_SECONDS = 3600


def soxr_resampler(rate: int) -> Transform:
    import soxr

    return lambda samples: soxr.resample(samples, rate, SAMPLE_RATE, quality="HQ")


def torchaudio_resampler(rate: int) -> Transform:
    import torch
    import torchaudio

    module = torchaudio.transforms.Resample(rate, SAMPLE_RATE)
    return lambda samples: module(torch.from_numpy(samples)).numpy()


def voxmill_resampler(quality: str, rate: int) -> Transform:
    import voxmill

    return lambda samples: voxmill.resample(samples, rate, SAMPLE_RATE, quality)


def tone_gain_db(transform: Transform, rate: int, hertz: int) -> float:
    tone = np.sin(2 * np.pi * hertz * np.arange(rate) / rate).astype(np.float32)
    middle = transform(tone)[4000:12000].astype(np.float64)
    return round(float(10 * np.log10(2 * np.mean(middle**2) + 1e-20)), 1)


def resample(make: Callable[[int], Transform], rate: int, ctx: Context) -> Timed:
    transform = make(rate)
    clips = [read_soundfile(str(path)) for path in sorted((ctx.data / f"wav{rate}").iterdir())] * 10
    # Speeds are comparable only at like quality: 7 kHz should pass and 8.5 kHz vanish.
    ctx.notes["gain_7000hz_db"] = tone_gain_db(transform, rate, 7000)
    ctx.notes["alias_8500hz_db"] = tone_gain_db(transform, rate, 8500)
    indices = range(len(clips))
    return lambda: Outcome(sum(fan_out(lambda i: len(transform(clips[i])), indices, ctx.cores)) / SAMPLE_RATE)


def knf_fbank() -> Transform:
    import kaldi_native_fbank as knf

    options = knf.FbankOptions()
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = MEL_BINS

    def compute(samples: Samples) -> Samples:
        fbank = knf.OnlineFbank(options)
        fbank.accept_waveform(SAMPLE_RATE, samples.tolist())
        fbank.input_finished()
        return np.array([fbank.get_frame(i) for i in range(fbank.num_frames_ready)])

    return compute


def torchaudio_fbank() -> Transform:
    import torch
    from torchaudio.compliance import kaldi

    return lambda samples: kaldi.fbank(torch.from_numpy(samples)[None], num_mel_bins=MEL_BINS)


def lhotse_extractor() -> Any:
    from lhotse import Fbank, FbankConfig

    return Fbank(FbankConfig(num_mel_bins=MEL_BINS, snip_edges=True, high_freq=0))


def lhotse_fbank() -> Transform:
    return partial(lhotse_extractor().extract, sampling_rate=SAMPLE_RATE)


def tuned_fbank(bins: int = MEL_BINS) -> Transform:
    """Kaldi's fbank in the fewest torch operations, on blocks small enough to stay in cache.

    The Povey window is zero at its first sample, so pre-emphasis can be applied once to
    the whole signal; removing a frame's mean then leaves 0.03 of that mean to subtract.
    """
    import torch
    from torchaudio.compliance import kaldi

    banks = kaldi.get_mel_banks(bins, FFT, SAMPLE_RATE, 20, 0, 100, -500, 1)[0].T.contiguous()
    window = torch.hann_window(WINDOW, periodic=False) ** 0.85
    block = 256

    @torch.inference_mode()
    def compute(samples: Samples) -> Samples:
        signal = torch.from_numpy(samples)
        offsets = signal.unfold(0, WINDOW, HOP).mean(1, keepdim=True).mul_(0.03)
        frames = signal.sub(signal.roll(1), alpha=0.97).unfold(0, WINDOW, HOP)
        padded, features = torch.zeros(block, FFT), torch.empty(len(frames), bins)
        for part, offset, out in zip(
            frames.split(block), offsets.split(block), features.split(block), strict=False
        ):
            torch.sub(part, offset, out=padded[: len(part), :WINDOW]).mul_(window)
            spectrum = torch.fft.rfft(padded[: len(part)])
            squares = torch.view_as_real(spectrum).square_()[:, : FFT // 2]
            torch.mm(squares[..., 0] + squares[..., 1], banks, out=out)
        return features.clamp_(min=torch.finfo(torch.float32).eps).log_().numpy()

    return compute


def asrfront_fbank() -> Transform:
    """Kaldi's fbank with a Hamming window: the same work as the default's, with other values."""
    from asrfront import sensevoice

    return sensevoice.fbank_raw


def asrfront_whisper() -> Transform:
    from asrfront import whisper

    return whisper.log_mel


def voxmill_fbank(**options: Any) -> Transform:
    import voxmill

    return voxmill.Fbank(**options)


def voxmill_mfcc() -> Transform:
    import voxmill

    return voxmill.Mfcc()


def tuned_mfcc() -> Transform:
    """The tuned fbank and a matrix product. It leaves out Kaldi's energy and liftering."""
    import torchaudio

    fbank, cosines = tuned_fbank(23), torchaudio.functional.create_dct(13, 23, "ortho").numpy()
    return lambda samples: fbank(samples) @ cosines


def torch_whisper() -> Transform:
    """The steps of Whisper's own code, which pads to 30 s first."""
    import torch
    import torchaudio

    window = torch.hann_window(WINDOW)
    banks = torchaudio.functional.melscale_fbanks(201, 0, 8000, MEL_BINS, SAMPLE_RATE, "slaney", "slaney").T

    def compute(samples: Samples) -> Samples:
        padded = torch.nn.functional.pad(torch.from_numpy(samples), (0, 30 * SAMPLE_RATE - len(samples)))
        spectrum = torch.stft(padded, WINDOW, HOP, window=window, return_complex=True)[:, :-1]
        logs = (banks @ (spectrum.real.square() + spectrum.imag.square())).clamp_(min=1e-10).log10_()
        return logs.clamp_(min=logs.max() - 8).add_(4).div_(4).numpy()

    return compute


def clips_in_memory(ctx: Context) -> list[Samples]:
    utterances = read_utterances(ctx.data)
    count = int(np.searchsorted(np.cumsum([u.duration for u in utterances]), IN_MEMORY_SECONDS))
    return sorted((read_soundfile(u.audio) for u in utterances[:count]), key=len)


def fbank(make: Callable[[], Transform], ctx: Context) -> Timed:
    clip = read_soundfile(read_utterances(ctx.data)[0].audio)
    error = np.abs(np.asarray(make()(clip)) - knf_fbank()(clip))
    ctx.notes["max_error_vs_kaldi"] = float(f"{error.max():.2g}")
    return features(make, ctx)


def on_one_core(make: Callable[[], Transform], ctx: Context) -> Timed:
    """In this process, whatever `--cores` says: forking takes as long as the fastest peers' work."""
    return features(make, replace(ctx, cores=1))


def features(make: Callable[[], Transform], ctx: Context) -> Timed:
    compute, clips = make(), clips_in_memory(ctx)
    compute(clips[0])

    def run() -> Outcome:
        fan_out(lambda i: len(compute(clips[i])), range(len(clips)), ctx.cores)
        return Outcome(sum(map(len, clips)) / SAMPLE_RATE)

    return run


def fbank_on_threads(ctx: Context) -> Timed:
    """voxmill releases the GIL, so it need not pay for the fork, which takes as long as its work."""
    compute, clips = voxmill_fbank(), clips_in_memory(ctx)

    def run() -> Outcome:
        with ThreadPoolExecutor(ctx.cores) as pool:
            list(pool.map(lambda clip: len(compute(clip)), clips))
        return Outcome(sum(map(len, clips)) / SAMPLE_RATE)

    return run


def fbank_lhotse_batch(ctx: Context) -> Timed:
    extractor, clips = lhotse_extractor(), clips_in_memory(ctx)

    def compute(indices: Sequence[int]) -> int:
        return len(extractor.extract_batch([clips[i] for i in indices], SAMPLE_RATE))

    def run() -> Outcome:
        fan_out(compute, chunks(range(len(clips)), 16), ctx.cores)
        return Outcome(sum(map(len, clips)) / SAMPLE_RATE)

    compute([0])
    return run


for rate in (44_100, 48_000):
    register(f"resample_{rate}", "soxr-hq", "audio_s", "soxr", partial(resample, soxr_resampler, rate))
    register(
        f"resample_{rate}",
        "torchaudio",
        "audio_s",
        "torchaudio",
        partial(resample, torchaudio_resampler, rate),
    )
    for peer, quality in (("voxmill", "high"), ("voxmill-fast", "fast")):
        make = partial(voxmill_resampler, quality)
        register(f"resample_{rate}", peer, "audio_s", "voxmill", partial(resample, make, rate))
register("fbank", "voxmill", "audio_s", "voxmill", partial(fbank, voxmill_fbank))
register("fbank", "voxmill-threads", "audio_s", "voxmill", fbank_on_threads)
register("fbank", "kaldi-native-fbank", "audio_s", "kaldi_native_fbank", partial(fbank, knf_fbank))
register("fbank", "torchaudio", "audio_s", "torchaudio", partial(fbank, torchaudio_fbank))
register("fbank", "lhotse-single", "audio_s", "lhotse", partial(fbank, lhotse_fbank))
register("fbank", "lhotse-batch", "audio_s", "lhotse", fbank_lhotse_batch)
register("fbank", "asrfront", "audio_s", "asrfront", partial(fbank, asrfront_fbank))
register("fbank", "torch-tuned", "audio_s", "torch torchaudio", partial(fbank, tuned_fbank))
for job, ours, peer, theirs in (
    *(
        (f"fbank_{n}", partial(voxmill_fbank, num_mel_bins=n), "torch-tuned", partial(tuned_fbank, n))
        for n in (40, 128)
    ),
    ("mfcc", voxmill_mfcc, "torch-tuned", tuned_mfcc),
    ("whisper", partial(voxmill_fbank, preset="whisper"), "torch-stft", torch_whisper),
):
    register(job, "voxmill", "audio_s", "voxmill", partial(features, ours))
    register(job, peer, "audio_s", "torch torchaudio", partial(features, theirs))
register("whisper", "asrfront", "audio_s", "asrfront", partial(features, asrfront_whisper))
for job, ours, theirs in (
    ("fbank_per_core", voxmill_fbank, asrfront_fbank),
    ("whisper_per_core", partial(voxmill_fbank, preset="whisper"), asrfront_whisper),
):
    register(job, "voxmill", "audio_s", "voxmill", partial(on_one_core, ours))
    register(job, "asrfront", "audio_s", "asrfront", partial(on_one_core, theirs))

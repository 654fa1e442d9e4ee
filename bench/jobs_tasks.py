"""Epochs of jobs other than recognition, beside a DataLoader as each job's own tools write it.

The timed region starts at the manifest on disk and ends with the last batch.

    task_vocoder       HiFi-GAN: a file's peak, a crop of 8,192 samples, and its two mels
    task_tts           whole clips, trimmed and at one loudness: Vocos's mel and character ids
    task_speakers      balanced crops of 3 s, noise from two sources, SpeechBrain's Fbank, class ids
    task_enhancement   crops of 4 s, and the same with noise added
"""

from __future__ import annotations

import json
import random
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cases import SAMPLE_RATE, Context, Outcome, Timed, built, register
from corpus import read_utterances

TTS_RATE, VOCOS_RATE, CLIP_SECONDS = 22_050, 24_000, 7
FFT, HOP, SEGMENT = 1024, 256, 8192
LUFS, TRIM_DB, SNR_DB = -23, 40, (0, 15)
SPEAKER_SECONDS, ENHANCEMENT_SECONDS, NOISE_CHANCE, NOISES = 3, 4, 0.6, 20
CHARACTERS = "_▁'ABCDEFGHIJKLMNOPQRSTUVWXYZ"

Row = dict[str, Any]
#: From a job's folder to its batches, of which only the first array is looked at.
Loader = Callable[[Context, Path], Iterable[Any]]


def write_clips(data: Path, rate: int, folder: Path) -> None:
    """WAV clips of LJSpeech's and VoxCeleb's usual length, and two sources of noise."""
    import soundfile
    import soxr

    lists: dict[str, list[Row]] = {"clips": [], "babble": [], "hiss": []}

    def add(name: str, key: str, samples: Any, **fields: str) -> None:
        soundfile.write(path := folder / f"{name}-{key}.wav", samples, rate)
        lists[name].append({"id": key, "audio": str(path), "duration": len(samples) / rate, **fields})

    for number, whole in enumerate(read_utterances(data)):
        samples = soxr.resample(soundfile.read(whole.audio, dtype="float32")[0], SAMPLE_RATE, rate)
        for part, clip in enumerate(np.array_split(samples, max(1, round(whole.duration / CLIP_SECONDS)))):
            add(
                "clips",
                f"{whole.id}-{part}",
                clip,
                text=whole.text[:100].strip(),
                speaker=whole.id.split("-")[0],
            )
        if number < NOISES:
            add("babble", str(number), np.resize(samples, 10 * rate))
            add("hiss", str(number), np.random.default_rng(number).uniform(-0.1, 0.1, 10 * rate))
    for name, rows in lists.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "tokens.txt").write_text(
        "".join(f"{token} {id}\n" for id, token in enumerate(CHARACTERS)), "utf-8"
    )


def rows_of(folder: Path, *names: str) -> list[Row]:
    return [
        json.loads(line) for name in names for line in (folder / f"{name}.jsonl").read_text().splitlines()
    ]


def dataloader(ctx: Context, rows: list[Any], load: Callable[[Any], Any], **options: Any) -> Any:
    from torch.utils.data import DataLoader, Dataset

    class Rows(Dataset[Any]):
        def __len__(self) -> int:
            return len(rows)

        def __getitem__(self, index: int) -> Any:
            return load(rows[index])

    return DataLoader(Rows(), shuffle="sampler" not in options, num_workers=ctx.workers, **options)


def ours(ctx: Context, folder: Path, streams: dict[str, Any], **options: Any) -> Any:
    import voxmill

    return voxmill.Loader(folder / "clips.jsonl", streams=streams, threads=ctx.cores, **options)


def vocoder_peer(ctx: Context, folder: Path) -> Iterable[Any]:
    """The steps of HiFi-GAN's dataset: a mel to 8 kHz as the input, and a full one for the loss."""
    import librosa
    import torch
    from scipy.io import wavfile

    window = torch.hann_window(FFT)
    filters = [
        torch.from_numpy(librosa.filters.mel(sr=TTS_RATE, n_fft=FFT, n_mels=80, fmax=top))
        for top in (8000, None)
    ]

    def mel(wave: Any, weights: Any) -> Any:
        padded = torch.nn.functional.pad(wave[None], [(FFT - HOP) // 2] * 2, mode="reflect")[0]
        spectrum = torch.view_as_real(
            torch.stft(padded, FFT, HOP, window=window, center=False, return_complex=True)
        )
        return (weights @ (spectrum.pow(2).sum(-1) + 1e-9).sqrt()).clamp(1e-5).log()

    def load(row: Row) -> Any:
        wave = torch.FloatTensor(librosa.util.normalize(wavfile.read(row["audio"])[1] / 32768) * 0.95)
        start = random.randint(0, len(wave) - SEGMENT)
        wave = wave[start : start + SEGMENT]
        return wave, *(mel(wave, weights) for weights in filters)

    return dataloader(ctx, rows_of(folder, "clips"), load, batch_size=16)


def vocoder(ctx: Context, folder: Path) -> Iterable[Any]:
    import voxmill
    from voxmill.streams import Audio

    audio = partial(Audio, peak_db=20 * np.log10(0.95), level_of="row")
    mels = {"mel": audio(features="hifigan"), "full": audio(features=voxmill.Fbank("hifigan", high_freq=0))}
    return ours(ctx, folder, {"first": audio(), **mels}, crop=SEGMENT / TTS_RATE, batch_size=16)


def tts_peer(ctx: Context, folder: Path) -> Iterable[Any]:
    import librosa
    import pyloudnorm
    import soundfile
    import torch
    import torchaudio

    meter, ids = pyloudnorm.Meter(VOCOS_RATE), {token: id for id, token in enumerate(CHARACTERS)}
    mel = torchaudio.transforms.MelSpectrogram(VOCOS_RATE, FFT, hop_length=HOP, n_mels=100, power=1)

    def load(row: Row) -> Any:
        wave = librosa.effects.trim(soundfile.read(row["audio"], dtype="float32")[0], top_db=TRIM_DB)[0]
        wave = wave * np.float32(10 ** ((LUFS - meter.integrated_loudness(wave)) / 20))
        text = [ids[character] for character in row["text"].replace(" ", "▁")]
        return mel(torch.from_numpy(wave)).clamp(1e-7).log().T, torch.tensor(text)

    def collate(items: list[Any]) -> Any:
        return [
            torch.nn.utils.rnn.pad_sequence(list(part), batch_first=True) for part in zip(*items, strict=True)
        ]

    return dataloader(ctx, rows_of(folder, "clips"), load, batch_size=32, collate_fn=collate)


def tts(ctx: Context, folder: Path) -> Iterable[Any]:
    from voxmill.streams import Audio, Tokens

    mel = Audio(features="vocos", trim_db=TRIM_DB, loudness_lufs=LUFS)
    return ours(ctx, folder, {"first": mel, "text": Tokens(tokenizer=folder / "tokens.txt")}, batch_size=32)


def speakers_peer(ctx: Context, folder: Path) -> Iterable[Any]:
    """SpeechBrain's VoxCeleb recipe reads only the crop. Its noise and features run in the workers here."""
    import torch
    from speechbrain.dataio.dataio import read_audio
    from speechbrain.lobes.features import Fbank
    from speechbrain.processing.signal_processing import compute_amplitude

    rows, noises, fbank = rows_of(folder, "clips"), rows_of(folder, "babble", "hiss"), Fbank(n_mels=80)
    counts, length = Counter(row["speaker"] for row in rows), SPEAKER_SECONDS * SAMPLE_RATE
    classes = {speaker: id for id, speaker in enumerate(sorted(counts))}

    def crop(row: Row) -> Any:
        samples = round(row["duration"] * SAMPLE_RATE)
        start = random.randint(0, max(0, samples - length))
        wave = read_audio({"file": row["audio"], "start": start, "stop": min(start + length, samples)})
        return wave if len(wave) == length else wave.repeat(length // len(wave) + 1)[:length]

    def load(row: Row) -> Any:
        wave = crop(row)
        if random.random() < NOISE_CHANCE:
            noise = crop(random.choice(noises))
            ratio = compute_amplitude(wave, amp_type="rms") / compute_amplitude(noise, amp_type="rms")
            wave = wave + noise * ratio[0] / 10 ** (random.uniform(*SNR_DB) / 20)
        return fbank(wave[None])[0], classes[row["speaker"]]

    sampler = torch.utils.data.WeightedRandomSampler([1 / counts[row["speaker"]] for row in rows], len(rows))
    return dataloader(ctx, rows, load, batch_size=32, sampler=sampler)


def with_noise(folder: Path, chance: float, **options: Any) -> Any:
    from voxmill.streams import Audio

    noises = [folder / "babble.jsonl", folder / "hiss.jsonl"]
    return Audio(noise=noises, noise_probability=chance, noise_snr_db=SNR_DB, **options)


def speakers(ctx: Context, folder: Path) -> Iterable[Any]:
    from voxmill.streams import Class

    streams = {"first": with_noise(folder, NOISE_CHANCE, features="speechbrain"), "speaker": Class("speaker")}
    return ours(ctx, folder, streams, crop=SPEAKER_SECONDS, short="repeat", balance="speaker", batch_size=32)


def enhancement_peer(ctx: Context, folder: Path) -> Iterable[Any]:
    from lhotse import AudioSource, Recording

    def cut(row: Row) -> Any:
        source, samples = AudioSource("file", [0], row["audio"]), round(row["duration"] * SAMPLE_RATE)
        return Recording(row["id"], [source], SAMPLE_RATE, samples, row["duration"]).to_cut()

    def crop(whole: Any, seconds: float) -> Any:
        return whole.truncate(offset=random.uniform(0, whole.duration - seconds), duration=seconds)

    noises = [cut(row) for row in rows_of(folder, "babble", "hiss")]

    def load(whole: Any) -> Any:
        clean = crop(whole, min(whole.duration, ENHANCEMENT_SECONDS))
        noisy = clean.mix(crop(random.choice(noises), clean.duration), snr=random.uniform(*SNR_DB))
        return [part.pad(duration=ENHANCEMENT_SECONDS).load_audio()[0] for part in (noisy, clean)]

    return dataloader(ctx, [cut(row) for row in rows_of(folder, "clips")], load, batch_size=16)


def enhancement(ctx: Context, folder: Path) -> Iterable[Any]:
    from voxmill.streams import Audio

    streams = {"first": with_noise(folder, 1), "clean": Audio()}
    return ours(ctx, folder, streams, crop=ENHANCEMENT_SECONDS, short="pad", batch_size=16)


def epochs(rate: int, loader: Loader, first: int | str, ctx: Context) -> Timed:
    folder = built(ctx.data / f"tasks{rate}", partial(write_clips, ctx.data, rate))
    rows = len(rows_of(folder, "clips")) * ctx.epochs
    if first == 0:
        peer: Any = loader(ctx, folder)
        peer.dataset[0]  # What a peer imports or compiles on first use is not timed.

    def run() -> Outcome:
        batches = loader(ctx, folder)
        seen = sum(len(batch[first]) for _ in range(ctx.epochs) for batch in batches)
        if seen != rows:
            raise RuntimeError(f"the epochs held {seen} of {rows} rows")
        return Outcome(rows)

    return run


for job, rate, our_loader, peer, imports, their_loader in [
    ("vocoder", TTS_RATE, vocoder, "hifigan", "torch librosa.filters librosa.util scipy.io", vocoder_peer),
    ("tts", VOCOS_RATE, tts, "torchaudio", "torchaudio librosa.effects pyloudnorm soundfile", tts_peer),
    (
        "speakers",
        SAMPLE_RATE,
        speakers,
        "speechbrain",
        "speechbrain speechbrain.lobes.features",
        speakers_peer,
    ),
    ("enhancement", SAMPLE_RATE, enhancement, "lhotse", "lhotse", enhancement_peer),
]:
    register(f"task_{job}", "voxmill", "rows", "voxmill", partial(epochs, rate, our_loader, "first"))
    register(f"task_{job}", f"{peer}-dataloader", "rows", imports, partial(epochs, rate, their_loader, 0))

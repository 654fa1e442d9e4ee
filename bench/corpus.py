"""Builds the benchmark data, deterministically, from real clips and real transcripts.

    LibriSpeech/         the corpus: copies of the clips under new ids, each with its own text
    utterances.{jsonl,csv}, cuts.jsonl.gz    its manifests (plain, SpeechBrain, Lhotse)
    scan/                25 times as many files, as hard links, for the scan job
    wav/, mp3/           part of the corpus in other codecs
    wav44100/, wav48000/ a smaller part at other rates
    long.{flac,wav}      one long recording
    manifests/           large manifests in each peer's format
    text.txt, models/    text, and SentencePiece models trained on a sample of it

A transcript matches its clip in length only: the data is for timing, not for training.
"""

from __future__ import annotations

import csv
import gzip
import itertools
import json
import os
import random
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cases import SAMPLE_RATE

PART = "train-clean-100"
MODEL_TYPES, VOCAB_SIZES = ("bpe", "unigram"), (500, 5000)
SCAN_FACTOR, CHAPTER_FILES, MODEL_LINES = 25, 50, 20_000
STAMP = "built.json"


class Sizes(NamedTuple):
    hours: float
    rows: int
    lines: int


class Utterance(NamedTuple):
    id: str
    audio: str
    duration: float
    text: str


def read_utterances(data: Path) -> list[Utterance]:
    with (data / "utterances.jsonl").open() as file:
        return [Utterance(*(row[name] for name in Utterance._fields)) for row in map(json.loads, file)]


def write_corpus(data: Path, folder: Path, utterances: list[Utterance]) -> None:
    (folder / "utterances.jsonl").write_text("".join(json.dumps(u._asdict()) + "\n" for u in utterances))
    (folder / "models").symlink_to(data / "models")


def read_transcripts(sources: Sequence[Path]) -> list[str]:
    """Distinct lines in LibriSpeech style, from `text`, `id text` or `path|text|...` lines."""
    files = [p for s in sources for p in ([*s.rglob("*.txt"), *s.rglob("*.txt.gz")] if s.is_dir() else [s])]
    lines: set[str] = set()
    for path in files:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            for line in file:
                text = line.split("|")[1] if "|" in line else re.sub(r"^\d+-\d+-\d+\s", "", line)
                lines.add(" ".join(re.findall(r"[A-Z]+(?:'[A-Z]+)*", text.upper())))
    ordered = sorted(lines - {""})
    random.Random(0).shuffle(ordered)
    return ordered


def choose_utterances(clips: Path, texts: Sequence[str], hours: float) -> list[Utterance]:
    """Cycle through the clips until `hours` is reached; longer clips get longer texts."""
    import soundfile

    infos = (soundfile.info(path) for path in sorted(clips.rglob("*.flac")))
    usable = [i for i in infos if (i.samplerate, i.channels, i.subtype) == (SAMPLE_RATE, 1, "PCM_16")]
    if not usable:
        sys.exit(f"no 16 kHz mono 16-bit FLAC clips under {clips}")
    random.Random(0).shuffle(usable)
    chosen: list[Any] = []
    seconds = 0.0
    while seconds < hours * 3600:
        chosen.append(usable[len(chosen) % len(usable)])
        seconds += chosen[-1].duration
    # Spoken English has about 14 characters a second; prefer lines that fill a clip.
    shortest = 11 * seconds / len(chosen)
    picked = sorted(texts, key=lambda text: len(text) < shortest)[: len(chosen)]
    if len(picked) < len(chosen):
        sys.exit(f"{hours} hours need {len(chosen)} distinct transcripts; there are {len(picked)}")
    pairs = zip(sorted(chosen, key=lambda info: info.duration), sorted(picked, key=len), strict=False)
    utterances = [Utterance("", str(info.name), info.duration, text) for info, text in pairs]
    random.Random(0).shuffle(utterances)
    return utterances


def renumber(source: Iterable[Utterance], root: str) -> Iterator[Utterance]:
    """Give each utterance a new LibriSpeech id and the matching path under `root`."""
    for index, utterance in enumerate(source):
        chapter, number = divmod(index, CHAPTER_FILES)
        speaker = chapter // 2 + 1
        key = f"{speaker}-{chapter + 1000}-{number:04}"
        path = f"{root}/{PART}/{speaker}/{chapter + 1000}/{key}.flac"
        yield Utterance(key, path, utterance.duration, utterance.text)


def write_tree(source: list[Utterance], root: Path, place: Callable[[str, str], object]) -> list[Utterance]:
    placed = list(renumber(source, str(root)))
    for old, new in zip(source, placed, strict=False):
        folder = Path(new.audio).parent
        folder.mkdir(parents=True, exist_ok=True)
        place(old.audio, new.audio)
        with (folder / f"{new.id.rpartition('-')[0]}.trans.txt").open("a") as file:
            file.write(f"{new.id} {new.text}\n")
    return placed


def speaker_of(utterance: Utterance) -> str:
    return utterance.id.partition("-")[0]


def as_cut(u: Utterance) -> dict[str, Any]:
    """The record that Lhotse's LibriSpeech recipe writes for one utterance."""
    span = {"id": u.id, "start": 0, "duration": u.duration, "channel": 0}
    supervision = span | {
        "recording_id": u.id,
        "text": u.text,
        "language": "English",
        "speaker": speaker_of(u),
    }
    recording = {
        "id": u.id,
        "sources": [{"type": "file", "channels": [0], "source": u.audio}],
        "sampling_rate": SAMPLE_RATE,
        "num_samples": round(u.duration * SAMPLE_RATE),
        "duration": u.duration,
        "channel_ids": [0],
    }
    return span | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}


def write_manifests(rows: Sequence[Utterance], folder: Path, stem: str) -> None:
    import orjson

    folder.mkdir(exist_ok=True)
    with (folder / f"{stem}.jsonl").open("wb") as file:
        file.writelines(orjson.dumps(u._asdict()) + b"\n" for u in rows)
    with gzip.open(folder / "cuts.jsonl.gz", "wb", compresslevel=1) as packed:
        packed.writelines(orjson.dumps(as_cut(u)) + b"\n" for u in rows)
    by_id = {
        u.id: {"duration": u.duration, "wav": u.audio, "spk_id": speaker_of(u), "wrd": u.text} for u in rows
    }
    (folder / f"{stem}.json").write_bytes(orjson.dumps(by_id))
    with (folder / f"{stem}.csv").open("w", newline="") as table:
        writer = csv.writer(table)
        writer.writerow(["ID", "duration", "wav", "spk_id", "wrd"])
        writer.writerows([key, *fields.values()] for key, fields in by_id.items())


def write_audio_variants(utterances: Sequence[Utterance], data: Path) -> None:
    """Transcode all of the corpus to WAV, and shares of it for the slower jobs."""
    import soundfile
    import soxr

    for name in ("wav", "mp3", "wav44100", "wav48000"):
        (data / name).mkdir()
    long = []
    for index, utterance in enumerate(utterances):
        samples = soundfile.read(utterance.audio, dtype="int16")[0]
        soundfile.write(data / "wav" / f"{utterance.id}.wav", samples, SAMPLE_RATE)
        if index % 4 == 0:
            soundfile.write(data / "mp3" / f"{utterance.id}.mp3", samples / 32768, SAMPLE_RATE)
            long.append(samples)
        if index % 24 == 0:
            for rate in (44_100, 48_000):
                upsampled = soxr.resample(samples, SAMPLE_RATE, rate)
                soundfile.write(data / f"wav{rate}" / f"{utterance.id}.wav", upsampled, rate)
    for codec in ("flac", "wav"):
        soundfile.write(data / f"long.{codec}", np.concatenate(long), SAMPLE_RATE)


def train_sentencepiece(text: Path, prefix: Path, model_type: str, size: int, threads: int) -> None:
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        input=str(text),
        model_prefix=str(prefix),
        model_type=model_type,
        vocab_size=size,
        character_coverage=1.0,
        num_threads=threads,
        minloglevel=2,
    )


def ensure(data: Path, clips: Path, text: Sequence[Path], sizes: Sizes) -> None:
    """Build `data` unless it is built already. A folder that holds anything else is refused."""
    sources = [str(path.resolve()) for path in (clips, *text)]
    wanted = json.dumps({**sizes._asdict(), "dir": str(data), "sources": sources})
    stamp = data / STAMP
    if stamp.exists() and stamp.read_text() == wanted:
        return
    if data.exists() and any(data.iterdir()):
        held = stamp.read_text() if stamp.exists() else "something else"
        sys.exit(f"{data} holds {held}; pass the same options, or give an empty folder")
    print(f"building {wanted}", file=sys.stderr)
    texts = read_transcripts(text)
    chosen = choose_utterances(clips, texts, sizes.hours)
    utterances = write_tree(chosen, data / "LibriSpeech", shutil.copyfile)
    write_tree(utterances * SCAN_FACTOR, data / "scan", os.link)
    write_manifests(utterances, data, "utterances")
    write_audio_variants(utterances, data)

    recycled = zip(itertools.cycle(utterances), itertools.cycle(texts))
    rows = (u._replace(text=line) for u, line in itertools.islice(recycled, sizes.rows))
    write_manifests(list(renumber(rows, "data/LibriSpeech")), data / "manifests", "rows")

    (data / "text.txt").write_text("".join(f"{line}\n" for line in texts[: sizes.lines]))
    (data / "models").mkdir()
    sample = data / "models" / "sample.txt"
    sample.write_text("".join(f"{line}\n" for line in texts[:MODEL_LINES]))
    for model_type, size in itertools.product(MODEL_TYPES, VOCAB_SIZES):
        train_sentencepiece(sample, data / "models" / f"{model_type}{size}", model_type, size, 2)
    stamp.write_text(wanted)

"""Small corpora and manifests for tests."""

import json

import numpy as np

import voxmill

RATE = 16000


def sound(path, seconds=1.0, channels=1, rate=RATE):
    """Write noise that depends on the file's name, and return the path."""
    generator = np.random.default_rng(list(path.name.encode()))
    samples = generator.integers(-8000, 8000, (round(seconds * rate), channels)).astype(np.float32) / 32768
    path.parent.mkdir(parents=True, exist_ok=True)
    voxmill.write_audio(path, samples[:, 0].copy() if channels == 1 else samples, rate)
    return path


def put(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def jsonl(path, rows):
    return put(path, "".join(json.dumps(row) + "\n" for row in rows))


def read(source, *fields, **options):
    """The rows of a source; with `fields`, a tuple of those for each."""
    rows = list(voxmill.Manifest.read(source, **options))
    return [tuple(row.get(field) for field in fields) for row in rows] if fields else rows


def librispeech(root, splits=("train-clean", "dev-clean")):
    """Two speakers a split, with two utterances each. Only the first split has the letter Q."""
    for number, split in enumerate(splits):
        for speaker in (10 * number + 1, 10 * number + 2):
            chapter = root / split / str(speaker) / "7"
            ids = [f"{speaker}-7-{index:04}" for index in range(2)]
            text = "THE ZEBRA" if number else "THE QUICK MILL GRINDS"
            put(chapter / f"{speaker}-7.trans.txt", "".join(f"{key} {text}\n" for key in ids))
            for key in ids:
                sound(chapter / f"{key}.flac", 0.25)
    return root


def samples_of(row):
    start = row.get("start", 0)
    return voxmill.read_audio(row["audio"], start, start + row["num_samples"], channel=row.get("channel"))[0]


def awkward(folder):
    """A manifest with segments, a channel, odd text and custom fields."""
    sound(folder / "my clips/a.b.wav")
    sound(folder / "long.flac", 2, rate=22050)
    sound(folder / "two.wav", channels=2)
    rows = [
        {"id": "s1-a.b/c", "audio": "my clips/a.b.wav", "text": 'say "hi", {laugh} é', "speaker": "s1"},
        {"id": "s1-b", "audio": "long.flac", "start": 1001, "num_samples": 7777, "text": "", "speaker": "s1"},
        {"id": "s2-c", "audio": "long.flac", "num_samples": 9000, "text": "007", "speaker": "s2"},
        {"id": "s2-d", "audio": "two.wav", "channel": 1, "text": "right", "speaker": "s2"},
    ]
    return jsonl(
        folder / "m.jsonl", [row | {"language": "en", "split": "dev", "mood": "calm"} for row in rows]
    )

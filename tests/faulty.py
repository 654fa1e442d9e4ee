"""Corpora with known faults."""

import json
import struct

import numpy as np

import voxmill

RATE = 16000
TEXT = "the mill grinds"


def noise(name, seconds=1.0, rate=RATE):
    generator = np.random.default_rng(list(name.encode()))
    return generator.integers(-8000, 8000, round(seconds * rate)).astype(np.float32) / 32768


def row(folder, key, samples=None, rate=RATE, suffix=".flac", **fields):
    """Write an utterance's audio, and return its row."""
    voxmill.write_audio(
        folder / f"{key}{suffix}", noise(key, rate=rate) if samples is None else samples, rate
    )
    return {"id": key, "audio": f"{key}{suffix}", "text": TEXT} | fields


def float_wav(path, samples):
    data = np.asarray(samples, "<f4").tobytes()
    layout = struct.pack("<IHHIIHH", 16, 3, 1, RATE, 4 * RATE, 4, 32)
    body = b"WAVEfmt " + layout + b"data" + struct.pack("<I", len(data)) + data
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return {"id": path.stem, "audio": path.name, "text": TEXT}


def manifest(folder, rows):
    """Write rows, of which strings go in as they are."""
    lines = (line if isinstance(line, str) else json.dumps(line) for line in rows)
    (folder / "m.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "m.jsonl"


def flip_byte(path, share=0.5):
    data = bytearray(path.read_bytes())
    data[int(len(data) * share)] ^= 0x55
    path.write_bytes(data)


def everything_wrong(folder):
    """A manifest with one row for each fault. Returns it, and its `(kind, id)` errors and warnings."""
    rows = [
        row(folder, "good"),
        row(folder, "held-out", split="dev"),
        {"id": "good", "audio": "good.flac", "text": TEXT},
        {"id": "gone", "audio": "gone.flac", "text": TEXT},
        row(folder, "prose"),
        row(folder, "long", duration=3.0),
        row(folder, "flipped"),
        float_wav(folder / "nan.wav", np.append(noise("nan"), np.nan)),
        row(folder, "leak", noise("held-out"), suffix=".wav"),
        row(folder, "blip", noise("blip", 0.02), text="e"),
        row(folder, "quiet", np.zeros(RATE, np.float32)),
        row(folder, "loud", np.clip(noise("loud") * 8, -1, 1)),
        row(folder, "phone", rate=8000),
        row(folder, "twin", noise("good")),
        row(folder, "blank", text=" "),
        row(folder, "untold", text=None),
        row(folder, "rushed", text=TEXT * 9),
    ]
    (folder / "prose.flac").write_text("This is not audio at all.")
    flip_byte(folder / "flipped.flac")
    rows = [{"split": "train"} | {name: it for name, it in one.items() if it is not None} for one in rows]
    errors = [
        ("bad_row", None),
        ("duplicate_id", "good"),
        ("missing_audio", "gone"),
        ("unreadable_audio", "prose"),
        ("wrong_length", "long"),
        ("damaged_audio", "flipped"),
        ("nan_samples", "nan"),
        ("split_leak", "leak"),
    ]
    warnings = [
        ("too_short", "blip"),
        ("silence", "quiet"),
        ("clipping", "loud"),
        ("odd_rate", "phone"),
        ("duplicate_audio", "twin"),
        ("missing_text", "untold"),
        ("empty_text", "blank"),
        ("speaking_rate", "blip"),
        ("speaking_rate", "rushed"),
    ]
    return manifest(folder, [*rows, '{"id": "cut", "audio": "go']), errors, warnings


def found(findings, severity=None):
    faults = findings["faults"]
    return [(fault["kind"], fault["id"]) for fault in faults if severity in (None, fault["severity"])]


def letters(folder, characters="abcdefghijklmnopqrstuvwxyz"):
    """A character model that knows `characters`."""
    (folder / "letters.txt").write_text(f"{characters} {characters}\n", encoding="utf-8")
    tokenizer = voxmill.Tokenizer.train(folder / "letters.txt", model_type="char", character_coverage=1.0)
    tokenizer.save(folder / "letters.model")
    return folder / "letters.model"

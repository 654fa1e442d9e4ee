"""Segments of one recording in two splits."""

import random

import voxmill
from corpora import RATE, jsonl, sound


def test_leaks_are_those_that_comparing_every_pair_finds(tmp_path):
    draw, step = random.Random(0), RATE // 4
    files = [sound(tmp_path / f"{name}.wav", 30).name for name in "ab"]
    spans = {
        (draw.choice(files), draw.randrange(100) * step, draw.randrange(1, 12) * step) for _ in range(150)
    }
    rows = [
        {"id": str(number), "audio": audio, "start": start, "num_samples": length}
        | {"split": draw.choice(["train", "train", "train", "dev"])}
        for number, (audio, start, length) in enumerate(sorted(spans))
    ]

    def leaks(a, b):
        shared = min(row["start"] + row["num_samples"] for row in (a, b)) - max(a["start"], b["start"])
        return (a["split"], b["split"], a["audio"]) == ("train", "dev", b["audio"]) and shared > RATE / 2

    want = {a["id"] for a in rows for b in rows if leaks(a, b)}
    faults = voxmill.check(jsonl(tmp_path / "m.jsonl", rows))["faults"]
    assert 20 < len(want) < 100
    assert {fault["id"] for fault in faults if fault["kind"] == "split_leak"} == want

"""A folder of the containers that phones write, as FFmpeg makes them."""

import subprocess

from corpora import read, sound


def test_each_container_is_an_utterance(tmp_path):
    source = sound(tmp_path / "a.wav")
    for name in ("b.mov", "c.3gp", "d.m4b", "e.mkv"):
        subprocess.run(
            ["ffmpeg", "-nostdin", "-v", "error", "-i", source, "-c:a", "aac", tmp_path / name], check=True
        )
    rows = read(tmp_path, "id", "sample_rate", "num_samples")
    assert [row[:2] for row in rows] == [(name, 16000) for name in "abcde"]
    # AAC has frames of 1,024 samples, and one of them before the audio.
    assert all(16000 <= row[2] <= 16000 + 2048 for row in rows)

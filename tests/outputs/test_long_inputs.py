"""Very long recordings and transcripts, in bounded memory."""

import os
import struct

import numpy as np
import pytest

import voxmill
from corpora import jsonl, sound
from support import command, python

# The peak of this process alone, in KiB. `ru_maxrss` would count the parent's at the fork.
PEAK = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
runpy.run_module("voxmill", run_name="__main__")
"""


def peak_megabytes(*arguments, **options):
    return int(python("-c", PEAK, *arguments, **options).stdout.split()[-1]) / 1024


def silence(path, hours):
    """A WAV file that takes no room on the disk."""
    size = hours * 3600 * 16000 * 2
    fields = (b"RIFF", size + 36, b"WAVEfmt ", 16, 1, 1, 16000, 32000, 2, 16, b"data", size)
    path.write_bytes(struct.pack("<4sI8sIHHIIHH4sI", *fields))
    os.truncate(path, 44 + size)
    return path


def test_converting_takes_less_memory_than_the_samples(tmp_path):
    assert peak_megabytes("audio", "convert", silence(tmp_path / "a.wav", 2), tmp_path / "a.flac") < 250
    assert "115200000 samples" in command("audio", "info", tmp_path / "a.flac").stdout


@pytest.mark.parametrize(("name", "rate", "steps"), [("b.flac", 48000, 0), ("b.wav", 44100, 1)])
def test_the_pieces_of_a_conversion_join_up(name, rate, steps, tmp_path):
    # A piece of this is 43 s.
    source = sound(tmp_path / "a.wav", 46, channels=8, rate=48000)
    command("audio", "convert", source, tmp_path / name, "--sample-rate", rate, "--start", 7)
    voxmill.write_audio(tmp_path / f"whole_{name}", *voxmill.read_audio(source, 7, sample_rate=rate))
    pieces, whole = (voxmill.read_audio(tmp_path / it)[0] for it in (name, f"whole_{name}"))
    # The resampler's blocks fall elsewhere, which can tip the rounding to 16 bits.
    assert pieces.shape == whole.shape and np.abs(pieces - whole).max() <= steps / 32768


def test_features_refuse_a_recording_too_long_for_one_matrix(tmp_path):
    source = jsonl(tmp_path / "m.jsonl", [{"audio": silence(tmp_path / "a.wav", 10).name}])
    assert "past the limit of 16777 s" in command("features", source, tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("job", ["check", "stats"])
def test_a_transcript_of_megabytes_is_reported_on(job, tmp_path):
    row = {"audio": sound(tmp_path / "a.wav").name, "text": "abc def " * 2**20}
    source, page = jsonl(tmp_path / "m.jsonl", [row]), tmp_path / "report.html"
    assert peak_megabytes(job, source, "--html", page) < 250
    assert page.stat().st_size < 200_000

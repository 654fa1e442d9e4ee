"""Comparisons of decoded audio with FFmpeg's, and of segments with the whole."""

import subprocess

import numpy as np

import voxmill


def output(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout


def ffmpeg(*arguments):
    return output("ffmpeg", "-nostdin", "-v", "error", *arguments)


def speech(data):
    return data / "ljspeech/wavs/LJ001-0001.wav"


def error_db(found, expected):
    return 10 * np.log10(np.mean((found - expected) ** 2.0) / np.mean(expected**2.0) + 1e-30)


def check_segments(source, whole, *, exact=True, count=6):
    rng = np.random.default_rng(0)
    for start in [0, max(len(whole) - 700, 0), *rng.integers(0, len(whole), count)]:
        stop = min(len(whole), start + int(rng.integers(1, 30000)))
        segment = voxmill.read_audio(source, start, stop)[0]
        assert segment.shape == whole[start:stop].shape
        if exact:
            assert np.array_equal(segment, whole[start:stop]), (source, start)
        elif np.abs(segment - whole[start:stop]).max() > 2e-3:
            # Opus's speech mode feeds its rounding back, so no pre-roll makes it converge fully.
            assert error_db(segment, whole[start:stop]) < -40, (source, start)


def check_lossy(path):
    info, (audio, _) = voxmill.audio_info(path), voxmill.read_audio(path)
    decoder = ["-c:a", "libopus", "-request_sample_fmt", "flt"] if info.codec == "opus" else []
    decoder = ["-c:a", "mp2float"] if info.codec == "mp2" else decoder
    expected = np.frombuffer(ffmpeg(*decoder, "-i", path, "-f", "f32le", "-"), "<f4")
    assert info.num_samples * info.channels == audio.size == expected.size, path
    assert error_db(audio.ravel(), expected) < (-100 if info.codec in ("mp3", "opus") else -50), path
    check_segments(path, audio, exact=info.codec not in ("opus", "aac"))


def with_ogg_crc(page):
    crc = 0
    for byte in page[:22] + bytes(4) + page[26:]:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ (0x104C11DB7 if crc >> 31 else 0)
    return page[:22] + crc.to_bytes(4, "little") + page[26:]

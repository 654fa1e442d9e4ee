"""Opus that is decoded straight to 16 kHz, against libopus at that rate."""

import ctypes
import ctypes.util
import itertools
import struct

import numpy as np
import pytest
import soundfile

import voxmill
from audio_references import error_db, ffmpeg, speech, with_ogg_crc
from corpora import jsonl

# libopus's settings, and the values of some.
BIT_RATE, BANDWIDTH, SPARE_COPIES, LOSS, DISCONTINUOUS, MODE = 4002, 4008, 4012, 4014, 4016, 11002
NARROW, WIDE, FULL = 1101, 1103, 1105
SILK = {MODE: 1000, BANDWIDTH: WIDE}
HYBRID = {MODE: 1001, BANDWIDTH: FULL}
CELT = {MODE: 1002, BANDWIDTH: FULL}


@pytest.fixture(scope="module")
def libopus():
    library = ctypes.CDLL(ctypes.util.find_library("opus"))
    library.opus_encoder_create.restype = library.opus_decoder_create.restype = ctypes.c_void_p
    return library


@pytest.fixture(scope="module")
def voice(data):
    """Speech at 48 kHz with clicks, a stretch that clips and one of silence."""
    samples = voxmill.read_audio(speech(data), sample_rate=48000)[0][: 6 * 48000].copy()
    samples[5000::23000] = 0.9
    samples[150000:170000] = np.clip(30 * samples[150000:170000], -1, 1)
    samples[200000:230000] = 0
    return samples


def encode(libopus, samples, milliseconds, stages):
    """The packets of `samples`. The encoder takes on the next settings of `stages` every 12 packets."""
    encoder = ctypes.c_void_p(libopus.opus_encoder_create(48000, 1, 2049, None))
    size, stages, packets = int(48 * milliseconds), itertools.cycle(stages), []
    out = ctypes.create_string_buffer(8000)
    for number, frame in enumerate(samples[: len(samples) // size * size].reshape(-1, size)):
        for setting, value in next(stages).items() if number % 12 == 0 else ():
            assert libopus.opus_encoder_ctl(encoder, setting, value) == 0
        count = libopus.opus_encode_float(encoder, frame.ctypes, size, out, len(out))
        packets.append(out.raw[:count])
    libopus.opus_encoder_destroy(encoder)
    return packets


def decode(libopus, packets):
    decoder = ctypes.c_void_p(libopus.opus_decoder_create(16000, 1, None))
    out, parts = np.zeros(1920, "f4"), []
    for packet in packets:
        count = libopus.opus_decode_float(decoder, packet, len(packet), out.ctypes, len(out), 0)
        parts.append(out[:count].copy())
    libopus.opus_decoder_destroy(decoder)
    return np.concatenate(parts)


def ogg(packets, milliseconds, pre_skip=0, gain=0):
    def page(number, flags, position, packet):
        sizes = bytes([255] * (len(packet) // 255) + [len(packet) % 255])
        header = struct.pack("<4sBBqIIIB", b"OggS", 0, flags, position, 1, number, 0, len(sizes))
        return with_ogg_crc(header + sizes + packet)

    head = struct.pack("<8sBBHIhB", b"OpusHead", 1, 1, pre_skip, 48000, gain, 0)
    pages = [page(0, 2, 0, head), page(1, 0, 0, b"OpusTags" + bytes(8))]
    for number, packet in enumerate(packets, 1):
        pages.append(page(number + 1, 4 * (number == len(packets)), int(48 * milliseconds) * number, packet))
    return b"".join(pages)


def at_16k(source, *span):
    return voxmill.read_audio(source, *span, sample_rate=16000)[0]


@pytest.mark.parametrize(
    ("milliseconds", "settings"),
    [
        (10, SILK | {BIT_RATE: 16000}),
        (20, SILK | {BIT_RATE: 9000}),
        (20, SILK | {BIT_RATE: 80000}),
        (40, SILK | {BIT_RATE: 32000, SPARE_COPIES: 1, LOSS: 20}),
        (60, SILK | {BIT_RATE: 32000, SPARE_COPIES: 1, LOSS: 20}),
        (120, SILK | {BIT_RATE: 20000}),
        (10, HYBRID | {BIT_RATE: 32000}),
        (20, HYBRID | {BIT_RATE: 40000, SPARE_COPIES: 1, LOSS: 20}),
    ],
)
def test_speech_modes_equal_libopus(libopus, voice, milliseconds, settings):
    packets = encode(libopus, voice, milliseconds, [settings])
    assert np.abs(at_16k(ogg(packets, milliseconds)) - decode(libopus, packets)).max() < 1e-20


@pytest.mark.parametrize("milliseconds", [2.5, 5, 10, 20, 60])
@pytest.mark.parametrize("bit_rate", [16000, 48000, 200000])
def test_celt_matches_libopus_at_every_bandwidth(libopus, voice, milliseconds, bit_rate):
    stages = [CELT | {BIT_RATE: bit_rate, BANDWIDTH: width} for width in (FULL, NARROW, WIDE, FULL - 1)]
    packets = encode(libopus, voice, milliseconds, stages)
    assert error_db(at_16k(ogg(packets, milliseconds)), decode(libopus, packets)) < -110


def test_random_celt_frames_match_libopus(libopus):
    """Any bytes are a valid frame, and random ones reach what no encoder writes."""
    rng = np.random.default_rng(0)
    for config, most_bytes, _ in itertools.product(range(16, 32), [8, 40, 200, 1270], range(5)):
        packets = [bytes([8 * config]) + rng.bytes(2 + rng.integers(most_bytes)) for _ in range(6)]
        found, expected = at_16k(ogg(packets, 2.5 * 2 ** (config % 4))), decode(libopus, packets)
        assert np.abs(found - expected).max() < 1e-5 * np.abs(expected).max() + 1e-20, (config, most_bytes)


@pytest.mark.parametrize("milliseconds", [10, 20])
def test_every_change_of_mode_matches_libopus(libopus, voice, milliseconds):
    order = (SILK, CELT | {BANDWIDTH: WIDE}, SILK, CELT, HYBRID, SILK, HYBRID, CELT)
    stages = [mode | {BIT_RATE: 40000} for mode in order]
    packets = encode(libopus, voice, milliseconds, stages)
    modes = [int(packet[0] >= 96) + int(packet[0] >= 128) for packet in packets]
    assert len(set(itertools.pairwise(modes))) == 9
    file, expected = ogg(packets, milliseconds), decode(libopus, packets)
    assert error_db(at_16k(file), expected) < -110
    for start in range(9000, 140000, 4800):
        assert error_db(at_16k(file, start, start + 24000), expected[start // 3 :][:8000]) < -40, start


@pytest.mark.parametrize("settings", [SILK | {BANDWIDTH: NARROW}, SILK | {DISCONTINUOUS: 1}])
def test_other_streams_are_resampled_from_48_khz(libopus, voice, settings):
    file = ogg(encode(libopus, voice, 20, [settings]), 20)
    assert np.array_equal(at_16k(file), voxmill.resample(voxmill.read_audio(file)[0], 48000, 16000))


@pytest.mark.parametrize("pre_skip", [0, 311, 312, 3841])
def test_pre_skip_gain_and_lengths(libopus, voice, pre_skip):
    packets = encode(libopus, voice[:24000], 20, [CELT])
    file, expected = ogg(packets, 20, pre_skip, gain=-6 * 256), decode(libopus, packets) * 10 ** (-6 / 20)
    total = 24000 - pre_skip
    for start, stop in [(0, total), (1, total), (2, total), (7, 3008), (total - 1, total), (5, 5)]:
        found, first = at_16k(file, start, stop), (pre_skip + start) // 3
        assert len(found) == -(-(stop - start) // 3)
        assert np.allclose(found, expected[first:][: len(found)], atol=1e-6)
        for rate in (8000, 12000, 24000):
            count = len(voxmill.read_audio(file, start, stop, sample_rate=rate)[0])
            assert count == -(-(stop - start) * rate // 48000)


def test_a_tone_above_8_khz_leaves_no_alias(libopus):
    tone = (0.5 * np.sin(2 * np.pi * 11000 / 48000 * np.arange(48000))).astype("f4")
    file = ogg(encode(libopus, tone, 20, [CELT | {BIT_RATE: 128000}]), 20)
    assert voxmill.read_audio(file)[0].std() > 0.3
    assert at_16k(file)[1000:].std() < 0.003


@pytest.mark.parametrize("bit_rate", ["16k", "32k", "64k"])
def test_every_container_and_the_loader_give_what_libsndfile_does(data, tmp_path, bit_rate):
    ffmpeg("-i", speech(data), "-ar", 16000, "-b:a", bit_rate, path := tmp_path / "a.opus")
    expected, rate = soundfile.read(path, dtype="float32")
    assert rate == 16000
    for name in ("a.webm", "a.mp4"):
        ffmpeg("-i", path, "-c", "copy", tmp_path / name)
    for name in ("a.opus", "a.webm", "a.mp4"):
        found = at_16k(tmp_path / name)
        assert len(found) == -(-voxmill.audio_info(tmp_path / name).num_samples // 3)
        assert error_db(found[: len(expected)], expected) < -110
        assert error_db(at_16k(tmp_path / name, 288000, 336000), expected[96000:112000]) < -40
    (batch,) = voxmill.Loader(
        jsonl(tmp_path / "m.jsonl", [{"id": "a", "audio": str(path)}]), features="waveform"
    )
    assert np.array_equal(batch.inputs[0], at_16k(path))

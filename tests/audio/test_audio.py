"""Reading and writing audio, with only NumPy and the standard library as references."""

import io
import json
import pickle
import struct
import wave

import numpy as np
import pytest

import voxmill
from support import command, python
from voxmill import errors

RATE = 16000


def pcm(length=20000, channels=1):
    rng = np.random.default_rng(length)
    tone = 9000 * np.sin(np.arange(length)[:, None] * (0.05 + 0.01 * np.arange(channels)))
    samples = (tone + rng.normal(0, 200, tone.shape)).astype(np.int16)
    return samples[:, 0] if channels == 1 else samples


def wav(data, *, tag=1, channels=1, rate=RATE, bits=16, size=None):
    block = channels * bits // 8
    size = len(data) if size is None else size
    header = struct.pack("<4sI4s4sI", b"RIFF", min(size + 36, 2**32 - 1), b"WAVE", b"fmt ", 16)
    header += struct.pack("<HHIIHH4sI", tag, channels, rate, rate * block, block, bits, b"data", size)
    return header + data


@pytest.mark.parametrize("extension", ["wav", "flac", "FLAC"])
@pytest.mark.parametrize("channels", [1, 2, 5])
@pytest.mark.parametrize("length", [1, 17, 4096, 4097, 50000])
def test_what_is_written_reads_back(tmp_path, extension, channels, length):
    path, samples = tmp_path / f"a.{extension}", pcm(length, channels)
    voxmill.write_audio(path, samples / 32768, RATE)
    info = pickle.loads(pickle.dumps(voxmill.audio_info(path)))
    assert (info.sample_rate, info.channels, info.num_samples) == (RATE, channels, length)
    for source in (path, str(path), path.read_bytes(), io.BytesIO(path.read_bytes())):
        audio, rate = voxmill.read_audio(source)
        assert (rate, audio.dtype) == (RATE, np.float32)
        assert np.array_equal(audio * 32768, samples)
    assert np.array_equal(
        voxmill.read_audio(path, length // 3, length // 2)[0], audio[length // 3 : length // 2]
    )


def test_rounding_and_clipping():
    samples = np.array([0.5, 1.5, -0.5, 0.9, 40000, -40000]) / 32768
    with wave.open(io.BytesIO(voxmill.encode_audio(samples, RATE, "wav"))) as file:
        assert np.frombuffer(file.readframes(6), "<i2").tolist() == [0, 1, -1, 0, 32767, -32768]
    flac = voxmill.read_audio(voxmill.encode_audio(samples, RATE))[0]
    assert (flac * 32768).tolist() == [0, 2, 0, 1, 32767, -32768]


@pytest.mark.parametrize(
    ("name", "samples", "message"),
    [
        ("a.mp3", np.zeros(5), "wav or flac"),
        ("a.wav", np.zeros((1, 16000)), "shape"),
        ("a.wav", np.array([0, np.nan]), "NaN"),
        ("a.wav", np.arange(5, dtype=np.int64), "int64"),
    ],
)
def test_bad_writes_leave_no_file(tmp_path, name, samples, message):
    with pytest.raises(voxmill.Error, match=message):
        voxmill.write_audio(tmp_path / name, samples, RATE)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_placeholder_wav_size_is_measured(size):
    file = wav(pcm().tobytes(), size=size)
    assert voxmill.audio_info(file).num_samples == 20000
    assert np.array_equal(voxmill.read_audio(file)[0] * 32768, pcm())


@pytest.mark.parametrize("excess", [1, 2, 8, 36, 44])
def test_a_wav_size_that_is_a_few_bytes_too_large(excess):
    file = wav(pcm().tobytes(), size=40000 + excess)
    assert np.array_equal(voxmill.read_audio(file)[0] * 32768, pcm())


@pytest.mark.parametrize("lost", [46, 100, 4096])
def test_a_wav_that_lacks_more_than_a_header_s_worth_is_truncated(lost):
    with pytest.raises(errors.DataError, match=f"expected 20000 samples, found {20000 - lost // 2}"):
        voxmill.read_audio(wav(pcm().tobytes())[:-lost])


@pytest.mark.parametrize(("stated", "real"), [(13, 13), (14, 13), (12, 14), (16, 14), (10, 14), (18, 14)])
def test_a_wav_chunk_of_the_wrong_size_or_with_no_padding(stated, real):
    file = wav(pcm().tobytes())
    file = file[:36] + b"LIST" + struct.pack("<I", stated) + bytes(real) + file[36:]
    assert np.array_equal(voxmill.read_audio(file)[0] * 32768, pcm())


def test_a_wav_size_that_counts_a_long_header_in():
    file = wav(pcm().tobytes(), size=40000 + 44 + 108)
    file = file[:36] + b"LIST" + struct.pack("<I", 100) + bytes(100) + file[36:]
    assert np.array_equal(voxmill.read_audio(file)[0] * 32768, pcm())


def flac_claiming(samples, total):
    file = bytearray(voxmill.encode_audio(samples, RATE))
    file[21:26] = (0xF << 36 | total).to_bytes(5, "big")
    return file


@pytest.mark.parametrize("length", [100, 300000])
def test_an_unknown_flac_length_is_measured(length):
    file = flac_claiming(pcm(length), 0)
    assert voxmill.audio_info(file).num_samples == length
    assert np.array_equal(voxmill.read_audio(file)[0] * 32768, pcm(length))


@pytest.mark.parametrize("total", [8192, 19999, 20001, 2**30, 2**36 - 1])
def test_a_false_flac_length_is_an_error(total):
    with pytest.raises(voxmill.Error, match=str(total)):
        voxmill.read_audio(flac_claiming(pcm(), total))


def test_tags_around_flac_are_skipped():
    file = b"ID3\4\0\0\0\0\0\5hello" + voxmill.encode_audio(pcm(), RATE) + b"TAG" + bytes(125)
    assert np.array_equal(voxmill.read_audio(file)[0] * 32768, pcm())


@pytest.mark.parametrize("codec", ["wav", "flac"])
def test_truncation_gives_expected_and_found_lengths(codec):
    file = voxmill.encode_audio(pcm(), RATE, codec)
    with pytest.raises(errors.DataError, match=r"truncated.*expected 20000 samples, found \d+"):
        voxmill.read_audio(file[: len(file) // 2])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (wav(b""), "no samples"),
        (b"some words\n", "not audio but text"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"#!AMR\n" + bytes(99), "AMR"),
        (wav(bytes(65), tag=0x45), "G.726"),
        (wav(np.float32([0, np.inf]).tobytes(), tag=3, bits=32), "sample 1 is NaN or infinite"),
        (wav(bytes(8), channels=0), "0 channels"),
        (wav(bytes(8000), channels=2000), "limit"),
        (wav(bytes(8), rate=10**8), "limit"),
    ],
)
def test_each_kind_of_bad_file_has_its_own_message(tmp_path, contents, message):
    path = tmp_path / "a.wav"
    if contents is not None:
        path.write_bytes(contents)
    with pytest.raises(voxmill.Error, match=f"a.wav: .*{message}"):
        voxmill.read_audio(path)


def test_content_outranks_the_extension(tmp_path):
    (tmp_path / "a.mp3").write_bytes(voxmill.encode_audio(pcm(), RATE))
    assert voxmill.audio_info(tmp_path / "a.mp3").codec == "flac"


@pytest.mark.parametrize("codec", ["wav", "flac"])
def test_channels_are_picked_or_mixed(codec):
    samples = pcm(channels=2)
    file = voxmill.encode_audio(samples, RATE, codec)
    assert np.array_equal(voxmill.read_audio(file, channel=1)[0] * 32768, samples[:, 1])
    assert np.array_equal(voxmill.read_audio(file, mono=True)[0] * 32768, samples.mean(1))
    with pytest.raises(voxmill.Error, match="no channel 2"):
        voxmill.read_audio(file, channel=2)


def test_a_segment_is_clamped_only_within_the_tolerance():
    file = wav(pcm().tobytes())
    assert len(voxmill.read_audio(file, 19000, 21600)[0]) == 1000
    for start, stop in [(0, 21601), (20001, None), (20000, 20001)]:
        with pytest.raises(errors.DataError, match="20000 samples"):
            voxmill.read_audio(file, start, stop)
    for start, stop in [(-1, None), (5, 4)]:
        with pytest.raises(errors.OptionError):
            voxmill.read_audio(file, start, stop)


def test_resampling_on_reading():
    file = wav(pcm().tobytes())
    audio, rate = voxmill.read_audio(file, sample_rate=8000)
    assert rate == 8000
    assert np.array_equal(audio, voxmill.resample(voxmill.read_audio(file)[0], RATE, 8000))


def test_the_commands_describe_and_convert(tmp_path):
    files = [tmp_path / "a.1.wav", tmp_path / "b.wav"]
    for file in files:
        voxmill.write_audio(file, pcm(channels=2), RATE)
    command("audio", "convert", *files, tmp_path / "out", "--sample-rate", 8000, "--mono")
    done = command("audio", "info", "--json", tmp_path / "out/a.1.flac", tmp_path / "absent", status=1)
    row = json.loads(done.stdout)
    assert [row[key] for key in ("codec", "sample_rate", "channels", "num_samples")] == [
        "flac",
        8000,
        1,
        10000,
    ]
    assert "absent" in done.stderr
    assert "--overwrite" in command("audio", "convert", *files, "--mono", status=1).stderr
    assert "input" in command("audio", "convert", files[0], files[0], "--overwrite", status=2).stderr


def ogg_page(number, flags, granule, packet):
    page = bytearray(
        struct.pack("<4sBBQIIIBB", b"OggS", 0, flags, granule, 0, number, 0, 1, len(packet)) + packet
    )
    crc = 0
    for byte in page:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ (0x104C11DB7 if crc >> 31 else 0)
    page[22:26] = crc.to_bytes(4, "little")
    return page


def test_an_ogg_page_cannot_claim_hours_for_one_packet(tmp_path):
    pages = [(2, 0, b"OpusHead\1\1" + bytes(9)), (0, 0, b"OpusTags" + bytes(8))]
    pages += [(0, 960, b"\xf8\xff\xfe"), (4, 2**31, b"\xf8\xff\xfe")]
    (tmp_path / "a.opus").write_bytes(b"".join(ogg_page(number, *page) for number, page in enumerate(pages)))
    limit = "resource.setrlimit(resource.RLIMIT_AS, (6 << 30,) * 2)"
    source = f"import resource, voxmill; {limit}; voxmill.read_audio('a.opus')"
    assert "expected 2147483648 samples" in python("-c", source, cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("shape", [(1, 800), (2, 16000), (16, 800)])
def test_samples_with_their_channels_first_are_refused(tmp_path, shape):
    with pytest.raises(voxmill.Error, match=r"pass samples\.T"):
        voxmill.write_audio(tmp_path / "a.wav", np.zeros(shape), 16000)
    voxmill.write_audio(tmp_path / "a.wav", np.zeros(shape).T, 16000)
    info = voxmill.audio_info(tmp_path / "a.wav")
    assert (info.channels, info.num_samples) == shape

"""What browsers, messengers, cameras, call centres and stream captures write."""

import re

import numpy as np
import pytest
import soundfile

import voxmill
from audio_references import check_lossy, check_segments, error_db, ffmpeg, output, speech, with_ogg_crc
from voxmill.errors import DataError, UnsupportedError

UNKNOWN_SIZE = b"\x01" + b"\xff" * 7
CLUSTER = b"\x1f\x43\xb6\x75"


def decoded(path):
    return np.frombuffer(ffmpeg("-i", path, "-f", "f32le", "-"), "<f4")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.m4a", "-c:a alac"),
        ("a.mov", "-c:a alac -ac 2 -sample_fmt s32p"),
        ("a.mp4", "-c:a flac -strict -2"),
        ("a.mov", "-c:a pcm_s16le -ac 2"),
        ("a.mov", "-c:a pcm_s16be"),
        ("a.mov", "-c:a pcm_s24le"),
        ("a.mov", "-c:a pcm_f32be"),
        ("a.mov", "-c:a pcm_mulaw"),
        ("a.mov", "-c:a pcm_s16le -ar 96000"),
        ("a.mka", "-c:a flac -ac 2"),
        ("a.mka", "-c:a alac"),
        ("a.mka", "-c:a pcm_f32le -live 1"),
        ("a.mka", "-c:a pcm_s24be -ac 2"),
        ("a.aiff", ""),
        ("a.aiff", "-c:a pcm_s16le -ac 2"),
        ("a.au", "-c:a pcm_alaw"),
    ],
)
def test_lossless_audio_equals_ffmpeg_s_and_notices_truncation(data, tmp_path, name, options):
    ffmpeg("-t", 4, "-i", speech(data), *options.split(), path := tmp_path / name)
    audio = voxmill.read_audio(path)[0]
    assert np.array_equal(audio.ravel(), decoded(path))
    assert voxmill.audio_info(path).duration == 4
    check_segments(path, audio)
    with pytest.raises(DataError, match="truncated"):
        voxmill.read_audio(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])


def test_aiff_from_sox_through_a_pipe(data):
    piped = output("sh", "-c", f"sox {speech(data)} -t raw - | sox -V1 -t s16 -r 22050 - -t aiff - | cat")
    assert np.array_equal(voxmill.read_audio(piped)[0], voxmill.read_audio(speech(data))[0])


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "libgsm_ms"), ("a.gsm", "libgsm")])
@pytest.mark.parametrize("volume", [1, 8])
def test_gsm_equals_libsndfile_s(data, tmp_path, name, codec, volume):
    ffmpeg("-i", speech(data), "-ar", 8000, "-af", f"volume={volume}", "-c:a", codec, path := tmp_path / name)
    audio, rate = voxmill.read_audio(path)
    assert (rate, len(audio)) == (8000, len(decoded(path)))
    assert np.array_equal(audio, soundfile.read(path, len(audio), dtype="float32")[0])
    check_segments(path, audio, exact=False, count=30)
    with pytest.raises(DataError, match="truncated"):
        voxmill.read_audio(path.read_bytes()[:-200])


def element(name, body):
    return name + (1 << 56 | len(body)).to_bytes(8, "big") + body


def opus_packets(data, tmp_path, *options):
    """The header and the packets of some speech."""
    ffmpeg("-t", 6, "-i", speech(data), *options, tmp_path / "a.opus")
    file = (tmp_path / "a.opus").read_bytes()
    listing = output("ffprobe", "-v", "error", "-show_entries", "packet=size", tmp_path / "a.opus")
    stream = ffmpeg("-i", tmp_path / "a.opus", "-map", 0, "-c", "copy", "-f", "data", "-")
    ends = np.cumsum([int(size) for size in re.findall(rb"size=(\d+)", listing)])
    return file[28 : 28 + file[27]], [stream[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def as_a_browser_writes(head, blocks):
    """No sizes for the segment or its clusters, no duration, no cues, and times from an uneven clock."""
    track = [(b"\xd7", b"\1"), (b"\x83", b"\2"), (b"\x86", b"A_OPUS"), (b"\x63\xa2", head)]
    audio = element(b"\xe1", element(b"\xb5", b"\x47\x3b\x80\0") + element(b"\x9f", b"\1"))
    file = element(b"\x1a\x45\xdf\xa3", element(b"\x42\x82", b"webm")) + b"\x18\x53\x80\x67" + UNKNOWN_SIZE
    file += element(b"\x15\x49\xa9\x66", element(b"\x2a\xd7\xb1", b"\x0f\x42\x40"))
    file += element(
        b"\x16\x54\xae\x6b", element(b"\xae", b"".join(element(*field) for field in track) + audio)
    )
    for number, block in enumerate(blocks):
        if number % 25 == 0:
            file += CLUSTER + UNKNOWN_SIZE + element(b"\xe7", (61 * number).to_bytes(4, "big"))
        file += element(b"\xa3", b"\x81" + (59 * (number % 25)).to_bytes(2, "big") + block)
    return file


def test_webm_as_a_browser_writes_it(data, tmp_path):
    head, packets = opus_packets(data, tmp_path, "-frame_duration", 60)
    file = as_a_browser_writes(head, [b"\x80" + packet for packet in packets])
    (path := tmp_path / "upload.wav").write_bytes(file)
    check_lossy(path)
    assert voxmill.audio_info(path).duration == pytest.approx(6, abs=0.06)
    assert voxmill.audio_info(file + b"\xa3") == voxmill.audio_info(path)
    with pytest.raises(DataError, match="truncated"):
        voxmill.audio_info(file[:-5])
    with pytest.raises(UnsupportedError, match="several Matroska recordings"):
        voxmill.audio_info(file + file)


@pytest.mark.parametrize("lacing", ["xiph", "fixed", "ebml"])
def test_several_packets_laced_into_a_block(data, tmp_path, lacing):
    head, packets = opus_packets(data, tmp_path, "-b:a", "110k", "-vbr", "off" if lacing == "fixed" else "on")

    def block(a, b, c):
        if lacing == "fixed":
            return b"\x84\2" + a + b + c
        if lacing == "xiph":
            return (
                b"\x82\2"
                + b"".join(b"\xff" * (len(p) // 255) + bytes([len(p) % 255]) for p in (a, b))
                + a
                + b
                + c
            )
        sizes = (0x4000 | len(a)).to_bytes(2, "big") + (0x4000 | len(b) - len(a) + 0x1FFF).to_bytes(2, "big")
        return b"\x86\2" + sizes + a + b + c

    blocks = [block(*packets[at : at + 3]) for at in range(0, len(packets) - 2, 3)]
    (tmp_path / "a.webm").write_bytes(as_a_browser_writes(head, blocks))
    check_lossy(tmp_path / "a.webm")


def test_the_audio_of_a_webm_video(data, tmp_path):
    video = ["-f", "lavfi", "-i", "testsrc=s=64x48:r=10:d=4"]
    ffmpeg(*video, "-t", 4, "-i", speech(data), "-c:v", "libvpx", tmp_path / "a.webm")
    check_lossy(tmp_path / "a.webm")


@pytest.mark.parametrize(("name", "seconds"), [("a.opus", 0.3), ("a.opus", 9), ("a.ogg", 9)])
def test_ogg_whose_last_page_is_not_marked(data, tmp_path, name, seconds):
    ffmpeg("-t", seconds, "-i", speech(data), path := tmp_path / name)
    expected, file = voxmill.read_audio(path)[0], bytearray(path.read_bytes())
    last = file.rindex(b"OggS")
    file[last + 5] &= ~4
    file[last:] = with_ogg_crc(file[last:])
    path.write_bytes(file)
    assert np.array_equal(voxmill.read_audio(path)[0], expected)
    check_segments(path, expected, exact=name == "a.ogg")
    # FFmpeg leaves the last packet's padding on.
    assert 0 <= len(decoded(path)) - len(expected) < 1024
    if seconds > 1:  # libsndfile refuses such a stream if it has one page.
        info = voxmill.audio_info(path)
        assert info.num_samples * info.sndfile_rate // info.sample_rate == soundfile.info(path).frames
    for broken in (file[:-1], file[:-1] + bytes([file[-1] ^ 1]), file[: last + 10]):
        with pytest.raises(DataError, match=r"truncated|damaged|cut short"):
            voxmill.read_audio(broken)


def test_an_untagged_mp3_that_starts_or_ends_within_a_frame(data, tmp_path):
    ffmpeg(
        "-i", speech(data), "-ar", 44100, "-write_xing", 0, "-id3v2_version", 0, path := tmp_path / "a.mp3"
    )
    check_lossy(path)
    file, whole = path.read_bytes(), voxmill.read_audio(path)[0]
    for lost in (2, 100, 200):
        assert np.array_equal(voxmill.read_audio(file[:-lost])[0], whole[:-1152])
    for lost in (1, 100, 5000):
        path.write_bytes(file[lost:])
        audio, expected = voxmill.read_audio(path)[0], decoded(path)
        assert len(audio) == len(expected) < len(whole)
        # The first frames lack the reservoir that the lost ones held.
        assert np.array_equal(audio[8 * 1152 :], whole[8 * 1152 - len(audio) :])
        assert error_db(audio[8 * 1152 :], expected[8 * 1152 :]) < -100
        check_segments(path, audio)


def test_a_tagged_mp3_that_ends_within_its_last_frame_is_truncated(data, tmp_path):
    ffmpeg("-i", speech(data), tmp_path / "a.mp3")
    with pytest.raises(DataError, match="truncated"):
        voxmill.audio_info((tmp_path / "a.mp3").read_bytes()[:-2])


def test_a_few_mp3_frames_among_other_bytes_are_not_audio(data, tmp_path):
    ffmpeg("-t", 0.1, "-i", speech(data), "-write_xing", 0, "-id3v2_version", 0, tmp_path / "a.mp3")
    with pytest.raises(DataError, match="not audio"):
        voxmill.audio_info(b"\1" * 500 + (tmp_path / "a.mp3").read_bytes() + b"\1" * 50000)


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg", "a.webm", "a.m4a"])
def test_inverted_stereo_in_lossy_formats(data, tmp_path, name):
    ffmpeg("-t", 3, "-i", speech(data), "-af", "pan=stereo|c0=c0|c1=-0.93*c0", tmp_path / name)
    left, right = voxmill.read_audio(tmp_path / name)[0].T
    assert np.array_equal(voxmill.read_audio(tmp_path / name, mono=True)[0], (left - right) / 2)


@pytest.mark.parametrize("name", ["a.webm", "a.mka", "a.aiff", "a.au", "a.mov", "a.gsm"])
def test_packed_recordings_load_as_they_decode(data, tmp_path, name):
    ffmpeg("-t", 2, "-i", speech(data), "-ar", 8000, tmp_path / name)
    (tmp_path / "m.jsonl").write_text(f'{{"audio": "{name}", "text": "printing"}}')
    voxmill.pack(tmp_path / "m.jsonl", tmp_path / "packed")
    expected, rate = voxmill.read_audio(tmp_path / name)
    batch = next(iter(voxmill.Loader(tmp_path / "packed", features="waveform", sample_rate=rate)))
    assert np.array_equal(batch.inputs[0], expected)


@pytest.mark.parametrize("codec", ["libopus", "libvorbis"])
def test_ogg_pieces_that_do_not_start_at_zero(data, tmp_path, codec):
    options = ["-t", 3.5, "-ar", 16000, "-c:a", codec, "-f", "segment", "-segment_time", 1]
    ffmpeg("-i", speech(data), *options, tmp_path / "%d.ogg")
    pieces = sorted(tmp_path.glob("*.ogg"))
    assert len(pieces) == 4
    for piece in pieces:
        check_lossy(piece)


def test_an_ogg_stream_that_lost_its_first_audio_is_not_a_later_piece(data, tmp_path):
    ffmpeg("-i", speech(data), "-t", 1.5, tmp_path / "a.opus")
    _, head, tags, _, last = (tmp_path / "a.opus").read_bytes().split(b"OggS")
    with pytest.raises(DataError):
        voxmill.read_audio(b"OggS".join([b"", head, tags, last]))


@pytest.mark.parametrize(("name", "length"), [("a.opus", 91512), ("a.ogg", 27200)])
def test_a_copied_ogg_stream_starts_at_its_cut(data, tmp_path, name, length):
    ffmpeg("-i", speech(data), "-t", 3, "-ar", 16000, tmp_path / name)
    cut = tmp_path / f"cut-{name}"
    ffmpeg("-ss", 1.1 if name == "a.opus" else 1.3, "-i", tmp_path / name, "-c", "copy", cut)
    assert len(voxmill.read_audio(cut)[0]) == length < len(decoded(cut))
    if name == "a.ogg":
        assert soundfile.info(cut).frames == length


def test_joined_mp3_files_keep_the_frame_after_a_tag(data, tmp_path):
    ffmpeg("-i", speech(data), "-t", 3, "-ar", 16000, tmp_path / "a.mp3")
    (joined := tmp_path / "joined.mp3").write_bytes(2 * (tmp_path / "a.mp3").read_bytes())
    assert len(voxmill.read_audio(joined)[0]) == len(decoded(joined)) + 576

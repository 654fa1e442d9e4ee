"""MP4's edits, priming and tracks, and the kinds of AAC, against FFmpeg."""

import contextlib
import struct

import numpy as np
import pytest

import voxmill
from audio_references import check_lossy, error_db, ffmpeg, output, speech
from voxmill.errors import DataError, UnsupportedError

VIDEO = ["-f", "lavfi", "-i", "testsrc=s=64x48:r=10:d=4"]


def box(name, *parts):
    body = b"".join(parts)
    return struct.pack(">I4s", 8 + len(body), name) + body


def encoded(data, path, *options):
    ffmpeg("-t", 4, "-i", speech(data), *options, "-c:a", "aac", "-aac_pns", 0, path)
    return path.read_bytes()


@pytest.mark.parametrize(("milliseconds", "start"), [(1000, 1024), (1500, 0), (2000, 5000), (9000, 2112)])
def test_an_edit_list_trims_both_ends(data, tmp_path, milliseconds, start):
    file = encoded(data, path := tmp_path / "a.m4a")
    at = file.index(b"elst") + 12
    path.write_bytes(file[:at] + struct.pack(">II", milliseconds, start) + file[at + 8 :])
    check_lossy(path)
    assert voxmill.audio_info(path).duration == pytest.approx(min(milliseconds / 1000, 4), abs=0.05)


@pytest.mark.parametrize(("edit_list", "priming"), [(0, 2112), (0, 500), (0, 0), (1, 2112), (1, 500)])
def test_itunsmpb_priming_is_dropped(data, tmp_path, edit_list, priming):
    file = encoded(data, path := tmp_path / "a.m4a", "-use_editlist", edit_list)
    item = box(
        b"----",
        box(b"mean", bytes(4), b"com.apple.iTunes"),
        box(b"name", bytes(4), b"iTunSMPB"),
        box(b"data", b"\0\0\0\1", bytes(4), b" 00000000 %08X 00000100 0000000000015000" % priming),
    )
    meta = box(b"meta", bytes(4), box(b"hdlr", bytes(8), b"mdirappl", bytes(9)), box(b"ilst", item))
    moov, udta = file.rindex(b"moov") - 4, file.rindex(b"udta") - 4
    path.write_bytes(file[:moov] + box(b"moov", file[moov + 8 : udta], box(b"udta", meta)))
    check_lossy(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ogg"])
@pytest.mark.parametrize(
    "options",
    [
        "",
        "-disposition:a:0 0 -disposition:a:1 default",
        "-ac:a:1 2 -disposition:a:0 default -disposition:a:1 0",
        "-ac:a:1 2 -disposition:a default",
    ],
)
def test_the_track_is_the_one_that_ffmpeg_chooses(data, tmp_path, name, options):
    inputs = ["-t", 2, "-i", speech(data), "-ss", 3, "-t", 3, "-i", speech(data), "-map", 0, "-map", 1]
    ffmpeg(*inputs, *options.split(), "-aac_pns", 0, tmp_path / name)
    check_lossy(tmp_path / name)


@pytest.mark.parametrize("flags", ["faststart", "frag_keyframe", "empty_moov+omit_tfhd_offset"])
def test_the_audio_of_a_video(data, tmp_path, flags):
    fragments = [] if flags == "faststart" else ["-frag_duration", 700000]
    encoded(data, tmp_path / "a.mp4", *VIDEO, "-c:v", "mpeg4", "-movflags", flags, *fragments)
    check_lossy(tmp_path / "a.mp4")


def test_a_lost_fragment_is_an_error(data, tmp_path):
    file = bytearray(encoded(data, tmp_path / "a.m4a", "-frag_duration", 500000))
    at = file.index(b"moof", len(file) // 2) - 4
    file[at : at + 100] = bytes(100)
    with pytest.raises(DataError, match="damaged"):
        voxmill.audio_info(file)


def with_band_replication(adts):
    """Ends each packet with a fill element of SBR data, as HE-AAC does. The headers still say AAC-LC."""
    frames = []
    while adts:
        size = int.from_bytes(adts[3:6], "big") >> 5 & 0x1FFF
        header, packet, adts = adts[:7], adts[7:size], adts[size:]
        bits = "".join(f"{byte:08b}" for byte in packet).rstrip("0").removesuffix("111")
        bits += "110" + "0010" + "1101" + "0" * 12 + "111"
        bits += "0" * (-len(bits) % 8)
        header = int.from_bytes(header, "big") + (7 + len(bits) // 8 - size << 13)
        frames += [header.to_bytes(7, "big"), int(bits, 2).to_bytes(len(bits) // 8, "big")]
    return b"".join(frames)


@pytest.mark.parametrize("channels", [1, 2])
def test_undeclared_he_aac_is_refused_by_name(data, tmp_path, channels):
    path = tmp_path / "a.aac"
    path.write_bytes(with_band_replication(encoded(data, path, "-ac", channels)))
    for name in ("a.m4a", "a.mka"):
        ffmpeg("-i", path, "-c", "copy", tmp_path / name)
    for path in tmp_path.iterdir():
        seen = output("ffprobe", "-v", "quiet", "-show_entries", "stream=profile,sample_rate", path)
        assert b"HE-AAC" in seen
        assert b"44100" in seen
        with pytest.raises(UnsupportedError, match="HE-AAC is not supported"):
            voxmill.audio_info(path)


def test_no_packet_of_plain_aac_is_taken_for_he_aac(data, tmp_path):
    ffmpeg("-stream_loop", 3, "-i", speech(data), "-b:a", "96k", "-ac", 2, tmp_path / "a.aac")
    file, starts = (tmp_path / "a.aac").read_bytes(), [0]
    while starts[-1] < len(file):
        starts.append(
            starts[-1] + (int.from_bytes(file[starts[-1] + 3 : starts[-1] + 6], "big") >> 5 & 0x1FFF)
        )
    assert len(starts) > 800
    for start, stop in zip(starts[::4], starts[4::4], strict=False):
        assert voxmill.audio_info(file[start:stop]).num_samples == 4096


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.mov", "-c:a adpcm_ima_qt", "IMA ADPCM in MP4"),
        ("a.mp4", "-c:a ac3 -ar 48000", "AC-3 in MP4"),
        ("a.m4a", "-ac 6", "AAC with more than two channels"),
        ("a.m4a", "-ac 4 -aac_pce 1", "AAC with more than two channels"),
        ("a.m4a", "-profile:a aac_main", "AAC Main"),
        ("a.mkv", "-c:a eac3 -ar 48000", "E-AC-3 in Matroska"),
        ("a.mkv", "-c:a wavpack", "WAVPACK"),
        ("a.aiff", "-c:a adpcm_ima_qt", "IMA ADPCM in AIFF"),
        ("a.spx", "-c:a libspeex -ar 16000", "Speex in Ogg"),
    ],
)
def test_other_codecs_are_refused_by_name(data, tmp_path, name, options, message):
    ffmpeg("-t", 1, "-i", speech(data), *options.split(), tmp_path / name)
    with pytest.raises(UnsupportedError, match=f"{message}.* is not supported"):
        voxmill.audio_info(tmp_path / name)


def test_amr_in_3gp_is_refused_by_name(tmp_path):
    # FFmpeg has no AMR encoder here, but copies frames of 12.2 kbit/s.
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + (b"\x3c" + np.random.default_rng(0).bytes(31)) * 50)
    ffmpeg("-i", tmp_path / "a.amr", "-c", "copy", tmp_path / "a.3gp")
    with pytest.raises(UnsupportedError, match="AMR in MP4 is not supported"):
        voxmill.audio_info(tmp_path / "a.3gp")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ogv"])
def test_a_silent_video_is_said_to_have_no_audio(tmp_path, name):
    ffmpeg(*VIDEO, "-t", 0.3, tmp_path / name)
    with pytest.raises(UnsupportedError, match="no audio track"):
        voxmill.audio_info(tmp_path / name)


@pytest.mark.parametrize(
    "options",
    [
        "-ar 8000",
        "-ar 11025 -b:a 8k",
        "-ar 16000",
        "-ar 22050 -b:a 160k",
        "-ar 24000 -af {wide} -b:a 24k",
        "-ar 32000 -af {wide} -aac_ms 1",
        "-ar 44100 -af {wide} -b:a 48k -aac_coder fast",
        "-ar 48000 -af {wide} -b:a 320k",
        "-ar 64000",
        "-ar 96000",
    ],
)
def test_aac_at_each_rate_equals_ffmpeg_noise_included(data, tmp_path, options):
    wide = "pan=stereo|c0=c0|c1=-0.5*c0,adelay=0|1S"
    ffmpeg("-t", 3, "-i", speech(data), *options.format(wide=wide).split(), path := tmp_path / "a.m4a")
    expected = np.frombuffer(ffmpeg("-i", path, "-f", "f32le", "-"), "<f4")
    assert error_db(voxmill.read_audio(path)[0].ravel(), expected) < -110


def sized_zero(file, name):
    """`file` with a size of 0, which means all the rest, in its last box called `name`."""
    at = file.rindex(name) - 4
    return file[:at] + bytes(4) + file[at + 4 :]


@pytest.mark.parametrize(
    ("flags", "last"), [("faststart", b"mdat"), ("-faststart", b"moov"), ("empty_moov+skip_trailer", b"mdat")]
)
def test_the_last_box_may_have_a_size_of_zero(data, tmp_path, flags, last):
    file = encoded(data, path := tmp_path / "a.m4a", "-movflags", flags)
    path.write_bytes(sized_zero(file, last))
    check_lossy(path)
    assert np.array_equal(voxmill.read_audio(path)[0], voxmill.read_audio(file)[0])


def test_a_size_of_zero_elsewhere_never_gives_other_audio(data, tmp_path):
    file = encoded(data, tmp_path / "a.m4a")
    # A recorder that died leaves this: the samples seem to run on over the tables.
    with pytest.raises(DataError, match="no moov box"):
        voxmill.audio_info(sized_zero(file, b"mdat"))
    with pytest.raises(DataError, match="truncated"):
        voxmill.read_audio(
            sized_zero(encoded(data, tmp_path / "b.m4a", "-movflags", "faststart"), b"mdat")[:-500]
        )
    expected, start = voxmill.read_audio(file)[0], file.index(b"free") - 4
    for name in (b"ftyp", b"free", b"mvhd", b"trak", b"edts", b"mdia", b"stbl", b"stsd", b"stsz", b"stco"):
        with contextlib.suppress(voxmill.Error):
            assert np.array_equal(voxmill.read_audio(sized_zero(file, name))[0], expected), name
    with pytest.raises(DataError, match="no moov box"):
        voxmill.audio_info(file[:start] + (bytes(4) + b"free") * 100_000)

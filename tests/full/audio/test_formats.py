"""Every format against the program that is its reference."""

import io

import numpy as np
import pytest
import soundfile

import voxmill
from audio_references import check_lossy, check_segments, error_db, ffmpeg, output, speech, with_ogg_crc
from support import python

LOSSY = {".mp3", ".ogg", ".opus", ".mp4", ".m4a", ".aac", ".mp2", ".oga", ".webm"}


def test_flac_equals_the_reference_decoder_at_every_level(data, tmp_path):
    valid = []
    for path in sorted(data.rglob("*.flac")):
        if path.parent.name == "uncommon" and path.name[:2] in ("02", "04", "10"):
            with pytest.raises(voxmill.errors.UnsupportedError, match=r"mid-stream|fLaC"):
                voxmill.read_audio(path)
            continue
        file, bits = output("flac", "-cds", "--force-rf64-format", path), None
        if path.name.startswith("45"):
            # With no length to put in a header, flac writes only raw samples properly.
            file, bits = (
                output("flac", "-cds", "--force-raw-format", "--endian=little", "--sign=signed", path),
                16,
            )
        expected = (
            np.frombuffer(file, "<i2") / np.float32(32768)
            if bits
            else soundfile.read(io.BytesIO(file), dtype="float32")[0]
        )
        whole = voxmill.read_audio(path)[0]
        assert np.array_equal(whole.ravel(), expected.ravel()), path
        check_segments(path, whole, count=2)
        valid.append(path)
    assert len(valid) > 280
    script = "import sys, voxmill, zlib; print([zlib.crc32(voxmill.read_audio(p)[0]) for p in sys.argv[1:]])"
    levels = ["avx512", "avx2", "baseline"]
    assert len({python("-c", script, *valid, env={"VOXMILL_SIMD": level}).stdout for level in levels}) == 1


def test_wav_and_sphere_equal_libsndfile(data):
    from scipy.io import wavfile

    paths = sorted([*data.rglob("*.wav"), *data.rglob("*.sph")])
    assert len(paths) > 120
    for path in paths:
        audio, rate = voxmill.read_audio(path)
        if path.stem[-5:] in ("36bit", "45bit", "53bit", "64bit"):
            expected_rate, integers = wavfile.read(path)
            expected = (integers / 2**63).astype(np.float32)
        else:
            expected, expected_rate = soundfile.read(path, dtype="float32")
        assert (rate, voxmill.audio_info(path).num_samples) == (expected_rate, len(expected)), path
        assert np.array_equal(audio, expected), path
        check_segments(path, audio, count=2)


def test_lossy_files_match_ffmpeg(data):
    paths = [path for path in sorted(data.rglob("*")) if path.suffix in LOSSY]
    assert len(paths) > 30
    for path in paths:
        check_lossy(path)


def test_other_audio_is_refused_by_name(data):
    for pattern, kind in [("*.raw", "raw PCM"), ("*.[au]law", "raw PCM")]:
        for path in list(data.rglob(pattern)) or [pattern]:
            with pytest.raises(voxmill.Error, match=kind):
                voxmill.read_audio(path)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vbr.mp3", "-q:a 6 -ar 48000 -ac 2"),
        ("tiny.mp3", "-b:a 8k -ar 24000 -ac 2"),
        ("phone.mp3", "-ar 8000"),
        ("a.mp2", ""),
        ("a.ogg", "-ac 2"),
        ("flac.oga", ""),
        ("silk.opus", "-b:a 12k -application voip"),
        ("celt.opus", "-b:a 96k -ac 2"),
        ("short.opus", "-t 0.3"),
        ("surround.opus", "-ac 6 -af {apart}"),
        ("padded.opus", "-ac 6 -af {apart} -mapping_family 1 -frame_duration 60 -vbr off"),
        ("hybrid.opus", "-ar 48000 -b:a 24k -application voip -frame_duration 40"),
        ("brief.opus", "-frame_duration 2.5"),
        ("a.m4a", "-aac_pns 0"),
        ("fragments.m4a", "-aac_pns 0 -movflags empty_moov -frag_duration 1000000"),
        ("a.aac", "-aac_pns 0"),
        ("program.m4a", "-aac_pns 0 -ac 2 -aac_pce 1"),
        ("program.aac", "-aac_pns 0 -ac 2 -aac_pce 1"),
        ("after_moov.m4a", "-aac_pns 0 -movflags frag_keyframe -frag_duration 1000000"),
        ("dash.mp4", "-aac_pns 0 -movflags empty_moov+default_base_moof -frag_duration 500000"),
        ("a.mov", "-aac_pns 0"),
        ("a.3gp", "-c:a aac -aac_pns 0"),
        ("a.m4b", "-aac_pns 0"),
        ("opus.mp4", "-c:a libopus -ar 48000"),
        ("recorder.mp4", "-c:a libopus -ac 2 -movflags empty_moov -frag_duration 1000000"),
        ("mp3.mp4", "-c:a libmp3lame -b:a 8k"),
        ("mp3.mov", "-c:a libmp3lame -ar 44100 -q:a 5"),
        ("a.webm", ""),
        ("live.webm", "-live 1 -ac 2 -frame_duration 60"),
        ("surround.webm", "-ac 6 -af {apart}"),
        ("vorbis.webm", "-c:a libvorbis"),
        ("a.mka", "-ac 2 -ar 44100"),
        ("aac.mkv", "-c:a aac -aac_pns 0"),
        ("mp3.mkv", "-c:a libmp3lame"),
        ("mp2.mkv", "-c:a mp2"),
        ("mp3.wav", "-c:a libmp3lame"),
    ],
)
def test_fresh_encodings_match_ffmpeg_and_notice_truncation(data, tmp_path, name, options):
    path, apart = tmp_path / name, "pan=5.1|c0=c0|c1=c0|c2=c0|c3=c0|c4=c0|c5=c0,adelay=0|3|5|7|11|13"
    ffmpeg("-i", speech(data), *options.format(apart=apart).split(), path)
    check_lossy(path)
    with pytest.raises(voxmill.Error, match=r"truncated|cut short"):
        voxmill.read_audio(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])


@pytest.mark.parametrize("rate", [8000, 11025, 12000, 16000, 22050, 32000, 44100, 48000])
def test_mp3_at_each_rate_matches_ffmpeg(data, tmp_path, rate):
    wide = "-af aformat=channel_layouts=stereo,adelay=0|3"
    for number, options in enumerate(["-b:a 32k", f"{wide} -q:a 0", f"{wide} -b:a 320k -joint_stereo 0"]):
        ffmpeg("-i", speech(data), "-t", 4, "-ar", rate, *options.split(), tmp_path / f"{number}.mp3")
        check_lossy(tmp_path / f"{number}.mp3")


def test_a_vorbis_file_decodes_alike_after_any_other(data, tmp_path):
    paths = [tmp_path / f"{number}.ogg" for number in range(3)]
    for path, options in zip(paths, ["-t 2", "-ss 3 -t 2", "-t 2 -q:a 9"], strict=True):
        ffmpeg("-i", speech(data), *options.split(), path)
    first = [voxmill.read_audio(path)[0] for path in paths]
    for number in (1, 1, 0, 2, 0):
        assert np.array_equal(voxmill.read_audio(paths[number])[0], first[number])


def test_a_vorbis_stream_of_one_page_has_its_true_length(data, tmp_path):
    # FFmpeg 5 itself leaves the padding on these.
    ffmpeg("-i", speech(data), "-t", 0.3, tmp_path / "a.ogg")
    audio, expected = voxmill.read_audio(tmp_path / "a.ogg")[0], soundfile.read(tmp_path / "a.ogg")[0]
    assert len(audio) == len(expected) == 6615
    assert error_db(audio, expected) < -100


def test_segments_of_an_ogg_with_two_streams(data, tmp_path):
    ffmpeg("-i", speech(data), "-map", 0, "-map", 0, tmp_path / "a.ogg")
    check_segments(tmp_path / "a.ogg", voxmill.read_audio(tmp_path / "a.ogg")[0])


@pytest.mark.parametrize("rate", [0, 8000, 8001, 11025, 16000, 22050, 24001, 44100, 96000])
def test_the_rate_at_which_libsndfile_counts_opus(data, tmp_path, rate):
    ffmpeg("-i", speech(data), "-t", 0.31, tmp_path / "a.opus")
    file = bytearray((tmp_path / "a.opus").read_bytes())
    file[40:44] = rate.to_bytes(4, "little")
    file[: 28 + file[27]] = with_ogg_crc(file[: 28 + file[27]])
    ours, theirs = voxmill.audio_info(file), soundfile.info(io.BytesIO(file))
    assert ours.sndfile_rate == theirs.samplerate
    assert ours.num_samples // (48000 // ours.sndfile_rate) == theirs.frames


def test_opus_of_unnamed_channels_is_refused_by_name(data, tmp_path):
    ffmpeg("-i", speech(data), "-t", 1, "-ac", 4, "-mapping_family", 255, tmp_path / "a.opus")
    with pytest.raises(voxmill.errors.UnsupportedError, match="mapping family 255"):
        voxmill.audio_info(tmp_path / "a.opus")


@pytest.mark.parametrize("before", [b"", b"\0\0\0\0free"])
def test_an_mp4_fragment_cannot_claim_billions_of_packets(data, tmp_path, before):
    ffmpeg("-i", speech(data), "-t", 1, "-movflags", "empty_moov", tmp_path / "a.m4a")
    file = bytearray((tmp_path / "a.m4a").read_bytes())
    at = file.index(b"trun") + 4
    file[at : at + 8] = bytes(4) + b"\xff" * 4
    at = file.index(b"moof") - 4
    file[at:at] = before
    with pytest.raises(voxmill.Error, match="more packets than it can hold"):
        voxmill.audio_info(file)


def test_a_false_mp3_length_tag_is_ignored(data, tmp_path):
    ffmpeg("-i", speech(data), "-q:a", 6, tmp_path / "a.mp3")
    file = bytearray((tmp_path / "a.mp3").read_bytes())
    true = voxmill.read_audio(file)[0]
    assert len(true) == voxmill.audio_info(speech(data)).num_samples
    at = file.index(b"Xing") + 8
    for frames in (5, 10**6):
        file[at : at + 4] = frames.to_bytes(4, "big")
        audio = voxmill.read_audio(file)[0]
        assert len(true) <= len(audio) == voxmill.audio_info(file).num_samples < len(true) + 1152
        assert np.array_equal(audio[: len(true)], true)


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg", "a.opus", "a.flac", "a.webm"])
def test_a_hole_is_an_error(data, tmp_path, name):
    ffmpeg("-i", speech(data), tmp_path / name)
    file = bytearray((tmp_path / name).read_bytes())
    file[len(file) // 2 : len(file) // 2 + 1000] = bytes(1000)
    with pytest.raises(voxmill.errors.DataError, match="damaged"):
        voxmill.read_audio(file)


@pytest.mark.parametrize(
    "name", ["a.mp3", "a.ogg", "a.opus", "a.m4a", "a.aac", "a.wav", "a.flac", "a.webm", "a.mka", "a.aiff"]
)
def test_mutated_files_decode_to_their_length_or_fail_cleanly(data, tmp_path, capfd, name):
    ffmpeg("-i", speech(data), "-t", 0.5, *(["-c:a", "adpcm_ms"] if name == "a.wav" else []), tmp_path / name)
    file, rng = np.fromfile(tmp_path / name, np.uint8), np.random.default_rng(0)
    for _ in range(300):
        mutant = file.copy()
        mutant[rng.integers(-800, rng.choice([60, len(file)]), 4)] = rng.integers(0, 256, 4)
        try:
            audio = voxmill.read_audio(mutant.tobytes())[0]
        except voxmill.Error:
            continue
        assert len(audio) == voxmill.audio_info(mutant.tobytes()).num_samples
    assert "panicked" not in capfd.readouterr().err


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(
    "form",
    [
        "WAV IMA_ADPCM",
        "WAV MS_ADPCM",
        "WAVEX PCM_24",
        "RF64 DOUBLE",
        "NIST ULAW",
        "NIST ALAW",
        "NIST PCM_16 BIG",
        "AIFF PCM_S8",
        "AIFF PCM_U8",
        "AIFF PCM_16",
        "AIFF PCM_16 LITTLE",
        "AIFF PCM_24",
        "AIFF FLOAT",
        "AIFF ULAW",
        "AU ULAW",
        "AU PCM_24",
    ],
)
def test_what_libsndfile_writes(data, channels, form):
    samples, file = soundfile.read(speech(data))[0], io.BytesIO()
    settings = dict(zip(["format", "subtype", "endian"], form.split(), strict=False))
    soundfile.write(file, np.stack([samples, samples[::-1]], 1)[:, :channels], 8000, **settings)
    audio = voxmill.read_audio(file.getvalue())[0]
    assert np.array_equal(audio, soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0])
    check_segments(file.getvalue(), audio)


@pytest.mark.parametrize("form", ["wav", "flac", "aiff", "au"])
def test_piped_output_has_its_true_length(data, form):
    piped = ffmpeg("-i", speech(data), "-f", form, "-")
    assert np.array_equal(voxmill.read_audio(piped)[0], voxmill.read_audio(speech(data))[0])


@pytest.mark.parametrize("extension", ["wav", "flac"])
def test_writing_equals_libsndfile(data, tmp_path, extension):
    noise = np.random.default_rng(0).uniform(-1.1, 1.1, 9000)
    samples = np.concatenate([soundfile.read(speech(data))[0] * 0.7, np.zeros(9000), noise]).astype(
        np.float32
    )
    ours, theirs = tmp_path / f"ours.{extension}", tmp_path / f"theirs.{extension}"
    voxmill.write_audio(ours, samples, 22050)
    soundfile.write(theirs, samples, 22050)
    assert np.array_equal(soundfile.read(ours)[0], soundfile.read(theirs)[0])
    assert ours.stat().st_size <= 1.02 * theirs.stat().st_size
    if extension == "flac":
        output("flac", "-t", ours)

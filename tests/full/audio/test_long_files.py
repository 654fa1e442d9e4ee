"""A segment reads about its own bytes, wherever it lies in a long file. Nothing is timed."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import voxmill
from audio_references import error_db, ffmpeg, speech
from corpora import put
from cue_support import srt
from shard_support import environment
from stores import HOST, Answer, Handler, serve, store_environment

RATE, LOOPS = 16000, 100
AAC, OPUS = ["-c:a", "aac", "-aac_pns", 0], ["-c:a", "libopus", "-b:a", "32k"]
VIDEO = ["-f", "lavfi", "-i", "testsrc=s=32x32:r=5:d=9", "-c:v", "mpeg4"]
#: How nine seconds are encoded, and how their copies are put together.
RECIPES = {
    "a.m4a": (AAC, []),
    "fragments.m4a": (AAC, ["-movflags", "empty_moov", "-frag_duration", 2_000_000]),
    "video.mp4": (VIDEO + AAC, []),
    "pcm.mov": (["-c:a", "pcm_s16le"], ["-use_editlist", 0]),
    "cues.webm": (OPUS, []),
    "live.webm": (OPUS, ["-live", 1]),
    "a.aac": (AAC, []),
    "a.mp3": ([], []),
    "a.wav": ([], []),
    # Copies would leave these with times that start again, or jump, at each seam.
    "a.flac": None,
    "a.ogg": None,
    "a.opus": None,
}


def bytes_read():
    with open("/proc/self/io") as counts:
        return int(counts.readline().split()[1])


def make(data, path):
    clip, recipe = path.with_name("clip-" + path.name), RECIPES[path.name]
    if recipe:
        ffmpeg("-t", 9, "-i", speech(data), *recipe[0], "-ar", RATE, clip)
        ffmpeg("-stream_loop", LOOPS - 1, "-i", clip, "-c", "copy", *recipe[1], path)
    else:
        ffmpeg("-stream_loop", LOOPS - 1, "-i", speech(data), "-ar", RATE, "-compression_level", 0, path)
    return path


@pytest.mark.parametrize("name", RECIPES)
def test_a_segment_reads_little_and_is_the_right_one(data, tmp_path, name):
    path = make(data, tmp_path / name)
    info = voxmill.audio_info(path)
    rate, budget = info.sample_rate, 600_000 if path.suffix in (".ogg", ".opus", ".mov") else 150_000
    assert info.duration > 890 and path.stat().st_size > 3 * budget
    whole = tmp_path / "whole.raw"
    ffmpeg(*(["-c:a", "libopus"] if info.codec == "opus" else []), "-i", path, "-vn", "-f", "f32le", whole)
    want = np.memmap(whole, np.float32, "r")
    assert len(want) == info.num_samples
    for start in 3 * rate + 7, 451 * rate + 11, 700 * rate, info.num_samples - 2 * rate:
        before = bytes_read()
        found = voxmill.read_audio(path, start, start + 2 * rate)[0]
        assert bytes_read() - before < budget
        assert error_db(found, want[start : start + 2 * rate]) < -30


def test_threads_share_the_indexes_of_many_ten_hour_files(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "anullsrc=r=44100:cl=mono", "-t", 60, clip := tmp_path / "clip.m4a")
    ffmpeg("-stream_loop", 599, "-i", clip, "-c", "copy", first := tmp_path / "0.m4a")
    paths = [first] + [shutil.copy(first, tmp_path / f"{number}.m4a") for number in range(1, 5)]
    assert all(voxmill.audio_info(path).duration >= 36000 for path in paths)

    def read(number):
        start = number * 100 * 44100
        return len(voxmill.read_audio(paths[number % 5], start, start + 4410)[0])

    before = bytes_read()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, range(100))) == [4410] * 100
    # One file's table of sizes alone is 6 MB.
    assert bytes_read() - before < 100 * 40_000


def test_a_remote_file_is_counted_once_for_each_version(data, tmp_path):
    path, sent = make(data, tmp_path / "live.webm"), []

    class Ranges(Handler):
        def answer(self, body):
            file = path.read_bytes()
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            sent.append(len(piece := file[first : last + 1]))
            place = f"bytes {first}-{first + len(piece) - 1}/{len(file)}"
            version = {"ETag": f'"{hash(file)}"', "Last-Modified": self.date_time_string(0)}
            return Answer(206, version | {"Content-Range": place}, piece)

    with serve(Ranges) as server, environment(store_environment(), tmp_path / "cache"):
        url, span = f"http://{HOST}:{server.server_port}/live.webm", (500 * 48000, 501 * 48000)
        length = voxmill.audio_info(url).num_samples
        sent.clear()
        assert np.array_equal(voxmill.read_audio(url, *span)[0], voxmill.read_audio(path, *span)[0])
        assert sum(sent) < 150_000
        ffmpeg("-y", "-stream_loop", 49, "-i", tmp_path / "clip-live.webm", "-c", "copy", path)
        assert voxmill.audio_info(url).num_samples == voxmill.audio_info(path).num_samples < length


def test_subtitles_as_ffmpeg_writes_them(data, tmp_path):
    cues = [(0.25, 2.5, "<i>Printing</i>, in the only\nsense"), (3.5, 9, "with which we are")]
    ffmpeg("-i", put(tmp_path / "given.srt", srt(cues)), tmp_path / "talk.en.vtt")
    ffmpeg("-i", tmp_path / "talk.en.vtt", tmp_path / "again.srt")
    for name in "talk.en.vtt", "again.srt":
        (window,) = voxmill.Manifest.read(speech(data), supervisions=tmp_path / name).windows(30)
        assert [(part["offset"], part["duration"], part["text"]) for part in window["segments"]] == [
            (0, 2.25, "Printing, in the only sense"),
            (3.25, 5.5, "with which we are"),
        ]

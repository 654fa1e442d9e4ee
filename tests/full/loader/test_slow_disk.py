"""On a slow file system, many files are waited for at once, and no result changes. Nothing is timed."""

import subprocess
import textwrap

import pytest

from support import ROOT, python

PRELUDE = """
import ctypes, os, resource, sys
from pathlib import Path
import numpy as np
import voxmill
from corpora import jsonl
from loader_support import contents, make_corpus

shim, folder = ctypes.CDLL(os.environ["LD_PRELOAD"]), Path(sys.argv[1])
manifest = make_corpus(folder, 200)

def delay(micros=20_000):
    shim.latency_set(bytes(folder), ctypes.c_long(micros), True)

def loader(source, **options):
    return voxmill.Loader(source, features="waveform", max_duration=8, threads=2, **options)

def open_files():
    links = [os.path.realpath(entry) for entry in Path("/proc/self/fd").iterdir()]
    return [link for link in links if link.endswith((".flac", ".wav", ".tar"))]
"""


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "latency.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, ROOT / "bench/latency.c", "-ldl"], check=True)
    return library


@pytest.fixture
def run(shim, tmp_path):
    env = {"LD_PRELOAD": str(shim), "PYTHONPATH": f"{ROOT / 'python'}:{ROOT / 'tests'}"}
    return lambda program: python("-c", PRELUDE + textwrap.dedent(program), tmp_path, env=env)


def test_an_epoch_opens_each_file_once_and_many_at_a_time(run):
    run("""
        expected = contents(loader(manifest, speed=[0.9, 1.1]))
        delay()
        slow = loader(manifest, speed=[0.9, 1.1])
        assert shim.latency_most_waiting() > 16
        delay()
        assert contents(slow) == expected
        assert shim.latency_opens() == 200 and shim.latency_most_waiting() > 16
    """)


@pytest.mark.parametrize("micros", [0, 20_000])
@pytest.mark.parametrize("source", ["packed", "tars"])
def test_an_epoch_opens_each_shard_once(run, source, micros):
    run(f"""
        from tar_support import write_tar
        voxmill.pack(manifest, folder / "packed", shard_size=1_000_000)
        for first in range(4):
            members = {{f"u{{n}}.flac": (folder / f"u{{n}}.flac").read_bytes() for n in range(first, 200, 4)}}
            write_tar(folder / "tars" / f"{{first}}.tar", members)
        source = folder / "{source}"
        expected, slow = contents(loader(source)), loader(source)
        delay({micros})
        assert contents(slow) == expected
        assert shim.latency_opens() == len(list(source.rglob("*.tar"))) > 1
        delay({micros})
        assert voxmill.check(source)["errors"] == 0 and shim.latency_opens() < 100
    """)


def test_faults_are_the_same(run):
    run("""
        import warnings
        from faulty import everything_wrong, flip_byte
        warnings.simplefilter("ignore")
        (folder / "wrong").mkdir()
        wrong, probed = everything_wrong(folder / "wrong")[0], voxmill.Manifest.read(manifest).probe()
        (folder / "u7.flac").unlink()
        (folder / "u70.flac").write_bytes(b"")
        flip_byte(folder / "u170.flac")

        def failure(job):
            try:
                job()
            except Exception as error:
                return repr(error)
            raise AssertionError("it did not fail")

        def outcomes():
            skipping = loader(probed, on_error="skip")
            failures = [failure(lambda: list(loader(source))) for source in (probed, manifest)]
            return contents(skipping), skipping.stats()["skipped"], failures, voxmill.check(wrong)

        expected = outcomes()
        delay()
        assert outcomes() == expected and shim.latency_most_waiting() > 16
    """)


def test_long_files_keep_within_the_limit_on_open_files(run):
    run("""
        noise = np.random.default_rng(0).uniform(-0.1, 0.1, 600_000).astype(np.float32)
        voxmill.write_audio(folder / "long.wav", noise, 16000)
        rows = [{"id": str(n), "audio": f"{n}.wav", "start": 999 * n, "num_samples": 999} for n in range(200)]
        for row in rows:
            os.link(folder / "long.wav", folder / row["audio"])
        segments = jsonl(folder / "segments.jsonl", rows)
        expected = contents(loader(segments))
        resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
        delay(5000)
        assert contents(loader(segments)) == expected and shim.latency_most_waiting() > 4
    """)


def test_an_epoch_can_be_dropped_and_the_process_forked(run):
    run("""
        import time
        voxmill.pack(manifest, folder / "packed", shard_size=1_000_000)
        for source in (manifest, folder / "packed"):
            delay(0)
            expected = contents(loader(source))
            delay()
            batches = iter(loader(source))
            next(batches)
            if (child := os.fork()) == 0:
                del batches
                os._exit(contents(loader(source)) != expected)
            assert os.waitpid(child, 0)[1] == 0
            del batches
            while open_files():
                time.sleep(0.01)
    """)


@pytest.mark.parametrize("layout", ["pairs", "librispeech"])
def test_folders_and_transcripts_are_read_many_at_a_time(run, layout):
    run(f"""
        for n in range(200):
            chapter = folder / "corpus" / "train" / str(n % 5) / str(n % 40)
            chapter.mkdir(parents=True, exist_ok=True)
            os.link(folder / f"u{{n}}.flac", chapter / f"1-1-{{n}}.flac")
            transcript = f"1-1-{{n}}.txt" if "{layout}" == "pairs" else "1-1.trans.txt"
            with (chapter / transcript).open("a") as file:
                print(f"1-1-{{n}} WORDS", file=file)
        expected = list(voxmill.Manifest.read(folder / "corpus"))
        delay()
        assert list(voxmill.Manifest.read(folder / "corpus")) == expected and len(expected) == 200
        assert shim.latency_most_waiting() > 16
    """)

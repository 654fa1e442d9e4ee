"""Tars as WebDataset, WeNet and NeMo write them."""

import io
import tarfile

import numpy as np

import voxmill
from corpora import jsonl
from loader_support import rows

SOUNDS = [np.random.default_rng(n).integers(-999, 999, 8000 + n).astype(np.float32) / 32768 for n in range(3)]


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            if isinstance(content, np.ndarray):
                voxmill.write_audio(path.with_suffix(".flac"), content, 16000)
                content = path.with_suffix(".flac").read_bytes()
                path.with_suffix(".flac").unlink()
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))


def heard_by_text(source, **options):
    """The samples of each transcript's audio."""
    manifest = voxmill.Manifest.read(source, **options)
    heard = rows(voxmill.Loader(manifest, features="waveform"))
    assert len(heard) == len(manifest)
    return {row["text"]: heard[row["id"]] for row in manifest}


def nemo_shards(folder, extension="flac"):
    """Three shards, of which the last was added later. Segments of `a` lie in the first two."""
    shards = [
        [("_a", 0, 0.1, "a0"), ("_a-sub1", 0.2, 0.1, "a2")],
        [("_a", 0.1, 0.1, "a1"), ("_b", None, 8001 / 16000, "b"), ("_a-sub1", 0.3, 0.1, "a3")],
        [("_c", None, 8002 / 16000, "c")],
    ]
    (folder / "sharded_manifests").mkdir(parents=True)
    everything, expected = [], {}
    for number, shard in enumerate(shards):
        sounds = {name[:2]: SOUNDS["abc".index(name[1])] for name, *_ in shard}
        write_tar(folder / f"audio_{number}.tar", {f"{name}.flac": sound for name, sound in sounds.items()})
        listed = []
        for name, offset, duration, text in shard:
            row = {
                "audio_filepath": f"{name}.{extension}",
                "duration": duration,
                "text": text,
                "shard_id": number,
            }
            listed.append(row if offset is None else row | {"offset": offset})
            expected[text] = sounds[name[:2]][round((offset or 0) * 16000) :][: round(duration * 16000)]
        jsonl(folder / f"sharded_manifests/manifest_{number}.json", listed)
        everything += listed
    jsonl(folder / "tarred_audio_manifest.json", everything[:-1])
    jsonl(folder / "tarred_audio_manifest_version_1.json", everything)
    return expected

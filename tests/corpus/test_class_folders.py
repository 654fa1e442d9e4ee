"""Speakers and labels from the names of folders."""

import numpy as np
import pytest

import voxmill
from voxmill.streams import Audio, Class


def furnish(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        voxmill.write_audio(folder / name, np.full(800, 0.1, np.float32), 16000)


def classes(source, field, **options):
    loader = voxmill.Loader(source, streams={"wave": Audio(), "y": Class(field)}, **options)
    return {
        key: loader.classes["y"][y] for batch in loader for key, y in zip(batch.ids, batch["y"], strict=True)
    }


@pytest.mark.parametrize(
    ("above", "fields", "split"),
    [
        ("", ["speaker", "video"], None),
        ("wav/", ["", "speaker", "video"], None),
        ("dev/aac/", ["", "speaker", "video"], "dev"),
    ],
)
def test_voxceleb(tmp_path, above, fields, split):
    # A video's id can spell the name of a split by chance.
    clips = ["id10001/1zcIwhmdeo4/00001", "id10001/7gWzIy6yIIk/00001", "id10002/0_dEv-AeN-Q/00001"]
    furnish(tmp_path, [f"{above}{clip}.wav" for clip in clips])
    manifest = voxmill.Manifest.read(tmp_path, folder_fields=fields)
    assert [(row["video"], row.get("split")) for row in manifest] == [
        (clip.split("/")[1], split) for clip in clips
    ]
    assert classes(manifest, "speaker") == {above + clip: clip[:7] for clip in clips}


@pytest.mark.parametrize("options", [{}, {"folder_fields": ["label"]}])
def test_speech_commands(tmp_path, caplog, options):
    clips = [f"{word}/{speaker}_nohash_0" for word in ("no", "yes") for speaker in ("aa", "bb", "cc")]
    furnish(tmp_path, [*(f"{clip}.wav" for clip in clips), "_background_noise_/white_noise.wav"])
    (tmp_path / "validation_list.txt").write_text("no/bb_nohash_0.wav\nyes/bb_nohash_0.wav\n")
    (tmp_path / "testing_list.txt").write_text(
        "no/cc_nohash_0.wav\r\nyes/cc_nohash_0.wav\r\nup/cc_nohash_0.wav\r\n"
    )
    manifest = voxmill.Manifest.read(tmp_path, **options)
    assert "white_noise" in caplog.text and "up/cc_nohash_0.wav" in caplog.text
    assert [row["speaker"] for row in manifest] == ["aa", "bb", "cc"] * 2
    for split, speaker in {"train": "aa", "validation": "bb", "test": "cc"}.items():
        got = classes(manifest, "label", split=split)
        assert got == {f"{word}/{speaker}_nohash_0": word for word in ("no", "yes")}
    assert len(voxmill.Manifest.read(tmp_path, splits=["test"])) == 2
    assert len(voxmill.Manifest.read(tmp_path / "_background_noise_")) == 1

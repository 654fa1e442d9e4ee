"""`voxmill epoch --html`."""

import base64
import html
import json
import re
import struct

import numpy as np
import pytest

import voxmill
from corpora import jsonl
from support import command
from voxmill.streams import Audio

MARKUP = "<script>alert(1)</script> &amp;"


def embedded(page, kind):
    return [base64.b64decode(data) for data in re.findall(f'src="data:{kind};base64,([^"]*)"', page)]


def sounds(page, folder):
    for flac in embedded(page, "audio/flac"):
        (folder / "clip.flac").write_bytes(flac)
        yield voxmill.read_audio(folder / "clip.flac")[0]


def sizes(page):
    return [struct.unpack(">II", png[16:24]) for png in embedded(page, "image/png")]


@pytest.mark.parametrize("crop", [{}, {"crop": 0.8, "short": "repeat"}])
def test_the_page_plays_the_audio_that_the_features_are_made_from(dataset, manifest, tmp_path, crop):
    flags = ["--noise", manifest, "--noise-probability", 1, "--speed", "0.9,1.1", "--batch-size", 5]
    flags += [part for name, value in crop.items() for part in (f"--{name}", value)]
    done = command("epoch", dataset, *flags, "--html", tmp_path / "page.html", "--json")
    assert json.loads(done.stdout)["utterances"] == 60
    page = (tmp_path / "page.html").read_text()
    options = {"noise": manifest, "noise_probability": 1, "speed": [0.9, 1.1], "batch_size": 5} | crop
    batch = next(iter(voxmill.Loader(dataset, features="waveform", **options)))
    assert re.findall("<figcaption><b>(.*?)</b>", page) == batch.ids
    for sound, row, length in zip(sounds(page, tmp_path), batch.inputs, batch.input_lengths, strict=True):
        np.testing.assert_allclose(sound, row[:length], atol=2**-15)
    assert sizes(page) == [
        (frames, 80) for frames in next(iter(voxmill.Loader(dataset, **options))).input_lengths
    ]
    texts = [text for text in batch.texts for _ in range(1 if crop else 2)]
    assert re.findall('class="transcript" dir="auto">(.*?)</p>', page) == texts


def test_the_page_shows_any_streams_and_keeps_text_as_text(tmp_path):
    stereo = np.random.default_rng(0).uniform(-0.5, 0.5, (8000, 2)).astype(np.float32)
    voxmill.write_audio(tmp_path / "a.wav", stereo, 16000)
    row = {"id": MARKUP, "audio": "a.wav", "text": MARKUP, "speaker": "<i>", "score": 0.25}
    source = jsonl(tmp_path / "m.jsonl", [row, row | {"id": "b", "text": "a"}])
    (tmp_path / "vocab.json").write_text(json.dumps(["<unk>", *sorted(set(MARKUP))]))
    streams = {
        "wave": {"audio": {"channels": "all"}},
        "x": {"tokens": {"template": "a", "target": "{text}", "padding_side": "left"}},
        "who": {"activity": {"speakers": 3}},
        "speaker": {"class": {"field": "speaker"}},
        "score": {"values": {"field": "score"}},
    }
    flags = [f"--stream={name}={json.dumps(stream)}" for name, stream in streams.items()]
    flags += ["--tokenizer", tmp_path / "vocab.json", "--shuffle=false", "--html", tmp_path / "page.html"]
    command("epoch", source, *flags)
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page and "<i>" not in page
    texts = [html.unescape(text) for text in re.findall('dir="auto">(.*?)</p>', page)]
    assert texts == [MARKUP, "a" + MARKUP, MARKUP, "a", "aa", "a"]
    assert sizes(page) == [(50, 3)] * 2 and "<b>0.25</b>" in page and "0: &quot;&lt;i&gt;&quot;" in page
    [batch] = voxmill.Loader(source, streams={"wave": Audio(channels="all")})
    np.testing.assert_allclose(list(sounds(page, tmp_path)), batch["wave"].reshape(4, -1), atol=2**-15)

    command("epoch", source, *flags)
    assert "--overwrite" in command("epoch", source, *flags, "--speed", 1.1, status=1).stderr
    command("epoch", source, *flags, "--speed", 1.1, "--overwrite")
    command("epoch", source, "--html", source, "--overwrite", status=2)
    assert len(voxmill.Manifest.read(source)) == 2

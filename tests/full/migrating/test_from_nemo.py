import logging
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import voxmill
from corpora import jsonl, put, read, samples_of, sound
from toolkit_support import skip_initialisers


@pytest.fixture(autouse=True)
def nemo(toolkits, monkeypatch):
    packages = ["common.data.lhotse", "common.parts.preprocessing", "asr.parts.preprocessing"]
    skip_initialisers(toolkits, "nemo.utils", *(f"nemo.collections.{name}" for name in packages))
    sys.modules["nemo.utils"].logging = logging
    # These modules need Lightning. One expands patterns and one augments, which no test here asks for.
    patterns = Mock(expand_sharded_filepaths=lambda path, **options: [str(path)])
    monkeypatch.setitem(sys.modules, "nemo.collections.asr.data.audio_to_text", patterns)
    monkeypatch.setitem(sys.modules, "nemo.collections.asr.parts.preprocessing.perturb", Mock())


def cuts(manifest):
    from nemo.collections.common.data.lhotse.nemo_adapters import LazyNeMoIterator

    return list(LazyNeMoIterator(manifest))


def test_the_same_rows_are_skipped_and_rows_may_share_audio(tmp_path):
    sound(tmp_path / "a.wav")
    marks = [False, "", 0, None, True, 1, "low score", "0"]
    rows = [
        {"audio_filepath": "a.wav", "duration": 1, "text": f"{mark!r}", "_skipme": mark} for mark in marks
    ]
    manifest = jsonl(tmp_path / "m.json", rows)
    theirs = [(cut.supervisions[0].text,) for cut in cuts(manifest)]
    assert read(manifest, "text") == theirs and len(set(read(manifest, "id"))) == len(theirs) == 4


def test_transcripts_come_from_the_same_places(tmp_path):
    from nemo.collections.common.parts.preprocessing.manifest import item_iter

    file = str(put(tmp_path / "b.txt", "from a \r\nfile\n"))
    texts = [{"text": "own", "text_filepath": file}, {"text_filepath": file}, {}]
    shared = {"audio_filepath": str(sound(tmp_path / "a.wav")), "duration": 1, "normalized_text": "spelt"}
    manifest = jsonl(tmp_path / "m.json", [shared | text for text in texts])
    assert read(manifest, "text") == [(item["text"],) for item in item_iter(str(manifest))]


@pytest.mark.parametrize("part", [{}, {"offset": 0.25, "duration": 1.5}])
def test_nemo_hears_the_same_audio_in_a_manifest_that_we_write(tmp_path, rows, part):
    ours = voxmill.Manifest.from_rows([rows[3] | part]).probe()
    ours.write(tmp_path / "m.json", to="nemo")
    (cut,) = cuts(tmp_path / "m.json")
    assert cut.supervisions[0].text == ours[0]["text"]
    assert np.array_equal(samples_of(ours[0]), cut.load_audio()[0])


def test_a_segment_has_the_same_audio(tmp_path, rows):
    row = {"audio_filepath": str(rows[3]["audio"]), "offset": 0.25, "duration": 1.5, "text": "a part"}
    (cut,) = cuts(manifest := jsonl(tmp_path / "m.json", [row]))
    assert np.array_equal(samples_of(voxmill.Manifest.read(manifest).probe()[0]), cut.load_audio()[0])


def test_the_preset_is_nemos_own_preprocessor(speech):
    from nemo.collections.asr.parts.preprocessing.features import FilterbankFeatures

    preprocessor = FilterbankFeatures(n_window_size=400, n_fft=512, nfilt=80, dither=0, pad_to=0).eval()
    (waves,), (ours,) = (
        voxmill.Loader(speech, features=name, shuffle=False) for name in ("waveform", "nemo")
    )
    theirs, lengths = preprocessor(torch.from_numpy(waves.inputs), torch.from_numpy(waves.input_lengths))
    assert lengths.tolist() == ours.input_lengths.tolist()
    assert np.mean(np.abs(theirs.transpose(1, 2).numpy() - ours.inputs) > 1e-3) <= 2e-5

"""Opus, which libsndfile counts at its encoder's input rate, through each tool that uses libsndfile."""

import json
import shutil
import tarfile

import lhotse
import numpy as np
import pytest
import soundfile
from speechbrain.dataio import dataio as speechbrain

import voxmill
from corpora import jsonl, put, read
from support import command
from voxmill import dataio

SECONDS = 8


@pytest.fixture(scope="module", params=[16000, 24000, 48000])
def opus(request, tmp_path_factory):
    """A file whose pitch tells the time, and its rate to libsndfile."""
    path, rate = tmp_path_factory.mktemp("opus") / "a.opus", request.param
    time = np.arange(SECONDS * rate + 7) / rate
    soundfile.write(path, 0.3 * np.sin(2 * np.pi * (100 * time + 25 * time**2)), rate, "OPUS", format="OGG")
    return path, rate


def assert_alike(ours, theirs):
    """The decoders resample differently, and may be a sample apart. Another span would not be alike."""
    assert ours.shape == theirs.shape
    assert np.dot(ours, theirs) / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.98


def loaded(source, rate):
    (batch,) = voxmill.Loader(source, features="waveform", sample_rate=rate, shuffle=False)
    return {key: batch.inputs[n, : batch.input_lengths[n]] for n, key in enumerate(batch.ids)}


def assert_is_second_six(source, opus):
    path, rate = opus
    (ours,) = loaded(source, rate).values()
    assert_alike(ours, soundfile.read(path, rate, 6 * rate)[0])


def test_speechbrains_ranges_are_read(opus, tmp_path):
    (path, rate), misnamed = opus, shutil.copy(opus[0], tmp_path / "a.wav")
    span = {"start": 6 * rate, "stop": 7 * rate}
    sources = [
        put(tmp_path / "m.csv", f"ID,duration,wav,start,stop\nu,1.0,{path},{6 * rate},{7 * rate}\n"),
        put(tmp_path / "m.json", json.dumps({"u": {"wav": {"file": str(path)} | span}})),
        put(tmp_path / "misnamed.json", json.dumps({"u": {"wav": str(misnamed)} | span})),
    ]
    for source in sources:
        assert_is_second_six(source, opus)
    assert read(sources[0], "start", "num_samples", "sample_rate", "counted_by") == [
        (288000, 48000, 48000, None)
    ]
    for to in ("jsonl", "csv", "nemo", "kaldi", "lhotse", "speechbrain-json"):
        voxmill.Manifest.read(sources[0]).write(tmp_path / to, to=to)
        assert_is_second_six(tmp_path / to, opus)
    assert_is_second_six(voxmill.Manifest.merge([voxmill.Manifest.read(sources[0])]), opus)


def test_a_range_keeps_its_meaning_while_the_audio_is_away(opus, tmp_path):
    path, rate = opus
    source = put(tmp_path / "m.csv", f"ID,wav,start,stop\nu,a.opus,{6 * rate},{7 * rate}\n")
    command("convert", source, tmp_path / "m.jsonl")
    shutil.copy(path, tmp_path)
    assert_is_second_six(tmp_path / "m.jsonl", opus)


def test_other_tools_read_what_we_write(opus, tmp_path):
    path, rate = opus
    rows = [
        {"id": "part", "audio": str(path), "start": 288000, "num_samples": 48000},
        {"id": "all", "audio": str(path)},
    ]
    manifest = voxmill.Manifest.read(jsonl(tmp_path / "m.jsonl", rows))
    expected = {"part": soundfile.read(path, rate, 6 * rate)[0], "all": soundfile.read(path)[0]}
    manifest.write(tmp_path / "cuts.jsonl", to="lhotse")
    cuts = lhotse.load_manifest(tmp_path / "cuts.jsonl")
    lhotse.validate(cuts, read_data=True)
    for key, samples in expected.items():
        assert_alike(cuts[key].load_audio()[0], samples)
    for form in ("csv", "json"):
        manifest.write(tmp_path / form, to=f"speechbrain-{form}")
        for key, item in getattr(speechbrain, f"load_data_{form}")(str(tmp_path / form)).items():
            span = {"file": item["wav"], "start": int(item["start"]), "stop": int(item["stop"])}
            assert_alike(speechbrain.read_audio(span).numpy(), expected[key])


def test_lhotses_manifests_are_read(opus, tmp_path):
    path, rate = opus
    cut = lhotse.Recording.from_file(path).to_cut()
    lhotse.CutSet.from_cuts([cut.truncate(offset=6, duration=1)]).to_file(tmp_path / "part.jsonl")
    assert_is_second_six(tmp_path / "part.jsonl", opus)
    lhotse.CutSet.from_cuts([cut]).to_file(tmp_path / "all.jsonl")
    assert_alike(loaded(tmp_path / "all.jsonl", rate)["a"], cut.load_audio()[0])


def test_a_stated_rate_in_nemos_rows_is_libsndfiles(opus, tmp_path):
    path, rate = opus
    row = {"offset": 6, "duration": 1, "sample_rate": rate}
    assert_is_second_six(jsonl(tmp_path / "m.json", [row | {"audio_filepath": str(path)}]), opus)
    jsonl(tmp_path / "tars/tarred_audio_manifest.json", [row | {"audio_filepath": "a.wav", "shard_id": 0}])
    with tarfile.open(tmp_path / "tars/audio_0.tar", "w") as tar:
        tar.add(path, "a.opus")
    assert_is_second_six(tmp_path / "tars", opus)


def test_dataio_reads_speechbrains_samples(opus):
    path, rate = str(opus[0]), opus[1]
    for span in ({}, {"start": 6 * rate}, {"start": 6 * rate, "stop": 7 * rate}, {"start": 5, "stop": 10**7}):
        source = {"file": path} | span
        assert_alike(dataio.read_audio(source), speechbrain.read_audio(source).numpy())
    assert_alike(dataio.read_audio(path), speechbrain.read_audio(path).numpy())
    assert len(dataio.read_audio({"file": path, "start": 9 * rate})) == 0
    both = {"files": [path, path], "start": rate, "stop": 2 * rate}
    assert_alike(
        dataio.read_audio_multichannel(both).ravel(),
        speechbrain.read_audio_multichannel(both).numpy().ravel(),
    )

"""What the first release stored still opens. The files in `golden/v1` are never written again."""

import hashlib
import json
import shutil

import numpy as np
import pytest

import voxmill
from corpora import jsonl
from support import GOLDEN

STORED = json.loads((GOLDEN / "v1/expected.json").read_text())
#: For each case: a loader's arguments, its state in mid-epoch, and the batches that followed.
STATES = {
    case["name"]: case for case in map(json.loads, (GOLDEN / "v1/states.jsonl").read_text().splitlines())
}
LONG = 70_000


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    """A copy of the stored files, with the sources that are too large to keep."""
    folder = shutil.copytree(GOLDEN / "v1", tmp_path_factory.mktemp("golden") / "v1")
    shutil.unpack_archive(folder / "runs.tar.gz", folder)
    for index in folder.glob("stored*/*.scp"):  # Kaldi's indexes hold absolute paths.
        index.write_text(index.read_text().replace("/tmp/v1", str(folder)))
    write_long_sources(folder)
    return folder


def write_long_sources(folder):
    """Sources with more rows than one window of the plan."""
    spans = ({"offset": (1 + n % 7) / 1000, "duration": (1 + n * 7919 % 23) / 2000} for n in range(LONG))
    clip = {"audio": "room.wav", "sample_rate": 16000}
    jsonl(folder / "long.jsonl", ({"id": f"r{n}"} | clip | span for n, span in enumerate(spans)))
    (folder / "long.txt").write_text("".join("the " * (n * 7919 % 11) + "mill\n" for n in range(LONG)))


def make_loader(case):
    options = dict(case["options"])
    if isinstance(options.get("features"), list):
        extractor, keywords = options["features"]
        options["features"] = getattr(voxmill, extractor)(**keywords)
    return getattr(voxmill, case["loader"])(case["sources"], **options)


def labels(batch):
    """What must stay exactly the same in a batch."""
    names = ("texts", "input_lengths", "tokens", "tokens_bos", "tokens_eos", "alignments", "targets")
    values = {name: getattr(batch, name, None) for name in ("ids", "sources", *names)}
    return {name: np.asarray(value).tolist() for name, value in values.items() if value is not None}


def level(batch):
    """The mean size of the inputs. The last bits of features differ between processors."""
    return float(np.abs(batch.inputs).mean(dtype=float))


def digest(batches):
    return hashlib.sha256(json.dumps([labels(batch) for batch in batches]).encode()).hexdigest()


@pytest.mark.parametrize("name", ["prepared", "packed"])
def test_a_dataset_and_its_checkpoint(golden, name):
    loader = voxmill.Loader(golden / name, features="waveform", max_utterances=1, seed=3)
    loader.load_state_dict(STORED[name]["state"])
    batches = list(loader)
    assert [[*batch.ids, *batch.texts, *batch.tokens.tolist()] for batch in batches] == STORED[name]["rest"]
    for batch in batches:
        assert np.array_equal(batch.inputs[0], voxmill.read_audio(golden / f"corpus/{batch.ids[0]}.flac")[0])


@pytest.mark.parametrize("name", STATES)
def test_a_state_continues_its_epoch(golden, monkeypatch, name):
    monkeypatch.chdir(golden)
    case = STATES[name]
    loader = make_loader(case)
    loader.load_state_dict(case["state"])
    assert loader.steps_to_run == case["steps"]
    batches = list(loader)
    assert loader.epoch == case["state"]["epoch"] + 1
    if "digest" in case:
        assert digest(batches) == case["digest"]
        return
    assert [labels(batch) for batch in batches] == case["rest"]
    if "levels" in case:  # Not kept for SpecAugment, whose masks a state does not fix.
        np.testing.assert_allclose([level(batch) for batch in batches], case["levels"], rtol=1e-4)


@pytest.mark.parametrize("name", [name for name, case in STATES.items() if "rest" in case])
def test_a_state_saved_again_in_that_epoch_continues_it_too(golden, monkeypatch, name):
    monkeypatch.chdir(golden)
    case = STATES[name]
    first, second = make_loader(case), make_loader(case)
    first.load_state_dict(case["state"])
    next(iter(first))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert [labels(batch) for batch in second] == case["rest"][1:]


@pytest.mark.parametrize(
    ("name", "changed", "message"),
    [
        ("fbank", {"features": ["Fbank", {"num_mel_bins": 40}]}, "num_mel_bins was 80 and is 40"),
        ("fbank", {"features": ["Fbank", {"preset": "lhotse"}]}, "snip_edges was true and is false"),
        ("mfcc", {"features": ["Mfcc", {"num_ceps": 12}]}, "num_ceps was 13 and is 12"),
        ("spec_augment", {"spec_augment": {"time_masks": 3}}, "time_masks was 10 and is 3"),
        ("weights", {"weights": [1, 1]}, "weights was"),
    ],
)
def test_a_state_is_still_refused_with_other_options(golden, monkeypatch, name, changed, message):
    monkeypatch.chdir(golden)
    case = STATES[name]
    with pytest.raises(voxmill.Error, match=message):
        make_loader(case | {"options": case["options"] | changed}).load_state_dict(case["state"])


def test_the_epoch_after_a_state_has_todays_plan(golden, monkeypatch):
    monkeypatch.chdir(golden)
    resumed, fresh = make_loader(STATES["weights"]), make_loader(STATES["weights"])
    resumed.load_state_dict(STATES["weights"]["state"])
    assert any(len(set(batch.ids)) < len(batch) for batch in list(resumed))
    fresh.set_epoch(resumed.epoch)
    assert digest(resumed) == digest(fresh)


@pytest.mark.parametrize("name", ["fbank", "lhotse", "whisper", "mfcc"])
def test_saved_feature_options_make_the_same_extractor(golden, monkeypatch, name):
    monkeypatch.chdir(golden)
    settings = make_loader(STATES[name]).state_dict()["settings"]
    saved = STATES[name]["state"]["settings"]["feature_options"]
    assert voxmill.dsp.Extractor(**saved).options == settings["feature_options"]


def test_stored_features_and_their_statistics(golden):
    source, stats = golden / "speech/manifest.jsonl", golden / "stored/global_cmvn.stats"
    options = {"shuffle": False, "cmvn": stats}
    (stored,) = voxmill.Loader(golden / "stored", features="stored", **options)
    (computed,) = voxmill.Loader(source, features=voxmill.Fbank(num_mel_bins=8), **options)
    assert (stored.ids, stored.texts) == (computed.ids, computed.texts)
    np.testing.assert_allclose(stored.inputs, computed.inputs, atol=2e-3)
    with pytest.raises(voxmill.Error, match="low_freq"):
        voxmill.Loader(source, features=voxmill.Fbank(num_mel_bins=8, low_freq=60), **options)


def test_preparing_a_dataset_again_leaves_it_as_it_is(golden):
    description = json.loads((golden / "prepared/voxmill.json").read_text())
    del description["files"]["report.html"]  # It is not kept here.
    (golden / "prepared/voxmill.json").write_text(json.dumps(description))
    before = {path: path.read_bytes() for path in (golden / "prepared").iterdir() if path.is_file()}
    assert not voxmill.prepare(golden / "corpus", golden / "prepared", unit="char", case="lower")["changed"]
    assert {path: path.read_bytes() for path in before} == before

"""`voxmill features`."""

import json

import numpy as np
import pytest

import voxmill
from corpora import sound
from support import command
from voxmill import kaldi

# Id, seconds, rate, speaker, split. The long ones make the job three parts.
ROWS = [
    ("d", 1, 8000, "y", "dev"),
    ("a", 121, 16000, "x", "train"),
    ("b", 121, 16000, "y", "train"),
    ("c", 0.01, 16000, "x", "train"),
]


@pytest.fixture
def source(tmp_path):
    rng, lines = np.random.default_rng(0), []
    for id, seconds, rate, speaker, split in ROWS:
        voxmill.write_audio(tmp_path / f"{id}.wav", rng.uniform(-0.3, 0.3, int(seconds * rate)), rate)
        lines.append(
            json.dumps(
                {
                    "id": id,
                    "audio": f"{id}.wav",
                    "text": f"say {id}",
                    "speaker": speaker,
                    "split": split,
                    "sample_rate": rate,
                    "num_samples": int(seconds * rate),
                }
            )
        )
    (tmp_path / "m.jsonl").write_text("\n".join(lines))
    return tmp_path / "m.jsonl"


def test_features_and_statistics_are_those_of_fbank(source, tmp_path):
    out = tmp_path / "out"
    report = json.loads(command("features", source, out, "--json").stdout)
    stored = dict(kaldi.read(out / "feats.scp"))
    assert list(stored) == ["a", "b", "c", "d"] and stored["c"].size == 0
    for id in "abd":
        assert np.array_equal(
            stored[id], voxmill.Fbank()(voxmill.read_audio(tmp_path / f"{id}.wav", sample_rate=16000)[0])
        )
    assert (report["utterances"], report["frames"]) == (4, sum(map(len, stored.values())))

    def statistics(ids):
        frames = np.concatenate([stored[id] for id in ids]).astype(np.float64)
        return np.array([[*frames.sum(0), len(frames)], [*(frames**2).sum(0), 0]])

    paddle = json.loads((out / "mean_std.json").read_text())
    np.testing.assert_allclose(
        [[*paddle["mean_stat"], paddle["frame_num"]], [*paddle["var_stat"], 0]], statistics("ab"), rtol=1e-12
    )
    np.testing.assert_allclose(kaldi.read_at(out / "global_cmvn.stats"), statistics("ab"), rtol=1e-12)
    np.testing.assert_allclose(dict(kaldi.read(out / "cmvn.scp"))["y"], statistics("bd"), rtol=1e-12)
    assert json.loads((out / "features.json").read_text())["features"] == voxmill.Fbank().options
    (batch,) = voxmill.Loader(out, split="dev", features="stored")
    assert batch.texts == ["say d"] and np.array_equal(batch.inputs[0], stored["d"])


def test_a_failed_job_looks_unfinished_and_continues(source, tmp_path):
    out, audio = tmp_path / "out", (tmp_path / "d.wav").read_bytes()
    (tmp_path / "d.wav").write_bytes(audio[:5000])
    with pytest.raises(ValueError, match='m.jsonl:1: utterance "d"'):
        kaldi.store_features(source, out, threads=1)
    assert not (out / "feats.scp").exists()
    first = (out / "feats.1.ark").stat().st_ino
    assert kaldi.store_features(source, out, skip_bad=True)["skipped"] == 1
    assert (out / "feats.1.ark").stat().st_ino == first
    (tmp_path / "d.wav").write_bytes(audio)
    assert kaldi.store_features(source, out, overwrite=True)["utterances"] == 4


def test_other_options_need_overwrite_and_threads_change_nothing(source, tmp_path):
    options = {"kind": "mfcc", "dither": 1.0, "compress": True}
    kaldi.store_features(source, tmp_path / "one", threads=1, **options)
    kaldi.store_features(source, tmp_path / "three")
    with pytest.raises(voxmill.Error, match="overwrite=True"):
        kaldi.store_features(source, tmp_path / "three", **options)
    assert kaldi.store_features(source, tmp_path / "three", threads=3, overwrite=True, **options)["dim"] == 13
    for name in ("feats.1.ark", "feats.2.ark", "feats.3.ark", "mean_std.json", "cmvn.ark"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "three" / name).read_bytes()


def test_finishing_refuses_the_parts_of_other_data(source, tmp_path):
    command("features", source, tmp_path / "out", "--part", "1/1")
    source.write_text(source.read_text().replace('"id": "a"', '"id": "bb"'))
    assert "other data" in command("features", source, tmp_path / "out", "--finish", status=1).stderr
    assert not (tmp_path / "out/feats.scp").exists()


def test_a_part_whose_audio_has_changed_is_computed_again(source, tmp_path):
    command("features", source, tmp_path / "out", "--part", "1/1")
    voxmill.write_audio(tmp_path / "d.wav", np.zeros(8000), 8000)
    kaldi.store_features(source, tmp_path / "out")
    assert np.ptp(dict(kaldi.read(tmp_path / "out/feats.scp"))["d"]) == 0


def test_a_description_that_is_not_ours_needs_overwrite(source, tmp_path):
    (tmp_path / "features.json").write_text('{"mine": 1}')
    assert "--overwrite" in command("features", source, tmp_path, status=1).stderr
    assert (tmp_path / "features.json").read_text() == '{"mine": 1}'


def test_the_loader_refuses_the_statistics_of_other_features(tmp_path):
    corpus, stats = sound(tmp_path / "corpus/a.wav").parent, tmp_path / "out/global_cmvn.stats"
    voxmill.kaldi.store_features(corpus, stats.parent)
    (batch,) = voxmill.Loader(corpus, cmvn=stats)
    assert abs(batch.inputs.mean()) < 1e-3
    with pytest.raises(voxmill.Error, match='preset is "kaldi", not "lhotse"'):
        voxmill.Loader(corpus, cmvn=stats, features=voxmill.Fbank("lhotse"))


def test_features_and_subsets_of_a_datasets_manifest_keep_its_labels(tmp_path):
    voxmill.write_audio(tmp_path / "a.wav", np.sin(np.arange(32000)) / 2, 16000)
    (plain := tmp_path / "m.jsonl").write_text('{"audio": "a.wav", "text": "Mill, Wheel!"}')
    data, out = tmp_path / "data", tmp_path / "fbank"
    voxmill.prepare(plain, data, unit="char", case="lower", punctuation="remove")

    def labels(source, **options):
        (batch,) = voxmill.Loader(source, **options)
        return batch.texts, None if batch.tokens is None else batch.tokens.tolist()

    assert labels(data)[0] == ["mill wheel"]
    command("features", data, out)
    command("filter", data / "manifest.jsonl", tmp_path / "subset.jsonl")
    assert labels(out, features="stored") == labels(tmp_path / "subset.jsonl") == labels(data)
    command("features", plain, out, "--overwrite")
    assert labels(out, features="stored") == (["Mill, Wheel!"], None)

import json

import numpy as np
import pytest

import voxmill
from faulty import RATE, TEXT, everything_wrong, flip_byte, float_wav, found, letters, manifest, noise, row
from support import command
from voxmill import kaldi


def ids(source):
    return [one["id"] for one in voxmill.Manifest.read(source)]


def test_many_faults_are_found_in_one_pass_each_with_its_place(tmp_path):
    source, errors, warnings = everything_wrong(tmp_path)
    findings = json.loads(command("check", source, "--json", status=1).stdout)
    assert (found(findings, "error"), found(findings, "warning")) == (errors, warnings)
    lines = source.read_text().splitlines()
    assert (findings["utterances"], findings["sound"]) == (len(lines), len(lines) - len(errors))
    for fault in findings["faults"]:
        file, line = fault["location"].rsplit(":", 1)
        assert file == str(source)
        assert f'"id": "{fault["id"] or "cut"}"' in lines[int(line) - 1]
        assert fault["message"]
        assert fault["remedy"]
    in_python = voxmill.check(source, threads=1)
    assert in_python == voxmill.check(source, threads=3)
    for fault in in_python["faults"] + findings["faults"]:
        del fault["remedy"]  # It spells options as each front end does.
    assert in_python == findings


def test_faults_are_printed_by_cause(tmp_path):
    rows = [{"id": f"u{n}", "audio": f"{n}.wav"} for n in range(40)]
    done = command("check", manifest(tmp_path, rows), status=1)
    assert done.stdout.count("Missing audio") == done.stdout.count("remedy:") == 1
    assert "and 35 more" in done.stdout
    assert "errors in 40 of 40 utterances" in done.stderr


def test_the_clean_subset_passes_and_loads(tmp_path):
    source, _, warnings = everything_wrong(tmp_path)
    clean = tmp_path / "elsewhere/clean.jsonl"
    command("check", source, "--clean", clean, status=1)
    assert set(ids(clean)) == {"good", "held-out"} | {key for _, key in warnings}
    assert found(json.loads(command("check", clean, "--json").stdout)) == warnings
    loaded = [key for batch in voxmill.Loader(clean, split="*") for key in batch.ids]
    assert sorted(loaded) == sorted(ids(clean))
    piped = command("check", source, "--clean", "-", "--strict", status=1).stdout
    assert [json.loads(line)["id"] for line in piped.splitlines()] == ["good", "held-out"]


@pytest.mark.parametrize("option", ["--clean", "--html"])
@pytest.mark.parametrize("name", ["m.jsonl", "flipped.flac", "letters.model"])
def test_no_input_is_replaced(tmp_path, option, name):
    source, model = everything_wrong(tmp_path)[0], letters(tmp_path)
    before = (tmp_path / name).read_bytes()
    command("check", source, "--tokenizer", model, option, tmp_path / name, status=2)
    assert (tmp_path / name).read_bytes() == before


def test_a_valid_corpus_has_no_faults_even_without_transcripts(tmp_path):
    rows = [{"audio": row(tmp_path, key)["audio"]} for key in "abc"]
    assert (
        "3 utterances checked, 3.0 s decoded: 0 errors, 0 warnings"
        in command("check", manifest(tmp_path, rows)).stdout
    )


@pytest.mark.parametrize("suffix", [".flac", ".wav"])
def test_a_truncated_file_is_an_error(tmp_path, suffix):
    source = manifest(tmp_path, [row(tmp_path, "a", noise("a", 3), suffix=suffix)])
    path = tmp_path / f"a{suffix}"
    path.write_bytes(path.read_bytes()[:30000])
    [fault] = voxmill.check(source)["faults"]
    assert fault["severity"] == "error"
    assert "expected 48000" in fault["message"]


def test_a_long_recording_is_decoded_to_its_end(tmp_path):
    samples = np.tile(noise("long", 10), 28)
    rows = [row(tmp_path, "a", samples), row(tmp_path, "b", samples, suffix=".wav")]
    source = manifest(tmp_path, rows)
    assert found(voxmill.check(source, ignore=["speaking_rate"])) == [("duplicate_audio", "b")]
    flip_byte(tmp_path / "a.flac", 0.999)
    assert found(voxmill.check(source, ignore=["speaking_rate"])) == [("damaged_audio", "a")]


def test_each_channel_and_segment_is_judged_alone(tmp_path):
    left = np.concatenate([noise("left"), np.full(RATE, 0.25, np.float32)])
    both = row(tmp_path, "a", np.stack([left, np.zeros_like(left)], axis=1))
    rows = [
        both | {"id": "speech", "channel": 0, "start": 0, "num_samples": RATE},
        both | {"id": "offset", "channel": 0, "start": RATE, "num_samples": RATE},
        both | {"id": "right", "channel": 1},
        float_wav(tmp_path / "unscaled.wav", noise("unscaled") * 32768),
    ]
    faults = [("silence", "offset"), ("silence", "right"), ("clipping", "unscaled")]
    assert found(voxmill.check(manifest(tmp_path, rows))) == faults


def test_a_leak_costs_the_training_copy_and_never_the_test_item(tmp_path):
    talk = row(tmp_path, "talk", noise("talk", 6))
    spans = [("before", 0, "train"), ("overlap", 1, "train"), ("test", 2, "test"), ("after", 4, "train")]
    rows = [
        talk | {"id": key, "start": at * RATE, "num_samples": 2 * RATE, "split": to} for key, at, to in spans
    ]
    rows += [row(tmp_path, to, noise("same"), split=to) for to in ("train-a", "train-b", "dev")]
    findings = voxmill.check(manifest(tmp_path, rows), clean=tmp_path / "clean.jsonl")
    assert found(findings) == [("split_leak", key) for key in ("overlap", "train-a", "train-b")]
    assert ids(tmp_path / "clean.jsonl") == ["before", "test", "after", "dev"]


def test_characters_that_the_tokenizer_lacks_are_counted_with_examples(tmp_path):
    texts = {"a": "The Tea", "b": TEXT, "c": "To a café"}
    source = manifest(tmp_path, [row(tmp_path, key, text=text) for key, text in texts.items()])
    findings = voxmill.check(source, tokenizer=letters(tmp_path))
    assert found(findings) == [("unknown_characters", "a"), ("unknown_characters", "c")]
    assert findings["unknown_characters"] == [
        {"text": "T", "count": 3, "ids": ["a", "c"]},
        {"text": "é", "count": 1, "ids": ["c"]},
    ]
    assert 'case="lower"' in findings["faults"][0]["remedy"]
    assert found(voxmill.check(source, tokenizer=letters(tmp_path), case="lower")) == [
        ("unknown_characters", "c")
    ]
    done = command("prepare", source, tmp_path / "data", "--tokenizer", letters(tmp_path))
    assert '"T" (3, as in "a")' in done.stderr


def test_text_that_fails_a_round_trip_is_reported(tmp_path):
    source = manifest(
        tmp_path, [row(tmp_path, "a", text="a \ufb01ne day"), row(tmp_path, "b", text=" a  day ")]
    )
    [fault] = voxmill.check(source, tokenizer=letters(tmp_path))["faults"]
    assert (fault["kind"], fault["id"]) == ("round_trip", "a")
    assert "U+FB01" in fault["message"]
    assert not voxmill.check(source, tokenizer=letters(tmp_path), unicode_form="nfkc")["faults"]


def test_ctc_needs_a_frame_for_each_token_and_each_repeat(tmp_path):
    # One second is 98 frames, and 23 after subsampling. The model adds a token in front.
    texts = {"fits": "ab" * 11, "long": "ab" * 11 + "c", "repeat": "ab" * 10 + "cc"}
    source = manifest(tmp_path, [row(tmp_path, key, text=text) for key, text in texts.items()])
    model = letters(tmp_path)
    too_long = [("labels_too_long", "long"), ("labels_too_long", "repeat")]
    assert found(voxmill.check(source, tokenizer=model), "error") == too_long
    assert not voxmill.check(source, tokenizer=model, subsampling=2)["faults"]
    command("check", source, "--tokenizer", model, "--ignore", "labels_too_long")


def test_long_labels_cost_no_evaluation_item(tmp_path):
    source = manifest(tmp_path, [row(tmp_path, to, text="ab" * 12, split=to) for to in ("test", "train")])
    findings = voxmill.check(source, tokenizer=letters(tmp_path), clean=tmp_path / "clean.jsonl")
    assert found(findings) == [("labels_too_long", "train"), ("labels_too_long", "test")]
    assert ids(tmp_path / "clean.jsonl") == ["test"]


@pytest.mark.parametrize(("samples", "flagged"), [(1, True), (399, True), (1359, True), (1360, False)])
def test_audio_shorter_than_a_window_or_the_subsampler_is_flagged_and_kept(tmp_path, samples, flagged):
    source = manifest(tmp_path, [row(tmp_path, "a", noise("a")[:samples], split="test")])
    findings = voxmill.check(source, clean=tmp_path / "clean.jsonl", html=tmp_path / "report.html")
    assert (("too_short", "a") in found(findings)) == flagged
    assert ids(tmp_path / "clean.jsonl") == ["a"]


def test_words_without_a_pronunciation_are_named_and_counted(tmp_path):
    (tmp_path / "lexicon.txt").write_text("the DH AH\nmill M IH L\ngrinds G R AY N D Z\n")
    source = manifest(tmp_path, [row(tmp_path, "a"), row(tmp_path, "b", text="the vox the vox mill")])
    voxmill.prepare(source, tmp_path / "data", lexicon=tmp_path / "lexicon.txt")
    for findings in (
        voxmill.check(source, lexicon=tmp_path / "lexicon.txt"),
        voxmill.check(source, lexicon=tmp_path / "data/lang"),
        voxmill.check(tmp_path / "data"),
    ):
        assert found(findings) == [("unknown_words", "b")]
        assert findings["faults"][0]["location"].endswith(".jsonl:2")
        assert findings["unknown_words"] == [{"text": "vox", "count": 2, "ids": ["b"]}]


def test_stored_features_are_read_where_there_is_no_audio(tmp_path):
    matrices = [("a", np.ones((100, 3), np.float32)), ("b", np.full((100, 3), np.nan, np.float32))]
    kaldi.write(f"ark,scp:{tmp_path}/feats.ark,{tmp_path}/feats.scp", matrices)
    (tmp_path / "text").write_text(f"a {TEXT}\nb {TEXT}\n")
    assert found(voxmill.check(tmp_path)) == [("bad_features", "b")]


@pytest.mark.parametrize(
    "flags", ["--subsampling 0", "--ignore missing_audio", "--ignore typo", "--silence-db 60"]
)
def test_senseless_rules_are_bad_usage(tmp_path, flags):
    command("check", manifest(tmp_path, [row(tmp_path, "a")]), *flags.split(), status=2)

"""`model=`: the arguments of a checkpoint's `forward`. tests/full/models compares them with transformers'."""

import json
import pickle

import numpy as np
import pytest

import voxmill
from model_support import LETTERS, corpus, save, spelt, wav2vec2, whisper
from support import command
from voxmill.streams import Class


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return whisper(tmp_path_factory.mktemp("whisper"))


def loader(source, model, **options):
    return voxmill.Loader(source, model=model, **{"framework": "numpy", "shuffle": False} | options)


def first(source, model, **options):
    return next(iter(loader(source, model, **options)))


@pytest.mark.parametrize("bins", [80, 128])
def test_whisper_gets_its_spectrogram_with_bins_first(tmp_path, bins):
    rows = corpus(tmp_path, [{"seconds": seconds, "text": "a"} for seconds in (0.03, 1.234, 30)])
    batch = first(rows, whisper(tmp_path / "model", bins=bins), language="en")
    assert batch.keys() == ("input_features", "attention_mask", "labels")
    assert batch["attention_mask"].sum(1).tolist() == [3, 124, 3000]
    assert np.array_equal(batch.mask("input_features"), batch["attention_mask"])
    for number, features in enumerate(batch["input_features"]):
        samples, _ = voxmill.read_audio(tmp_path / f"u{number}.wav")
        assert np.array_equal(features, voxmill.Fbank("whisper", bins)(samples).T)


def test_each_row_has_its_own_language_or_else_the_loaders(tmp_path, model):
    languages = ["zh-CN", "German", "eng", None]
    rows = corpus(tmp_path, [{"text": "<|en|>", "language": language} for language in languages])
    labels = first(rows, model, language="de", task="translate")["labels"]
    expected = [f"<{code}><translate><notimestamps><|en|><endoftext>" for code in ["zh", "de", "en", "de"]]
    assert list(map(spelt, labels)) == expected


def test_labels_are_padded_with_minus_100_and_english_only_ones_name_no_language(tmp_path):
    rows = corpus(tmp_path, [{"text": "ab", "language": "en-US"}, {"text": ""}])
    labels = first(rows, whisper(tmp_path / "model", multilingual=False))["labels"]
    assert list(map(spelt, labels)) == ["<notimestamps>ab<endoftext>", "<notimestamps><endoftext>"]
    assert labels[1, 2:].tolist() == [-100, -100]


def test_rows_with_no_text_give_no_labels_and_need_no_language(tmp_path, model):
    assert first(corpus(tmp_path, [{}]), model).keys() == ("input_features", "attention_mask")
    assert "labels" not in first(corpus(tmp_path, [{"text": "a"}]), model, tokens=False)


@pytest.mark.parametrize("has_mask", [False, True])
def test_wav2vec2_gets_each_waveform_normalised_alone(tmp_path, has_mask):
    rows = corpus(tmp_path, [{"text": "a bed", "seconds": 0.5}, {"text": "c"}])
    batch = first(rows, wav2vec2(tmp_path / "model", return_attention_mask=has_mask))
    assert batch.keys() == ("input_values", *["attention_mask"] * has_mask, "labels")
    short = batch["input_values"][0]
    assert (short[:8000].mean(), short[:8000].std()) == pytest.approx((0, 1), abs=1e-4) and not short[
        8000:
    ].any()
    assert batch["labels"].tolist() == [[LETTERS[letter] for letter in "a|bed"], [LETTERS["c"], *[-100] * 4]]


def test_a_tokenizer_overrides_the_checkpoints_and_a_stream_can_replace_the_labels(tmp_path):
    rows, model = corpus(tmp_path, [{"text": "ba", "speaker": "x"}]), wav2vec2(tmp_path / "model")
    own = save(tmp_path / "own", vocab={"<pad>": 0, "<unk>": 1, "|": 2, "b": 3, "a": 4}, tokenizer_config={})
    assert first(rows, model, tokenizer=own)["labels"].tolist() == [[3, 4]]
    (model / "vocab.json").unlink()
    with pytest.raises(voxmill.Error, match=r"has no tokenizer\.json or vocab\.json.*pass tokenizer="):
        loader(rows, model)
    assert first(rows, model, streams={"labels": Class("speaker")})["labels"].tolist() == [0]


def test_language_chooses_among_mms_vocabularies(tmp_path):
    rows, model = corpus(tmp_path, [{"text": "a"}]), wav2vec2(tmp_path / "model")
    save(
        model,
        vocab={"eng": LETTERS, "deu": LETTERS | {"a": 6, "b": 5}},
        tokenizer_config={"target_lang": "eng"},
    )
    assert [first(rows, model, language=code)["labels"].item() for code in (None, "deu")] == [5, 6]


UNFIT = [
    ({"seconds": 30.01}, "too_long", r"lasts 30\.01 s, and the model takes at most 30 s"),
    (
        {"text": "a" * 445, "seconds": 20},
        "labels_too_long",
        "has 449 labels, and the model takes at most 448",
    ),
    ({"language": "fr"}, "unknown_language", 'does not know the language "fr"'),
    ({"language": "notimestamps"}, "unknown_language", "does not know the language"),
]


@pytest.mark.parametrize(("fields", "kind", "message"), UNFIT)
def test_what_whisper_cannot_take_is_refused_skipped_or_found_by_check(
    tmp_path, model, fields, kind, message
):
    rows = corpus(tmp_path, [{"text": "a" * 444, "seconds": 30}, {"text": "a"} | fields])
    with pytest.raises(voxmill.Error, match=f'"u1".*{message}.*1 of 2 utterances.*on_error="skip"'):
        loader(rows, model, language="en")
    skipping = loader(rows, model, language="en", on_error="skip")
    assert [batch.ids for batch in skipping] == [["u0"]]
    assert [skip["id"] for skip in skipping.stats()["skipped"]] == ["u1"]
    report = json.loads(command("check", rows, "--model", model, "--json", status=1).stdout)
    assert [(fault["id"], fault["kind"]) for fault in report["faults"] if fault["severity"] == "error"] == [
        ("u1", kind)
    ]


def test_check_counts_the_frames_of_the_models_own_convolutions(tmp_path):
    # One second gives wav2vec2 49 frames, and a repeated letter needs a blank between.
    rows = corpus(tmp_path, [{"text": "ab" * 24 + "a"}, {"text": "ab" * 24 + "b"}, {"text": "a z"}])
    faults = voxmill.check(rows, model=wav2vec2(tmp_path / "model"), ignore=["speaking_rate"])["faults"]
    assert [(fault["id"], fault["kind"]) for fault in faults] == [
        ("u1", "labels_too_long"),
        ("u2", "unknown_characters"),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, 'has no language, which a multilingual Whisper needs.*language="en"'),
        ({"language": "Klingon"}, 'language: the model does not know the language "Klingon"'),
        ({"language": "en", "features": "mfcc"}, 'features="mfcc" was given, but the checkpoint decides'),
        ({"language": "en", "sample_rate": 8000}, "sample_rate=8000 was given"),
        ({"language": "en", "timestamps": 2}, "must be a chance"),
        ({"language": "en", "previous_text": 0.5}, "no row has the field previous_text"),
        ({"language": "en", "crop": 0.5}, "has no segments to say which words a crop holds"),
        ({"language": "en", "concatenate": 31}, "more than the 30 s that these features take"),
    ],
)
def test_options_that_do_not_fit_whisper_are_refused(tmp_path, model, options, message):
    with pytest.raises(voxmill.Error, match=message):
        loader(corpus(tmp_path, [{"text": "a"}]), model, **options)


def test_options_for_a_model_are_refused_without_one(tmp_path):
    rows = corpus(tmp_path, [{"text": "a"}])
    for options in [
        {"language": "en"},
        {"timestamps": 1},
        {"timestamps": 1, "model": wav2vec2(tmp_path / "model")},
    ]:
        with pytest.raises(voxmill.errors.OptionError, match="labels"):
            voxmill.Loader(rows, framework="numpy", **options)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"config": {"model_type": "moonshine"}},
            r'config\.json.*model_type is "moonshine", and voxmill knows whisper',
        ),
        (
            {"preprocessor_config": {"dither": 0.1}},
            r"preprocessor_config\.json.*dither is 0\.1, and voxmill matches only 0",
        ),
        ({"preprocessor_config": {"padding_side": "left"}}, "padding_side"),
        ({"preprocessor_config": {"sharpen": True}}, "does not know the setting sharpen"),
        (
            {"processor_config": {"feature_extractor": {"n_fft": 512}}},
            r"processor_config\.json.*n_fft is 512",
        ),
        ({"preprocessor_config": {"feature_size": 128}}, "gives 128 bins for 30 s, but the model takes 80"),
    ],
)
def test_an_unknown_family_or_a_setting_that_is_not_honoured_is_an_error(tmp_path, files, message):
    with pytest.raises(voxmill.Error, match=message):
        loader(corpus(tmp_path, [{}]), save(whisper(tmp_path / "model"), **files))


def test_a_state_resumes_with_the_same_labels_only(tmp_path, model):
    rows = corpus(tmp_path, [{"text": "a"}] * 6)
    options = {"language": "en", "batch_size": 2, "shuffle": True, "spec_augment": True, "timestamps": 0.5}
    running = loader(rows, model, **options)
    batches = iter(running)
    next(batches), next(batches)
    copy, state = pickle.loads(pickle.dumps(running)), running.state_dict()
    for ours, theirs in zip(batches, copy, strict=True):
        assert all(np.array_equal(array, theirs[name]) for name, array in ours.items())
    with pytest.raises(voxmill.errors.OptionError, match="language_token"):
        loader(rows, model, **options | {"language": "de"}).load_state_dict(state)


def test_a_transcript_under_an_unknown_name_is_pointed_out(tmp_path, caplog):
    source, model = corpus(tmp_path, [{"raw_text": "hello"}]), whisper(tmp_path / "model")
    assert voxmill.Loader(source, model=model, framework="numpy") and voxmill.check(source, model=model)
    assert caplog.text.count("if one of the fields raw_text is the transcript") == 2


def test_the_remedy_for_a_rows_unknown_language_works(tmp_path):
    source = corpus(tmp_path, [{"text": "a", "locale": "tw"}])
    options = {"model": whisper(tmp_path / "model"), "language": "de", "framework": "numpy"}
    with pytest.raises(voxmill.Error, match='columns={"language": None}'):
        voxmill.Loader(source, **options)
    (batch,) = voxmill.Loader(source, columns={"language": None}, **options)
    assert spelt(batch["labels"][0]).startswith("<de>")

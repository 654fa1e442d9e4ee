"""Whisper's `timestamps` and `previous_text`."""

import re

import numpy as np
import pytest

import voxmill
from corpora import put, sound
from cue_support import srt
from model_support import ID, corpus, spelt, whisper

START = "<en><transcribe>"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return whisper(tmp_path_factory.mktemp("whisper"))


def window(seconds, *spans, **fields):
    segments = [{"offset": start, "duration": end - start, "text": text} for start, end, text in spans]
    is_labelled = all(text is not None for _, _, text in spans)
    text = {"text": " ".join(text for _, _, text in spans)} if is_labelled else {}
    return {"seconds": seconds, "segments": segments} | text | fields


def loader(source, model, **options):
    return voxmill.Loader(
        source, model=model, language="en", framework="numpy", **{"shuffle": False} | options
    )


def labels(source, model, **options):
    rows = (row for batch in loader(source, model, **options) for row in batch["labels"])
    return [spelt(row).removeprefix(START).removesuffix("<endoftext>") for row in rows]


def test_times_are_on_the_grid_and_follow_speed_and_concatenation(tmp_path, model):
    rows = corpus(
        tmp_path, [window(5, (0.509, 2.011, "one"), (2.011, 4.5, "two")), {"seconds": 2, "text": "你好"}]
    )
    assert labels(rows, model, timestamps=1) == ["<0.50> one<2.02><2.02> two<4.50>", "<0.00>你好<2.00>"]
    assert labels(rows, model) == ["<notimestamps>one two", "<notimestamps>你好"]
    joined = labels(rows, model, timestamps=1, speed=[0.5], concatenate=30)
    assert joined == ["<1.02> one<4.02><4.02> two<9.00><10.00>你好<14.00>"]


def test_segments_that_overlap_are_one_so_that_times_never_run_backwards(tmp_path, model):
    rows = corpus(tmp_path, [window(5, (1, 3, "one"), (2, 2.5, "yes"), (3.5, 4, "two"))])
    assert labels(rows, model, timestamps=1) == ["<1.00> one yes<3.00><3.50> two<4.00>"]


@pytest.mark.parametrize("last", [(4, 5, None), (4, 7, "runs on")])
def test_speech_with_no_label_is_heard_only_at_the_end_and_after_its_start_time(tmp_path, model, last):
    rows = corpus(tmp_path, [window(5, (0, 1, None), (2, 3, "whole"), last)])
    for timestamps, expected, frames in [
        (1, "<1.00> whole<2.00><3.00>", 400),
        (0, "<notimestamps>whole", 300),
    ]:
        [batch] = loader(rows, model, timestamps=timestamps)
        assert spelt(batch["labels"][0]) == f"{START}{expected}<endoftext>"
        assert (batch.offsets[0], batch["attention_mask"].sum(), batch.texts) == (1, frames, ["whole"])
        heard = voxmill.read_audio(tmp_path / "u0.wav")[0][16000:][: 160 * frames]
        assert np.array_equal(batch["input_features"][0], voxmill.Fbank("whisper")(heard).T)


def test_speech_with_no_label_inside_a_row_is_refused(tmp_path, model):
    with pytest.raises(voxmill.Error, match=r"its speech from 2\.00 s to 3\.00 s has no text"):
        loader(corpus(tmp_path, [window(5, (0, 1, "one"), (2, 3, None))]), model)


def test_a_crop_never_starts_inside_a_segment_and_all_that_is_heard_has_a_label(tmp_path, model):
    spans = [(4 * number + 0.5, 4 * number + 3.5, f"s{number}") for number in range(12)]
    cropping = loader(
        corpus(tmp_path, [window(48, *spans)]), model, crop=11.2, timestamps=0.5, previous_text=1
    )
    kinds = set()
    for [batch] in (cropping for _ in range(40)):
        start, text = batch.offsets[0], spelt(batch["labels"][0])
        end = start + batch["input_features_lengths"][0] / 100
        assert not any(begins + 0.01 < start < ends - 0.01 for begins, ends, _ in spans)
        heard = [span for span in spans if span[1] > start + 0.02 and span[0] < end - 0.03]
        whole = [name for _, ends, name in heard if ends < end + 0.02]
        assert re.findall(r"s\d+", text) == whole
        is_cut = len(whole) < len(heard)
        if is_cut:
            assert float(re.search(r"><([\d.]+)><endoftext>$", text)[1]) == pytest.approx(
                heard[-1][0] - start, abs=0.011
            )
        kinds.add(("notimestamps" in text, is_cut))
        prompt = spelt(batch["decoder_input_ids"][0]).partition("<startoftranscript>")[0]
        assert re.findall(r"s\d+", prompt) == [name for begins, _, name in spans if begins < start - 0.02]
    assert kinds == {(True, False), (False, False), (False, True)}


def test_a_prompt_has_no_loss_and_keeps_its_end_within_half_of_the_positions(tmp_path, model):
    previous = [None, "before", "x" * 300 + "y", "x" * 300 + "y"]
    texts = ["now", "now", "now", "z" * 400]
    rows = corpus(
        tmp_path, [{"text": text, "previous_text": said} for text, said in zip(texts, previous, strict=True)]
    )
    [batch] = loader(rows, model, previous_text=1)
    assert batch.keys() == ("input_features", "attention_mask", "labels", "decoder_input_ids")
    prompts = [
        "",
        "<startofprev> before",
        "<startofprev>" + "x" * 222 + "y",
        "<startofprev>" + "x" * 42 + "y",
    ]
    for inputs, wanted, prompt, text in zip(
        batch["decoder_input_ids"], batch["labels"], prompts, texts, strict=True
    ):
        assert (
            spelt(inputs).replace("<endoftext>", "")
            == f"{prompt}<startoftranscript>{START}<notimestamps>{text}"
        )
        assert spelt(wanted) == f"{START}<notimestamps>{text}<endoftext>"
        [with_loss] = np.nonzero(wanted != -100)
        assert inputs[with_loss[0]] == ID["startoftranscript"]
        assert np.array_equal(inputs[with_loss[1:]], wanted[with_loss[:-1]])
    assert batch["labels"].shape == (4, 448)


def test_the_chances_are_drawn_apart_for_each_row_and_max_tokens_holds(tmp_path, model):
    rows = corpus(tmp_path, [{"seconds": 0.1, "text": "now", "previous_text": "a" * 20}] * 20)
    drawing = loader(rows, model, timestamps=0.5, previous_text=0.25, max_tokens=100, shuffle=True)
    batches = [batch for _ in range(20) for batch in drawing]
    assert max(batch["labels"].size for batch in batches) <= 100
    texts = [spelt(row) for batch in batches for row in batch["decoder_input_ids"]]
    drawn = np.array([("<0.00>" in text, "<startofprev>" in text) for text in texts])
    assert [*drawn.mean(0), drawn.all(1).mean()] == pytest.approx([0.5, 0.25, 0.125], abs=0.07)


def test_concatenation_keeps_to_the_models_limit_of_labels(tmp_path, model):
    rows = corpus(tmp_path, [{"seconds": 0.5, "text": "a" * 100}] * 24)
    batches = list(loader(rows, model, concatenate=30, timestamps=0.5, shuffle=True))
    assert [key.count("+") + 1 for batch in batches for key in batch.ids] == [4] * 6


def chain(tmp_path, overlap):
    """A talk of 40 cues, each of which overlaps the next."""
    sound(tmp_path / "talk.wav", 105)
    put(tmp_path / "talk.srt", srt([(1 + 2.5 * n, 3.5 + overlap + 2.5 * n, f"s{n}") for n in range(40)]))
    return voxmill.Manifest.read(tmp_path / "talk.srt")


@pytest.mark.parametrize("timestamps", [0, 1])
def test_cues_that_overlap_a_little_keep_their_labels_and_their_audio(tmp_path, model, timestamps):
    cues = chain(tmp_path, 0.2)
    said = re.findall(r"s\d+", " ".join(labels(cues.windows(30), model, timestamps=timestamps)))
    assert said == [f"s{n}" for n in range(40)]
    frames = [batch["attention_mask"].sum(1) for batch in loader(cues.windows(30), model)]
    assert np.concatenate(frames) / 100 == pytest.approx(
        [row["duration"] for row in cues.windows(30)], abs=0.011
    )
    assert all(
        re.search(r"s\d+", row) for row in labels(cues.windows(30, step=20), model, timestamps=timestamps)
    )


@pytest.mark.parametrize(
    ("step", "fault"), [(None, "overlaps speech that has no text"), (20, "nothing in the row")]
)
def test_windows_in_endless_crosstalk_are_refused_and_found_by_check(tmp_path, model, step, fault):
    windows = chain(tmp_path, 1.5).windows(30, step=step)
    with pytest.raises(voxmill.Error, match=fault):
        loader(windows, model)
    if step is None:
        faults = voxmill.check(windows, model=model, language="en")["faults"]
        assert sum(fault["kind"] == "unlabelled_speech" for fault in faults) == len(windows)


def test_a_crop_that_no_segment_fits_moves_to_one_that_does(tmp_path, model):
    rows = corpus(tmp_path, [window(12, (0, 9, "long"), (9, 12, "short"))])
    assert {labels(rows, model, crop=4, seed=seed)[0] for seed in range(8)} == {"<notimestamps>short"}
    with pytest.raises(voxmill.Error, match="is longer than the crop"):
        loader(rows, model, crop=2)

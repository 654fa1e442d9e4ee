"""Feature presets in the loader and in stored features."""

import numpy as np
import pytest

import voxmill
from loader_support import contents, make_corpus, rows
from voxmill.streams import Audio

RATES = {"nemo": 16000, "w2v-bert": 16000, "speechbrain": 16000, "hifigan": 22050, "vocos": 24000}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("presets"), 8)


@pytest.mark.parametrize(("preset", "rate"), RATES.items())
def test_a_preset_sets_the_rate_of_the_loader_and_of_waveforms_beside_it(clips, preset, rate):
    (alone,) = voxmill.Loader(clips, features=preset)
    (batch,) = voxmill.Loader(clips, streams={"wave": Audio(), "mel": Audio(features=preset)})
    assert alone.sample_rate == batch.sample_rate == rate
    assert np.array_equal(alone.inputs, batch["mel"])
    for mel, wave, length in zip(batch["mel"], batch["wave"], batch["wave_lengths"], strict=True):
        want = voxmill.Fbank(preset)(wave[:length])
        assert np.array_equal(mel[: len(want)], want) and not mel[len(want) :].any()


def test_a_waveform_beside_features_of_two_rates_must_name_its_own(clips):
    mels = {"mel": Audio(features="vocos"), "semantic": Audio(features="w2v-bert")}
    with pytest.raises(voxmill.Error, match=r"\[16000,24000\].*sample_rate"):
        voxmill.Loader(clips, streams={"wave": Audio(), **mels})
    (batch,) = voxmill.Loader(clips, streams={"wave": Audio(sample_rate=8000), **mels})
    assert batch.sample_rate == 8000


@pytest.mark.parametrize("preset", RATES)
def test_stored_features_equal_those_made_on_the_fly(clips, tmp_path, preset):
    voxmill.kaldi.store_features(clips, tmp_path / "stored", preset=preset)
    stored = list(voxmill.Loader(tmp_path / "stored", features="stored"))
    got, want = rows(stored), rows(voxmill.Loader(clips, features=preset))
    assert got.keys() == want.keys() and all(np.array_equal(got[key], want[key]) for key in want)
    shift = {"w2v-bert": 0.02, "hifigan": 256 / 22050, "vocos": 256 / 24000}.get(preset, 0.01)
    assert float((tmp_path / "stored/frame_shift").read_text()) == pytest.approx(shift)
    assert stored[0].segments[0][0]["duration"] == pytest.approx(stored[0].input_lengths[0] * shift, rel=1e-4)


@pytest.mark.parametrize("preset", ["nemo", "w2v-bert"])
def test_the_silence_that_fills_a_crop_is_not_in_the_statistics(clips, preset):
    got = rows(voxmill.Loader(clips, features=preset, crop=2, short="pad"))
    want = rows(voxmill.Loader(clips, features=preset))
    assert all(np.array_equal(got[key], want[key]) for key in want)


def test_each_waveform_is_normalised_alone(clips):
    (plain,) = voxmill.Loader(clips, features="waveform")
    (batch,) = voxmill.Loader(clips, features="waveform", normalize_waveform=True, crop=1, short="pad")
    for key, wave in rows([plain]).items():
        want = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)
        np.testing.assert_allclose(
            batch.inputs[batch.ids.index(key)], np.pad(want, (0, 16000 - len(want))), atol=1e-5
        )


@pytest.mark.parametrize(
    "options", [{"features": "nemo"}, {"features": "waveform", "normalize_waveform": True}]
)
def test_a_checkpoint_resumes_only_the_same_inputs(clips, options):
    first, second = (voxmill.Loader(clips, batch_size=2, **options) for _ in range(2))
    batches = iter(first)
    next(batches)
    state = first.state_dict()
    second.load_state_dict(state)
    assert contents(second) == contents(batches)
    other = "speechbrain" if options["features"] == "nemo" else "waveform"
    with pytest.raises(voxmill.Error, match="normalize_"):
        voxmill.Loader(clips, batch_size=2, features=other).load_state_dict(state)

import pickle

import numpy as np
import pytest

import voxmill
from support import python

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 16000).astype(np.float32)
PRESETS = ["kaldi", "lhotse", "whisper", "nemo", "w2v-bert", "speechbrain", "hifigan", "vocos"]


def test_shapes():
    assert voxmill.Fbank()(NOISE).shape == (98, 80)
    assert voxmill.Fbank()(NOISE[:399]).shape == (0, 80)
    assert voxmill.Fbank("lhotse", 40, use_energy=True)(NOISE).shape == (100, 41)
    assert voxmill.Fbank("whisper", 128)(NOISE).shape == (3000, 128)
    assert voxmill.Mfcc()(NOISE).shape == (98, 13)


def test_any_float_array_will_do():
    want = voxmill.Fbank()(NOISE)
    for samples in (NOISE.astype(np.float64), NOISE.tolist(), np.repeat(NOISE, 2)[::2]):
        assert np.array_equal(voxmill.Fbank()(samples), want)


def test_sizes_in_samples():
    in_samples = voxmill.Fbank(n_fft=1024, win_length=1024, hop_length=256)
    assert np.array_equal(in_samples(NOISE), voxmill.Fbank(frame_length=64, frame_shift=16)(NOISE))
    assert (in_samples.options["frame_length_ms"], in_samples.options["frame_shift_ms"]) == (64, 16)
    assert np.array_equal(voxmill.Fbank(n_fft=400)(NOISE), voxmill.Fbank(round_to_power_of_two=False)(NOISE))
    assert voxmill.Fbank(frame_length_ms=500, frame_shift_ms=250)(NOISE).shape == (3, 80)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("other", PRESETS)
def test_a_preset_is_only_its_options(preset, other):
    named = voxmill.Fbank(preset)
    options = {name: value for name, value in named.options.items() if name not in ("kind", "preset")}
    options["n_fft"] = options["n_fft"] or (400 if preset == "whisper" else 512)  # None is the preset's.
    assert np.array_equal(voxmill.Fbank(other, **options)(NOISE), named(NOISE))


@pytest.mark.parametrize("preset", PRESETS)
def test_silence_and_the_shortest_audio_give_finite_features(preset):
    fbank = voxmill.Fbank(preset)
    for samples in (np.zeros(4000), *(NOISE[:length] for length in (0, 1, 159, 160, 256, 400, 560))):
        features = fbank(samples)
        assert features.shape == (fbank.num_frames(len(samples)), fbank.dim) and np.isfinite(features).all()


def test_stacking_joins_frames_and_pads_the_last():
    plain, stacked = voxmill.Fbank()(NOISE), voxmill.Fbank(stack_frames=3, padding_value=7)(NOISE)
    assert np.array_equal(stacked, np.pad(plain, [(0, 1), (0, 0)], constant_values=7).reshape(33, 240))


@pytest.mark.parametrize("options", [{}, {"snip_edges": False}, {"snip_edges": False, "center": True}])
@pytest.mark.parametrize("more", [{}, {"use_energy": True}, {"dither": 1}, {"log10": True}])
def test_padding_to_a_length_is_appending_silence(options, more):
    padded, plain = voxmill.Fbank(pad_to_seconds=1, **options, **more), voxmill.Fbank(**options, **more)
    for length in (0, 5000, 15700, 15990):
        want = plain(np.pad(NOISE[:length], (0, 16000 - length)))
        np.testing.assert_allclose(padded(NOISE[:length]), want, rtol=1e-6)


@pytest.mark.parametrize(
    "extractor",
    [
        voxmill.Fbank("lhotse", frame_shift=20),
        voxmill.Fbank("whisper", low_freq=20),
        voxmill.Fbank(sample_rate=22050, win_length=1000, hop_length=256),
        voxmill.Mfcc(num_ceps=7),
        voxmill.Fbank("w2v-bert", padding_value=1),
        voxmill.Fbank("hifigan", frame_shift_ms=12.5, pad_mode="constant"),
    ],
)
def test_extractors_pickle(extractor):
    assert np.array_equal(pickle.loads(pickle.dumps(extractor))(NOISE), extractor(NOISE))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: voxmill.Fbank(num_mels=3), "num_mels"),
        (lambda: voxmill.Fbank(high_freq=9000), "cannot span"),
        (lambda: voxmill.Fbank(frame_length_ms=1e9), "frame_length_ms"),
        (lambda: voxmill.Fbank(frame_length=1024, frame_shift=256), "win_length, hop_length and n_fft"),
        (lambda: voxmill.Fbank(frame_length=200, sample_rate=8000), "frame_length counts milliseconds"),
        (lambda: voxmill.Mfcc(frame_shift=80), "frame_shift counts milliseconds"),
        (lambda: voxmill.Fbank(frame_shift_ms=10, hop_length=256), "disagree"),
        (lambda: voxmill.Fbank(n_fft=256), "n_fft must be"),
        (lambda: voxmill.Fbank(hop_length=0), "hop_length must"),
        (lambda: voxmill.Fbank(center=True), "snip_edges"),
        (lambda: voxmill.Fbank("whisper", use_energy=True), "no use_energy"),
        (lambda: voxmill.Mfcc(preset="whisper"), "not mfcc"),
        (lambda: voxmill.Fbank(stack_frames=0), "stack_frames must"),
        (lambda: voxmill.Fbank(mel_norm=True), "need the mel_scale"),
        (lambda: voxmill.Fbank("hifigan", power_offset=-1), "power_offset"),
        (lambda: voxmill.Fbank(num_ceps=3), "options of mfcc"),
        (lambda: voxmill.Fbank()(np.zeros(999, np.int16)), "divide 16-bit"),
        (lambda: voxmill.Fbank()(np.zeros((1, 999))), "shape"),
        (lambda: voxmill.Fbank()(np.full(999, np.nan)), "NaN"),
        (lambda: voxmill.resample(NOISE[None], 16000, 8000), "shape"),
        (lambda: voxmill.resample(NOISE, 16000, 0), "positive"),
        (lambda: voxmill.resample(NOISE, 16000, 8000, "best"), "quality"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(voxmill.Error, match=message):
        call()


def test_channels_are_resampled_apart():
    stereo = voxmill.resample(np.stack([NOISE, -NOISE], 1), 16000, 22050)
    assert stereo.shape == (22050, 2)
    assert np.array_equal(stereo[:, 0], voxmill.resample(NOISE, 16000, 22050))
    assert np.array_equal(stereo[:, 1], -stereo[:, 0])


def test_the_vector_level_can_be_capped():
    script = "import voxmill; print(voxmill.simd_level())"
    assert python("-c", script, env={"VOXMILL_SIMD": "baseline"}).stdout == "baseline\n"
    assert "use one of" in python("-c", script, env={"VOXMILL_SIMD": "sse9"}, status=1).stderr

import pickle

import numpy as np
import pytest

import voxmill
from support import python

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 16000).astype(np.float32)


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


@pytest.mark.parametrize("extractor", [voxmill.Fbank("lhotse", frame_shift=20), voxmill.Mfcc(num_ceps=7)])
def test_extractors_pickle(extractor):
    assert np.array_equal(pickle.loads(pickle.dumps(extractor))(NOISE), extractor(NOISE))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: voxmill.Fbank(num_mels=3), "num_mels"),
        (lambda: voxmill.Fbank(high_freq=9000), "cannot span"),
        (lambda: voxmill.Fbank(frame_length_ms=1e9), "frame_length_ms"),
        (lambda: voxmill.Fbank("whisper", dither=1), "no option but"),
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

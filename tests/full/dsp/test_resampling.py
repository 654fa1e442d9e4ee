import numpy as np
import pytest
import soundfile
import soxr
import torch
import torchaudio

import voxmill

RATES = [(48000, 16000), (44100, 16000), (22050, 16000), (8000, 16000), (17600, 16000), (16000, 44100)]


@pytest.fixture(scope="module")
def speech(data):
    return soundfile.read(min((data / "librispeech").rglob("*.flac")), dtype="float32")[0]


@pytest.mark.parametrize(("source", "target"), RATES)
def test_high_quality_agrees_with_soxr_in_the_passband(speech, source, target):
    narrow = soxr.resample(soxr.resample(speech, 16000, 6000), 6000, source)
    got, want = voxmill.resample(narrow, source, target), soxr.resample(narrow, source, target)
    assert 0 <= len(got) - len(want) <= 1
    assert np.abs(got[: len(want)] - want)[400:-400].max() < 1e-4


@pytest.mark.parametrize(("source", "target"), RATES)
def test_fast_is_torchaudios_filter(speech, source, target):
    want = torchaudio.functional.resample(torch.from_numpy(speech).double(), source, target).numpy()
    np.testing.assert_allclose(voxmill.resample(speech, source, target, "fast"), want, rtol=0, atol=1e-6)

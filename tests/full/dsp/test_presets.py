"""Each preset beside the tool that it is named after, on real speech."""

import pickle

import librosa
import numpy as np
import pytest
import soundfile
import torch
import torchaudio

import voxmill
from feature_support import assert_close
from references import frameworks_python
from support import python
from voxmill.streams import Audio

# The processor of each case, and the stream that must give the same batches.
PROCESSORS = {
    "ParakeetFeatureExtractor()": Audio(features="nemo"),
    "ParakeetFeatureExtractor(feature_size=128)": Audio(features=voxmill.Fbank("nemo", 128)),
    "SeamlessM4TFeatureExtractor()": Audio(features="w2v-bert"),
    "SeamlessM4TFeatureExtractor(padding_value=1)": Audio(
        features=voxmill.Fbank("w2v-bert", padding_value=1)
    ),
    "Wav2Vec2FeatureExtractor(return_attention_mask=True)": Audio(normalize_waveform=True),
}
PROCESS = """
import pickle, sys, transformers
names, batches = pickle.load(open(sys.argv[1], "rb"))
def process(name, waveforms):
    done = eval(f"transformers.{name}")(waveforms, sampling_rate=16000, padding=True, return_tensors="np")
    return done.get("input_features", done.get("input_values")), done["attention_mask"]
pickle.dump({name: [process(name, batch) for batch in batches] for name in names}, open(sys.argv[1], "wb"))
"""


def read(path):
    return soundfile.read(path, dtype="float32")[0]


@pytest.fixture(scope="module")
def english(data):
    return sorted((data / "librispeech").rglob("*.flac"))[::13]


@pytest.fixture(scope="module")
def processed(data, english, tmp_path_factory):
    """Our batches of English and Mandarin, and what each processor makes of their waveforms."""
    clips = english + sorted((data / "aishell").rglob("*.wav"))[:8]
    rows = [{"id": clip.stem, "audio": str(clip)} for clip in clips]
    # Odd and even counts of frames, and ends on either side of a hop.
    for length in (16000, 16159, 16160, 16161, 16239, 16240, 16399, 16400):
        rows.append({"id": str(length), "audio": str(clips[0]), "offset": 1, "duration": length / 16000})
    streams = {"wave": Audio(), **PROCESSORS}
    ours = list(
        voxmill.Loader(voxmill.Manifest.from_rows(rows), streams=streams, batch_size=4, shuffle=False)
    )
    waveforms = [[row[:n].copy() for row, n in zip(b["wave"], b["wave_lengths"], strict=True)] for b in ours]
    exchange = tmp_path_factory.mktemp("processors") / "batches.pickle"
    exchange.write_bytes(pickle.dumps((list(PROCESSORS), waveforms)))
    python("-c", PROCESS, exchange, interpreter=frameworks_python())
    return ours, pickle.loads(exchange.read_bytes())


@pytest.mark.parametrize("name", PROCESSORS)
def test_batches_equal_those_of_transformers(processed, name):
    ours, theirs = processed
    errors = []
    for batch, (values, mask) in zip(ours, theirs[name], strict=True):
        assert batch[name].shape == values.shape
        assert np.array_equal(batch.mask(name), mask.astype(bool))
        errors.append(np.abs(batch[name] - values).ravel())
    errors = np.concatenate(errors)
    if name.startswith("Wav2Vec2"):
        assert errors.max() <= 1e-5
    else:
        assert np.mean(~(errors <= 1e-3)) <= 2e-5


def vocoder_mel(samples, rate=22050, n_fft=1024, win=1024, hop=256, bins=80, fmax=8000, offset=1e-9):
    """The definition that HiFi-GAN, BigVGAN and VITS share, by librosa in double precision."""
    padded = np.pad(samples.astype(np.float64), (n_fft - hop) // 2, "reflect")
    power = np.abs(librosa.stft(padded, n_fft=n_fft, hop_length=hop, win_length=win, center=False)) ** 2
    filters = librosa.filters.mel(sr=rate, n_fft=n_fft, n_mels=bins, fmax=fmax)
    return np.log(np.maximum(filters @ np.sqrt(power + offset), 1e-5)).T


@pytest.fixture(scope="module")
def readings(data):
    """Whole clips, one that ends on a hop, and one with digital silence."""
    clips = [read(path) for path in sorted((data / "ljspeech/wavs").glob("*.wav"))]
    return [*clips, clips[0][: 256 * 40], clips[0][: 256 * 40 - 1], np.pad(clips[1], 5000)]


def assert_magnitudes_close(got, want):
    """Of logs of magnitudes, 60 dB is a factor of 1,000."""
    assert_close(got, want, span=np.log(1e3))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"power_offset": 1e-6, "high_freq": 0}, {"offset": 1e-6, "fmax": None}),
        (
            {"sample_rate": 24000, "num_mel_bins": 100, "high_freq": 0},
            {"rate": 24000, "bins": 100, "fmax": None},
        ),
        ({"n_fft": 2048, "win_length": 1200, "hop_length": 301}, {"n_fft": 2048, "win": 1200, "hop": 301}),
    ],
    ids=["hifigan", "vits", "bigvgan", "sizes"],
)
def test_hifigan_and_its_kin_against_librosa(readings, ours, theirs):
    for samples in readings:
        assert_magnitudes_close(voxmill.Fbank("hifigan", **ours)(samples), vocoder_mel(samples, **theirs))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"log_floor": 1e-5}, {}),
        ({"mel_norm": True}, {"norm": "slaney"}),
        ({"mel_scale": "slaney", "mel_norm": False}, {"mel_scale": "slaney"}),
        ({"pad_mode": "constant"}, {"pad_mode": "constant"}),
    ],
    ids=["vocos", "f5", "norm", "slaney", "constant"],
)
def test_vocos_and_its_kin_against_torchaudio(readings, ours, theirs):
    mel = torchaudio.transforms.MelSpectrogram(24000, 1024, hop_length=256, n_mels=100, power=1, **theirs)
    for samples in readings:
        want = mel(torch.from_numpy(samples)).clamp(ours.get("log_floor", 1e-7)).log().T.numpy()
        assert_magnitudes_close(voxmill.Fbank("vocos", **ours)(samples), want)


@pytest.mark.parametrize(("bins", "rate"), [(80, 16000), (40, 16000), (24, 8000)])
def test_speechbrain(english, bins, rate):
    from speechbrain.lobes.features import Fbank

    ours, theirs = voxmill.Fbank("speechbrain", bins, sample_rate=rate), Fbank(n_mels=bins, sample_rate=rate)
    per_decibel = np.log(10) / 10
    for samples in [*map(read, english), np.pad(read(english[0])[:16000], 800)]:
        assert_close(
            ours(samples) * per_decibel, theirs(torch.from_numpy(samples)[None])[0].numpy() * per_decibel
        )


@pytest.mark.parametrize(("preset", "rate"), [("hifigan", 22050), ("vocos", 24000)])
def test_the_mel_of_a_crop_is_that_of_its_waveform(data, preset, rate):
    streams = {"wave": Audio(), "mel": Audio(features=preset)}
    (batch,) = voxmill.Loader(data / "ljspeech", streams=streams, crop=8192 / rate)
    assert (batch.sample_rate, batch["wave"].shape) == (rate, (8, 8192))
    assert np.array_equal(batch["mel"], [voxmill.Fbank(preset)(wave) for wave in batch["wave"]])
    assert len(set(batch.offsets)) > 1

"""Features against Kaldi's saved output, kaldi-native-fbank and Lhotse."""

import kaldi_native_fbank as knf
import numpy as np
import pytest
import soundfile

import voxmill
from feature_support import assert_close
from support import python


def native(samples, mfcc=False, **given):
    options = knf.MfccOptions() if mfcc else knf.FbankOptions()
    for name, value in ({"dither": 0, "num_bins": 23 if mfcc else 80} | given).items():
        (owner,) = (part for part in (options, options.frame_opts, options.mel_opts) if hasattr(part, name))
        setattr(owner, name, value)
    online = (knf.OnlineMfcc if mfcc else knf.OnlineFbank)(options)
    online.accept_waveform(options.frame_opts.samp_freq, (samples * 32768).tolist())
    online.input_finished()
    return np.array([online.get_frame(i) for i in range(online.num_frames_ready)])


def read(path):
    return soundfile.read(path, dtype="float32")[0]


def read_text_matrix(path):
    return np.loadtxt(path.read_text().split("[")[1].split("]")[0].splitlines())


@pytest.fixture(scope="module")
def clips(data):
    return sorted((data / "librispeech").rglob("*.flac"))


def test_fbank_of_the_corpus_at_every_level(clips, tmp_path):
    want = np.concatenate([native(read(clip)) for clip in clips])
    script = (
        "import sys, numpy, soundfile, voxmill; fbank = voxmill.Fbank();"
        "numpy.save(sys.argv[1], numpy.concatenate([fbank(soundfile.read(p)[0]) for p in sys.argv[2:]]))"
    )
    for level in ("avx512", "avx2", "baseline"):
        python("-c", script, tmp_path / "got.npy", *clips, env={"VOXMILL_SIMD": level})
        got = np.load(tmp_path / "got.npy")
        assert_close(got, want)
        assert np.abs(got - want).mean() <= 2e-5


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("kaldifeat/test.txt", {}),
        ("kaldifeat/test-40.txt", {"num_mel_bins": 40}),
        ("kaldifeat/test-40-no-snip-edges.txt", {"num_mel_bins": 40, "snip_edges": False}),
        ("kaldifeat/test-with-energy.txt", {"use_energy": True}),
        ("kaldifeat/test-htk.txt", {"use_energy": True, "htk_compat": True}),
        ("paddlespeech/fbank_feat_txt.ark", {}),
    ],
)
def test_fbank_against_kaldi(data, name, options):
    path = data / "kaldi/feature-reference" / name
    got = voxmill.Fbank(**{"num_mel_bins": 23} | options)(read(path.parent / "test.wav"))
    assert_close(got, read_text_matrix(path))


@pytest.mark.parametrize(
    "options",
    [
        *({"window_type": name} for name in ("hanning", "hamming", "sine", "blackman", "rectangular")),
        {"snip_edges": False},
        {"remove_dc_offset": False, "preemph_coeff": 0},
        {"use_energy": True, "raw_energy": False, "energy_floor": 1e5},
        {"use_power": False},
        {"round_to_power_of_two": False},
        {"low_freq": 100, "high_freq": -600, "num_bins": 128},
        {"frame_length_ms": 32, "frame_shift_ms": 12.5},
        {"samp_freq": 8000, "num_bins": 40},
        {"samp_freq": 22050, "snip_edges": False},
        {"samp_freq": 48000},
    ],
    ids=str,
)
def test_fbank_options(clips, options):
    ours = {name.replace("num_bins", "num_mel_bins"): value for name, value in options.items()}
    assert_close(voxmill.Fbank(**ours)(read(clips[0])), native(read(clips[0]), **options))


def test_vocal_tract_warping_against_torchaudio(clips):
    import torch
    from torchaudio.compliance import kaldi

    samples = read(clips[0])
    for warp in (0.9, 1.1):
        want = kaldi.fbank(torch.from_numpy(samples)[None] * 32768, num_mel_bins=40, vtln_warp=warp)
        assert_close(voxmill.Fbank(num_mel_bins=40, vtln_warp=warp)(samples), want.numpy())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"htk_compat": True},
        {"use_energy": False, "htk_compat": True},
        {"num_ceps": 23, "cepstral_lifter": 0},
    ],
    ids=str,
)
def test_mfcc_options(clips, options):
    got, want = voxmill.Mfcc(**options)(read(clips[0])), native(read(clips[0]), mfcc=True, **options)
    # The lifter multiplies fbank's error by up to 12.
    np.testing.assert_allclose(got, want, rtol=0, atol=12 * 2e-3)


def test_the_lhotse_preset(clips):
    import lhotse

    for clip in clips[::20]:
        assert_close(voxmill.Fbank("lhotse")(read(clip)), lhotse.Fbank().extract(read(clip), 16000))


@pytest.mark.parametrize(
    "sizes",
    [
        {"n_fft": 1024, "win_length": 1024, "hop_length": 256},
        {"n_fft": 512, "win_length": 401, "hop_length": 160},
        {"n_fft": 405, "win_length": 320, "hop_length": 80},
    ],
    ids=str,
)
def test_sizes_in_samples_against_torchaudio(clips, sizes):
    import torch
    from torchaudio.transforms import MelSpectrogram

    samples = read(clips[0])[:32000]
    theirs = MelSpectrogram(**sizes, f_min=50, f_max=7000, n_mels=40, norm="slaney", mel_scale="slaney")
    if sizes["n_fft"] % 2:  # torchaudio takes the last bin for Nyquist, which an odd FFT does not have.
        from torchaudio.functional import melscale_fbanks

        filters = melscale_fbanks(sizes["n_fft"] + 1, 50, 7000, 40, 16000, "slaney", "slaney")
        theirs.mel_scale.fb = filters[::2]
    plain = {"log10": False, "dynamic_range": 0, "log_offset": 0, "log_scale": 1, "pad_to_seconds": 0}
    ours = voxmill.Fbank("whisper", 40, low_freq=50, high_freq=7000, drop_last_frame=False, **plain, **sizes)
    assert_close(ours(samples), theirs(torch.from_numpy(samples)).clamp(1e-10).log().T.numpy())

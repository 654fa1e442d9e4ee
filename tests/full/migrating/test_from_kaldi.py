import subprocess

import numpy as np
import pytest

import voxmill
from corpora import put, sound
from feature_support import assert_close
from references import kaldi_programs
from voxmill import kaldi


def run(folder, program, *arguments):
    return subprocess.run(
        [kaldi_programs() / program, *arguments], cwd=folder, capture_output=True, text=True
    )


def kaldis_fbank(path, *flags):
    put(path.with_name("wav.scp"), f"a {path}\n")
    run(path.parent, "compute-fbank-feats", *flags, "scp:wav.scp", "ark:feats.ark")
    return dict(kaldi.read(f"ark:{path.parent}/feats.ark")).get("a")


def test_kaldis_defaults_are_dither_1_and_23_bins(tmp_path):
    voxmill.write_audio(tmp_path / "silence.wav", silence := np.zeros(160_000, np.float32), 16000)
    theirs, ours = kaldis_fbank(tmp_path / "silence.wav"), voxmill.Fbank(dither=1, num_mel_bins=23)(silence)
    # Silence leaves only the dither, whose draws differ.
    assert ours.shape == theirs.shape and np.abs(ours.mean(0) - theirs.mean(0)).max() < 0.15
    assert np.ptp(voxmill.Fbank()(silence)) == 0


def test_kaldi_refuses_another_rate(tmp_path):
    path = sound(tmp_path / "a.wav", rate=22050)
    assert kaldis_fbank(path) is None
    assert next(iter(voxmill.Loader(path))).inputs.shape == (1, 98, 80)


def test_kaldi_takes_channel_0_where_we_average(tmp_path):
    samples = voxmill.read_audio(path := sound(tmp_path / "a.wav", channels=2))[0]
    theirs = kaldis_fbank(path, "--dither=0", "--num-mel-bins=80")
    assert_close(voxmill.Fbank()(samples[:, 0].copy()), theirs)
    assert_close(next(iter(voxmill.Loader(path))).inputs[0], voxmill.Fbank()(samples.mean(1)))


@pytest.mark.parametrize(("flags", "options"), [([], {"cmvn_variance": False}), (["--norm-vars=true"], {})])
def test_cmvn_is_that_of_apply_cmvn(tmp_path, speech, flags, options):
    kaldi.store_features(speech, tmp_path / "fbank")
    statistics = tmp_path / "fbank/global_cmvn.stats"
    run(tmp_path, "apply-cmvn", *flags, statistics, "scp:fbank/feats.scp", "ark:out.ark")
    theirs = dict(kaldi.read(f"ark:{tmp_path}/out.ark"))
    (batch,) = voxmill.Loader(speech, cmvn=statistics, **options)
    for key, ours, length in zip(batch.ids, batch.inputs, batch.input_lengths, strict=True):
        np.testing.assert_allclose(ours[:length], theirs[key], atol=1e-4)

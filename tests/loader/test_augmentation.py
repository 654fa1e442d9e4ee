import numpy as np
import pytest

import voxmill
from corpora import jsonl
from loader_support import contents, make_corpus, rows
from voxmill import Loader


@pytest.fixture(scope="module")
def clean(dataset):
    return rows(Loader(dataset, features="waveform"))


def waveforms(dataset, **options):
    return rows(Loader(dataset, features="waveform", **options))


def decibels(signal, reference):
    return 10 * np.log10(np.sum(signal.astype(float) ** 2) / np.sum(reference.astype(float) ** 2))


@pytest.mark.parametrize("quality", ["high", "fast"])
def test_speed_is_resampling(dataset, clean, quality):
    used = set()
    for key, got in waveforms(dataset, speed=(0.9, 1.0, 1.1), quality=quality).items():
        rate = round(len(clean[key]) / len(got) * 10) * 1600
        assert np.array_equal(got, voxmill.resample(clean[key], rate, 16000, quality))
        used.add(rate)
    assert used == {14400, 16000, 17600}


def test_gain_and_noise_keep_to_their_ranges(dataset, clean, tmp_path):
    gains = [decibels(got, clean[key]) for key, got in waveforms(dataset, gain_db=(-6, 3)).items()]
    assert -6 <= min(gains) < -4 and 1 < max(gains) <= 3
    noisy = waveforms(dataset, noise=make_corpus(tmp_path, 3, rate=8000), noise_snr_db=(5, 15))
    ratios = [
        decibels(clean[key], got - clean[key]) for key, got in noisy.items() if (got != clean[key]).any()
    ]
    assert 15 < len(ratios) < 45 and 5 <= min(ratios) < 8 and 12 < max(ratios) <= 15


@pytest.mark.parametrize(("click", "highest"), [(1 / 32768, 0), (0.02, 0.91)])
def test_a_click_in_silence_is_not_made_loud(dataset, clean, tmp_path, click, highest):
    noise = np.zeros(1600, np.float32)
    noise[800] = click
    voxmill.write_audio(tmp_path / "click.wav", noise, 16000)
    noises = jsonl(tmp_path / "noises.jsonl", [{"audio": "click.wav"}])
    noisy = waveforms(dataset, noise=noises, noise_probability=1, noise_snr_db=(0, 0))
    added = [np.abs(got - clean[key]).max() for key, got in noisy.items()]
    assert 0.9 * highest <= min(added) and max(added) <= highest
    assert max(np.abs(got).max() for got in noisy.values()) <= 1


def test_draws_follow_the_row_and_not_the_id(manifest, tmp_path):
    def gains(prefix, order):
        clips = [{"id": f"{prefix}{i}", "audio": str(manifest.parent / f"u{i}.flac")} for i in order]
        source = jsonl(tmp_path / "m.jsonl", clips)
        plain, changed = (waveforms(source, shuffle=False, gain_db=gain) for gain in (None, (-6, 6)))
        return [decibels(changed[key], plain[key]) for key in plain]

    assert gains("a", range(8)) == pytest.approx(gains("b", range(8, 0, -1)), abs=1e-4)


def test_reverberation_keeps_time_and_energy(dataset, clean, tmp_path):
    response = np.zeros((400, 2), np.float32)
    response[[50, 350], 0], response[10, 1] = (0.5, 0.25), 0.9
    voxmill.write_audio(tmp_path / "room.wav", response, 16000)
    rooms = jsonl(tmp_path / "rooms.jsonl", [{"audio": "room.wav"}])
    for key, got in waveforms(dataset, reverb=rooms, reverb_probability=1).items():
        want = np.convolve(clean[key], response[:, 0])[50:][: len(got)]
        np.testing.assert_allclose(got, want * 10 ** (decibels(clean[key], want) / 20), atol=1e-6)


def test_crops_are_random_parts(dataset, clean):
    loader, starts = Loader(dataset, features="waveform", crop=0.25), set()
    for _ in range(2):
        batches = list(loader)
        assert batches[0].tokens is None
        for key, got in rows(batches).items():
            assert len(got) == min(4000, len(clean[key]))
            starts.add(clean[key].tobytes().index(got.tobytes()))
    assert len(starts) > 80
    lengths = {key: len(got) for key, got in waveforms(dataset, crop=0.25, speed=(0.9, 1.1)).items()}
    assert {length for key, length in lengths.items() if len(clean[key]) > 4400} == {4000}


def test_spec_augment_masks_with_the_mean_and_spares_padding(dataset):
    plain, batches = rows(Loader(dataset)), list(Loader(dataset, spec_augment=True))
    assert not any(batch.inputs[~batch.input_mask].any() for batch in batches)
    for key, got in rows(batches).items():
        np.testing.assert_allclose(got[got != plain[key]], plain[key].mean(), rtol=1e-5)
    assert 0.2 < np.mean([np.mean(got != plain[key]) for key, got in rows(batches).items()]) < 0.5


@pytest.mark.parametrize(
    ("seconds", "options", "masks", "widest"),
    [
        (10, {}, 2, 73),  # Two masks share 15% of 998 frames.
        # PaddleSpeech's recipes: two masks of 0 to 39 frames, however short the utterance.
        (2, {"time_masks": 2, "time_width": 40, "time_share": 1, "probability": 1}, 2, 39),
    ],
)
def test_the_number_and_width_of_time_masks(tmp_path, seconds, options, masks, widest):
    samples = np.random.default_rng(0).uniform(-0.1, 0.1, seconds * 1000).astype(np.float32)
    voxmill.write_audio(tmp_path / "a.wav", samples, 1000)
    source = jsonl(tmp_path / "m.jsonl", [{"id": f"u{i}", "audio": "a.wav"} for i in range(600)])
    options = options | {"time_warp": 0, "freq_masks": 0}
    loader = Loader(source, features=voxmill.Fbank(num_mel_bins=3, sample_rate=1000), spec_augment=options)
    masked = np.concatenate([np.ptp(batch.inputs, axis=2) == 0 for batch in loader])
    edges = np.diff(masked.astype(int), prepend=0, append=0)
    counts, widths = (edges == 1).sum(1), np.flatnonzero(edges == -1) - np.flatnonzero(edges == 1)
    assert counts.max() == masks and widths[np.repeat(counts, counts) == masks].max() == widest
    assert np.mean(counts > 0) == pytest.approx(options.get("probability", 0.9), abs=0.04)


def test_normalisation(dataset, tmp_path):
    plain = rows(Loader(dataset))
    for key, got in rows(Loader(dataset, cmvn="utterance")).items():
        np.testing.assert_allclose(got, (plain[key] - plain[key].mean(0)) / plain[key].std(0), atol=1e-4)
    frames = np.concatenate(list(plain.values())).astype(float)
    stats = {
        "mean_stat": frames.sum(0).tolist(),
        "var_stat": (frames**2).sum(0).tolist(),
        "frame_num": len(frames),
    }
    path = jsonl(tmp_path / "mean_std.json", [stats])
    for variance in (True, False):
        for key, got in rows(Loader(dataset, cmvn=path, cmvn_variance=variance)).items():
            np.testing.assert_allclose(
                got, (plain[key] - frames.mean(0)) / frames.std(0) ** variance, atol=1e-4
            )
    with pytest.raises(voxmill.Error, match="80 values, but the features have 13"):
        Loader(dataset, cmvn=path, features="mfcc")


def test_a_transform_gets_a_seeded_generator(dataset, clean):
    def shift(samples, rng):
        return samples + rng.integers(1, 1000)

    offsets = {
        round(float((got - clean[key]).mean())) for key, got in waveforms(dataset, transform=shift).items()
    }
    assert len(offsets) > 50
    one, many = (Loader(dataset, transform=shift, threads=threads, max_duration=3) for threads in (1, 4))
    assert contents(one) == contents(many)


def test_a_transforms_mistakes_are_never_skipped(dataset):
    with pytest.raises(voxmill.Error, match='utterance "u.*must keep the length'):
        waveforms(dataset, transform=lambda samples, rng: samples[1:], on_error="skip")
    with pytest.raises(voxmill.Error) as failure:
        waveforms(dataset, transform=lambda samples, rng: 1 / 0)
    assert isinstance(failure.value.__cause__, ZeroDivisionError)

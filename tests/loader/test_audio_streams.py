"""Several streams of audio on one row's timeline."""

import json

import numpy as np
import pytest

import voxmill
from corpora import jsonl
from loader_support import contents, ids
from voxmill import Loader
from voxmill.errors import DataError, OptionError
from voxmill.streams import Audio

RATE = 16000


def noise(seed, length, channels=None):
    """Samples that 16-bit files hold exactly, also when halved."""
    shape = (length, channels) if channels else length
    return (2 * np.random.default_rng(seed).integers(-4000, 4000, shape) / 32768).astype(np.float32)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Rows of 0.3 to 1.4 s, whose `clean` recording is half of their own."""
    folder, audio = tmp_path_factory.mktemp("pairs"), {}
    for number in range(12):
        audio[f"u{number}"] = samples = noise(number, 4801 + 1600 * number)
        voxmill.write_audio(folder / f"u{number}.flac", samples, RATE)
        voxmill.write_audio(folder / f"c{number}.wav", samples / 2, RATE)
    rows = [{"id": key, "audio": f"{key}.flac", "clean": f"c{key[1:]}.wav", "text": "mill"} for key in audio]
    return jsonl(folder / "pairs.jsonl", rows), audio


def each_row(loader, *names):
    for batch in loader:
        for i, key in enumerate(batch.ids):
            yield batch, i, key, *(batch[name][i, : batch[f"{name}_lengths"][i]] for name in names)


PAIR = {"noisy": Audio(), "clean": Audio("clean")}


@pytest.mark.parametrize("options", [{}, {"crop": 0.5}, {"crop": 0.5, "speed": [0.9, 1.0, 1.1]}])
def test_two_recordings_stay_aligned(pairs, options):
    seen = list(each_row(Loader(pairs[0], streams=PAIR, batch_size=5, **options), "noisy", "clean"))
    assert sorted(row[2] for row in seen) == sorted(pairs[1])
    for batch, i, key, noisy, clean in seen:
        assert np.array_equal(noisy, 2 * clean)
        start = round(batch.offsets[i] * RATE)
        source = pairs[1][key][start : start + round(8000 * batch.speeds[i]) if options else None]
        played = voxmill.resample(source, round(1000 * batch.speeds[i]), 1000)
        assert np.array_equal(noisy, played[: 8000 if options else None])
    assert len({batch.speeds[i] for batch, i, *_ in seen}) == len(options.get("speed", [1]))
    assert any(batch.offsets[i] > 0 for batch, i, *_ in seen) == bool(options)


def test_recordings_at_two_rates_start_a_crop_together(tmp_path):
    def tone(rate):
        return (0.5 * np.sin(2 * np.pi * 1234 * np.arange(2 * rate) / rate)).astype(np.float32)

    voxmill.write_audio(tmp_path / "a.wav", tone(16000), 16000)
    voxmill.write_audio(tmp_path / "b.wav", tone(44100), 44100)
    rows = [
        {"id": str(n), "audio": "a.wav", "clean": "b.wav", "offset": 0.5, "duration": 1} for n in range(9)
    ]
    (batch,) = Loader(jsonl(tmp_path / "m.jsonl", rows), streams=PAIR, crop=0.3, speed=[1.1])
    assert batch["noisy"].shape == batch["clean"].shape == (9, 4800) and len(set(batch.offsets)) > 3
    # One sample of misalignment would differ by 0.26. The edges hold the filters' onset.
    assert np.abs(batch["noisy"] - batch["clean"])[:, 300:-300].max() < 1e-3


def test_one_file_is_read_once_for_all_its_streams(tmp_path):
    stereo = noise(0, RATE, 2)
    voxmill.write_audio(tmp_path / "a.wav", stereo, RATE)
    row = {"id": "a", "audio": "echo >> reads; cat a.wav |", "sample_rate": RATE, "num_samples": RATE}
    streams = {
        "mel": Audio(features="fbank"),
        "mean": Audio(),
        "right": Audio(channels=1),
        "low": Audio(sample_rate=8000),
    }
    (batch,) = Loader(jsonl(tmp_path / "m.jsonl", [row]), streams=streams, allow_commands=True)
    assert (tmp_path / "reads").read_text() == "\n"
    assert np.array_equal(batch["right"][0], stereo[:, 1]) and np.array_equal(
        batch["mean"][0], stereo.mean(1)
    )
    assert np.array_equal(batch["low"][0], voxmill.resample(stereo.mean(1), RATE, 8000))
    assert np.array_equal(batch["mel"][0], voxmill.Fbank()(stereo.mean(1)))


def test_features_and_a_waveform_are_cropped_on_a_frame(pairs):
    streams = {"loud": Audio(gain_db=(6, 6)), "mel": Audio(features="lhotse"), "wave": Audio()}
    for batch, i, key, loud, mel, wave in each_row(Loader(pairs[0], streams=streams, crop=0.4), *streams):
        start = round(batch.offsets[i] * RATE)
        assert start % 160 == 0 and np.array_equal(wave, pairs[1][key][start : start + 6400])
        assert np.array_equal(mel, voxmill.Fbank("lhotse")(wave))
        assert np.allclose(loud, wave * 10**0.3)


def test_all_channels(tmp_path):
    audio = {name: noise(seed, 3000 + 500 * seed, 3) for seed, name in enumerate("abc")}
    for name, samples in audio.items():
        voxmill.write_audio(tmp_path / f"{name}.flac", samples, RATE)
    (batch,) = Loader(tmp_path, streams={"array": Audio(channels="all")})
    assert batch["array"].shape == (3, 3, 4000) and batch.mask("array").sum() == 10500
    for i, key in enumerate(batch.ids):
        assert np.array_equal(batch["array"][i], np.pad(audio[key].T, [(0, 0), (0, 4000 - len(audio[key]))]))
    voxmill.write_audio(tmp_path / "d.flac", noise(0, 3000, 2), RATE)
    with pytest.raises(DataError, match=r"d\.flac.*2 channels, but the first recording has 3"):
        list(Loader(tmp_path, streams={"array": Audio(channels="all")}))


@pytest.mark.parametrize("short", ["keep", "pad", "repeat"])
def test_what_a_crop_does_with_a_short_row(pairs, short):
    streams = {"wave": Audio(), "mel": Audio(features="fbank")}
    batch = next(iter(Loader(pairs[0], streams=streams, crop=0.7, short=short, batch_size=1, shuffle=False)))
    own = pairs[1]["u0"]
    wave = {"keep": own, "pad": np.pad(own, (0, 11200 - 4801)), "repeat": np.tile(own, 3)[:11200]}[short]
    assert np.array_equal(batch["wave"][0], wave) and np.array_equal(batch["mel"][0], voxmill.Fbank()(wave))
    length = 11200 if short == "repeat" else 4801
    assert (batch["wave_lengths"][0], batch["mel_lengths"][0]) == (length, voxmill.Fbank().num_frames(length))
    texts = [segment["text"] for segment in batch.segments[0]]
    assert texts == (["mill", "mill", None] if short == "repeat" else ["mill"])


def test_a_recording_on_another_timeline_is_read_whole(pairs, tmp_path):
    folder = pairs[0].parent
    rows = [{"audio": str(folder / "u11.flac"), "voice": str(folder / "u3.flac")}]
    manifest = jsonl(tmp_path / "m.jsonl", rows)
    with pytest.raises(DataError, match="m.jsonl:1: .*aligned=False"):
        Loader(manifest, streams={"voice": Audio("voice")})
    (batch,) = Loader(
        manifest, streams={"x": Audio(), "voice": Audio("voice", aligned=False)}, crop=0.2, speed=[1.1]
    )
    assert np.array_equal(batch["voice"][0], pairs[1]["u3"]) and batch["x"].shape == (1, 3200)


def test_a_missing_second_recording_is_named_or_skipped(pairs, tmp_path):
    rows = [
        row | {"clean": "gone.wav"} if row["id"] == "u4" else row for row in voxmill.Manifest.read(pairs[0])
    ]
    manifest = jsonl(tmp_path / "m.jsonl", rows)
    with pytest.raises(FileNotFoundError, match=r'm.jsonl:5: utterance "u4": .*gone.wav'):
        Loader(manifest, streams=PAIR)
    loader = Loader(manifest, streams=PAIR, on_error="skip")
    assert all(np.array_equal(noisy, 2 * clean) for *_, noisy, clean in each_row(loader, "noisy", "clean"))
    assert (loader.stats()["utterances"], [skip["id"] for skip in loader.stats()["skipped"]]) == (11, ["u4"])


def test_a_second_recording_is_found_from_a_dataset_or_a_subset_elsewhere(pairs, tmp_path):
    voxmill.prepare(pairs[0], tmp_path / "a/data", unit="char")
    voxmill.Manifest.read(tmp_path / "a/data").write(tmp_path / "subset.csv")
    want = [batch["clean"].tobytes() for batch in Loader(pairs[0], streams=PAIR)]
    for source in ("a/data", "subset.csv"):
        assert [batch["clean"].tobytes() for batch in Loader(tmp_path / source, streams=PAIR)] == want


def test_tracks_are_summed_by_role(pairs, tmp_path):
    folder, audio = pairs[0].parent, pairs[1]
    tracks = [
        {"audio": "u2.flac"},
        {"audio": "u5.flac", "at": 0.25, "offset": 0.1, "duration": 0.5, "gain_db": -20},
        {"audio": "u2.flac", "role": "first"},
    ]
    manifest = jsonl(folder / "mixes.jsonl", [{"id": "mix", "tracks": tracks}])
    first = np.pad(audio["u2"], (0, 12000 - len(audio["u2"])))
    mix = first + np.pad(0.1 * audio["u5"][1600:9600], (4000, 0))
    voxmill.Manifest.read(manifest).write(tmp_path / "moved.jsonl")
    for source, crop in [(manifest, None), (tmp_path / "moved.jsonl", 0.3)]:
        loader = Loader(source, streams={"mix": Audio(), "first": Audio("first")}, crop=crop)
        for batch in (batch for _ in range(5) for batch in loader):
            part = slice(start := round(batch.offsets[0] * RATE), start + (4800 if crop else 12000))
            assert np.allclose(batch["mix"][0], mix[part], atol=1e-7)
            assert np.array_equal(batch["first"][0], first[part])


def test_segments_follow_the_crop_and_the_speed(pairs):
    segments = [
        {"id": f"s{n}", "offset": n / 5, "duration": 0.2, "text": f"w{n}", "speaker": "ann"} for n in range(7)
    ]
    manifest = jsonl(pairs[0].with_name("turns.jsonl"), [{"audio": "u11.flac", "segments": segments}])
    assert next(iter(Loader(manifest))).segments == [[pytest.approx(segment) for segment in segments]]
    loader = Loader(manifest, features="waveform", crop=0.4, speed=[1.25])
    for batch in (batch for _ in range(10) for batch in loader):
        want = []
        for segment in segments:
            start = (segment["offset"] - batch.offsets[0]) / 1.25
            begin, end = max(start, 0), min(start + 0.16, 0.4)
            if end > begin:
                text = segment["text"] if end - begin > 0.159 else None
                want.append(pytest.approx(segment | {"offset": begin, "duration": end - begin, "text": text}))
        assert batch.segments == [want]


def test_another_tools_segments_are_only_a_field(pairs):
    rows = [{"audio": "u0.flac", "text": "mill", "segments": [{"start": 0, "end": 1}]}]
    (batch,) = Loader(jsonl(pairs[0].with_name("other.jsonl"), rows), fields="segments")
    assert batch.fields["segments"] == [rows[0]["segments"]] and batch.segments[0][0]["text"] == "mill"


def test_the_keywords_are_shorthand_for_streams(dataset):
    from voxmill.streams import Tokens

    audio = {"features": "mfcc", "gain_db": (-3, 3), "spec_augment": True, "cmvn": "utterance"}
    short = Loader(dataset, max_duration=5, speed=[0.9, 1.1], pad_id=-1, **audio)
    named = Loader(
        dataset,
        max_duration=5,
        speed=[0.9, 1.1],
        streams={"inputs": Audio(**audio), "tokens": Tokens(pad_id=-1)},
    )
    assert contents(short) == contents(named)
    batch = next(iter(short))
    assert list(dict(**batch)) == ["inputs", "inputs_lengths", "tokens", "tokens_lengths"]
    assert batch["inputs"] is batch.inputs and batch["input_lengths"] is batch["inputs_lengths"]
    assert batch.sample_rate == RATE and (batch.tokens[~batch.token_mask] == -1).all()


def test_draws_follow_a_streams_name(pairs):
    def gains(*names):
        (batch,) = Loader(pairs[0], streams={name: Audio(gain_db=(-9, 9)) for name in names})
        return [batch[name].tobytes() for name in names]

    assert gains("a", "b") == gains("b", "c", "a")[::-2] and len(set(gains("a", "b"))) == 2


def test_a_state_knows_its_streams(pairs):
    def loader(**changed):
        return Loader(pairs[0], streams=PAIR | changed, crop=0.5, batch_size=2)

    first, second = loader(), loader()
    batches = iter(first)
    next(batches)
    state = json.loads(json.dumps(first.state_dict()))
    second.load_state_dict(state)
    assert contents(second) == contents(batches)
    with pytest.raises(OptionError, match='streams.clean.field was "clean" and is null'):
        loader(clean=Audio()).load_state_dict(state)


def test_batch_size_has_no_duration_budget_unless_one_is_given(pairs):
    assert [len(batch) for batch in Loader(pairs[0], features="whisper", batch_size=8)] == [8, 4]
    assert [len(batch) for batch in Loader(pairs[0], features="whisper", batch_size=8, max_duration=150)] == [
        5,
        5,
        2,
    ]
    assert (
        len(ids(Loader(pairs[0], features="whisper"))) == 12
        and len(Loader(pairs[0], features="whisper")) == 2
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"streams": PAIR, "features": "mfcc"}, 'features.* "mfcc".*Audio stream'),
        ({"streams": {"x": Audio(), "x_lengths": Audio()}}, "x_lengths"),
        ({"streams": {"x": Audio(channels="all", features="fbank")}}, 'stream "x": .*one channel'),
        ({"streams": {"x": "audio"}}, "give a dict"),
        ({"short": "pad"}, "crop"),
        ({"batch_size": 2, "max_utterances": 3}, "is 2 .* is 3"),
    ],
)
def test_options_that_do_not_fit_are_refused(pairs, options, message):
    with pytest.raises(OptionError, match=message):
        Loader(pairs[0], **options)


def test_noise_is_drawn_from_training_splits_alone(pairs, tmp_path):
    voxmill.write_audio(tmp_path / "train.wav", np.full(800, 0.25, np.float32), RATE)
    voxmill.write_audio(tmp_path / "test.wav", np.full(800, -0.25, np.float32), RATE)
    noises = jsonl(
        tmp_path / "n.jsonl", [{"audio": f"{name}.wav", "split": name} for name in ("test", "train")]
    )
    for source in (noises, voxmill.Manifest.read(noises)):
        streams = {"noisy": Audio(noise=source, noise_probability=1), "clean": Audio()}
        assert all(
            (noisy > clean).all()
            for *_, noisy, clean in each_row(Loader(pairs[0], streams=streams), *streams)
        )


def test_fields_are_shown_as_a_manifests_rows_show_them(pairs, tmp_path):
    (tmp_path / "wav.scp").write_text(f"r {pairs[0].parent}/u11.flac\n")
    (tmp_path / "segments").write_text("a r 0.25 0.75\n")
    (batch,) = Loader(tmp_path, fields=["offset"])
    assert batch.fields["offset"] == batch.offsets.tolist() == [0.25]
    (batch,) = Loader(pairs[0], fields=["audio", "clean"], shuffle=False)
    rows = voxmill.Manifest.read(pairs[0])
    assert batch.fields == {name: [row[name] for row in rows] for name in ("audio", "clean")}
    assert batch.fields["clean"][0] == str(pairs[0].with_name("c0.wav"))


def test_a_pair_stays_aligned_when_its_row_is_packed(pairs, tmp_path):
    rows = [
        {"audio": "u11.flac", "clean": "c11.wav", "offset": start, "duration": 0.4} for start in (0, 0.75)
    ]
    voxmill.pack(jsonl(pairs[0].with_name("cuts.jsonl"), rows), tmp_path / "once")
    voxmill.pack(tmp_path / "once", tmp_path / "twice")
    for source in ("once", "twice"):
        (batch,) = Loader(tmp_path / source, streams=PAIR, crop=0.3)
        assert len(batch) == 2 and np.array_equal(batch["noisy"], 2 * batch["clean"])
    unequal = jsonl(pairs[0].with_name("unequal.jsonl"), [{"audio": "u3.flac", "clean": "c11.wav"}])
    voxmill.pack(unequal, tmp_path / "unequal")
    with pytest.raises(DataError, match="aligned=False"):
        Loader(tmp_path / "unequal", streams=PAIR)


def test_check_looks_at_a_rows_other_parts(pairs):
    rows = [
        {"id": "pair", "audio": "u5.flac", "clean": "c5.wav"},
        {"id": "half", "audio": "u6.flac", "clean": "gone.wav"},
        {"id": "late", "audio": "u7.flac", "segments": [{"offset": 21.5, "duration": 1}]},
        {"id": "mix", "tracks": [{"audio": "u8.flac"}, {"audio": "u9.flac", "at": 1}]},
        {"id": "typo", "tracks": [{"audio": "u8.flac", "delay": 1}]},
        {"id": "lost", "tracks": [{"audio": "u8.flac"}, {"audio": "gone.wav", "role": "other"}]},
    ]
    faults = voxmill.check(jsonl(pairs[0].with_name("parts.jsonl"), rows))["faults"]
    assert {fault["id"]: fault["kind"] for fault in faults} == {
        "half": "bad_part",
        "late": "bad_part",
        "typo": "bad_row",
        "lost": "missing_audio",
    }


def test_no_output_replaces_a_second_recording(pairs):
    with pytest.raises(OptionError, match="is an input"):
        voxmill.Manifest.read(pairs[0]).write(pairs[0].with_name("c3.wav"))

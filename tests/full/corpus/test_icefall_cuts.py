"""Cuts as icefall's recipes make them: perturbed, mixed, padded, of several files, and in Shar."""

import json
import shutil

import lhotse
import numpy as np
import pytest
from lhotse import AudioSource, CutSet, Recording, RecordingSet, SupervisionSegment, SupervisionSet
from lhotse.supervision import AlignmentItem

import voxmill
from corpora import RATE, read, sound
from support import command
from voxmill import kaldi
from voxmill.streams import Audio

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def cuts_of(recordings, spans=None):
    """A cut for each recording, with a supervision that fills it or one for each of `spans`."""
    said = [
        SupervisionSegment(
            f"{one.id}-{number}",
            one.id,
            start,
            duration,
            one.channel_ids if one.num_channels > 1 else 0,
            text=f"{one.id.upper()} {'AB'[number]}",
            speaker=one.id,
        )
        for one in recordings
        for number, (start, duration) in enumerate(spans or [(0, one.duration)])
    ]
    return CutSet.from_manifests(RecordingSet.from_recordings(recordings), SupervisionSet.from_segments(said))


class Corpus:
    def __init__(self, folder):
        def recording(name, seconds, channels=1, rate=RATE):
            return Recording.from_file(sound(folder / f"{name}.flac", seconds, channels, rate))

        self.speech = cuts_of([recording(f"s{n}", 1 + n / 7) for n in range(3)])
        self.noise = CutSet.from_cuts(recording(f"n{n}", 0.6 + 2 * n).to_cut() for n in range(2))
        self.talk = cuts_of([recording("talk", 3, rate=22050)], [(0.333, 0.71), (1.5, 1.237)])
        self.parts = self.talk.trim_to_supervisions().to_eager()
        self.stereo = cuts_of([recording("stereo", 1, 2)])
        self.four = cuts_of([recording("four", 0.5, 4)])
        files = [AudioSource("file", [n], str(sound(folder / f"mic{n}.wav"))) for n in range(3)]
        self.array = cuts_of([Recording("array", files, RATE, RATE, 1.0)])

    def mixed(self):
        return self.speech[0].mix(self.noise[0], offset_other_by=0.7, snr=10).mix(self.noise[1], snr=20)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return Corpus(tmp_path_factory.mktemp("audio"))


EXACT = {
    "volume": lambda c: c.speech.perturb_volume(0.3).perturb_volume(1.7),
    "mix": lambda c: c.speech.mix(c.noise, snr=(10, 20)),
    "mix with no ratio": lambda c: [c.speech[0].mix(c.speech[1], offset_other_by=0.25)],
    "mix of three": lambda c: [c.mixed()],
    "mix of louder cuts": lambda c: [c.mixed().perturb_volume(3)],
    "pad right": lambda c: c.speech.pad(duration=2),
    "pad left": lambda c: c.speech.pad(duration=2, direction="left"),
    "pad both": lambda c: c.speech.pad(duration=2, direction="both"),
    "pad a mix": lambda c: [c.mixed().pad(duration=3, direction="left")],
    "mix a padded cut": lambda c: [c.speech[0].pad(duration=2, direction="left").mix(c.noise[1], snr=5)],
    "append": lambda c: [c.speech[0].append(c.speech[1]).append(c.speech[2], snr=6)],
    "truncate a mix": lambda c: [c.mixed().truncate(offset=start, duration=0.5) for start in (0, 0.6, 1.1)],
    "muted reference": lambda c: c.mixed().unmix(),
    "padding alone": lambda c: [c.speech[0].pad(duration=2).truncate(offset=1.5, duration=0.25)],
    "stereo": lambda c: c.stereo.perturb_volume(0.5),
    "stereo with mono noise": lambda c: [c.stereo[0].mix(c.noise[0], offset_other_by=0.1, snr=10)],
    "stereo as noise": lambda c: [c.speech[0].mix(c.stereo[0], snr=10)],
    "some channels": lambda c: [c.four[0].with_channels([1, 3])],
    "a file for each channel": lambda c: c.array,
    "those files padded": lambda c: c.array.pad(duration=1.5),
}
RESAMPLED = {
    "icefall": lambda c: c.speech + c.speech.perturb_speed(0.9) + c.speech.perturb_speed(1.1),
    "speed, then trim": lambda c: c.talk.perturb_speed(1.1).trim_to_supervisions(),
    "trim, then speed": lambda c: c.parts.perturb_speed(0.9),
    "resample": lambda c: c.parts.resample(RATE),
    "resample, speed, volume": lambda c: c.parts.resample(RATE).perturb_speed(0.9).perturb_volume(2),
    "volume, speed, resample": lambda c: c.parts.perturb_volume(2).perturb_speed(1.1).resample(8000),
    "speed twice": lambda c: c.speech.perturb_speed(1.1).perturb_speed(0.95),
    "telephone": lambda c: c.speech.resample(8000).resample(RATE),
    "perturbed, then mixed": lambda c: c.speech.perturb_speed(0.9).mix(c.noise, snr=(10, 20)),
    "mixed, then perturbed": lambda c: [c.mixed().perturb_speed(1.1)],
    "perturbed stereo": lambda c: c.stereo.perturb_speed(1.1),
    "perturbed files": lambda c: c.array.perturb_speed(0.9),
}
KINDS = EXACT | RESAMPLED


def save(cuts, path):
    cuts = CutSet.from_cuts(list(cuts))
    cuts.to_file(path)
    return cuts


def heard(source, rate=RATE, **options):
    """Each row's samples, by its id."""
    loader = voxmill.Loader(source, streams={"x": Audio(sample_rate=rate, **options)}, batch_size=2)
    return {
        key: np.array(samples[..., :length])
        for batch in loader
        for key, samples, length in zip(batch.ids, batch["x"], batch["x_lengths"], strict=True)
    }


def assert_alike(ours, theirs, is_exact):
    assert ours.shape == theirs.shape
    if is_exact:
        assert np.abs(ours - theirs).max() <= 1e-6
        return
    below = np.fft.rfftfreq(theirs.shape[-1]) < 0.45
    error, signal = (np.sum(np.abs(np.fft.rfft(x)[..., below]) ** 2) for x in (ours - theirs, theirs))
    assert error <= signal * 1e-3


def assert_heard_as(source, cuts, is_exact):
    first = next(iter(cuts))
    rate, channels = first.sampling_rate, len(first.load_audio())
    means, alls, lasts = (heard(source, rate, channels=wanted) for wanted in ("mean", "all", channels - 1))
    assert sorted(means) == sorted(cut.id for cut in cuts)
    for cut in cuts:
        theirs = cut.load_audio()
        assert_alike(alls[cut.id], theirs, is_exact)
        assert_alike(means[cut.id], theirs.mean(0), is_exact)
        assert_alike(lasts[cut.id], theirs[-1], is_exact)


@pytest.mark.parametrize("kind", KINDS)
def test_samples_are_lhotses(corpus, tmp_path, kind):
    cuts = save(KINDS[kind](corpus), tmp_path / "cuts.jsonl.gz")
    assert_heard_as(tmp_path / "cuts.jsonl.gz", cuts, kind in EXACT)


@pytest.mark.parametrize("kind", KINDS)
def test_a_crop_is_that_part_of_the_whole_cut(corpus, tmp_path, kind):
    rate = next(iter(save(KINDS[kind](corpus), tmp_path / "cuts.jsonl"))).sampling_rate
    wholes = heard(tmp_path / "cuts.jsonl", rate)
    loader = voxmill.Loader(tmp_path / "cuts.jsonl", features="waveform", sample_rate=rate, crop=0.2)
    for batch in (batch for _ in range(4) for batch in loader):
        for key, samples, offset in zip(batch.ids, batch.inputs, batch.offsets, strict=True):
            assert_alike(samples, wholes[key][round(offset * rate) :][: len(samples)], is_exact=True)


@pytest.mark.parametrize("kind", KINDS)
def test_lhotse_loads_what_is_written_to_the_same_samples(corpus, tmp_path, kind):
    cuts = save(KINDS[kind](corpus), tmp_path / "cuts.jsonl")
    voxmill.Manifest.read(tmp_path / "cuts.jsonl").write(tmp_path / "own/rows.parquet")
    voxmill.Manifest.read(tmp_path / "own/rows.parquet").write(tmp_path / "again.jsonl", to="lhotse")
    for again, cut in zip(lhotse.load_manifest(tmp_path / "again.jsonl"), cuts, strict=True):
        assert again.id == cut.id
        assert_alike(again.load_audio(), cut.load_audio(), is_exact=True)
    fields = ("id", "num_samples", "text", "speaker", "segments")
    assert read(tmp_path / "again.jsonl", *fields) == read(tmp_path / "cuts.jsonl", *fields)


@pytest.mark.parametrize("kind", KINDS)
def test_packed_cuts_have_the_same_samples(corpus, tmp_path, kind):
    cuts = save(KINDS[kind](corpus), tmp_path / "cuts.jsonl")
    voxmill.pack(tmp_path / "cuts.jsonl", tmp_path / "packed")
    assert_heard_as(tmp_path / "packed", cuts, kind in EXACT)
    assert not any("tracks" in row for row in read(tmp_path / "packed"))


def test_a_row_of_our_own_is_written_with_its_segments_and_tracks(tmp_path):
    segments = [
        {"id": "x", "offset": 0.1, "duration": 0.5, "text": "one", "speaker": "ann"},
        {"id": "y", "offset": 0.7, "duration": 0.25, "text": "two", "speaker": "bob", "mood": "calm"},
    ]
    a, b = str(sound(tmp_path / "a.wav", 2)), str(sound(tmp_path / "b.wav"))
    tracks = [{"audio": a, "duration": 0.65}, {"audio": b, "at": 0.5, "gain_db": -6}]
    rows = [
        {"id": "window", "audio": a, "offset": 1, "duration": 1, "text": "one, two", "segments": segments},
        {"id": "mix", "tracks": tracks, "duration": 2, "segments": segments, "room": "hall"},
    ]
    manifest = voxmill.Manifest.from_rows(rows)
    manifest.write(tmp_path / "cuts.jsonl", to="lhotse")
    cuts = lhotse.load_manifest(tmp_path / "cuts.jsonl")
    assert_heard_as(manifest, cuts, is_exact=True)
    for cut in cuts:
        lhotse.validate(cut, read_data=True)
        said = [(one.id, one.start, one.duration, one.text, one.speaker) for one in cut.supervisions]
        assert said == [("x", 0.1, 0.5, "one", "ann"), ("y", 0.7, 0.25, "two", "bob")]
    back = read(tmp_path / "cuts.jsonl", "id", "text", "segments", "room")
    assert back == [("window", "one, two", segments, None), ("mix", None, segments, "hall")]
    save(cuts["window"].trim_to_supervisions(), tmp_path / "trimmed.jsonl")
    assert read(tmp_path / "trimmed.jsonl", "text", "segments") == [("one", None), ("two", None)]


def test_a_mixed_cut_is_one_row_with_its_supervisions_as_segments(corpus, tmp_path):
    first, second = corpus.speech[0], corpus.speech[1]
    joined = first.append(second)
    cuts = [joined, first.pad(duration=2, direction="left"), first.mix(corpus.noise[0], snr=5)]
    save([*cuts, joined.truncate(duration=1.5)], tmp_path / "cuts.jsonl")
    rows = read(tmp_path / "cuts.jsonl")
    labels = [(row.get("text"), row.get("speaker")) for row in rows]
    assert labels == [("S0 A S1 A", None), ("S0 A", "s0"), ("S0 A", "s0"), (None, None)]
    spans = [[(s["offset"], s["duration"], s.get("text")) for s in row.get("segments", [])] for row in rows]
    assert spans == [
        [(0, 1, "S0 A"), (1, second.duration, "S1 A")],
        [(1, 1, "S0 A")],
        [],
        [(0, 1, "S0 A"), (1, 0.5, None)],
    ]


def test_the_supervisions_of_a_perturbed_cut_are_still_rows(corpus, tmp_path):
    cut = corpus.talk[0].map_supervisions(
        lambda one: one.with_alignment("word", [AlignmentItem("w", one.start + 0.11, 0.11)])
    )
    cuts = save([cut.perturb_speed(1.1)], tmp_path / "cuts.jsonl")
    assert_heard_as(tmp_path / "cuts.jsonl", cuts.trim_to_supervisions().to_eager(), is_exact=False)
    for (alignment,) in read(tmp_path / "cuts.jsonl", "alignment"):
        assert alignment["word"][0][1] == pytest.approx(0.1, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("Tempo", lambda c: c.speech[0].perturb_tempo(1.1)),
        ("ReverbWithImpulseResponse", lambda c: c.speech[0].reverb_rir(c.noise[0].recording)),
        ("ReverbWithImpulseResponse", lambda c: c.mixed().reverb_rir(c.noise[0].recording)),
    ],
)
def test_other_transforms_are_refused_by_name(corpus, tmp_path, name, change):
    save([change(corpus)], tmp_path / "cuts.jsonl")
    with pytest.raises(voxmill.Error, match=f"cuts.jsonl:1.*{name}"):
        read(tmp_path / "cuts.jsonl")


@pytest.fixture
def training_cuts(corpus, tmp_path):
    """Perturbed and mixed cuts, with files of their own to damage."""
    cuts = [*RESAMPLED["icefall"](corpus), *corpus.speech.pad(duration=2).mix(corpus.noise, snr=10)]
    path = tmp_path / "cuts.jsonl"
    cuts, folder = save(cuts, path), str(corpus.speech[0].recording.sources[0].source).rsplit("/", 1)[0]
    path.write_text(path.read_text().replace(folder, str(shutil.copytree(folder, tmp_path / "audio"))))
    return path, cuts


def test_every_job_takes_training_cuts(training_cuts, tmp_path):
    path, cuts = training_cuts
    hours = sum(cut.duration for cut in cuts) / 3600
    assert voxmill.stats(path)["hours"] == pytest.approx(hours)
    findings = voxmill.check(path, html=tmp_path / "report.html")
    assert (findings["errors"], findings["decoded_hours"]) == (0, pytest.approx(hours))
    command("filter", path, tmp_path / "short.jsonl", "--max-duration", "1.2")
    assert_heard_as(tmp_path / "short.jsonl", [cut for cut in cuts if cut.duration <= 1.2], is_exact=False)
    voxmill.prepare(path, tmp_path / "data", unit="char")
    assert_heard_as(tmp_path / "data", cuts, is_exact=False)
    kaldi.store_features(path, tmp_path / "feats", preset="lhotse")
    samples, stored = heard(path), dict(kaldi.read(f"scp:{tmp_path}/feats/feats.scp"))
    for cut in cuts:
        assert np.array_equal(stored[cut.id], voxmill.Fbank("lhotse")(samples[cut.id]))


def test_check_decodes_tracks_and_prepare_looks_for_them(training_cuts, tmp_path):
    path, cuts = training_cuts
    damaged = bytearray((tmp_path / "audio/s1.flac").read_bytes())
    damaged[9000:9100] = bytes(100)
    (tmp_path / "audio/s1.flac").write_bytes(damaged)
    (tmp_path / "audio/s2.flac").unlink()
    faults = {fault["id"]: fault["kind"] for fault in voxmill.check(path)["faults"]}
    kinds = {"s0": None, "s1": "damaged_audio", "s2": "missing_audio"}
    assert [faults.get(cut.id) for cut in cuts] == [kinds[cut.supervisions[0].speaker[:2]] for cut in cuts]
    save([cuts[5]], tmp_path / "one.jsonl")
    one = (tmp_path / "one.jsonl").read_text().replace("s2.flac", "gone.flac")
    (tmp_path / "one.jsonl").write_text(one)
    with pytest.raises(voxmill.Error, match=r"gone\.flac"):
        voxmill.prepare(tmp_path / "one.jsonl", tmp_path / "data", unit="char")


def test_a_loader_opens_no_audio_to_start(training_cuts, tmp_path):
    path, cuts = training_cuts
    shutil.rmtree(tmp_path / "audio")
    assert len(voxmill.Loader(path, batch_size=1)) == len(cuts)


def test_cuts_serve_as_noise(corpus, tmp_path):
    noise = corpus.mixed().perturb_speed(0.9)
    save([noise], tmp_path / "noise.jsonl")
    save([corpus.speech[0]], tmp_path / "cuts.jsonl")
    (noisy,) = heard(tmp_path / "cuts.jsonl", noise=tmp_path / "noise.jsonl", noise_probability=1).values()
    added, whole = noisy - corpus.speech[0].load_audio()[0], noise.load_audio()[0]
    part = whole[np.argmax(np.correlate(whole, added)) :][: len(added)]
    assert_alike(added * np.linalg.norm(part) / np.linalg.norm(added), part, is_exact=False)


def with_features(cuts, extractor, folder):
    stored = cuts.compute_and_store_features(
        extractor, folder / "feats", storage_type=lhotse.LilcomChunkyWriter
    )
    return save(stored, folder / "cuts.jsonl.gz")


@pytest.mark.parametrize(
    ("rate", "extractor"),
    [
        (RATE, lambda: lhotse.Fbank(lhotse.FbankConfig(num_mel_bins=80))),
        (8000, lambda: lhotse.Fbank(lhotse.FbankConfig(sampling_rate=8000, num_mel_bins=23))),
        (RATE, lambda: lhotse.Fbank(lhotse.FbankConfig(frame_shift=0.0125))),
        (RATE, lhotse.TorchaudioFbank),
    ],
)
def test_a_loader_computes_the_features_that_were_stored(data, tmp_path, rate, extractor):
    files = sorted((data / "librispeech").rglob("*.flac"))[:2]
    cuts = cuts_of([Recording.from_file(file) for file in files]).resample(rate)
    cuts = with_features(cuts + cuts.perturb_speed(0.9) + cuts.perturb_speed(1.1), extractor(), tmp_path)
    voxmill.prepare(tmp_path / "cuts.jsonl.gz", tmp_path / "data", unit="char")
    command("features", tmp_path / "cuts.jsonl.gz", tmp_path / "kaldi")
    again = dict(kaldi.read(f"scp:{tmp_path}/kaldi/feats.scp"))
    for source in ("cuts.jsonl.gz", "data"):
        for batch in voxmill.Loader(tmp_path / source, batch_size=1):
            ours, theirs = batch.inputs[0], cuts[batch.ids[0]].load_features()
            assert ours.shape == theirs.shape
            # lilcom rounds to a 32nd.
            assert np.abs(ours - theirs).max() <= 1 / 64 + 2e-3
            assert np.array_equal(again[batch.ids[0]], ours)


def test_features_that_would_differ_must_be_asked_for(corpus, tmp_path):
    def bins(source, **options):
        return next(iter(voxmill.Loader(source, **options))).inputs.shape[-1]

    paths = {name: tmp_path / name / "cuts.jsonl.gz" for name in ("fbank", "fewer", "mfcc")}
    extractors = [lhotse.Fbank(), lhotse.Fbank(lhotse.FbankConfig(num_mel_bins=40)), lhotse.Mfcc()]
    for path, extractor in zip(paths.values(), extractors, strict=True):
        path.parent.mkdir()
        with_features(corpus.speech, extractor, path.parent)
    with pytest.raises(voxmill.Error, match=r"kaldi-mfcc.*no preset is known"):
        bins(paths["mfcc"])
    with pytest.raises(voxmill.Error, match=r"kaldi-mfcc.*no preset is known"):
        kaldi.store_features(paths["mfcc"], tmp_path / "out")
    with pytest.raises(voxmill.Error, match=r"40 values.*earlier rows.*80 values"):
        bins([paths["fbank"], paths["fewer"]])
    with pytest.raises(voxmill.Error, match=r"sample_rate is 8000.*16000 Hz"):
        bins(paths["fbank"], sample_rate=8000)
    assert bins(paths["fewer"]) == 40
    assert bins(paths["fewer"], features="kaldi") == bins(paths["mfcc"], features="lhotse") == 80
    assert bins(paths["mfcc"], feature_options={"num_mel_bins": 30}) == 30


def to_shar(cuts, folder, shard_size=2, **fields):
    folder.mkdir(parents=True)
    CutSet.from_cuts(list(cuts)).to_shar(folder, {"recording": "flac"} | fields, shard_size=shard_size)
    return CutSet.from_shar(in_dir=folder).to_eager()


@pytest.mark.parametrize("codec", ["flac", "wav", "opus"])
@pytest.mark.parametrize("kind", ["icefall", "resample", "perturbed stereo"])
def test_shar_is_read_in_place(corpus, tmp_path, kind, codec):
    cuts = to_shar(KINDS[kind](corpus), tmp_path / "shar", recording=codec)
    before = sorted((tmp_path / "shar").iterdir())
    assert read(tmp_path / "shar", "id", "text") == [(cut.id, cut.supervisions[0].text) for cut in cuts]
    if codec == "opus":
        # Lhotse counts Opus at 48 kHz from a duration, which can give a sample that the file lacks.
        exported = list(KINDS[kind](corpus))
        found = heard(tmp_path / "shar", exported[0].sampling_rate)
        assert {key: len(found[key]) for key in found} == {cut.id: cut.num_samples for cut in exported}
    else:
        assert_heard_as(tmp_path / "shar", cuts, is_exact=True)
    assert voxmill.check(tmp_path / "shar")["errors"] == 0
    for name in ("cuts.000000.jsonl.gz", "recording.000000.tar"):
        assert read(tmp_path / "shar" / name) == read(tmp_path / "shar")[:2]
    assert sorted((tmp_path / "shar").iterdir()) == before


def test_shar_has_the_rows_of_its_cuts_unless_one_cuts_a_supervision(corpus, tmp_path):
    to_shar(corpus.talk, tmp_path / "whole", shard_size=None)
    assert_heard_as(tmp_path / "whole", corpus.parts, is_exact=True)
    windows = to_shar(corpus.talk.cut_into_windows(2), tmp_path / "windows")
    assert_heard_as(tmp_path / "windows", windows, is_exact=True)
    rows = read(tmp_path / "windows")
    assert [[one.get("text") for one in row["segments"]] for row in rows] == [["TALK A", None], [None]]


def test_shars_placeholders_and_custom_fields(corpus, tmp_path):
    cuts = list(with_features(corpus.speech, lhotse.Fbank(), tmp_path))
    cuts[0] = cuts[0].with_custom("clean", cuts[0].recording.perturb_volume(0.5)).with_custom("mos", 4.5)
    cuts[1] = cuts[1].drop_recording()
    theirs = to_shar(cuts, tmp_path / "train", features="lilcom", clean="wav", mos="jsonl")
    (tmp_path / "train/later.000001.jsonl").write_text(json.dumps({"cut_id": cuts[2].id, "later": "added"}))
    rows = read(tmp_path / "train", "id", "mos", "later")
    assert rows == [(cuts[0].id, 4.5, None), (cuts[2].id, None, "added")]
    assert f"no audio (1): {cuts[1].id}" in command("convert", tmp_path / "train", "-").stderr
    (clean,) = heard(tmp_path / "train/cuts.000000.jsonl.gz", field="clean").values()
    assert np.array_equal(clean, theirs[0].load_clean()[0])
    batch = next(iter(voxmill.Loader(tmp_path / "train", batch_size=1, shuffle=False)))
    assert np.abs(batch.inputs[0] - theirs[0].load_features()).max() <= 2 / 64 + 2e-3


def test_shars_files_must_belong_together(corpus, tmp_path):
    to_shar(corpus.speech, tmp_path / "shar")
    assert len(read(tmp_path / "shar")) == 3
    shutil.copy(tmp_path / "shar/recording.000000.tar", tmp_path / "shar/recording.000001.tar")
    with pytest.raises(voxmill.Error, match=r"cuts\.000001\.jsonl\.gz:1.*not in recording\.000001\.tar"):
        read(tmp_path / "shar")
    (tmp_path / "shar/recording.000001.tar").unlink()
    with pytest.raises(voxmill.Error, match="the tar with its audio is missing"):
        read(tmp_path / "shar")
    (tmp_path / "shar/cuts.000000.jsonl.gz").unlink()
    with pytest.raises(voxmill.Error, match=r"no cuts\.000000\.jsonl\.gz beside it"):
        read(tmp_path / "shar")

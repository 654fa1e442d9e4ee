import itertools

import numpy as np
import sentencepiece
import soundfile

import voxmill
from corpora import jsonl
from loader_support import contents, ids, rows
from support import ROOT
from voxmill import Loader


def test_an_epoch_of_librispeech(data, librispeech, every_id):
    batches = list(Loader(librispeech, threads=1))
    assert sorted(ids(batches)) == every_id
    assert contents(batches) == contents(Loader(librispeech, threads=2))
    model = sentencepiece.SentencePieceProcessor(model_file=str(librispeech / "tokenizer.model"))
    for batch in batches:
        tokens = [row[:n].tolist() for row, n in zip(batch.tokens, batch.token_lengths, strict=True)]
        assert tokens == model.encode(batch.texts)
    features, waveforms = rows(batches), rows(Loader(librispeech, features="waveform"))
    for path in (data / "librispeech").rglob("*.flac"):
        samples = soundfile.read(path, dtype="float32")[0]
        assert np.array_equal(waveforms[path.stem], samples)
        assert np.array_equal(features[path.stem], voxmill.Fbank()(samples))


def test_padding_is_low_while_batch_mates_change(librispeech, tmp_path):
    """On four hours with the clips' lengths, as the benchmark has."""
    lengths = [row["num_samples"] for row in voxmill.Manifest.read(librispeech)]
    voxmill.write_audio(tmp_path / "a.wav", np.zeros(max(lengths), np.float32), 16000)
    segments = [{"id": str(i), "audio": "a.wav", "num_samples": lengths[i % 260]} for i in range(1118)]
    loader = Loader(jsonl(tmp_path / "m.jsonl", segments), features="waveform")
    epochs = [[(set(batch.ids), batch.inputs.size) for batch in loader] for _ in range(5)]
    assert loader.stats()["padding"] <= 0.03
    for epoch, following in itertools.pairwise(epochs):
        again = {key: mates for mates, _ in following for key in mates}
        shares = [
            (len(again[key] & mates) - 1) / max(len(mates) - 1, 1) for mates, _ in epoch for key in mates
        ]
        assert np.mean(shares) <= 1 / 3
        full = sorted(size for _, size in epoch)[1:]  # The remainder may come at any step.
        assert max(full) <= 1.1 * min(full)


WHISPER = """
    import sys, numpy, transformers, voxmill

    audio = [voxmill.read_audio(path)[0] for path in sys.argv[1:]]
    for bins in (80, 128):
        for samples in (audio[0], numpy.concatenate(audio)[:480_000], numpy.concatenate(audio)[:479_900]):
            want = transformers.WhisperFeatureExtractor(bins)(samples, sampling_rate=16000).input_features[0]
            numpy.testing.assert_allclose(voxmill.Fbank("whisper", bins)(samples).T, want, rtol=0, atol=2e-4)

    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    features = processor(audio, sampling_rate=16000, return_tensors="pt").input_features
    for text in processor.batch_decode(model.generate(features, language="en"), skip_special_tokens=True):
        print(text.strip())
"""


def test_whisper_hears_the_same(data, script, tmp_path):
    clips = sorted((data / "librispeech").rglob("*.flac"))[::45]
    want = script(WHISPER, *clips).splitlines()
    manifest = jsonl(tmp_path / "m.jsonl", [{"audio": str(clip)} for clip in clips])
    lines = script((ROOT / "examples/transcribe_whisper.py").read_text(), manifest).splitlines()
    assert [line.split("\t")[1] for line in lines] == want
    assert len(want) == len(clips) and all(len(text) > 10 for text in want)

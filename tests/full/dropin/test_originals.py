"""The drop-in modules, against SpeechBrain, SentencePiece, soundfile and PyTorch."""

import shutil

import numpy as np
import pytest
import sentencepiece
import soundfile
import torch
from speechbrain.dataio import dataio as theirs

from voxmill import dataio, librispeech


class AnyName(dict):
    def __missing__(self, name):
        return f"/{name}"


@pytest.fixture
def samples(data):
    return data / "manifests/speechbrain/tests/samples"


def test_annotations_are_speechbrains(samples):
    paths = [path for path in (samples / "annotation").iterdir() if path.suffix in (".csv", ".json")]
    assert len(paths) >= 18
    for path in paths:
        name = f"load_data_{path.suffix[1:]}"
        assert repr(getattr(dataio, name)(path, AnyName())) == repr(getattr(theirs, name)(path, AnyName())), (
            path
        )


def test_audio_is_speechbrains(samples, tmp_path):
    paths = [str(path) for path in samples.glob("*/*") if path.suffix in (".wav", ".flac", ".sph")]
    assert len(paths) == 19
    for path in paths:
        for source in (
            path,
            {"file": path, "start": 99},
            {"file": path, "start": 8, "stop": 999},
            {"file": path, "start": 8, "stop": 10**7},
        ):
            assert np.array_equal(dataio.read_audio(source), theirs.read_audio(source).numpy()), source
    channels = {"files": paths[:3], "start": 5, "stop": 500}
    assert np.array_equal(
        dataio.read_audio_multichannel(channels), theirs.read_audio_multichannel(channels).numpy()
    )
    noise = torch.randn(5000, 2, generator=torch.Generator().manual_seed(0)) / 2
    for extension in ("wav", "flac"):
        dataio.write_audio(tmp_path / f"a.{extension}", noise, 8000)
        soundfile.write(tmp_path / f"b.{extension}", noise.numpy(), 8000)
        assert np.array_equal(*(soundfile.read(tmp_path / f"{name}.{extension}")[0] for name in "ab"))


def test_tensors_give_speechbrains_tensors():
    labels, lengths = torch.tensor([[1, 2, 9], [3, 9, 9]]), torch.tensor([3, 1])
    for name, *arguments in (
        ("length_to_mask", lengths),
        ("length_to_mask", lengths, 5, torch.bfloat16),
        ("relative_time_to_absolute", torch.zeros(2, 16001), torch.tensor([0.37, 1.0]), 16000),
        ("prepend_bos_token", labels, 7),
        ("append_eos_token", labels, lengths, 7),
        ("to_floatTensor", labels),
        ("to_doubleTensor", labels),
        ("to_longTensor", labels / -2),
    ):
        torch.testing.assert_close(
            getattr(dataio, name)(*arguments), getattr(theirs, name)(*arguments), rtol=0, atol=0
        )


def test_librispeech_is_prepared_for_sentencepiece_and_torch(data, tmp_path):
    chapter = shutil.copytree(next((data / "librispeech").rglob("134318")), tmp_path / "train/1088/134318")
    chapter.chmod(0o755)
    training = {"training_dataset": "LibriSpeech", "training_dataset_path": tmp_path}
    options = {"tokenizer_path": tmp_path / "t.model", "vocab_type": "bpe", "vocab_size": 256}
    librispeech.create_tokenizer(training, options)
    tokenizer = sentencepiece.SentencePieceProcessor(str(tmp_path / "t.model"))
    assert (tokenizer.vocab_size(), tokenizer.unk_id(), tokenizer.bos_id(), tokenizer.eos_id()) == (
        256,
        0,
        -1,
        -1,
    )
    librispeech.prepare_dataset(training, options, tokenizer)
    batch = []
    for line in next(chapter.glob("*.txt")).read_text().splitlines():
        key, text = line.split(" ", 1)
        ids, count, length = (
            torch.load(chapter / f"{key}.{end}", weights_only=True)
            for end in ("bpe_256", "bpe_256_len", "flac_len")
        )
        assert (ids.dtype, ids.tolist(), count) == (torch.int64, tokenizer.encode(text.lower()), len(ids))
        assert length == soundfile.info(chapter / f"{key}.flac").frames
        batch.append([torch.ones(1, length), ids])
    audio, labels, lengths, _ = librispeech.collate_fn_pad(batch)
    assert torch.equal(audio.sum(1).long(), lengths) and labels.dtype == torch.int64

import numpy as np
import pytest
import torch
from speechbrain.augment.time_domain import SpeedPerturb
from speechbrain.dataio.batch import PaddedBatch
from speechbrain.dataio.dataio import load_data_csv
from speechbrain.lobes.features import Fbank
from speechbrain.tokenizers.SentencePiece import SentencePiece

import voxmill
from corpora import put, read, sound
from support import command


def padded(rows):
    return PaddedBatch([{"sig": torch.from_numpy(voxmill.read_audio(row["audio"])[0])} for row in rows]).sig


def test_waveforms_and_relative_lengths_are_those_of_a_padded_batch(rows, speech):
    (batch,) = voxmill.Loader(speech, features="waveform", shuffle=False)
    assert np.array_equal(batch.inputs, padded(rows).data)
    np.testing.assert_allclose(batch.relative_input_lengths, padded(rows).lengths, rtol=1e-6)


def test_padding_is_zero_and_not_the_features_of_silence(rows, speech):
    (batch,) = voxmill.Loader(speech, features="speechbrain", shuffle=False)
    theirs = Fbank(n_mels=80)(padded(rows).data)
    assert theirs.shape == batch.inputs.shape
    assert (batch.inputs[0, -1] == 0).all() and (theirs[0, -1] < -20).all()


def test_speeds_mean_the_same_but_are_drawn_for_each_utterance(tmp_path):
    samples = voxmill.read_audio(path := sound(tmp_path / "a.wav"))[0]
    copies = voxmill.Manifest.from_rows({"id": str(n), "audio": path} for n in range(30))
    (batch,) = voxmill.Loader(copies, features="waveform", speed=(0.9, 1.0, 1.1))
    assert set(batch.speeds) == {0.9, 1.0, 1.1}
    for speed, length in zip(batch.speeds, batch.input_lengths, strict=True):
        theirs = SpeedPerturb(16000, [round(100 * speed)])(torch.from_numpy(samples)[None])
        assert abs(theirs.shape[1] - length) <= 1
    theirs = SpeedPerturb(16000, [90, 100, 110])(torch.from_numpy(samples).repeat(30, 1))
    assert torch.allclose(theirs, theirs[0], atol=1e-6)


def test_these_flags_train_speechbrains_tokenizer(tmp_path, data):
    librispeech = voxmill.Manifest.read(data / "librispeech/LibriSpeech")
    librispeech.write(tmp_path / "train.csv", to="speechbrain-csv")
    theirs = SentencePiece(str(tmp_path), 1000, str(tmp_path / "train.csv"), "text", "bpe").sp
    flags = "--character-coverage 1 --max-sentencepiece-length 10 --bos-id -1 --eos-id -1"
    flags += " --input train.csv --model-prefix ours --model-type bpe --vocab-size 1000"
    command("tokenizer", "train", *flags.split(), cwd=tmp_path)
    ours = voxmill.Tokenizer.load(tmp_path / "ours.model")
    assert list(map(ours.id_to_piece, range(1000))) == theirs.id_to_piece(list(range(1000)))
    assert (ours.bos_id, ours.eos_id) == (None, None)


def test_only_paths_are_expanded(tmp_path):
    sound(tmp_path / "a.wav")
    table = put(tmp_path / "m.csv", "ID,duration,wav,wrd,spk_id\na,1,$root/a.wav,COSTS $5,ann\n")
    with pytest.raises(KeyError):
        load_data_csv(table, {"root": str(tmp_path)})
    assert read(table, "text", "speaker", variables={"root": str(tmp_path)}) == [("COSTS $5", "ann")]

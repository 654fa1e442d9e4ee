import torch
from torchaudio.compliance import kaldi

import voxmill
from corpora import jsonl
from feature_support import assert_close


def test_a_raw_list_gives_torchaudios_features(tmp_path, rows):
    listed = [{"key": row["id"], "wav": str(row["audio"]), "txt": row["text"]} for row in rows]
    (batch,) = voxmill.Loader(jsonl(tmp_path / "data.list", listed), shuffle=False)
    assert (batch.ids, batch.texts) == ([row["id"] for row in rows], [row["text"] for row in rows])
    for row, ours, length in zip(rows, batch.inputs, batch.input_lengths, strict=True):
        samples = torch.from_numpy(voxmill.read_audio(row["audio"])[0])[None] * 32768
        assert_close(ours[:length], kaldi.fbank(samples, num_mel_bins=80, energy_floor=0).numpy())

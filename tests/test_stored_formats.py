"""What the first release stored still opens. The files in `golden/v1` are never written again."""

import json
import shutil

import numpy as np
import pytest

import voxmill
from support import GOLDEN

STORED = json.loads((GOLDEN / "v1/expected.json").read_text())


@pytest.mark.parametrize("name", ["prepared", "packed"])
def test_a_dataset_and_its_checkpoint(tmp_path, name):
    folder = shutil.copytree(GOLDEN / "v1", tmp_path / "v1")
    loader = voxmill.Loader(folder / name, features="waveform", max_utterances=1, seed=3)
    loader.load_state_dict(STORED[name]["state"])
    batches = list(loader)
    assert [[*batch.ids, *batch.texts, *batch.tokens.tolist()] for batch in batches] == STORED[name]["rest"]
    for batch in batches:
        assert np.array_equal(batch.inputs[0], voxmill.read_audio(folder / f"corpus/{batch.ids[0]}.flac")[0])

"""What docs/migrating.md says of other toolkits' results, checked beside each toolkit.

These claims have their tests elsewhere:

- `datasets`: split names in corpus/test_hugging_face.py, class names in corpus/test_tables_in_place.py,
  and the processors' batches in models/test_pretrained.py.
- SpeechBrain: its `Fbank` in dsp/test_presets.py, and Opus in corpus/test_opus_counts.py.
- Lhotse: its `Fbank` in dsp/test_features.py, SpecAugment in dsp/test_spec_augment.py, supervisions in
  corpus/test_lhotse_cuts.py, and mixed cuts and stored features in corpus/test_icefall_cuts.py.
- WeNet: its model and table in text/test_prepared_models.py.
- icefall: its L graphs in ../lang/test_directories.py, of the quick tests.
- PaddleSpeech: `build_vocab` in ../text/test_vocab.py, of the quick tests.
- Kaldi: its tools in kaldi/test_real_kaldi.py.
"""

import pytest

import voxmill
from environments import python_env

TOOLKITS = ["nemo-toolkit==3.0.0", "paddlespeech==1.5.0", "paddlespeech-feat==0.1.0"]


@pytest.fixture(scope="session")
def toolkits():
    """A folder with NeMo and PaddleSpeech, and only what the modules that we call need of the rest."""
    python = python_env("toolkits", ["h5py", "jsonlines", "kaldiio", "loguru", "pillow"], TOOLKITS)
    return next(python.parent.parent.glob("lib/python*/site-packages"))


@pytest.fixture(scope="session")
def rows(data):
    """Four utterances of real speech, shortest first."""
    every = voxmill.Manifest.read(data / "librispeech/LibriSpeech").probe()
    shortest = sorted(every, key=lambda row: row["num_samples"])[:20:5]
    return [{name: row[name] for name in ("id", "audio", "text", "duration")} for row in shortest]


@pytest.fixture(scope="session")
def speech(rows):
    return voxmill.Manifest.from_rows(rows)

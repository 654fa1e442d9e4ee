"""Saves PaddleSpeech's results for `test_from_paddlespeech.py`. It runs beside Paddle."""

import json
import random
import sys
from pathlib import Path

import numpy as np
import soundfile

from toolkit_support import skip_initialisers


def main():
    packages = ["audio.transform", "audio.compliance", "audio.utils", "s2t.frontend.featurizer", "s2t.utils"]
    skip_initialisers(Path(sys.argv[1]), *(f"paddlespeech.{name}" for name in packages))
    from paddlespeech.audio.transform.cmvn import GlobalCMVN
    from paddlespeech.audio.transform.spec_augment import time_mask
    from paddlespeech.audio.transform.spectrogram import LogMelSpectrogramKaldi
    from paddlespeech.s2t.frontend.featurizer.text_featurizer import TextFeaturizer

    row = json.loads(Path("manifest.raw").read_text().splitlines()[0])
    fbank = LogMelSpectrogramKaldi()(soundfile.read(row["feat"], dtype="int16")[0], train=False)
    random.seed(0), np.random.seed(0)
    np.savez(
        "theirs.npz",
        fbank=fbank,
        normalised=GlobalCMVN("fbank/mean_std.json")(fbank),
        char=TextFeaturizer("char", "char.txt").featurize(row["text"]),
        spm=TextFeaturizer("spm", "spm.txt", "spm").featurize(row["text"]),
        masked=[time_mask(np.ones((60, 1)), T=40, n_mask=1)[:, 0] == 0 for _ in range(2000)],
    )


if __name__ == "__main__":
    main()

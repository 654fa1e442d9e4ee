"""What mypy makes of a user's program."""

import re

from support import ROOT, python

PROGRAM = """
import numpy as np
import voxmill
from voxmill.streams import Audio

loader = voxmill.Loader("data", max_duration=None, features=voxmill.Fbank("whisper", dither=0), from_="kaldi")
for batch in loader:
    rows: int = batch.inputs.shape[0] + len(batch["tokens"]) + batch.tokens.ndim
    np.sum(batch.inputs * 2), batch.inputs.cuda()
    name: str = batch.inputs.shape[0]  # wrong
loader.load_state_dict(loader.state_dict())
hours: float = voxmill.stats("data", columns={"offset": None})["hours"]
text: str = voxmill.Manifest.read("data").filter(where=["cer<0.2"])[0]["text"]
voxmill.Loader("data", max_durations=30)  # wrong
voxmill.Loader("data", on_error="ignore")  # wrong
voxmill.TextLoader("data", max_token=30)  # wrong
voxmill.Fbank(n_mels=40)  # wrong
Audio(sampling_rate=8000)  # wrong
voxmill.prepare("a", "b", vocabsize=3)  # wrong
voxmill.Manifest.read("a", audio_rot="b")  # wrong
voxmill.Tokenizer.train("a", vocab_size="3")  # wrong
voxmill.check("a")["fault"]  # wrong
loader.stats()["seconds"]["decoding"]  # wrong
"""


def test_mypy_finds_the_wrong_lines_and_no_others(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    found = python("-m", "mypy", tmp_path / "program.py", cwd=ROOT, status=1).stdout
    wrong = {str(number) for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(re.findall(r":(\d+): error", found)) == wrong, found

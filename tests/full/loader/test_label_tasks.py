"""The examples of diarization and of a speech LLM, on real speech."""

import ast
import re

import numpy as np
import pytest

import voxmill
from references import frameworks_python
from support import ROOT, python

SPEECH = "librispeech/LibriSpeech/train-clean-5"
#: The example's own tokenizer, with a model that is small enough for a test.
SMALL_MODEL = """
import runpy, sys, torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
sizes = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=1)
torch.manual_seed(0)
config = LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.3, **sizes)
LlamaForCausalLM(config).save_pretrained(sys.argv[-1])
tokenizer.save_pretrained(sys.argv[-1])
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def losses(done):
    return [float(loss) for loss in re.findall(r"loss (\S+)", done.stdout)]


@pytest.mark.parametrize("example", ["train_diarization.py", "train_speech_llm.py"])
def test_the_data_code_is_short(example):
    functions = ast.parse((ROOT / "examples" / example).read_text()).body
    [data] = [node for node in functions if getattr(node, "name", None) == "data"]
    assert data.end_lineno - data.lineno <= 8


def test_diarization_learns_from_rttm(data, tmp_path):
    clips, rng = voxmill.Manifest.read(data / SPEECH), np.random.default_rng(0)
    for name in ("monday", "tuesday"):
        audio, turns = np.zeros(16000 * 60, np.float32), []
        for number, row in enumerate(rng.choice(len(clips), 12)):
            start, clip = 5 * number + rng.uniform(0, 1), clips[int(row)]
            samples = voxmill.read_audio(clip["audio"])[0][: 16000 * 3]
            audio[round(start * 16000) :][: len(samples)] = samples
            times = f"{start:.3f} {len(samples) / 16000:.3f}"
            turns.append(f"SPEAKER {name} 1 {times} <NA> <NA> {clip['speaker']} <NA> <NA>\n")
        voxmill.write_audio(tmp_path / f"{name}.flac", audio, 16000)
        (tmp_path / f"{name}.rttm").write_text("".join(turns))
    found = losses(python(ROOT / "examples/train_diarization.py", tmp_path, "--epochs=8"))
    assert len(found) == 8 and found[-1] < 0.6 * found[0]


def test_a_speech_llm_learns(data, tmp_path):
    example = [ROOT / "examples/train_speech_llm.py", data / "ljspeech", "--model", tmp_path]
    first, second, third = losses(python("-c", SMALL_MODEL, *example, interpreter=frameworks_python()))
    assert first > second > third

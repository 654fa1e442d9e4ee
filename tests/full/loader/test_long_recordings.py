"""A long recording goes to Whisper as windows."""

import difflib
import re

from audio_references import ffmpeg
from support import ROOT

# Transformers' own way through a long recording: one window after another.
SEQUENTIAL = """
    import sys, transformers, voxmill

    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    samples = voxmill.read_audio(sys.argv[1], sample_rate=16000, mono=True)[0]
    whole = {"truncation": False, "padding": "longest", "return_attention_mask": True}
    inputs = processor(samples, sampling_rate=16000, return_tensors="pt", **whole)
    ids = model.generate(**inputs, language="en", return_timestamps=True)
    print(processor.batch_decode(ids, skip_special_tokens=True)[0])
"""


def test_the_example_transcribes_a_long_file(data, script, tmp_path):
    (recording,) = (data / "audio-formats/long").glob("*.mp3")
    ffmpeg("-t", 85, "-i", recording, "-c", "copy", path := tmp_path / "tale.mp3")
    printed = script((ROOT / "examples/transcribe_long.py").read_text(), path)
    files, starts, ends, texts = zip(*(line.split("\t") for line in printed.splitlines()), strict=True)
    times = [float(time) for pair in zip(starts, ends, strict=True) for time in pair]
    assert set(files) == {str(path)} and times == sorted(times) and times[0] < 3 and 82 < times[-1] < 90
    ours, theirs = (re.findall(r"\w+", text.lower()) for text in (" ".join(texts), script(SEQUENTIAL, path)))
    assert len(theirs) > 150
    # Other windows make a model this small hear a few words otherwise.
    assert difflib.SequenceMatcher(None, ours, theirs, autojunk=False).ratio() > 0.9

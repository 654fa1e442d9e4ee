"""A long recording goes to Whisper as windows."""

import difflib
import json
import re

import numpy as np
import soundfile

import voxmill
from audio_references import ffmpeg
from support import ROOT


def test_the_example_transcribes_a_long_file(data, script, tmp_path):
    rows = list(voxmill.Manifest.read(data / "librispeech/LibriSpeech"))[:6]
    samples = np.concatenate([soundfile.read(row["audio"])[0] for row in rows])
    assert len(samples) > 60 * 16000
    soundfile.write(path := tmp_path / "tale.flac", samples, 16000)
    file, text = script((ROOT / "examples/transcribe_long.py").read_text(), path).split("\t")
    heard, said = (re.findall(r"\w+", text.lower()) for text in (text, " ".join(row["text"] for row in rows)))
    matcher = difflib.SequenceMatcher(None, heard, said, autojunk=False)
    assert file == str(path) and matcher.ratio() > 0.9
    # A model this small mishears some words, but no stretch is lost or repeated where windows meet.
    assert all(abs((b - a) - (d - c)) < 3 for _, a, b, c, d in matcher.get_opcodes())


# The cues that transformers reads from each window's labels, and how near its features are to ours.
DECODED = """
    import json, sys, soundfile, transformers, voxmill

    name, windows = "openai/whisper-tiny", voxmill.Manifest.read(sys.argv[1]).windows(30)
    processor, cues, errors = transformers.WhisperProcessor.from_pretrained(name), [], []
    for batch in voxmill.Loader(windows, model=name, timestamps=1, batch_size=16):
        for start, labels in zip(batch.offsets.tolist(), batch["labels"]):
            for cue in processor.tokenizer.decode(labels[labels >= 0], output_offsets=True)["offsets"]:
                cues.append([start + cue["timestamp"][0], start + cue["timestamp"][1], cue["text"].strip()])
        frames = int(batch["attention_mask"][0].sum())
        said = soundfile.read(sys.argv[2], 160 * frames, round(16000 * float(batch.offsets[0])))[0]
        theirs = processor(said, sampling_rate=16000, return_tensors="pt").input_features[0]
        errors.append((batch["input_features"][0] - theirs)[:, :frames].abs().mean().item())
    print(json.dumps([sorted(cues), errors]))
"""


def subtitle_time(seconds):
    minutes, ms = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{ms // 1000:02},{ms % 1000:03}"


def test_an_hour_of_webm_with_subtitles_goes_to_whisper_with_no_file_written(data, script, tmp_path):
    (talks := tmp_path / "talks").mkdir()
    (temporary := tmp_path / "temporary").mkdir()
    cues, pauses = [], np.random.default_rng(0)
    with soundfile.SoundFile(wave := tmp_path / "talk.wav", "w", 16000, 1) as file:
        for row in voxmill.Manifest.read(data / "librispeech/LibriSpeech"):
            clip, start = soundfile.read(row["audio"])[0], file.frames / 16000
            file.write(np.pad(clip, (0, pauses.integers(8000, 40000))))
            cues.append((start, start + len(clip) / 16000, row["text"]))
    assert soundfile.info(wave).duration >= 3600
    ffmpeg("-i", wave, "-c:a", "libopus", "-b:a", "48k", "-compression_level", 0, talks / "talk.webm")
    lines = (
        f"{number}\n{subtitle_time(start)} --> {subtitle_time(end)}\n{text}\n\n"
        for number, (start, end, text) in enumerate(cues, 1)
    )
    (talks / "talk.en.srt").write_text("".join(lines))

    decoded, errors = json.loads(script(DECODED, talks, wave, env={"TMPDIR": str(temporary)}))
    assert [text for _, _, text in decoded] == [text for _, _, text in cues]
    assert np.abs(np.array([cue[:2] for cue in decoded]) - [cue[:2] for cue in cues]).max() <= 0.02
    # Opus is lossy, so the features are only near those of the speech that was encoded.
    assert max(errors) < 0.05
    written = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {"talk.wav", "talk.webm", "talk.en.srt", "script.py"}

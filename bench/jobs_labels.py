"""Epochs for diarization and for a speech LLM, and encoding with a `tokenizer.json`.

epoch_diarization   random 10 s crops of 5-minute FLAC meetings, with 100 frames a second of who
                    speaks. Reading the RTTM files is timed. The peer is pyannote.core's
                    `discretize` and soundfile, in `DataLoader` workers
epoch_speech_llm    Whisper's features, a prompt with audio placeholders, and labels. Loading
                    the tokenizer is not timed. The peer is transformers in `DataLoader` workers
encode_json_MODEL   lines to ids, in one batch
"""

from __future__ import annotations

import gc
import json
import math
import random
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cases import SAMPLE_RATE, Context, Outcome, Timed, built, chunks, register
from corpus import Utterance, read_utterances
from jobs_text import Encoder, read_lines, text_file, voxmill_encoder

CHECKPOINTS = {"bpe": "HuggingFaceTB/SmolLM2-135M-Instruct", "unigram": "google-t5/t5-small"}
CROP, RATE, SPEAKERS, MEETING_CLIPS, BATCH_SIZE = 10, 100, 4, 24, 16
AUDIO, AUDIO_RATE = "<|audio|>", 25
PROMPT = "<|im_start|>user\n{audio}Transcribe this.<|im_end|>\n<|im_start|>assistant\n"
TARGET = "{text}<|im_end|>"

Epoch = Callable[[], Iterable[Any]]


def meetings(ctx: Context) -> Path:
    """The corpus's clips end to end, with turns of up to 6 s that sometimes overlap."""

    def build(folder: Path) -> None:
        import soundfile

        rng = random.Random(0)
        for number, clips in enumerate(chunks(read_utterances(ctx.data), MEETING_CLIPS)):
            audio = np.concatenate([soundfile.read(clip.audio, dtype="int16")[0] for clip in clips])
            soundfile.write(folder / f"m{number}.flac", audio, SAMPLE_RATE)
            start, turns = 0.0, []
            while start + 6 < len(audio) / SAMPLE_RATE:
                seconds, speaker = rng.uniform(0.6, 6), rng.randrange(SPEAKERS)
                turns.append(
                    f"SPEAKER m{number} 1 {start:.3f} {seconds:.3f} <NA> <NA> s{speaker} <NA> <NA>\n"
                )
                start += seconds + rng.uniform(-0.5, 1)
            (folder / f"m{number}.rttm").write_text("".join(turns))

    return built(ctx.data / "meetings", build)


def diarization_voxmill(ctx: Context) -> Epoch:
    import voxmill
    from voxmill.streams import Activity, Audio

    folder, streams = meetings(ctx), {"wave": Audio(), "who": Activity(RATE, SPEAKERS)}
    options: dict[str, Any] = {"crop": CROP, "short": "pad", "batch_size": BATCH_SIZE, "threads": ctx.cores}

    def epoch() -> Any:
        windows = voxmill.Manifest.read(folder).windows(2 * CROP, step=CROP)
        return voxmill.Loader(windows, streams=streams, **options)

    return epoch


def diarization_pyannote(ctx: Context) -> Epoch:
    import soundfile
    from pyannote.core import Annotation, Segment
    from torch.utils.data import DataLoader, default_collate

    folder = meetings(ctx)

    def chunk(audio: Path, annotation: Any, seconds: float) -> dict[str, Any]:
        start = random.uniform(0, seconds - CROP)
        wave = soundfile.read(audio, CROP * SAMPLE_RATE, int(start * SAMPLE_RATE), dtype="float32")[0]
        heard = annotation.discretize(Segment(start, start + CROP), resolution=1 / RATE, duration=CROP).data
        return {"wave": wave, "who": np.pad(heard, [(0, 0), (0, SPEAKERS - heard.shape[1])])}

    def collate(rows: list[Any]) -> Any:
        return default_collate([chunk(*row) for row in rows])

    def epoch() -> Any:
        crops: Any = []
        for rttm in sorted(folder.glob("*.rttm")):
            annotation, audio = Annotation(), rttm.with_suffix(".flac")
            for track, turn in enumerate(map(str.split, read_lines(rttm))):
                annotation[Segment(float(turn[3]), float(turn[3]) + float(turn[4])), track] = turn[7]
            seconds = soundfile.info(audio).duration
            crops += [(audio, annotation, seconds)] * int(seconds / CROP)
        return DataLoader(crops, BATCH_SIZE, shuffle=True, collate_fn=collate, num_workers=ctx.workers)

    return epoch


def diarization(make: Callable[[Context], Epoch], ctx: Context) -> Timed:
    epoch = make(ctx)

    def run() -> Outcome:
        crops = 0
        for batch in (batch for _ in range(ctx.epochs) for batch in epoch()):
            assert tuple(batch["who"].shape[1:]) == (CROP * RATE, SPEAKERS)
            crops += len(batch["wave"])
        return Outcome(crops * CROP)

    return run


def tokenizer_file(model: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(CHECKPOINTS[model], "tokenizer.json"))


def llm_tokenizer() -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(
        CHECKPOINTS["bpe"], extra_special_tokens=[AUDIO], padding_side="left"
    )


def llm_voxmill(ctx: Context) -> Epoch:
    import voxmill
    from voxmill.streams import Audio, Tokens

    tokenizer = voxmill.Tokenizer.load(llm_tokenizer())
    placeholders: dict[str, Any] = {"audio_token": AUDIO, "audio_tokens_per_second": AUDIO_RATE}
    ids = Tokens(PROMPT, tokenizer, target=TARGET, padding_side="left", **placeholders)
    streams, source = {"mel": Audio(features="whisper"), "ids": ids}, ctx.data / "utterances.jsonl"
    return lambda: voxmill.Loader(source, streams=streams, batch_size=BATCH_SIZE, threads=ctx.cores)


def llm_transformers(ctx: Context) -> Epoch:
    import soundfile
    import torch
    from torch.utils.data import DataLoader
    from transformers import WhisperFeatureExtractor

    tokenizer, extractor = llm_tokenizer(), WhisperFeatureExtractor()

    def collate(rows: list[Utterance]) -> dict[str, Any]:
        waves = [soundfile.read(row.audio, dtype="float32")[0] for row in rows]
        mel = extractor(waves, sampling_rate=SAMPLE_RATE, return_tensors="pt")["input_features"]
        counts = [math.ceil(len(wave) / SAMPLE_RATE * AUDIO_RATE) for wave in waves]
        prompts = tokenizer([PROMPT.format(audio=AUDIO * count) for count in counts]).input_ids
        answers = tokenizer([TARGET.format(text=row.text) for row in rows]).input_ids
        whole = [prompt + answer for prompt, answer in zip(prompts, answers, strict=True)]
        ids = tokenizer.pad({"input_ids": whole}, return_tensors="pt")
        labels = torch.tensor([[-100] * (ids.input_ids.shape[1] - len(it)) + it for it in answers])
        return {"mel": mel, "ids": ids.input_ids, "mask": ids.attention_mask, "ids_labels": labels}

    def epoch() -> Any:
        rows: Any = read_utterances(ctx.data)
        return DataLoader(rows, BATCH_SIZE, shuffle=True, collate_fn=collate, num_workers=ctx.workers)

    return epoch


def speech_llm(make: Callable[[Context], Epoch], ctx: Context) -> Timed:
    epoch, utterances = make(ctx), read_utterances(ctx.data) * ctx.epochs

    def run() -> Outcome:
        rows = sum(len(batch["ids_labels"]) for _ in range(ctx.epochs) for batch in epoch())
        assert rows == len(utterances)
        return Outcome(sum(utterance.duration for utterance in utterances))

    return run


def tokenizers_encoder(file: Path, threads: int) -> Encoder:
    """It gives its own `Encoding` objects, as voxmill gives a `Ragged`."""
    import tokenizers

    tokenizers.set_max_threads(threads)
    return partial(tokenizers.Tokenizer.from_file(str(file)).compile().encode_batch, add_special_tokens=False)


def gigatoken_encoder(file: Path, threads: int) -> Encoder:
    """It gives an Awkward array, and has no unigram.

    It refuses the file as published, which lacks a few bytes and splits off digits. So the bytes are
    added and the split is dropped. The text has neither, and its ids stay the same.
    """
    import gigatoken

    config = json.loads(file.read_bytes())
    _digits, config["pre_tokenizer"] = config["pre_tokenizer"]["pretokenizers"]
    vocab = config["model"]["vocab"]
    # The 256 characters that stand for bytes in a byte-level vocabulary.
    for code in (*range(33, 127), *range(161, 173), *range(174, 324)):
        vocab.setdefault(chr(code), len(vocab))
    return partial(gigatoken.Tokenizer.from_json(json.dumps(config)).encode_batch, parallel=threads > 1)


def encode(make: Callable[[Path, int], Encoder], model: str, ctx: Context) -> Timed:
    encoder, lines = make(tokenizer_file(model), ctx.cores), read_lines(text_file(ctx, ""))
    gc.disable()  # Otherwise the collector walks the growing result again and again.
    return lambda: Outcome(len(lines), encoder(lines))


for job, timed, peer, imports, make in [
    ("diarization", diarization, "voxmill", "voxmill", diarization_voxmill),
    ("diarization", diarization, "pyannote", "pyannote.core soundfile torch", diarization_pyannote),
    ("speech_llm", speech_llm, "voxmill", "voxmill transformers", llm_voxmill),
    ("speech_llm", speech_llm, "transformers", "transformers soundfile torch", llm_transformers),
]:
    register(
        f"epoch_{job}",
        peer,
        "audio_s",
        imports,
        partial(timed, make),
        CHECKPOINTS["bpe"] if timed is speech_llm else None,
    )
for model, checkpoint in CHECKPOINTS.items():
    for peer, encoder in (("tokenizers", tokenizers_encoder), ("voxmill", voxmill_encoder)):
        register(f"encode_json_{model}", peer, "lines", peer, partial(encode, encoder, model), checkpoint)
case = partial(encode, gigatoken_encoder, "bpe")
register("encode_json_bpe", "gigatoken", "lines", "gigatoken awkward", case, CHECKPOINTS["bpe"])

"""Each command on an input, and on one ten times as large. Equal rates mean linear time.

The timed region is a whole process, so the smaller run also shows the cost of starting one.
"""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from cases import SAMPLE_RATE, Context, Outcome, Timed, built, register
from corpus import read_utterances
from jobs_kaldi import EXPERIMENT
from jobs_lang import dictionary

#: The smaller sizes: 200,000 rows or lines, and an hour of audio.
ROWS, CLIPS = 200_000, 280

#: Braces name an input, or the folder for the output.
COMMANDS = {
    "prepare": "prepare {rows} {out}/data",
    "convert": "convert {rows} {out}/cuts.jsonl --to lhotse",
    "convert_kaldi": "convert {rows} {out}/dir --to kaldi",
    "filter": "filter {rows} {out}/short.jsonl --max-duration 12",
    "split": "split {rows} {out}/all.jsonl --share train=0.9 --share dev=0.1 --speaker-disjoint",
    "merge": "merge {rows} {extra} {out}/all.jsonl",
    "stats": "stats {rows}",
    "vocab": "vocab --manifest-paths {rows} --unit-type word --vocab-path {out}/vocab.txt",
    "tokenizer_train": "tokenizer train --input {text} --model-prefix {out}/m --vocab-size 500",
    "tokenizer_encode": "tokenizer encode --model {model} --output-format id < {text}",
    "check": "check {clips}",
    "epoch": "epoch {clips} --tokenizer {model}",
    "features": "features {clips} {out}/fbank",
    "pack": "pack {clips} {out}/shards",
    "audio_convert": "audio convert {files}/* {out}/ --codec wav",
    "lang_phone": "lang phone {out} --lexicon {dictionary} --lexicon-case upper",
    "ali_to_pdf": "kaldi ali-to-pdf {experiment}/final.mdl ark:{alignments} ark:{out}/pdf.ark",
    "copy_feats": "kaldi copy-feats ark:{feats} ark:{out}/feats.ark",
}


def write_inputs(ctx: Context, factor: int, folder: Path) -> None:
    import numpy as np

    from voxmill import kaldi

    real, lines = read_utterances(ctx.data), (ctx.data / "text.txt").read_text().splitlines()

    def rows(count: int, prefix: str, texts: list[str]) -> str:
        return "".join(
            json.dumps(
                {"id": f"{prefix}{n}", "audio": u.audio, "text": text, "speaker": str(n // 100)}
                | {"sample_rate": SAMPLE_RATE, "num_samples": round(u.duration * SAMPLE_RATE)}
            )
            + "\n"
            for n, u, text in zip(range(count), itertools.cycle(real), itertools.cycle(texts))
        )

    (folder / "rows.jsonl").write_text(rows(ROWS * factor, "u", lines))
    (folder / "extra.jsonl").write_text(rows(100, "x", lines))
    (folder / "clips.jsonl").write_text(rows(CLIPS * factor, "u", [u.text for u in real]))
    (folder / "text.txt").write_text("".join(f"{line}\n" for line in lines) * factor)
    (folder / "files").mkdir(exist_ok=True)
    for n, utterance in zip(range(CLIPS * factor), itertools.cycle(real)):
        os.link(utterance.audio, folder / "files" / f"{n}.flac")
    dictionary(ctx, factor).rename(folder / "dictionary.txt")
    ids = np.concatenate([ids for _, ids in kaldi.read(f"ark:{EXPERIMENT}/ali.*.gz")])[:1200]
    kaldi.write(f"ark:{folder}/alignments.ark", ((f"u{n}", ids) for n in range(10_000 * factor)))
    matrix = np.ones((1200, 80), np.float32)
    kaldi.write(f"ark:{folder}/feats.ark", ((f"u{n}", matrix) for n in range(CLIPS * factor)))


def timed_line(line: str, folder: Path, factor: int, ctx: Context) -> Timed:
    """`line` is the arguments of Python. Its braces name the files in `folder` by their stems."""
    places = {path.stem: path for path in folder.iterdir()} | {"out": ctx.scratch / "out"}
    places |= {"model": ctx.data / "models/bpe500.model", "experiment": EXPERIMENT}
    places["out"].mkdir()

    def run() -> Outcome:
        shell = f"exec {sys.executable} {line.format(**places)}"
        subprocess.run(shell, shell=True, check=True, stdout=subprocess.DEVNULL)
        return Outcome(factor)

    return run


def command(line: str, factor: int, ctx: Context) -> Timed:
    folder = built(ctx.data / f"growth_{factor}", partial(write_inputs, ctx, factor))
    return timed_line(f"-m voxmill {line}", folder, factor, ctx)


for (name, line), factor in itertools.product(COMMANDS.items(), (1, 10)):
    register(f"growth_{name}", f"voxmill-{factor}x", "sizes", "voxmill", partial(command, line, factor))

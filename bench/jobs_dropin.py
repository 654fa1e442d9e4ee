"""The drop-in functions, beside what they replace."""

from __future__ import annotations

import gc
import importlib
import os
import shutil
from functools import partial
from pathlib import Path

from cases import Context, Outcome, Timed, register

COPIES = 4


def load(module: str, kind: str, ctx: Context) -> Timed:
    gc.disable()  # Otherwise the collector walks the growing heap again and again.
    loader = getattr(importlib.import_module(module), f"load_data_{kind}")

    def run() -> Outcome:
        rows = loader(str(ctx.data / "manifests" / f"rows.{kind}"), {"root": "corpus"})
        return Outcome(len(rows), rows)

    return run


def linked_corpus(ctx: Context) -> tuple[Path, int]:
    """The corpus as several splits of hard links, with its number of utterances."""
    root = ctx.scratch / "LibriSpeech"
    for copy in range(COPIES):
        shutil.copytree(
            next((ctx.data / "LibriSpeech").iterdir()), root / f"split{copy}", copy_function=os.link
        )
    return root, len(list(root.rglob("*.flac")))


def prepare_voxmill(own_tokenizer: bool, ctx: Context) -> Timed:
    from sentencepiece import SentencePieceProcessor

    from voxmill import Tokenizer, librispeech

    root, count = linked_corpus(ctx)
    tokenizer = (Tokenizer.load if own_tokenizer else SentencePieceProcessor)(lower_case_model(ctx, root))

    def run() -> Outcome:
        librispeech.prepare_dataset(*parameters(ctx, root), tokenizer)
        return Outcome(count)

    return run


def parameters(ctx: Context, root: Path) -> tuple[dict[str, object], dict[str, object]]:
    training = {"training_dataset": "LibriSpeech", "training_dataset_path": root}
    return training, {"tokenizer_path": ctx.scratch / "bpe.model", "vocab_type": "bpe", "vocab_size": 256}


def lower_case_model(ctx: Context, root: Path) -> str:
    from voxmill import librispeech

    librispeech.create_tokenizer(*parameters(ctx, root))
    return str(ctx.scratch / "bpe.model")


def prepare_loop(ctx: Context) -> Timed:
    import soundfile
    import torch
    from sentencepiece import SentencePieceProcessor

    root, count = linked_corpus(ctx)
    tokenizer = SentencePieceProcessor(lower_case_model(ctx, root))

    def run() -> Outcome:
        for transcript in root.glob("*/*/*/*.txt"):
            for line in transcript.read_text().splitlines():
                key, text = line.split(" ", 1)
                stem, ids = f"{transcript.parent}/{key}", tokenizer.encode(text.lower())
                torch.save(torch.LongTensor(ids), f"{stem}.bpe_256")
                torch.save(len(ids), f"{stem}.bpe_256_len")
                torch.save(soundfile.info(f"{stem}.flac").frames, f"{stem}.flac_len")
        return Outcome(count)

    return run


for kind in ("csv", "json"):
    for peer, module in (("voxmill", "voxmill.dataio"), ("speechbrain", "speechbrain.dataio.dataio")):
        register(f"load_data_{kind}", peer, "rows", module, partial(load, module, kind))
register("prepare_dataset", "voxmill", "utterances", "voxmill.librispeech", partial(prepare_voxmill, True))
register(
    "prepare_dataset",
    "voxmill-with-spm",
    "utterances",
    "voxmill.librispeech",
    partial(prepare_voxmill, False),
)
register("prepare_dataset", "python-loop", "utterances", "torch soundfile", prepare_loop)

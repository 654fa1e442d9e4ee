"""SentencePiece training and encoding, vocabularies, and language-model batches."""

from __future__ import annotations

import gc
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cases import Context, Outcome, Timed, chunks, fan_out, register
from corpus import MODEL_TYPES, VOCAB_SIZES, train_sentencepiece

# Encodes a batch of lines into one sequence of ids per line.
Encoder = Callable[[Sequence[str]], Sequence[Any]]

LM_BATCH = 128
EOS = 2


def read_lines(ctx: Context) -> list[str]:
    return (ctx.data / "text.txt").read_text().splitlines()


def load_model(ctx: Context, model: str) -> Any:
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_file=str(ctx.data / "models" / f"{model}.model"))


def pad_ids(sequences: Sequence[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A zero-padded matrix of ids, and the lengths."""
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    ids = np.zeros((len(sequences), lengths.max()), np.int64)
    flat = np.fromiter(itertools.chain.from_iterable(sequences), np.int64, int(lengths.sum()))
    ids[np.arange(ids.shape[1]) < lengths[:, None]] = flat
    return ids, lengths


def train(model_type: str, size: int, ctx: Context) -> Timed:
    lines = len(read_lines(ctx))

    def run() -> Outcome:
        train_sentencepiece(ctx.data / "text.txt", ctx.scratch / "model", model_type, size, ctx.cores)
        return Outcome(lines)

    return run


def sentencepiece_encoder(ctx: Context, model: str, threads: int) -> Encoder:
    processor = load_model(ctx, model)
    return lambda lines: processor.encode(lines, num_threads=threads)


def tokenizers_encoder(ctx: Context, model: str, threads: int) -> Encoder:
    """The same model rebuilt for Hugging Face tokenizers, with no normalizer."""
    import tokenizers

    processor = load_model(ctx, model)
    pieces = [processor.id_to_piece(i) for i in range(processor.get_piece_size())]
    if model.startswith("unigram"):
        scored = [(piece, processor.get_score(i)) for i, piece in enumerate(pieces)]
        core: Any = tokenizers.models.Unigram(scored, processor.unk_id())
    else:
        vocab = {piece: i for i, piece in enumerate(pieces)}
        splits = ((piece[:at], piece[at:]) for piece in pieces for at in range(1, len(piece)))
        merges = [(left, right) for left, right in splits if left in vocab and right in vocab]
        core = tokenizers.models.BPE(vocab, merges, unk_token="<unk>")
    tokenizer = tokenizers.Tokenizer(core)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.piece_normalizer = tokenizers.piece_normalizers.Metaspace()
    tokenizers.set_max_threads(threads)
    compiled = tokenizer.compile()
    return lambda lines: [encoding.ids for encoding in compiled.encode_batch(lines)]


MakeEncoder = Callable[[Context, str, int], Encoder]


def encode(make: MakeEncoder, model: str, ctx: Context) -> Timed:
    """Lines in, Python lists of ids out, in one batch on the peer's own threads."""
    encoder, lines = make(ctx, model, ctx.cores), read_lines(ctx)
    gc.disable()  # Otherwise the collector walks the growing result again and again.
    sample = lines[:200]
    ctx.notes["same_ids_as_sentencepiece"] = encoder(sample) == load_model(ctx, model).encode(sample)

    def run() -> Outcome:
        ids = encoder(lines)
        return Outcome(len(ids), ids)

    return run


def vocab_counter(unit: str, ctx: Context) -> Timed:
    def run() -> Outcome:
        lines = read_lines(ctx)
        parts = chunks(lines, -(-len(lines) // ctx.cores))

        def count(index: int) -> Counter[str]:
            counts: Counter[str] = Counter()
            for line in parts[index]:
                counts.update(line if unit == "char" else line.split())
            return counts

        counts: Counter[str] = sum(fan_out(count, range(len(parts)), ctx.cores), Counter())
        (ctx.scratch / "vocab.txt").write_text("\n".join(sorted(counts)))
        ctx.notes["types"] = len(counts)
        return Outcome(len(lines))

    return run


def vocab_numpy_chars(ctx: Context) -> Timed:
    def run() -> Outcome:
        text = (ctx.data / "text.txt").read_text()
        counts = np.bincount(np.frombuffer(text.encode("utf-32-le"), np.uint32))
        lines, counts[ord("\n")] = int(counts[ord("\n")]), 0
        chars = [chr(code) for code in np.flatnonzero(counts)]
        (ctx.scratch / "vocab.txt").write_text("\n".join(chars))
        ctx.notes["types"] = len(chars)
        return Outcome(lines)

    return run


def lm_collate(make: MakeEncoder, ctx: Context) -> Timed:
    """Batches of padded inputs (eos + ids), targets (ids + eos) and lengths."""
    encoder = make(ctx, "unigram5000", 1)
    batches = chunks(read_lines(ctx), LM_BATCH)

    def collate(index: int) -> int:
        ids, lengths = pad_ids(encoder(batches[index]))
        inputs = np.pad(ids, ((0, 0), (1, 0)), constant_values=EOS)
        targets = np.pad(ids, ((0, 0), (0, 1)))
        targets[np.arange(len(ids)), lengths] = EOS
        return len(inputs)

    return lambda: Outcome(sum(fan_out(collate, range(len(batches)), ctx.cores)))


for model_type, size in itertools.product(MODEL_TYPES, VOCAB_SIZES):
    register(
        f"train_{model_type}{size}",
        "sentencepiece",
        "lines",
        "sentencepiece",
        partial(train, model_type, size),
    )
for peer, make in (("sentencepiece", sentencepiece_encoder), ("tokenizers", tokenizers_encoder)):
    for model in (f"{model_type}{size}" for model_type in MODEL_TYPES for size in VOCAB_SIZES):
        register(f"encode_{model}", peer, "lines", peer, partial(encode, make, model))
    register("lm_collate", peer, "lines", peer, partial(lm_collate, make))
for unit in ("char", "word"):
    register(f"vocab_{unit}", "counter", "lines", "collections", partial(vocab_counter, unit))
register("vocab_char", "numpy", "lines", "numpy", vocab_numpy_chars)

"""SentencePiece training and encoding, vocabularies, and language-model batches."""

from __future__ import annotations

import gc
import gzip
import itertools
import json
import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cases import Context, Outcome, Timed, chunks, fan_out, register
from corpus import MODEL_TYPES, VOCAB_SIZES, train_sentencepiece
from peers import SOURCES

# Encodes a batch of lines into one sequence of ids per line.
Encoder = Callable[[Sequence[str]], Any]

LM_BATCH = 128
EOS = 2
# A job's suffix, and the sizes of its models. Mandarin's characters alone take 3,600 pieces.
LANGUAGES = {"": VOCAB_SIZES, "_mandarin": (5000,)}
# There is too little Mandarin text to time anything but training on one copy of it.
MANDARIN_COPIES = 10


def text_file(ctx: Context, language: str, repeated: bool = True) -> Path:
    """The English text, or AISHELL-1 and THCHS-30 transcripts, which have no spaces."""
    if not language:
        return ctx.data / "text.txt"
    tables = sorted((SOURCES / "text" / "mandarin").glob("*.tsv.gz"))
    rows = (row for table in tables for row in gzip.decompress(table.read_bytes()).decode().splitlines())
    text = "".join("".join(row.split("\t")[2].split()) + "\n" for row in rows)
    path = ctx.scratch / f"mandarin-{repeated}.txt"
    path.write_text(text * (MANDARIN_COPIES if repeated else 1))
    return path


def read_lines(path: Path) -> list[str]:
    return path.read_text().splitlines()


def model_file(ctx: Context, model_type: str, size: int, language: str) -> Path:
    """A model that SentencePiece trained."""
    if not language:
        return ctx.data / "models" / f"{model_type}{size}.model"
    train_sentencepiece(text_file(ctx, language, False), ctx.scratch / "given", model_type, size, ctx.cores)
    return ctx.scratch / "given.model"


def load_model(model: Path) -> Any:
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_file=str(model))


def pad_ids(sequences: Sequence[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A zero-padded matrix of ids, and the lengths."""
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    ids = np.zeros((len(sequences), lengths.max()), np.int64)
    flat = np.fromiter(itertools.chain.from_iterable(sequences), np.int64, int(lengths.sum()))
    ids[np.arange(ids.shape[1]) < lengths[:, None]] = flat
    return ids, lengths


def train_voxmill(text: Path, prefix: Path, model_type: str, size: int, threads: int) -> None:
    from voxmill import Tokenizer

    options: dict[str, Any] = {"model_type": model_type, "vocab_size": size, "character_coverage": 1.0}
    Tokenizer.train(text, model_prefix=prefix, threads=threads, **options)


def train(trainer: Callable[..., None], model_type: str, size: int, language: str, ctx: Context) -> Timed:
    text = text_file(ctx, language, repeated=False)
    lines = len(read_lines(text))

    def run() -> Outcome:
        trainer(text, ctx.scratch / "model", model_type, size, ctx.cores)
        return Outcome(lines)

    return run


def train_gigabyte(model_type: str, ctx: Context) -> Timed:
    """For its peak memory. Copies of the English text get a million made-up words, as a real
    corpus of this size has many rare ones."""
    text, path = text_file(ctx, "").read_text(), ctx.scratch / "gigabyte.txt"
    words, copies, rng = sorted(set(text.split())), 10**9 // len(text), random.Random(0)
    with path.open("w") as file:
        for _ in range(copies):
            file.write(text)
            file.writelines(
                f"{rng.choice(words)[:5]}{rng.choice(words)[-5:]}\n" for _ in range(10**6 // copies)
            )

    def run() -> Outcome:
        train_voxmill(path, ctx.scratch / "model", model_type, 5000, ctx.cores)
        return Outcome(path.stat().st_size)

    return run


def sentencepiece_encoder(model: Path, threads: int) -> Encoder:
    processor = load_model(model)
    return lambda lines: processor.encode(lines, num_threads=threads)


def voxmill_encoder(model: Path, threads: int) -> Encoder:
    from voxmill import Tokenizer

    return partial(Tokenizer.load(model).encode_batch, threads=threads)


def voxmill_lists_encoder(model: Path, threads: int) -> Encoder:
    encoder = voxmill_encoder(model, threads)
    return lambda lines: encoder(lines).tolist()


def bpe_tables(pieces: list[str]) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """The vocabulary and the merges of a SentencePiece BPE model, whose pieces are in order of rank."""
    vocab = {piece: i for i, piece in enumerate(pieces)}
    splits = ((piece[:at], piece[at:]) for piece in pieces for at in range(1, len(piece)))
    return vocab, [(left, right) for left, right in splits if left in vocab and right in vocab]


def tokenizers_encoder(model: Path, threads: int) -> Encoder:
    """The same model rebuilt for Hugging Face tokenizers, with no normalizer."""
    import tokenizers

    processor = load_model(model)
    pieces = [processor.id_to_piece(i) for i in range(processor.get_piece_size())]
    if processor.get_score(len(pieces) - 1) % 1:  # The scores of BPE are ranks.
        scored = [(piece, processor.get_score(i)) for i, piece in enumerate(pieces)]
        core: Any = tokenizers.models.Unigram(scored, processor.unk_id())
    else:
        core = tokenizers.models.BPE(*bpe_tables(pieces), unk_token="<unk>")
    tokenizer = tokenizers.Tokenizer(core)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.piece_normalizer = tokenizers.piece_normalizers.Metaspace()
    tokenizers.set_max_threads(threads)
    compiled = tokenizer.compile()
    return lambda lines: [encoding.ids for encoding in compiled.encode_batch(lines)]


def gigatoken_encoder(model: Path, threads: int) -> Encoder:
    """The same model rebuilt for gigatoken, with no normalizer. It gives an Awkward array.

    It takes only BPE with byte fallback, so the model gains 256 pieces that this text never needs.
    The normalizer would change 3 of the 17,176 Mandarin lines, and double the time on that text.
    """
    import gigatoken

    processor = load_model(model)
    pieces = [processor.id_to_piece(i) for i in range(processor.get_piece_size())]
    vocab, merges = bpe_tables(pieces + [f"<0x{byte:02X}>" for byte in range(256)])
    core = {"type": "BPE", "vocab": vocab, "merges": merges, "unk_token": "<unk>", "byte_fallback": True}
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    tokenizer = gigatoken.Tokenizer.from_json(json.dumps({"model": core, "pre_tokenizer": spaces}))
    return partial(tokenizer.encode_batch, parallel=threads > 1)


MakeEncoder = Callable[[Path, int], Encoder]


def encode(make: MakeEncoder, model_type: str, size: int, language: str, ctx: Context) -> Timed:
    """Lines in, ids out (lists, or the peer's ragged array), in one batch on the peer's own threads."""
    model = model_file(ctx, model_type, size, language)
    encoder, lines = make(model, ctx.cores), read_lines(text_file(ctx, language))
    gc.disable()  # Otherwise the collector walks the growing result again and again.
    sample = lines[:200]
    ctx.notes["same_ids_as_sentencepiece"] = list(map(list, encoder(sample))) == load_model(model).encode(
        sample
    )

    def run() -> Outcome:
        ids = encoder(lines)
        return Outcome(len(ids), ids)

    return run


def vocab_counter(unit: str, language: str, ctx: Context) -> Timed:
    text = text_file(ctx, language)

    def run() -> Outcome:
        lines = read_lines(text)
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


def vocab_numpy_chars(language: str, ctx: Context) -> Timed:
    text = text_file(ctx, language)

    def run() -> Outcome:
        counts = np.bincount(np.frombuffer(text.read_text().encode("utf-32-le"), np.uint32))
        lines, counts[ord("\n")] = int(counts[ord("\n")]), 0
        chars = [chr(code) for code in np.flatnonzero(counts)]
        (ctx.scratch / "vocab.txt").write_text("\n".join(chars))
        ctx.notes["types"] = len(chars)
        return Outcome(lines)

    return run


def vocab_voxmill(unit: str, language: str, ctx: Context) -> Timed:
    """Unlike the peers, which read bare text, this parses a JSON record for each line."""
    from voxmill.text import build_vocab

    lines, manifest = read_lines(text_file(ctx, language)), ctx.scratch / "manifest.jsonl"
    manifest.write_text("".join(json.dumps({"text": line}, ensure_ascii=False) + "\n" for line in lines))

    def run() -> Outcome:
        build_vocab(manifest, ctx.scratch / "vocab.txt", unit_type=unit, threads=ctx.cores)
        return Outcome(len(lines))

    return run


def lm_collate(make: MakeEncoder, language: str, ctx: Context) -> Timed:
    """Batches of padded inputs (eos + ids), targets (ids + eos) and lengths."""
    encoder = make(model_file(ctx, "unigram", 5000, language), 1)
    batches = chunks(read_lines(text_file(ctx, language)), LM_BATCH)

    def collate(index: int) -> int:
        ids, lengths = pad_ids(encoder(batches[index]))
        inputs = np.pad(ids, ((0, 0), (1, 0)), constant_values=EOS)
        targets = np.pad(ids, ((0, 0), (0, 1)))
        targets[np.arange(len(ids)), lengths] = EOS
        return len(inputs)

    return lambda: Outcome(sum(fan_out(collate, range(len(batches)), ctx.cores)))


def lm_collate_voxmill(language: str, ctx: Context) -> Timed:
    from voxmill import Tokenizer
    from voxmill.text import TextCollatorSpm

    model = model_file(ctx, "unigram", 5000, language)
    tokenizer = Tokenizer.load(model)
    vocabulary = ["<blank>", *map(tokenizer.id_to_piece, range(tokenizer.vocab_size)), "<eos>"]
    collator = TextCollatorSpm("spm", vocabulary, model.with_suffix(""))
    batches = chunks([f"key {line}" for line in read_lines(text_file(ctx, language))], LM_BATCH)

    def collate(index: int) -> int:
        return len(collator(batches[index])[0])

    return lambda: Outcome(sum(fan_out(collate, range(len(batches)), ctx.cores)))


PEERS: dict[str, MakeEncoder] = {"sentencepiece": sentencepiece_encoder, "tokenizers": tokenizers_encoder}
ENCODERS = PEERS | {"voxmill": voxmill_encoder, "voxmill-lists": voxmill_lists_encoder}

for language, sizes in LANGUAGES.items():
    for model_type, size in itertools.product(MODEL_TYPES, sizes):
        name, which = f"{model_type}{size}{language}", (model_type, size, language)
        for peer, trainer in (("sentencepiece", train_sentencepiece), ("voxmill", train_voxmill)):
            register(f"train_{name}", peer, "lines", peer, partial(train, trainer, *which))
        for peer, make in ENCODERS.items():
            register(f"encode_{name}", peer, "lines", peer.split("-")[0], partial(encode, make, *which))
        if model_type == "bpe":
            case = partial(encode, gigatoken_encoder, *which)
            register(f"encode_{name}", "gigatoken", "lines", "gigatoken awkward", case)
    for peer, make in PEERS.items():
        register(f"lm_collate{language}", peer, "lines", peer, partial(lm_collate, make, language))
    register(f"lm_collate{language}", "voxmill", "lines", "voxmill", partial(lm_collate_voxmill, language))
    for unit in ("char",) if language else ("char", "word"):
        job = f"vocab_{unit}{language}"
        register(job, "counter", "lines", "collections", partial(vocab_counter, unit, language))
        register(job, "voxmill", "lines", "voxmill", partial(vocab_voxmill, unit, language))
    register(f"vocab_char{language}", "numpy", "lines", "numpy", partial(vocab_numpy_chars, language))
for model_type in MODEL_TYPES:
    register(f"gigabyte_{model_type}", "voxmill", "bytes", "voxmill", partial(train_gigabyte, model_type))

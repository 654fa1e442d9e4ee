"""Encoding, decoding and training, against the `sentencepiece` package."""

import io
import math
import random
import unicodedata
from collections import Counter

import pytest
import sentencepiece
from sentencepiece import sentencepiece_model_pb2 as proto

from full.text.texts import all_lines, awkward, english, mandarin, read_lines, repeated_mandarin
from voxmill import Tokenizer

TYPES = ["unigram", "bpe", "char", "word"]
RULES = ["nmt_nfkc", "nfkc", "nmt_nfkc_cf", "nfkc_cf", "identity"]
OPTIONS = [
    {},
    {"character_coverage": 1.0, "bos_id": -1, "eos_id": -1, "unk_surface": ""},
    {"user_defined_symbols": "<blk>,<sos/eos>", "unk_id": 2, "bos_id": -1, "eos_id": -1},
    {"user_defined_symbols": ["ﬁ", "[x y]", "ing", "▁the", "</s>"], "control_symbols": ["<sep>", "e"]},
    {"pad_id": 7, "pad_piece": "[PAD]", "unk_piece": "[UNK]", "bos_piece": "[B]", "eos_piece": "[E]"},
    {"byte_fallback": True, "character_coverage": 0.99, "split_digits": True},
    {"byte_fallback": True, "unk_id": -1, "required_chars": "☃é"},
    {"split_by_unicode_script": False, "max_sentencepiece_length": 5},
    {"split_by_number": False, "max_sentence_length": 300, "normalization_rule_name": "nfkc"},
    {"split_by_whitespace": False, "normalization_rule_name": "nmt_nfkc_cf"},
    {"treat_whitespace_as_suffix": True, "normalization_rule_name": "nfkc_cf"},
    {"treat_whitespace_as_suffix": True, "split_by_whitespace": False, "remove_extra_whitespaces": False},
    {"add_dummy_prefix": False, "input_sentence_size": 700, "shuffle_input_sentence": False},
    {"add_dummy_prefix": False, "remove_extra_whitespaces": False, "normalization_rule_name": "identity"},
    {"allow_whitespace_only_pieces": True, "remove_extra_whitespaces": False},
    {"normalization_rule_name": "identity", "hard_vocab_limit": False, "vocab_size": 4000},
]


def their_training(lines, **options):
    model = io.BytesIO()
    options |= {"sentence_iterator": iter(lines), "model_writer": model, "minloglevel": 2, "num_threads": 2}
    sentencepiece.SentencePieceTrainer.train(**options)
    return model.getvalue()


def our_training(lines, **options):
    return Tokenizer.train(sentence_iterator=lines, **options).__getnewargs__()[0]


def both(model):
    return Tokenizer(model), sentencepiece.SentencePieceProcessor(model_proto=model)


def assert_equal(ours, theirs, inputs):
    if ours != theirs:
        assert next((a, b, given) for a, b, given in zip(ours, theirs, inputs, strict=True) if a != b) is None


def assert_same_behaviour(model, lines):
    ours, theirs = both(model)
    ids, pieces = theirs.encode(lines, num_threads=2), theirs.encode(lines, out_type=str, num_threads=2)
    encoded = ours.encode_batch(lines)
    assert_equal(encoded.tolist(), ids, lines)
    assert_equal(list(map(ours.pieces, lines)), pieces, lines)
    assert_equal(ours.decode_batch(encoded), theirs.decode(ids, num_threads=2), ids)
    rng, size = random.Random(0), ours.vocab_size
    noise = [[rng.randrange(rng.choice([8, 300, size])) % size for _ in range(1 + n % 7)] for n in range(500)]
    assert_equal(ours.decode_batch(noise), theirs.decode(noise), noise)
    pieces = [row for row in pieces[-500:] if row] + [
        ["▁<blank>", *theirs.id_to_piece(row)][n % 2 :] for n, row in enumerate(noise)
    ]
    assert_equal(list(map(ours.decode_pieces, pieces)), theirs.decode(pieces), pieces)


def assert_same_on_all_text(model, data, more=()):
    """Ids on every line. Pieces and text, which are slow to compare, on every language."""
    (ours, theirs), lines = both(model), [*all_lines(data), *more]
    assert_equal(ours.encode_batch(lines).tolist(), theirs.encode(lines, num_threads=2), lines)
    assert_same_behaviour(model, lines[::20] + all_lines(data, "udhr/*") + awkward(20_000))


@pytest.fixture(scope="module")
def training_text(data):
    spaced = [line.replace(" ", "   ", 2) + f" {n}th 19{n}" for n, line in enumerate(english(data)[:200])]
    return english(data)[200:800] + spaced + all_lines(data, "udhr/[dev]*")


@pytest.fixture(scope="module")
def mixed_text(data):
    return all_lines(data)[::500] + all_lines(data, "udhr/*")[::8] + awkward(1500)


@pytest.mark.parametrize("name", ["test_model.model", "test_ja_model.model", "*.bpemodel"])
def test_published_models_on_all_text(data, name):
    (path,) = (data / "spm").glob(f"*/{name}")
    own = [line for path in (data / "spm" / "sentencepiece").glob("*.txt") for line in read_lines(path)]
    assert_same_on_all_text(path.read_bytes(), data, own)


@pytest.mark.parametrize("model_type", ["bpe", "char", "word"])
def test_other_types_on_all_text(data, model_type):
    model = their_training(all_lines(data)[::100], model_type=model_type, vocab_size=3000)
    assert_same_on_all_text(model, data)


@pytest.mark.parametrize("model_type", TYPES)
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
def test_each_option(training_text, mixed_text, model_type, options):
    options = {"model_type": model_type, "vocab_size": 800} | options
    models = [train(training_text, **options) for train in (their_training, our_training)]
    for model in models:
        assert_same_behaviour(model, mixed_text)
    theirs, ours = (proto.ModelProto.FromString(model).pieces for model in models)
    specials = [
        [(n, p.piece, p.type) for n, p in enumerate(pieces) if p.type != 1] for pieces in (ours, theirs)
    ]
    assert specials[0] == specials[1]
    assert len(ours) == len(theirs) or not options.get("hard_vocab_limit", True)
    if model_type != "unigram":
        assert [piece.piece for piece in ours] == [piece.piece for piece in theirs]
        # SentencePiece gives a required character that never occurs an infinite score.
        scores = [(a.score, b.score) for a, b in zip(ours, theirs, strict=True) if math.isfinite(b.score)]
        assert max(abs(a - b) for a, b in scores) < 1e-5


@pytest.mark.parametrize("rule", RULES)
def test_character_maps_equal_sentencepiece(rule):
    options = {"model_type": "char", "vocab_size": 10, "normalization_rule_name": rule}
    theirs, ours = (both(train(["a b"], **options))[1] for train in (their_training, our_training))
    # Our Unicode data is newer, and maps characters that SentencePiece's does not have yet.
    characters = [c for c in map(chr, range(0x30000)) if unicodedata.category(c) not in ("Cn", "Cs")]
    lines = ["|".join(characters[at : at + 16]) for at in range(0, len(characters), 16)] + awkward(20_000)
    lines = [line for line in lines if "Cn" not in map(unicodedata.category, line)]
    assert_equal(ours.normalize(lines), theirs.normalize(lines), lines)


@pytest.mark.parametrize("model_type", TYPES)
@pytest.mark.parametrize("edit", ["unused", "ties", "unescaped", "no space piece", "denormalizer"])
def test_edited_models(training_text, mixed_text, model_type, edit):
    model = proto.ModelProto.FromString(our_training(training_text, model_type=model_type, vocab_size=600))
    for index, piece in enumerate(model.pieces[3:]):
        if edit == "unused" and index % 5 == 1:
            piece.type = piece.UNUSED
        elif edit == "ties":
            piece.score = round(piece.score / 4) * 1.1
        elif edit == "unescaped" and index % 2:
            piece.piece = piece.piece.replace("▁", " ")
        elif edit == "no space piece" and piece.piece in "▁t":
            piece.piece += "☃"
    model.normalizer_spec.escape_whitespaces = edit != "unescaped"
    if edit == "denormalizer":
        model.denormalizer_spec.CopyFrom(model.normalizer_spec)
    assert_same_behaviour(model.SerializeToString(), training_text + mixed_text)


def test_rounding_in_very_long_lines(data):
    (path,) = (data / "spm").glob("*/test_model.model")
    lines = english(data)
    assert_same_behaviour(
        path.read_bytes(), [" ... 000 ".join(lines[at : at + 800]) for at in range(0, 8000, 800)]
    )


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
@pytest.mark.parametrize(
    ("language", "size"),
    [(english, 500), (english, 5000), (mandarin, 5000), (mandarin, 8000), (repeated_mandarin, 5000)],
)
def test_models_are_as_compact(data, model_type, language, size):
    lines = language(data)
    held_out, seen = lines[: len(lines) // 10], lines[len(lines) // 10 :]
    options = {"model_type": model_type, "vocab_size": size, "character_coverage": 1.0}
    models = (both(train(seen, **options))[1] for train in (our_training, their_training))
    ours, theirs = (sum(map(len, model.encode(held_out))) for model in models)
    print(f"{ours / theirs:.4f}")
    assert ours <= 1.01 * theirs


@pytest.mark.parametrize(("model_type", "alpha"), [("unigram", 0.2), ("bpe", 0.2)])
def test_sampling_has_the_same_distribution(training_text, model_type, alpha):
    ours, theirs = both(our_training(training_text, model_type=model_type, vocab_size=800))
    lines = ["the other"] * 40_000
    drawn = Counter(map(tuple, ours.encode_batch(lines, alpha=alpha, seed=0).tolist()))
    wanted = Counter(map(tuple, theirs.encode(lines, enable_sampling=True, alpha=alpha, nbest_size=-1)))
    assert len(drawn) > 10
    # Six standard deviations of the difference between two counts.
    assert all(
        abs(drawn[cut] - wanted[cut]) <= 6 * (drawn[cut] + wanted[cut]) ** 0.5 for cut in drawn | wanted
    )

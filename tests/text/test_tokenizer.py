import gzip
import json
import pickle
import random
import re

import pytest

from support import GOLDEN, command
from voxmill import Error, Tokenizer

MODEL = GOLDEN / "vocab" / "spm_bpe.model"
TYPES = ["unigram", "bpe", "char", "word"]
_rng = random.Random(0)
WORDS = ["".join(_rng.choices("abcdefghé水", k=_rng.randint(1, 9))) for _ in range(6000)]
LINES = [" ".join(_rng.choices(WORDS, k=8)) for _ in range(6000)]


def train(tmp_path, contents, *flags, status=0):
    (tmp_path / "text").write_bytes(contents)
    arguments = ["--input", tmp_path / "text", "--model_prefix", tmp_path / "m.1", *flags]
    return command("tokenizer", "train", *arguments, status=status).stderr


@pytest.mark.parametrize("model_type", TYPES)
def test_the_model_does_not_depend_on_threads_or_the_form_of_input(tmp_path, model_type):
    options = {"model_type": model_type, "vocab_size": 300, "input_sentence_size": 5000}
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert "a random 5000 of 6000" in train(
        tmp_path, gzip.compress("\n".join(LINES).encode()), *flags, "--num_threads=1"
    )
    for threads in (2, 5):
        Tokenizer.train(iter(LINES), threads=threads, **options).save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == (tmp_path / "m.1.model").read_bytes()


@pytest.mark.parametrize("model_type", ["unigram", "bpe", "word"])
def test_the_feasible_range_is_exact(model_type):
    def attempt(size):
        return Tokenizer.train(LINES[:10], model_type=model_type, vocab_size=size)

    def range_after(size):
        with pytest.raises(Error, match="10 lines") as failure:
            attempt(size)
        return tuple(map(int, re.search(r"from (\d+) to (\d+)", str(failure.value)).groups()))

    low, high = range_after(8000)
    assert range_after(low - 1) == range_after(high + 1) == (low, high)
    assert [attempt(size).vocab_size for size in (low, high)] == [low, high]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (b"\n \t\n", "is empty"),
        (b"fine\ncaf\xe9\n", "text:2: not UTF-8"),
        (b"a" * 5000, "skipped 1 line "),
    ],
    ids=["empty", "blank", "latin", "long"],
)
def test_bad_text_leaves_the_old_model(tmp_path, contents, message):
    (tmp_path / "m.1.model").write_text("old")
    assert message in train(tmp_path, contents, status=1)
    assert (tmp_path / "m.1.model").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_long_lines_are_counted_aloud(tmp_path):
    assert "skipped 2 lines of over 4192 bytes" in train(
        tmp_path, b"a b\n" + (b"c" * 4193 + b"\n") * 2, "--model-type=char"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"normalization_rule_tsv": "x"},
        {"normalization_rule_name": "nfd"},
        {"unk_id": 1},
        {"unk_id": -1},
        {"character_coverage": 0.5},
        {"user_defined_symbols": ["<unk>"]},
        {"use_all_vocab": True},
    ],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}|twice|bos_id=1"):
        Tokenizer.train(LINES[:10], vocab_size=30, **options)


def test_a_damaged_model_is_an_error(tmp_path):
    model, rng = MODEL.read_bytes(), random.Random(0)
    for cut in [*range(1000), len(model) - 100]:
        with pytest.raises(Error, match="not a usable SentencePiece model"):
            Tokenizer(model[:cut])
    refused = 0
    for _ in range(300):
        damaged = bytearray(model)
        damaged[rng.randrange(rng.choice([1000, 3000, len(model)]))] = rng.randrange(256)
        try:
            tokenizer = Tokenizer(bytes(damaged))
        except Error:
            refused += 1
        else:
            assert isinstance(tokenizer.decode(tokenizer.encode("the ﬁne Ｃａｆｅ\u0301 水车")), str)
    assert refused > 30
    assert (
        "spm_bpe.vocab: not a"
        in command("tokenizer", "encode", "--model", MODEL.with_suffix(".vocab"), status=1).stderr
    )


@pytest.mark.parametrize("form", ["id", "piece"])
def test_the_filters_keep_lines_in_step(form):
    tokenizer, lines = Tokenizer.load(MODEL), ["the wheel", "", "stone mills"] * 9000
    encoded = command(
        "tokenizer", "encode", "--model", MODEL, "--output_format", form, input="\n".join(lines)
    ).stdout
    encode = tokenizer.encode if form == "id" else tokenizer.pieces
    assert encoded.splitlines() == [" ".join(map(str, encode(line))) for line in lines]
    decoded = command("tokenizer", "decode", "--model", MODEL, "--input-format", form, input=encoded).stdout
    assert decoded.splitlines() == lines


@pytest.mark.parametrize("line", ["3 x", "50", "-1"])
def test_bad_ids_are_reported_with_their_line(line):
    arguments = ["tokenizer", "decode", "--model", MODEL, "--input-format=id"]
    assert "line 2: " in command(*arguments, input=f"3\n{line}\n", status=1).stderr


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_sampling_follows_its_seed(model_type):
    tokenizer = Tokenizer.train(LINES[:500], model_type=model_type, vocab_size=200)
    drawn = tokenizer.encode_batch(LINES, alpha=0.3, seed=1, threads=1)
    assert drawn == tokenizer.encode_batch(LINES, alpha=0.3, seed=1, threads=3)
    assert tokenizer.encode_batch(LINES) != drawn != tokenizer.encode_batch(LINES, alpha=0.3, seed=2)
    assert tokenizer.decode_batch(drawn) == LINES
    ids = tokenizer.encode(LINES[0], alpha=0.3, seed=1)
    assert (
        ids
        == drawn[0].tolist()
        == list(map(tokenizer.piece_to_id, tokenizer.pieces(LINES[0], alpha=0.3, seed=1)))
    )
    with pytest.raises(ValueError, match="alpha"):
        tokenizer.encode("a", alpha=-1)


def test_pickling_and_unknown_characters():
    tokenizer = pickle.loads(pickle.dumps(Tokenizer.load(MODEL)))
    assert (tokenizer.vocab_size, tokenizer.unk_id, tokenizer.eos_id, tokenizer.pad_id) == (50, 0, 2, None)
    assert tokenizer.unknown("the ＱＺ wheel Q") == ["Q", "Z", "Q"]


def test_a_source_gives_the_transcripts_of_its_training_splits(tmp_path):
    rows = [("a", "ab", "train-1"), ("b", "c", "train-2"), ("c", "z", "test")]
    records = (
        json.dumps({"audio": f"{name}.wav", "text": text, "split": split}) for name, text, split in rows
    )
    (manifest := tmp_path / "m.jsonl").write_text("\n".join(records))
    (tmp_path / "more").write_text("d")
    assert Tokenizer.train([manifest, tmp_path / "more"], model_type="char").unknown("abcdz{") == ["z", "{"]
    assert Tokenizer.train(manifest, model_type="char", splits=["test"]).unknown("az") == ["a"]
    assert Tokenizer.train(manifest, model_type="char", input_format="text").unknown("z{") == []


def test_a_long_batch_keeps_its_order_and_its_errors():
    tokenizer = Tokenizer.load(MODEL)
    assert tokenizer.encode_batch(iter(LINES * 9)).tolist() == list(map(tokenizer.encode, LINES)) * 9
    with pytest.raises(TypeError):
        tokenizer.encode_batch([*LINES * 9, 5])

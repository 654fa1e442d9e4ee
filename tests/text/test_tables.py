"""Token tables in the forms that toolkits write, alone and with a SentencePiece model."""

import json
import pickle

import pytest

from corpora import put
from support import GOLDEN, command
from voxmill import Error, Tokenizer

MODEL = GOLDEN / "vocab" / "spm_bpe.model"
HAN = "水车磨坊转动很慢风大"
WORDS = ["mill", "wheel", "turns", "slowly", "wind", "stone", "grain", "flour", "water"]


def load(tmp_path, text, name="tokens.txt", **options):
    return pickle.loads(pickle.dumps(Tokenizer.load(put(tmp_path / name, text), **options)))


def listed(*tokens):
    return "".join(f"{token}\n" for token in tokens)


@pytest.mark.parametrize(
    ("table", "ids", "decoded"),
    [
        ("<blank>\n<unk>\n<space>\na\nb\n", [3, 4, 2, 1], "ab <unk>"),
        ("<blk> 0\n▁ 7\nb 2\n\na\t3\n<unk> 1\n#0 8\n", [3, 2, 7, 1], "ab <unk>"),
        ("<unk> 0\na 1\nb 2\n  3\n", [1, 2, 3, 0], "ab <unk>"),
        ("<unk>\na\nb\nc\n", [1, 2, 3], "abc"),
        ("<eps> 0\n<UNK> 1\nab 2\ncd 3\nc 4\n", [2, 4], "ab c"),
        ("c 2\nb 1\na 0\n", [0, 1, 2], "abc"),
        ("a 1\nb 20\nc 300\n", [1, 20, 300], "abc"),
        ("# 0\na 1\nb 2\nc 3\n", [1, 2, 3], "abc"),
        ("#\na\nb\nc\n", [1, 2, 3], "abc"),
    ],
)
def test_token_tables(tmp_path, table, ids, decoded):
    tokenizer = load(tmp_path, table)
    assert tokenizer.encode(" ab  c") == ids and tokenizer.decode(ids) == decoded


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a 0\nb 0\n", "txt:2: .*cannot have id 0"),
        ("a 0\nb\n", "txt:2: expected"),
        ("a 99999999999\n", "txt:1"),
        ("a 99999999\n", "not below"),
        ("▁the 0\n", "table=TABLE"),
        ("a\nb\n##a\n##ing\n", "piece of a word"),
        ("a 9\nth@@ 5\n", "piece of a word"),
        ('{"a": 0, "Ġthe": 1}', "piece of a word"),
        ('{"eng": {"a": 0}}', "each language"),
        ("", "no tokens"),
        ("a\n", 'neither "b"'),
    ],
)
def test_bad_token_tables(tmp_path, table, message):
    with pytest.raises(Error, match=message):
        load(tmp_path, table).encode("ab")


@pytest.mark.parametrize(
    "counts", [(9000, 500, 70, 3), (1, 1, 1, 1), (4, 3, 2, 1), (500, 9000, 3, 70), (5, 5, 2, 0)]
)
def test_fairseqs_counts_are_not_ids(tmp_path, counts):
    table = load(tmp_path, listed(*(f"{token} {count}" for token, count in zip("|ONW", counts, strict=True))))
    assert table.encode("NO OWN!") == [6, 5, 4, 5, 7, 6, 3]
    assert (table.vocab_size, table.bos_id, table.pad_id, table.eos_id) == (8, 0, 1, 2)


def test_a_listed_tag_is_one_token(tmp_path):
    table = load(tmp_path, listed("<unk>", "<space>", "a", "<", "<noise>", "[laugh]", "{cough}"))
    assert table.encode("a<noise>a [laugh]{cough} <unk> <a>") == [2, 4, 2, 1, 5, 6, 1, 0, 1, 3, 2, 0]


def test_an_alphabets_comments_have_no_ids(tmp_path):
    table = load(
        tmp_path, "# Each line is a label, in version 2\n#\n#or a comment\n \nn\n\\#\no\n# The end\n"
    )
    assert table.encode("no #") == [1, 3, 0, 2] and table.vocab_size == 4


def test_json_tables(tmp_path):
    vocabulary = {"O": 1, "[PAD]": 4, "|": 2, "N": 0, "[UNK]": 3}
    table = load(tmp_path, json.dumps(vocabulary, indent=1), "vocab.json")
    assert (table.encode("NO X"), table.pad_id) == ([0, 1, 2, 3], 4)
    assert load(tmp_path, '["_", "N", "O", " "]', "labels.json").encode("NO O") == [1, 2, 3, 2]
    with pytest.raises(Error, match="vocab.json"):
        load(tmp_path, '{"N":0,', "vocab.json")


def test_a_table_of_characters_and_words_uses_both(tmp_path):
    table = load(tmp_path, listed("<unk>", *HAN, *WORDS, "sacks", "oats", "a", "b"))
    assert table.pieces("水车mill转动 wheel ab") == ["水", "车", "mill", "转", "动", "wheel", "a", "b"]
    assert table.decode(table.encode("水车 mill wheel")) == "水车mill wheel"
    letters = load(tmp_path, listed("<space>", *"abcdefghijklmnopqrstuvwxyz", *WORDS))
    assert letters.pieces("mill race") == ["mill", "<space>", *"race"]
    chinese_words = load(tmp_path, listed("<unk>", *HAN, *(character + "的" for character in HAN), "水车"))
    assert chinese_words.pieces("水车 转动") == ["水车", "转动"]
    assert load(tmp_path, listed("<unk>", *HAN, *WORDS), unit="word").encode("水车") == [0]


@pytest.fixture
def units(tmp_path):
    """The model's pieces sorted, as WeNet lists them, less the piece for g."""
    model = Tokenizer.load(MODEL)
    pieces = sorted({model.id_to_piece(id) for id in range(3, model.vocab_size)} - {"g"})
    return {token: id for id, token in enumerate(["<blank>", "<unk>", *pieces, "<sos/eos>"])}


def test_a_table_gives_a_models_pieces_their_ids(tmp_path, units):
    table = put(tmp_path / "units.txt", listed(*(f"{token} {id}" for token, id in units.items())))
    tokenizer, text = Tokenizer.load(MODEL, table=table), "the mill Q wheel g"
    want = [units.get(piece, 1) for piece in Tokenizer.load(MODEL).pieces(text)]
    tokenizer.save(tmp_path / "both.model")
    for copy in (tokenizer, pickle.loads(pickle.dumps(tokenizer)), Tokenizer.load(tmp_path / "both.model")):
        assert copy.encode(text) == copy.encode_batch([text])[0].tolist() == want
    assert (tokenizer.vocab_size, tokenizer.unk_id, tokenizer.eos_id) == (len(units), 1, len(units) - 1)
    assert tokenizer.decode(tokenizer.encode("the mill")) == "the mill" and tokenizer.unknown(text) == [
        "Q",
        "g",
    ]
    sampled = tokenizer.encode(text, alpha=0.5, seed=1)
    assert sampled == [units.get(piece, 1) for piece in tokenizer.pieces(text, alpha=0.5, seed=1)] != want
    done = command(
        "tokenizer", "encode", "--model", MODEL, "--table", table, "--output-format=id", input=text
    )
    assert done.stdout.split() == list(map(str, want))


def test_han_characters_that_only_the_table_has_are_tokens(tmp_path):
    model = Tokenizer.train(WORDS, model_type="bpe", vocab_size=40, model_prefix=tmp_path / "m")
    table = put(tmp_path / "units.txt", listed(*map(model.id_to_piece, range(40)), *HAN))
    ids = Tokenizer.load(tmp_path / "m.model", table=table).encode("水车mill wheel 磨")
    assert ids == [40, 41, *model.encode("mill wheel"), 42]


def test_the_table_of_another_model_is_refused(tmp_path):
    with pytest.raises(Error, match="units.txt: the table has only 0 of"):
        Tokenizer.load(MODEL, table=put(tmp_path / "units.txt", listed("<unk>", "▁THE", "MILL")))

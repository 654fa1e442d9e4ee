"""The models that `prepare` writes, and models with a table, against SentencePiece itself."""

import pytest
import sentencepiece

import voxmill
from corpora import jsonl, sound
from voxmill import Tokenizer

TEXTS = [
    "“The miller’s wheel,” she said, ‘is well-known’; it's THEIRS!",
    "Straße İstanbul ﬁne Ｃａｆｅ Cafe\u0301 Việt Vie\u0323\u0302t x² 12\u00a0000",
    "水车，转动。 很\u3000慢",
    "한국어 \u1112\u1161\u11ab\tпривет МИР\npʰa می\u200cروم",
]
# A character map cannot see the ends of a text, or what stands on both sides of a character.
IN_CONTEXT = ["'tis the millers'", "ΟΔΟΣ", "水,车", "ｅ\u0301"]


@pytest.mark.parametrize(
    "steps",
    [
        {},
        {"case": "lower", "punctuation": "remove"},
        {"case": "upper", "unicode_form": "nfkc", "whitespace": "collapse"},
        {"unicode_form": "nfd", "unit": "char"},
        {"unicode_form": "nfc", "unit": "word"},
        {"unicode_form": "nfkd", "punctuation": "remove", "whitespace": "remove", "unit": "unigram"},
    ],
    ids=str,
)
def test_sentencepiece_gives_the_same_ids(tmp_path, steps):
    sound(tmp_path / "a.wav")
    rows = [
        {"id": str(index), "audio": "a.wav", "text": text} for index, text in enumerate(TEXTS + IN_CONTEXT)
    ]
    voxmill.prepare(jsonl(tmp_path / "m.jsonl", rows), tmp_path / "data", **steps)
    model = tmp_path / "data/tokenizer.model"
    ours, theirs = Tokenizer.load(model), sentencepiece.SentencePieceProcessor(model_file=str(model))
    for text in TEXTS:
        assert theirs.encode(text) == ours.encode(text), (
            theirs.encode(text, out_type=str),
            ours.pieces(text),
        )
    for text in TEXTS + IN_CONTEXT:
        assert theirs.encode(ours.normalize(text)) == ours.encode(text), text
        assert ours.unknown(text) == []


def test_wenets_table_numbers_its_models_pieces(data):
    model, table = (
        data / "spm/wenet/librispeech.train_960_unigram5000.bpemodel",
        data / "spm/wenet/librispeech.words.txt",
    )
    ids = {token: int(id) for token, id in map(str.split, table.read_text().splitlines())}
    lines = (data / "spm/sentencepiece/botchan.txt").read_text().upper().splitlines()[:1000]
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(model)).encode(lines, out_type=str)
    want = [[ids.get(piece, ids["<unk>"]) for piece in line] for line in pieces]
    assert Tokenizer.load(model, table=table).encode_batch(lines).tolist() == want
    with pytest.raises(voxmill.Error, match="table="):
        Tokenizer.load(table)

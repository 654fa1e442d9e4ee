"""The tokenizers of transformers checkpoints, on small files."""

import json
import pickle

import numpy as np
import pytest

import voxmill
from corpora import jsonl
from model_support import save
from support import command
from voxmill import Loader, Tokenizer
from voxmill.errors import Error
from voxmill.lexicon import prepare_lang_bpe
from voxmill.streams import Tokens

LETTERS = {"[PAD]": 0, "[UNK]": 1, "|": 2, "N": 3, "O": 4, "NG": 5}
NAMES = {"unk_token": "[UNK]", "pad_token": {"content": "[PAD]", "lstrip": False}}
PIECES = ["<unk>", "</s>", "▁", "▁no", "no", "<", "/", "s", ">", "▁No"]
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": True}
UNIGRAM = {
    "version": "1.0",
    "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
    "added_tokens": [
        {"id": id, "content": content, "special": special} | FLAGS
        for id, content, special in [
            (0, "<unk>", True),
            (1, "</s>", True),
            (10, "<|1.00|>", False),
            (11, "<hm>", False),
        ]
    ],
    "pre_tokenizer": METASPACE,
    "decoder": METASPACE,
    "model": {"type": "Unigram", "unk_id": 0, "vocab": [[piece, -1.0] for piece in PIECES]},
}


@pytest.fixture
def unigram(tmp_path):
    return save(tmp_path / "unigram", tokenizer=UNIGRAM, tokenizer_config={"pad_token": "</s>"})


@pytest.fixture
def rows(tmp_path):
    voxmill.write_audio(tmp_path / "a.wav", np.zeros(16000, np.float32), 16000)
    texts = ["No no", "no</s>", "no"]
    rows = [{"id": str(n), "audio": "a.wav", "text": text} for n, text in enumerate(texts)]
    return jsonl(tmp_path / "rows.jsonl", rows)


def unpadded(batches, name="tokens"):
    return [row[mask].tolist() for it in batches for row, mask in zip(it[name], it.mask(name), strict=True)]


def test_a_tokenizer_json_gives_the_texts_own_ids(unigram):
    for path in (unigram, unigram / "tokenizer.json"):
        tokenizer = Tokenizer.load(path)
        assert tokenizer.encode("No no<hm> no</s>") == [9, 3, 11, 3, 5, 6, 7, 8]
        assert 10 not in tokenizer.encode("<|1.00|>") and tokenizer.piece_to_id("<|1.00|>") == 10
        assert (tokenizer.vocab_size, tokenizer.unk_id, tokenizer.pad_id) == (12, 0, 1)
        assert tokenizer.decode([9, 3, 11, 10, 1]) == "No no<hm><|1.00|></s>"
        assert tokenizer.pieces("no no") == ["▁no", "▁no"] and tokenizer.unknown("no s! é") == ["!", "é"]


def test_a_wav2vec2_vocabulary_follows_the_files_beside_it(tmp_path):
    folder = save(
        tmp_path / "ctc",
        vocab=LETTERS,
        special_tokens_map=NAMES,
        added_tokens={"<s>": 6, "</s>": 7, "<hm>": 8},
        tokenizer_config={"do_lower_case": True},
    )
    for path in (folder, folder / "vocab.json"):
        tokenizer = Tokenizer.load(path)
        assert tokenizer.encode("no  x NG o <hm>") == [3, 4, 2, 2, 1, 5, 4, 2, 8]
        assert tokenizer.encode("[PAD]") == [1] * 5 and tokenizer.unknown("nox") == ["X"]
        assert (tokenizer.pad_id, tokenizer.eos_id, tokenizer.vocab_size) == (0, 7, 9)
        assert tokenizer.decode([3, 4, 4, 2, 5]) == "noo ng"
    assert Tokenizer.load(folder / "vocab.json", "char").encode("N  O") == [3, 2, 4]


def test_a_vocabulary_for_each_language_needs_one_chosen(tmp_path):
    nested = {"eng": LETTERS, "deu": {"[PAD]": 0, "[UNK]": 1, "O": 2, "|": 3}}
    with pytest.raises(Error, match=r"eng, deu, and none is chosen.*target_lang"):
        Tokenizer.load(save(tmp_path, vocab=nested, tokenizer_config=NAMES))
    save(tmp_path, tokenizer_config=NAMES | {"target_lang": "deu"})
    assert Tokenizer.load(tmp_path).encode("NO O") == [1, 2, 3, 2]


def test_other_vocabularies_are_not_taken_for_characters(tmp_path):
    with pytest.raises(Error, match=r"neither tokenizer\.json nor vocab\.json"):
        Tokenizer.load(tmp_path)
    save(tmp_path, vocab=LETTERS, tokenizer_config={"tokenizer_class": "MarianTokenizer"})
    with pytest.raises(Error, match="marian tokenizer"):
        Tokenizer.load(tmp_path / "vocab.json")
    save(tmp_path, tokenizer_config={})
    (tmp_path / "merges.txt").write_text("#version: 0.2\nN G\n")
    with pytest.raises(Error, match="BPE model of no named class"):
        Tokenizer.load(tmp_path / "vocab.json")


def test_a_damaged_file_is_named(unigram):
    for contents in (json.dumps(UNIGRAM)[:-9], json.dumps(UNIGRAM | {"decoder": {"type": "New"}})):
        (unigram / "tokenizer.json").write_text(contents)
        with pytest.raises(Error, match=r"unigram"):
            Tokenizer.load(unigram)


def test_copies_resume_a_checkpoint_and_others_do_not(unigram, rows, tmp_path):
    tokenizer = Tokenizer.load(unigram)
    state = Loader(rows, tokenizer=unigram).state_dict()
    tokenizer.save(tmp_path / "saved.json")
    for copy in (pickle.loads(pickle.dumps(tokenizer)), Tokenizer.load(tmp_path / "saved.json")):
        assert copy.encode("no<hm>") == [3, 11] and copy.pad_id == 1
        Loader(rows, tokenizer=copy).load_state_dict(state)
    save(unigram, added_tokens={"new": 12})
    with pytest.raises(Error, match="tokenizer"):
        Loader(rows, tokenizer=unigram).load_state_dict(state)


def test_text_after_a_special_token_gets_no_prefix(unigram, rows):
    stream = Tokens("</s>{text}<hm>", unigram, target="{text}</s>")
    batches = list(Loader(rows, streams={"x": stream}, shuffle=False))
    assert unpadded(batches, "x")[1:] == [[1, 4, 5, 6, 7, 8, 11, 3, 5, 6, 7, 8, 1], [1, 4, 11, 3, 1]]


def test_max_tokens_counts_prompt_placeholders_and_target(unigram, rows):
    placeholders = {"audio_token": "<|1.00|>", "audio_tokens_per_second": 4}
    streams = {"x": Tokens("no{audio}no", unigram, target="{text}</s>", **placeholders)}
    assert unpadded(Loader(rows, streams=streams, shuffle=False), "x")[2] == [3, 10, 10, 10, 10, 4, 3, 1]
    shapes = {
        most: sorted(batch["x"].shape for batch in Loader(rows, streams=streams, max_tokens=most))
        for most in (17, 36)
    }
    assert shapes == {17: [(1, 8), (1, 9), (1, 12)], 36: [(3, 12)]}
    with pytest.raises(Error, match="12"):
        Loader(rows, streams=streams, max_tokens=11)


def test_a_dataset_keeps_its_tokenizer(unigram, rows, tmp_path):
    command("prepare", rows, tmp_path / "data", "--tokenizer", unigram)
    assert not voxmill.prepare(rows, tmp_path / "data", tokenizer=Tokenizer.load(unigram))["changed"]
    command("pack", tmp_path / "data", tmp_path / "packed")
    command("filter", tmp_path / "data", tmp_path / "subset.jsonl", "--max-duration", 5)
    for source in ("data", "packed", "subset.jsonl"):
        assert sorted(unpadded(Loader(tmp_path / source))) == [[3], [3, 5, 6, 7, 8], [9, 3]]
    voxmill.prepare(rows, tmp_path / "lower", tokenizer=unigram, case="lower")
    assert unpadded(Loader(tmp_path / "lower", shuffle=False))[0] == [3, 3]
    voxmill.prepare(rows, tmp_path / "none", unit="none")
    assert not list((tmp_path / "none").glob("token*"))
    assert unpadded(Loader(tmp_path / "none", tokenizer=unigram, shuffle=False))[0] == [9, 3]


def test_what_needs_sentencepiece_says_so(unigram, rows, tmp_path):
    with pytest.raises(Error, match="cannot sample subwords"):
        Loader(rows, tokenizer=unigram, subword_sampling=0.1)
    with pytest.raises(Error, match="only a SentencePiece model takes a table"):
        Tokenizer.load(unigram, table=rows)
    (tmp_path / "lang").mkdir()
    (tmp_path / "lang/words.txt").write_text("<eps> 0\nno 1\n")
    with pytest.raises(Error, match="needs a SentencePiece model"):
        prepare_lang_bpe(tmp_path / "lang", tokenizer=unigram)

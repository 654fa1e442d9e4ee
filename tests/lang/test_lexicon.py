"""`voxmill.lexicon`, against lang directories that icefall made."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest

from support import GOLDEN
from voxmill import lexicon
from voxmill.lexicon import Fsa, Lexicon, SymbolTable, UniqLexicon


@pytest.fixture
def lang(tmp_path):
    return shutil.copytree(GOLDEN / "lang_phone", tmp_path / "lang")


@pytest.mark.parametrize("name", ["lang_phone", "lang_bpe"])
def test_lookups_and_the_inverse_graph_are_icefalls(name, tmp_path):
    folder = shutil.copytree(GOLDEN / name, tmp_path / name, ignore=shutil.ignore_patterns("Linv.pt"))
    expected = json.loads((folder / "expected.json").read_text())
    found = pickle.loads(pickle.dumps(UniqLexicon(folder, expected["uniq_filename"])))
    assert found.tokens == expected["tokens"]
    assert found.ragged_lexicon.tolist() == expected["ragged_lexicon"]
    assert found.texts_to_token_ids(expected["texts"]).tolist() == expected["texts_to_token_ids"]
    assert found.words_to_token_ids(expected["words"]).tolist() == expected["words_to_token_ids"]
    listed = np.loadtxt(folder / "Linv.arcs.txt").astype(np.float32)
    for graph in (found.L_inv, Fsa.load(folder / "Linv.pt"), Fsa.load(folder / "L.pt").invert().arc_sort()):
        assert np.array_equal(
            np.column_stack([graph.arcs[:, :2], graph.labels, graph.aux_labels, graph.scores]), listed
        )


def test_attributes_move_with_their_arcs():
    arcs = np.array([[0, 1, -1, 0], [0, 0, 5, 0], [0, 0, 2, 0]], np.int32)
    tensors = {"arcs": arcs, "aux_labels": np.array([-1, 7, 8], np.int32), "lm": np.array([0.0, 1, 2])}
    found = Fsa.from_dict(tensors).arc_sort().as_dict()
    assert (found["aux_labels"].tolist(), found["lm"].tolist()) == ([8, 7, -1], [2, 1, 0])
    with pytest.raises(ValueError, match="arc 0"):
        Fsa.from_dict(tensors | {"arcs": arcs + np.array([3, 0, 0, 0], np.int32)})


def test_symbol_tables(tmp_path):
    table = SymbolTable.from_str("b 7\n\n a\t2 \n")
    assert (table.symbols, table.ids, len(table)) == (["<eps>", "a", "b"], [0, 2, 7], 3)
    assert (table["a"], table[np.int32(7)], table.get(0)) == (2, "b", "<eps>")
    assert "a" in table and 7 in table and 1 not in table and -1 not in table
    assert [table.add("a", 5), table.add("c"), table.add("d", 1)] == [2, 8, 1]
    table.to_file(tmp_path / "t")
    assert (tmp_path / "t").read_text() == "<eps> 0\nd 1\na 2\nb 7\nc 8\n"
    assert SymbolTable.from_file(tmp_path / "t") == table
    assert SymbolTable.from_str("<blk> 0").symbols == ["<blk>"]
    with pytest.raises(KeyError):
        table["z"]
    with pytest.raises(ValueError):
        table.add("e", 7)
    for text in ("a 1\na 2", "a 1\na 1", "a 1\nb 1", "a 1\nb -2", "a 1\nb", "a 1\nb 2 3", "a 1\nb c"):
        with pytest.raises(ValueError, match="line 2"):
            SymbolTable.from_str(text)


def test_d21_blank_lines_are_skipped_and_bad_ones_placed(tmp_path):
    path = tmp_path / "l.txt"
    path.write_bytes("a\t x  y \r\n\n \na\u00a0b z\ra z".encode())
    entries = lexicon.read_lexicon(path)
    assert entries == [("a", ["x", "y"]), ("a\u00a0b", ["z"]), ("a", ["z"])]
    lexicon.write_lexicon(path, entries)
    assert path.read_bytes() == "a x y\na\u00a0b z\na z\n".encode()
    for line in ("lonely", "<eps> x"):
        path.write_text(f"a x\n\n{line}\n")
        with pytest.raises(ValueError, match="l.txt:3"):
            lexicon.read_lexicon(path)


@pytest.mark.parametrize(
    ("entries", "words", "error"),
    [
        ("a x\na x", "a 1\n#0 2", RuntimeError),
        ("a x", "a 1", KeyError),
        ("a x", "a 1\n#0 3", KeyError),
        ("b x", "a 1\n#0 2", KeyError),
        ("a y", "a 1\n#0 2", KeyError),
    ],
)
def test_a_ragged_lexicon_needs_every_word_once(entries, words, error, tmp_path):
    path, tokens = tmp_path / "l.txt", SymbolTable.from_str("x 4")
    path.write_text(entries)
    with pytest.raises(error):
        lexicon.convert_lexicon_to_ragged(path, SymbolTable.from_str(words), tokens)
    path.write_text("unlisted y\na x x")
    assert lexicon.convert_lexicon_to_ragged(path, SymbolTable.from_str("a 1\n#0 2"), tokens).tolist() == [
        [],
        [4, 4],
    ]


def test_d22_the_cache_is_rebuilt_when_stale_and_optional(lang):
    right = Fsa.load(lang / "Linv.pt").arcs
    shutil.copy(GOLDEN / "lang_bpe" / "Linv.pt", lang)
    assert not np.array_equal(Lexicon(lang).L_inv.arcs, right)
    os.utime(lang / "Linv.pt", (1, 1))
    assert np.array_equal(Lexicon(lang).L_inv.arcs, right)
    assert np.array_equal(Fsa.load(lang / "Linv.pt").arcs, right)
    # A folder in its place stops even root from saving it.
    (lang / "Linv.pt").unlink()
    (lang / "Linv.pt").mkdir()
    os.utime(lang / "Linv.pt", (1, 1))
    found = Lexicon(lang, disambig_pattern="[^S]")
    assert np.array_equal(found.L_inv.arcs, right)
    assert {found.token_table[id][0] for id in found.tokens} == {"S"}


@pytest.mark.parametrize("word", ["#0", "<s>", "</s>"])
def test_d23_reserved_words_are_named(word, lang):
    found = UniqLexicon(lang)
    for lookup in (found.texts_to_token_ids, found.words_to_token_ids):
        with pytest.raises(ValueError, match=word):
            lookup(["THE", word])


def test_unknown_words(lang):
    found = UniqLexicon(lang)
    assert found.texts_to_token_ids(["nope"], oov="THE") == found.words_to_token_ids(["THE"])
    with pytest.raises(KeyError, match="nope"):
        found.texts_to_token_ids([], oov="nope")
    with pytest.raises(KeyError, match="nope"):
        found.words_to_token_ids(["nope"])

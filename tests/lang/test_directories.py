"""`voxmill lang`."""

import json
import math
import shutil

import numpy as np
import pytest

import voxmill
from support import GOLDEN, command
from voxmill.lexicon import Fsa, UniqLexicon, prepare_lang, prepare_lang_bpe, read_lexicon


def build(tmp_path, text, **options):
    (tmp_path / "dict").write_text(text)
    prepare_lang(tmp_path / "lang", tmp_path / "dict", **options)
    return read_lexicon(tmp_path / "lang" / "lexicon.txt")[3:]


@pytest.mark.parametrize(
    ("unit", "inputs", "outputs"),
    [
        ("phone", ["lexicon.txt"], ["words.txt", "uniq_lexicon.txt"]),
        ("bpe", ["bpe.model", "words.txt"], ["lexicon.txt"]),
    ],
)
def test_the_files_are_icefalls(unit, inputs, outputs, tmp_path):
    golden = GOLDEN / f"lang_{unit}"
    for name in inputs:
        shutil.copy(golden / name, tmp_path)
    for _ in range(2):
        command("lang", unit, tmp_path)
    for name in [*inputs, *outputs, "tokens.txt", "lexicon_disambig.txt"]:
        assert (tmp_path / name).read_bytes() == (golden / name).read_bytes(), name
    for name in ("L.pt", "L_disambig.pt", "Linv.pt"):
        ours, theirs = Fsa.load(tmp_path / name), Fsa.load(golden / name)
        assert np.array_equal(ours.arcs, theirs.arcs) and np.array_equal(
            ours.aux_labels, theirs.aux_labels
        ), name
    assert (tmp_path / "Linv.pt").stat().st_mtime_ns >= (tmp_path / "L.pt").stat().st_mtime_ns


def test_cmudict_variants_and_comments(tmp_path, caplog):
    text = (
        ";;; a header\n# a remark\n#another one\nA  AH\nA(2) EY # letter\n#SIGN S AY N\n(PAREN) P\n;SEMI S\n"
    )
    words = [("A", ["AH"]), ("A", ["EY"]), ("#SIGN", ["S", "AY", "N"]), ("(PAREN)", ["P"]), (";SEMI", ["S"])]
    assert build(tmp_path, text + "SO S\n") == [*words, ("SO", ["S"])]
    assert 'added "!SIL SIL", "<SPOKEN_NOISE> SPN", "<UNK> SPN"' in caplog.text
    assert "comments on 4 lines" in caplog.text


def test_probabilities_become_scores(tmp_path):
    entries = build(tmp_path, "a\t0.25\tx y\nb 1 x\nc 0.5 0.1 1.2 0.9 y\n", sil_prob=0.2)
    assert entries == [("a", ["x", "y"]), ("b", ["x"]), ("c", ["y"])]
    for _ in range(2):
        graph, words = Fsa.load(tmp_path / "lang" / "L.pt"), UniqLexicon(tmp_path / "lang").word_table
        for word, chances in (("a", [0.25]), ("b", [0.8, 0.2]), ("c", [0.4, 0.1])):
            assert graph.scores[graph.aux_labels == words[word]] == pytest.approx(
                list(map(math.log, chances))
            )
        prepare_lang(tmp_path / "lang", sil_prob=0.2)


def test_numbers_can_be_phones(tmp_path):
    assert build(tmp_path, "a 1 2\nb 3\n") == [("a", ["1", "2"]), ("b", ["3"])]


@pytest.mark.parametrize(
    "line",
    [
        "lonely",
        "<s> x",
        "#0 x",
        "a #1",
        "a <eps>",
        "a 1.5 x",
        "a 0.5 0.5 x",
        "a NaN 0.5 x",
        "new york\tn j",
        "a\u3000b x",
    ],
)
def test_a_bad_line_is_placed_and_nothing_is_written(line, tmp_path):
    with pytest.raises(ValueError, match="dict:2: "):
        build(tmp_path, f"fine x\n{line}\n")
    assert not (tmp_path / "lang").exists()


def test_a_table_that_is_cut_wrongly_is_noticed(tmp_path, caplog):
    for row in ("{},x y\n", "{};x y\n", '"{}"\t"x y"\n'):
        with pytest.raises(ValueError, match="CSV"):
            build(tmp_path, "".join(map(row.format, "abc")))
    build(tmp_path, "My lexicon\na x\nb x\n")
    assert 'dict:1: "lexicon" is one of 1 phones that occur only once' in caplog.text


def test_the_silence_phone_must_exist(tmp_path):
    with pytest.raises(ValueError, match="sil_token="):
        build(tmp_path, "!SIL sil\na x\n")
    assert build(tmp_path, "!SIL sil\na x\n", sil_token="sil") == [("a", ["x"])]


def test_unknown_words_are_counted_and_case_is_named(tmp_path):
    (tmp_path / "dict").write_text("the dh ah\nmill m ih l\n")
    (tmp_path / "text").write_text("THE MILL\nTHE WHEEL\n")
    arguments = ["lang", "phone", "lang", "--lexicon", "dict", "--transcripts", "text", "--json"]
    assert "letter case: pass --lexicon-case upper" in command(*arguments, cwd=tmp_path, status=1).stderr
    done = command(*arguments, "--lexicon-case", "upper", cwd=tmp_path)
    assert '"WHEEL" (1)' in done.stderr
    assert json.loads(done.stdout)["coverage"] == {"total": 4, "unknown": 1, "unknown_words": [["WHEEL", 1]]}
    (tmp_path / "text").write_text("DIE MÜHLE\n")
    assert "letter case" not in command(*arguments, cwd=tmp_path, status=1).stderr


def test_different_words_need_overwrite(tmp_path):
    build(tmp_path, "a x\n")
    with pytest.raises(voxmill.Error, match="words.txt.*overwrite=True"):
        build(tmp_path, "b x\n")
    with pytest.raises(voxmill.Error, match="lexicon.txt.*overwrite=True"):
        prepare_lang_bpe(tmp_path / "lang", GOLDEN / "lang_bpe" / "bpe.model")
    assert build(tmp_path, "b x\n", overwrite=True) == [("b", ["x"])]


def test_bpe_makes_its_words_from_transcripts(tmp_path):
    (tmp_path / "text").write_text("THE MILL\nTHE\n")
    prepare_lang_bpe(tmp_path, GOLDEN / "lang_bpe" / "bpe.model", transcripts=tmp_path / "text")
    words = "<eps> !SIL <SPOKEN_NOISE> <UNK> MILL THE #0 <s> </s>"
    assert (tmp_path / "words.txt").read_text().split()[::2] == words.split()
    tokenizer = voxmill.Tokenizer.load(GOLDEN / "lang_bpe" / "bpe.model")
    assert UniqLexicon(tmp_path).texts_to_token_ids(["THE MILL"]).tolist() == [tokenizer.encode("THE MILL")]


def test_other_token_ids_need_overwrite(tmp_path):
    (tmp_path / "lexicon.txt").write_text("a x y\n")
    (tmp_path / "tokens.txt").write_text("<eps> 0\ny 1\nx 2\n")
    with pytest.raises(voxmill.Error, match="tokens.txt.*overwrite=True"):
        prepare_lang(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lexicon.txt", "tokens.txt"]
    (tmp_path / "tokens.txt").write_text("<eps> 0\nSIL 1\nSPN 2\nx 3\n#0 4\n")
    assert prepare_lang(tmp_path)["tokens"] == 5


def test_a_title_is_refused_where_it_can_be_told(tmp_path):
    entries = "".join(f"w{number} x y\n" for number in range(200))
    for title in ("The Mill Dictionary", "Word\tPronunciation"):
        with pytest.raises(ValueError, match="dict:1: .*title"):
            build(tmp_path, f"{title}\n{entries}")
    assert len(build(tmp_path, f"noise NSN\n{entries}")) == 201


def test_python_finds_the_transcripts_as_the_command_does(tmp_path):
    (tmp_path / "lexicon.txt").write_text("a x\n")
    (tmp_path / "transcript_words.txt").write_text("a a b\n")
    assert prepare_lang(tmp_path) == json.loads(command("lang", "phone", tmp_path, "--json").stdout)

"""What annotates a pronunciation does not become a phone, and transcripts come from any source."""

import json

import pytest

import voxmill
from corpora import jsonl, put, sound
from support import GOLDEN, command
from voxmill.lexicon import prepare_lang, prepare_lang_bpe, read_lexicon

WORDS = [a + b + c + d for a in "ptkmn" for b in "aiu" for c in "ptkmn" for d in "aiu"]


def entries(tmp_path, text, **options):
    prepare_lang(tmp_path / "lang", put(tmp_path / "dict", text), **options)
    return [" ".join([word, *phones]) for word, phones in read_lexicon(tmp_path / "lang/lexicon.txt")[3:]]


@pytest.mark.parametrize(
    ("text", "want", "note"),
    [
        (
            "mill\tm i l\nwind\tw i n d\tnoun\na\tx\tarticle\n",
            ["mill m i l", "wind w i n d", "a x"],
            "on 2 lines",
        ),
        ("mill m i l #check\nwind w i n d ## rare\n", ["mill m i l", "wind w i n d"], "comments on 2"),
        (
            "mill [Mill] m i l\nend [] l\n[noise] [noise]\n",
            ["mill m i l", "end l", "[noise] [noise]"],
            "in brackets on 2",
        ),
        (
            "miller\tm i . l er\nx-y x - y\nread r e d (past)\n",
            ["miller m i l er", "x-y x - y", "read r e d"],
            "marks",
        ),
        ("mill\tm\ti\tl\nwind\tw\ti\tn d\nit\ti\tt\n", ["mill m i l", "wind w i n d", "it i t"], ""),
        ("feu 1.0\tf 2\neux 1.0\t2\nx 0.5 2 6 9 f\n", ["feu f 2", "eux 2", "x 2 6 9 f"], ""),
        ("eux\t0.9\t0.1\t1.0\t1.0\t2 f\tnoun\n", ["eux 2 f"], "silence probabilities on 1"),
    ],
)
def test_annotations_are_left_out_and_counted(tmp_path, caplog, text, want, note):
    assert entries(tmp_path, text) == want
    assert note in caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (lambda word: f"{word}\t/ˈ{word}/", "slashes"),
        (lambda word: f"{word}\t/{' '.join(word)}/", "slashes"),
        (lambda word: f"{word}\tˈ{word}", "not cut into phones"),
        (lambda word: f"{word}\tnoun\t{' '.join(word)}", "between the word and its phones"),
        (lambda word: f"{word}\t{' '.join(word)}, a", "comma"),
        (lambda word: f"{word}\t{' '.join(word)}\t0.5", "among the phones"),
    ],
)
def test_a_dictionary_that_is_not_of_phones_is_refused(tmp_path, line, message):
    with pytest.raises(voxmill.Error, match=message):
        entries(tmp_path, "\n".join(map(line, WORDS)))


def test_whole_words_can_be_the_units(tmp_path):
    assert len(entries(tmp_path, "".join(f"{word} {word}\n" for word in WORDS))) == len(WORDS)


def test_a_lexicon_in_another_encoding(tmp_path):
    lexicon = put(tmp_path / "dict", "PURÉE  P Y UH0 R EY1\r\n", "latin-1")
    assert (
        "name its encoding" in command("lang", "phone", tmp_path / "a", "--lexicon", lexicon, status=1).stderr
    )
    command("lang", "phone", tmp_path / "a", "--lexicon", lexicon, "--encoding", "latin1")
    sound(tmp_path / "a.wav")
    for option, encoding in (("encoding", "latin-1"), ("lexicon_encoding", "utf-8")):
        source = put(tmp_path / "m.csv", "audio,text\na.wav,PURÉE\n", encoding)
        voxmill.prepare(source, tmp_path / option, lexicon=lexicon, **{option: "latin1"})
        assert read_lexicon(tmp_path / option / "lang/lexicon.txt") == read_lexicon(
            tmp_path / "a/lexicon.txt"
        )
    assert read_lexicon(tmp_path / "a/lexicon.txt")[3][0] == "PURÉE"
    source = put(tmp_path / "m.csv", "audio,text\na.wav,PURÉE\n", "latin-1")
    assert voxmill.check(source, lexicon=lexicon, encoding="latin1")["unknown_words"] == []


@pytest.mark.parametrize("name", ["m.jsonl", "manifest.train"])
def test_transcripts_can_be_any_source(tmp_path, name):
    rows = [("THE MILL", "train"), ("WHEEL", "test")]
    source = jsonl(
        tmp_path / name, [{"audio": f"{split}.wav", "text": text, "split": split} for text, split in rows]
    )
    prepare_lang_bpe(tmp_path / "lang", GOLDEN / "lang_bpe/bpe.model", transcripts=source)
    assert (tmp_path / "lang/words.txt").read_text().split()[8:-6:2] == ["MILL", "THE"]


def test_a_lang_directory_takes_its_models_normalisation(tmp_path):
    sound(tmp_path / "a.wav")
    source = jsonl(tmp_path / "m.jsonl", [{"audio": "a.wav", "text": "The mill, the wheel."}])
    voxmill.prepare(source, tmp_path / "data", case="lower", punctuation="remove")
    prepare_lang_bpe(tmp_path / "lang", tmp_path / "data/tokenizer.model", transcripts=source)
    assert (tmp_path / "lang/words.txt").read_text().split()[8:-6:2] == ["mill", "the", "wheel"]
    assert json.loads((tmp_path / "lang/normalization.json").read_text())["case"] == "lower"
    (by_words,), (by_pieces,) = (
        voxmill.Loader(source, lexicon=tmp_path / "lang"),
        voxmill.Loader(tmp_path / "data"),
    )
    assert by_words.tokens.tolist() == by_pieces.tokens.tolist()


@pytest.mark.parametrize("mark", [" | ", " ; ", "; ", "|", " / "])
def test_a_mark_between_pronunciations_is_not_a_phone(tmp_path, mark):
    with pytest.raises(voxmill.Error, match=r"dict:2: .*between pronunciations"):
        entries(tmp_path, f"mill m i l\nwind w i n d{mark}w ai n d\n")


def test_a_bar_that_ends_each_word_or_spells_a_click_is_a_phone(tmp_path):
    lines = ["a_b a | b |", "ca |\\ a", "mill m i l l |"]
    assert sorted(entries(tmp_path, "\n".join(lines))) == lines

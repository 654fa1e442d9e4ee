import pytest

import voxmill
from corpora import librispeech, put, read, sound

FIELDS = ("id", "text", "speaker", "split")
LAYOUTS = {
    "libritts": (
        {"dev/1/2/1_2.trans.tsv": "1_2_0\tMr. X\tMister X\n", "test/3/4/3_4_0.normalized.txt": "Hi."},
        ["dev/1/2/1_2_0.wav", "test/3/4/3_4_0.wav"],
        [("1_2_0", "Mister X", "1", "dev"), ("3_4_0", "Hi.", "3", "test")],
    ),
    "aishell": (
        {"transcript/aishell_transcript_v0.8.txt": "B1 你 好\n"},
        ["wav/dev/S1/B1.wav", "wav/dev/S1/B2.wav"],
        [("B1", "你 好", "S1", "dev")],
    ),
    "ljspeech": ({"metadata.csv": 'LJ1|"in 2|"in two\n'}, ["wavs/LJ1.wav"], [("LJ1", '"in two', None, None)]),
    "ljspeech-like": (
        {"metadata.csv": 'Title||\n"a"|"one two"|"ann"|\n'},
        ["wavs/a.wav"],
        [("a", "one two", "ann", None)],
    ),
    "mls": (
        {"dev/transcripts.txt": "1_2_0\thallo\n"},
        ["dev/audio/1/2/1_2_0.flac"],
        [("1_2_0", "hallo", "1", "dev")],
    ),
    "an4": (
        {"etc/an4_train.transcription": "<s> YES </s> (an1-fa-b)\n"},
        ["wav/an4_clstk/fa/an1-fa-b.wav"],
        [("an1-fa-b", "YES", "fa", "train")],
    ),
    "common-voice": (
        {f"en/{split}.tsv": "client_id\tpath\tsentence\nc\ta.wav\tHi\n" for split in ("test", "validated")},
        ["en/clips/a.wav"],
        [("a", "Hi", "c", "test")],
    ),
    "pairs": (
        {"train/a.txt": "\ufeffone\r\ntwo\r\n", "b.lab": "", "README.txt": "About."},
        ["train/a.wav", "b.flac", "c.wav"],
        [("b", "", None, None), ("c", None, None, None), ("train/a", "one two", None, "train")],
    ),
    "metadata": (
        {f"{split}/metadata.csv": "file_name,transcription\na.wav,hi\n" for split in ("test", "train")},
        ["test/a.wav", "train/a.wav"],
        [("test/a", "hi", None, "test"), ("train/a", "hi", None, "train")],
    ),
}


def lay_out(folder, name, change=str):
    texts, audio, expected = LAYOUTS[name]
    for path, text in texts.items():
        put(folder / path, change(text) if "\t" in text else text)
    for path in audio:
        sound(folder / path, 0.1)
    return expected


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_are_recognised(tmp_path, name):
    expected = lay_out(tmp_path, name)
    assert read(tmp_path, *FIELDS) == expected
    assert {row["num_samples"] for row in voxmill.Manifest.read(tmp_path).probe()} == {1600}


@pytest.mark.parametrize("name", ["libritts", "mls"])
def test_tables_may_have_every_cell_quoted(tmp_path, name):
    expected = lay_out(tmp_path, name, lambda text: '"' + text.strip().replace("\t", '"\t"') + '"\r\n')
    assert read(tmp_path, *FIELDS) == expected


@pytest.mark.parametrize("name", ["libritts", "mls"])
def test_an_added_column_is_not_taken_for_speech(tmp_path, name):
    lay_out(tmp_path, name, lambda text: text.replace("\n", "\tchecked\n"))
    with pytest.raises(voxmill.Error, match=r":1: \d fields between tabs"):
        voxmill.Manifest.read(tmp_path)


def test_common_voice_with_its_header_in_words(tmp_path):
    expected = lay_out(tmp_path, "common-voice", lambda text: text.replace("client_id", "Client Id"))
    assert read(tmp_path, *FIELDS) == expected


def test_librispeech_from_above_or_within(tmp_path):
    root = librispeech(tmp_path / "LibriSpeech")
    rows = read(root, *FIELDS)
    assert rows[0] == ("11-7-0000", "THE ZEBRA", "11", "dev-clean")
    assert read(tmp_path, *FIELDS) == rows
    assert read(root / "train-clean", *FIELDS) == read(root, *FIELDS, splits=["train*"]) == rows[4:]


def test_unmatched_files_are_reported(tmp_path, caplog):
    chapter = librispeech(tmp_path) / "train-clean/1/7"
    (chapter / "1-7-0001.flac").rename(chapter / "1-7-0009.flac")
    with pytest.raises(FileNotFoundError, match=r'1-7.trans.txt:2: utterance "1-7-0001": .*1-7-0001.flac'):
        voxmill.Manifest.read(tmp_path).probe()
    assert "no transcript (1): train-clean/1/7/1-7-0009.flac" in caplog.text


def test_several_corpora_are_not_mixed_up(tmp_path):
    for name in ("a", "b"):
        put(tmp_path / name / "wav.scp", "x x.wav\n")
    with pytest.raises(voxmill.Error, match="several corpora"):
        voxmill.Manifest.read(tmp_path)


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("0 24000 She had your suit.\n", "She had your suit."),
        ("0 3000000 sil\n3000000 5000000 a\n", "sil a"),
        ("1914 1918 the war", "1914 1918 the war"),
        ("0 1 2 go", "0 1 2 go"),
    ],
)
def test_times_in_a_transcript_are_not_words(tmp_path, written, text):
    put(sound(tmp_path / "SA1.wav").with_suffix(".TXT"), written)
    assert read(tmp_path, "text") == [(text,)]

"""Folders of audio: where their transcripts and splits are, and what is left out of them."""

import shutil

import pytest

import voxmill
from corpora import librispeech, put, read, sound
from support import command


def touch(folder, *paths):
    """Copy one recording to each path. Its contents, not its extension, say what it is."""
    clip = sound(folder / ".clip.wav", 0.1)
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, folder / path)


def test_every_file_is_a_row_or_is_counted(tmp_path, caplog):
    touch(tmp_path, "a.wav", "b.mov", "c.3gp", "d.m4b", "e.MKV", "f.wma", "g.amr", "README.md", "labels.csv")
    assert read(tmp_path, "id") == [(name,) for name in "abcde"]
    assert "audio that voxmill reads (2): f.wma, g.amr" in caplog.text
    assert "name it as the source (1): labels.csv" in caplog.text
    assert "README" not in caplog.text


def test_what_a_corpus_layout_leaves_out_is_counted(tmp_path, caplog):
    librispeech(tmp_path / "one/LibriSpeech")
    touch(tmp_path / "one", "beside.wav", "LibriSpeech/dev-clean/11/7/11-7-0000.wav")
    assert len(read(tmp_path / "one")) == 8
    assert "reading only" in caplog.text
    assert "the name of another (1): dev-clean/11/7/11-7-0000.wav" in caplog.text
    touch(tmp_path / "cv", "clips/a.mp3", "clips/b.mp3")
    for split, clip in (("train", "a"), ("other", "b")):
        put(tmp_path / f"cv/{split}.tsv", f"client_id\tpath\tsentence\nc\t{clip}.mp3\tHi\n")
    assert read(tmp_path / "cv", "id") == [("a",)]
    assert "splits names them (1): other" in caplog.text


@pytest.mark.parametrize(
    ("audio", "transcript"),
    [
        ("a.wav", "a.wav.txt"),
        ("wav48/p1/p1_001.wav", "txt/p1/p1_001.txt"),
        ("wav48_silence_trimmed/p1/p1_001_mic2.flac", "txt/p1/p1_001.txt"),
        ("ann/audio/a.wav", "ann/Transcripts/a.txt"),
        ("ann/a.wav", "ann/lab/a.lab"),
    ],
)
def test_a_transcript_is_found_beside_its_audio_or_in_a_parallel_tree(tmp_path, audio, transcript, caplog):
    touch(tmp_path, audio)
    put(tmp_path / transcript, "The wheel turns.\n")
    assert read(tmp_path, "text") == [("The wheel turns.",)]
    assert not caplog.text


def test_a_namesake_in_another_directory_is_not_a_transcript(tmp_path, caplog):
    touch(tmp_path, "ann/1.wav", "wav/p1/1.wav")
    for path in ("bob/1.txt", "txt/p2/1.txt"):
        put(tmp_path / path, "Other words.")
    assert read(tmp_path, "text") == [(None,), (None,)]
    assert "beside no audio of their name (2)" in caplog.text


def test_a_second_transcript_is_counted(tmp_path, caplog):
    touch(tmp_path, "a.wav")
    put(tmp_path / "a.lab", "one")
    put(tmp_path / "a.txt", "two")
    assert read(tmp_path, "text") == [("two",)]
    assert "their audio has another (1): a.lab" in caplog.text


def test_fleurs_has_several_readings_of_each_sentence(tmp_path):
    touch(tmp_path, "audio/dev/1.wav", "audio/dev/2.wav", "audio/train/3.wav")
    row = '7\t{}.wav\t"Go," he said.\tgo he said\tg o | h e |\t1600\tFEMALE\n'.format
    put(tmp_path / "dev.tsv", row(1) + row(2))
    put(tmp_path / "train.tsv", row(3))
    assert read(tmp_path, "id", "split") == [("1", "dev"), ("2", "dev"), ("3", "train")]
    assert read(tmp_path / "train.tsv", "audio", "text", "raw_transcription", "gender") == [
        (str(tmp_path / "audio/train/3.wav"), "go he said", '"Go," he said.', "FEMALE")
    ]


def test_openslr_lists_ids_whose_audio_is_further_down(tmp_path, caplog):
    touch(tmp_path, "data/00/00a.flac", "data/ff/ffb.flac")
    put(tmp_path / "utt_spk_text.tsv", "00a\t5e1\tone\n")
    assert read(tmp_path, "audio", "speaker", "text") == [(str(tmp_path / "data/00/00a.flac"), "5e1", "one")]
    assert "not being in the metadata (1): data/ff/ffb.flac" in caplog.text


def test_a_missing_file_is_not_replaced_by_a_namesake(tmp_path):
    touch(tmp_path, "a.wav", "noisy/b.wav")
    put(tmp_path / "metadata.csv", "file_name,text\na.wav,one\nb.wav,two\n")
    with pytest.raises(FileNotFoundError, match=r"metadata.csv:3"):
        voxmill.Manifest.read(tmp_path).probe()


def test_common_voice_spontaneous_speech(tmp_path, caplog):
    touch(tmp_path, *(f"sps-en/audios/s-{number}.mp3" for number in (1, 2, 3)))
    header = "client_id\taudio_id\taudio_file\tduration_ms\tprompt\ttranscription\tlanguage\tsplit\n"
    rows = (
        "c\t1\ts-1.mp3\t100\tWhy?\tBecause.\tEnglish\tdev\nc\t2\ts-2.mp3\t100\tHow?\t\tEnglish\tunassigned\n"
    )
    table = put(tmp_path / "sps-en/ss-corpus-en.tsv", header + rows)
    put(tmp_path / "sps-en/ss-reported-audios-en.tsv", "client_id\taudio_file\nc\ts-3.mp3\n")
    for source in (tmp_path, table.parent, table):
        assert read(source, "id", "text", "speaker", "split", "num_samples") == [
            ("s-1", "Because.", "c", "dev", 1600),
            ("s-2", None, "c", "unassigned", 1600),
        ]
    assert "not being in the metadata (1): audios/s-3.mp3" in caplog.text


def test_files_that_differ_only_in_extension_keep_it_in_their_ids(tmp_path):
    touch(tmp_path, "b.wav", "c.mp3", "c.mp4")
    put(tmp_path / "c.mp3.txt", "one")
    put(tmp_path / "c.mp4.txt", "two")
    expected = [("b", None), ("c.mp3", "one"), ("c.mp4", "two")]
    assert read(tmp_path, "id", "text") == expected
    table = put(tmp_path / "metadata.csv", "file_name,text\nc.mp3,one\nc.mp4,two\n")
    assert read(tmp_path, "id", "text") == expected[1:]
    for rows in ("file_name,text\nc.mp3,one\nc.mp3,two\n", "id,file_name\nc,c.mp3\nc,c.mp4\n"):
        with pytest.raises(voxmill.Error, match="duplicate id"):
            read(put(table, rows))


@pytest.mark.parametrize(
    "splits",
    [
        {"data/test/a.wav": "test", "data/train/a.wav": "train"},
        {"partial-dev/a.wav": "dev", "partial-train/x/a.wav": "train"},
        {"dev-clean/a.wav": "dev-clean", "train-clean-100/a.wav": "train-clean-100"},
        {"TIMIT/TEST/DR1/a.wav": "TEST", "TIMIT/TRAIN/DR1/a.wav": "TRAIN"},
        {"training_data/test/a.wav": "test", "training_data/train/a.wav": "train"},
        {"test/train/a.wav": "test", "train/test_1/a.wav": "train"},
        {"data/test_0/a.wav": "test", "data/train_0/a.wav": "train", "data/train_1/a.wav": "train"},
        {"a_test.wav": "test", "train_b.wav": "train"},
        {"a.wav": None, "test.wav": None},
        {"contest/a.wav": None, "trains/a.wav": None, "x/1dEv_k/a.wav": None},
    ],
)
def test_paths_name_splits(tmp_path, splits):
    touch(tmp_path, *splits)
    assert dict(read(tmp_path, "audio", "split")) == {str(tmp_path / path): s for path, s in splits.items()}


def test_a_loader_does_not_mix_splits_unless_they_are_turned_off(tmp_path, caplog):
    touch(tmp_path, "sounds/dog/a.wav", "sounds/train/a.wav")
    with pytest.raises(voxmill.Error, match="several splits"):
        voxmill.Loader(tmp_path)
    assert 'columns={"split": None} ignores those) (1): sounds/dog/a' in caplog.text
    assert sum(map(len, voxmill.Loader(tmp_path, columns={"split": None}))) == 2
    assert "split" not in command("convert", tmp_path, "-", "--column", "split=").stdout.replace(
        str(tmp_path), ""
    )


@pytest.mark.parametrize(
    ("text", "want"),
    [
        (
            "0.000000\t0.500000\tthe mill\n\\\t80.0\t900.0\n0.5\t0.5\t\n0.500000\t1.000000\tturns\n",
            "the mill turns",
        ),
        ("0,250000\t1,000000\tflour\n", "flour"),
        ("0.10 0.50 the\n0.50 0.90 mill\n", "the mill"),
        ("Text:  THE MILL\nConf:  4\n\nWORD START END ASDSCORE\nTHE 0.1 0.2 5.0\n", "THE MILL"),
        ("1.5 2.5 and 3.5 sacks\n", "1.5 2.5 and 3.5 sacks"),
        ("Text: a noun\n", "Text: a noun"),
    ],
)
def test_times_and_keys_in_a_transcript_file_are_not_words(tmp_path, text, want):
    sound(tmp_path / "a.wav", 0.1)
    put(tmp_path / "a.txt", text)
    assert read(tmp_path, "text") == [(want,)]


@pytest.mark.parametrize(
    "text", ["1\n00:00:00,000 --> 00:00:01,000\nflour\n", "[00:00.000 --> 00:01.000] flour"]
)
def test_subtitles_are_not_a_transcript(tmp_path, text):
    sound(tmp_path / "a.wav", 0.1)
    put(tmp_path / "a.txt", text)
    with pytest.raises(voxmill.Error, match=r"a.txt.*subtitles"):
        read(tmp_path)

"""Lists with no header row, quotes that are text, and names that are not quite a file's."""

import unicodedata

import pytest

import voxmill
from corpora import jsonl, put, read, sound

SENTENCES = [f"Wheat, file, and sack number {row} go in." for row in range(6)]
NAMES = ["Speaker One", "The Miller"] * 3


def lines(*columns, delimiter="|"):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def clips(count=6):
    return [f"wavs/{row}.wav" for row in range(count)]


@pytest.mark.parametrize("delimiter", "|\t")
def test_a_list_of_paths_and_texts_needs_no_option(tmp_path, delimiter):
    path = put(tmp_path / "filelist.txt", lines(clips(), SENTENCES, delimiter=delimiter))
    assert read(path, "id", "text") == [(f"wavs/{row}", text) for row, text in enumerate(SENTENCES)]


@pytest.mark.parametrize("speakers", [NAMES, list("123456")])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("name", ["list.txt", "metadata.csv"])
def test_a_speaker_in_second_or_third_place_is_not_the_transcript(tmp_path, name, order, speakers):
    sound(tmp_path / "wavs/0.wav", 0.1)
    path = put(tmp_path / name, lines(range(6), *[SENTENCES, speakers][::order]))
    assert read(path, "text", "speaker") == list(zip(SENTENCES, speakers, strict=True))


def test_a_normalised_transcript_replaces_the_original_where_there_is_one(tmp_path):
    sound(tmp_path / "wavs/a.wav", 0.1)
    put(tmp_path / "metadata.csv", "a|Sack 2.|Sack two.|calm\nb|Flour.||glad\nc|我有3个|我有三个|calm\n")
    assert read(tmp_path, "text", "original_text", "column_4") == [
        ("Sack two.", "Sack 2.", "calm"),
        ("Flour.", None, "glad"),
        ("我有三个", "我有3个", "calm"),
    ]


@pytest.mark.parametrize(
    ("row", "header"),
    [
        ("a|The wheel turns.|Ann Miller", "audio,text,speaker"),
        ("a|Ann Miller|水车转动", "audio,speaker,text"),
        ("a|The wheel turns.|ðə wil tɜnz", "audio,text,phones"),
        ("a|7|EN|The wheel turns.", "audio,speaker,language,text"),
    ],
)
def test_unclear_fields_must_be_named(tmp_path, row, header):
    audio = sound(tmp_path / "wavs/a.wav", 0.1)
    path, names = put(tmp_path / "metadata.csv", row), header.split(",")
    for source in (tmp_path, path):
        with pytest.raises(voxmill.Error, match=r"metadata.csv:1: .*which field is the transcript.*header="):
            read(source)
        assert read(source, *names, header=names) == [(str(audio), *row.split("|")[1:])]


def test_a_table_with_an_unknown_header_is_not_taken_for_a_list(tmp_path):
    with pytest.raises(voxmill.Error, match='"clip", "label"'):
        read(put(tmp_path / "m.tsv", "clip\tlabel\na.wav\tdog\n"))


def test_a_stray_bar_does_not_cut_a_transcript_short(tmp_path):
    with pytest.raises(voxmill.Error, match=r"list.txt:1: 3 fields"):
        read(put(tmp_path / "list.txt", "a.wav|this or|that\nb.wav|one\nc.wav|two\n"))


def test_fields_beyond_the_header_option_are_kept(tmp_path):
    path = put(tmp_path / "list.txt", "a.wav|Wheat, rye|12\n")
    assert read(path, "text", "column_3", header=["audio", "text"]) == [("Wheat, rye", "12")]


QUOTED = ['"Is the wheel turning?"', '"It is," said the miller.', "Good."]


@pytest.mark.parametrize("header", ["", "audio|text\n"])
@pytest.mark.parametrize("delimiter", "|\t")
@pytest.mark.parametrize("texts", [QUOTED, QUOTED[::2]])
def test_quotation_marks_are_text_on_every_line_alike(tmp_path, texts, delimiter, header):
    path = put(tmp_path / "list.txt", (header + lines(clips(len(texts)), texts)).replace("|", delimiter))
    assert [text for (text,) in read(path, "text")] == texts


def test_quotes_that_a_csv_writer_added_are_not_text(tmp_path):
    path = put(tmp_path / "m.tsv", 'audio\ttext\na.wav\t"Yes, now"\nb.wav\t"""No"""\nc.wav\tNever\n')
    assert read(path, "text") == [("Yes, now",), ('"No"',), ("Never",)]


def test_common_voice_has_both_escaped_and_literal_quotes(tmp_path):
    cells = ['"""Open it,"" she said."', '"Open it', '"Open it"', '"Open," she said, "now"']
    path = put(
        tmp_path / "m.tsv", "client_id\tpath\tsentence\n" + lines("cccc", clips(4), cells, delimiter="\t")
    )
    assert [text for (text,) in read(path, "text")] == ['"Open it," she said.', *cells[1:]]


def test_byte_order_marks_are_not_part_of_a_transcript(tmp_path, caplog):
    put(tmp_path / "k/wav.scp", "a a.wav\n")
    put(tmp_path / "k/text", "a \ufeffmill \ufeffwheel\n")
    sources = [
        tmp_path / "k",
        jsonl(tmp_path / "m.jsonl", [{"audio": "a.wav", "text": "\ufeffmill wheel"}]),
        put(tmp_path / "m.csv", "audio,text\n\ufeffa.wav,\ufeff mill wheel\n"),
    ]
    assert [read(source, "id", "text") for source in sources] == [[("a", "mill wheel")]] * 3
    assert caplog.text.count("byte order mark was dropped (1): a") == 3


@pytest.mark.parametrize(
    ("table", "text", "audio"),
    [
        ("metadata.csv", "a.1|The wheel turns.\n", "wav/a.1.wav"),
        ("line_index.tsv", "a.1\tThe wheel turns.\n", "a.1.flac"),
        ("line_index_female.tsv", "a.1\t\tThe wheel turns.\n", "wavs/a.1.wav"),
        ("metadata.csv", "file_name,text\nclips/a.1,The wheel turns.\n", "clips/a.1.wav"),
    ],
)
def test_audio_is_found_without_its_extension(tmp_path, table, text, audio):
    expected = [(str(sound(tmp_path / audio, 0.1)), "The wheel turns.")]
    assert read(put(tmp_path / table, text), "audio", "text") == read(tmp_path, "audio", "text") == expected


def test_ids_are_found_under_the_audio_root(tmp_path):
    audio, path = sound(tmp_path / "far/a.wav", 0.1), put(tmp_path / "lists/ids.txt", "a|Yes.\n")
    assert read(path, "id", "audio", header=["audio", "text"], audio_root=audio.parent) == [("a", str(audio))]


@pytest.mark.parametrize(("listed", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_paths_from_windows_and_macos(tmp_path, listed, stored, caplog):
    audio = sound(tmp_path / "train" / unicodedata.normalize(stored, "crème.wav"), 0.1)
    name = unicodedata.normalize(listed, "train\\crème.wav")
    put(tmp_path / "metadata.csv", f"file_name,text\n{name},yes\n")
    assert read(tmp_path, "audio", "split") == [(str(audio), "train")]
    assert not caplog.text
    nemo = jsonl(tmp_path / "nemo.json", [{"audio_filepath": name}])
    assert read(nemo, "audio", "num_samples") == [(str(audio), 1600)]


def test_a_path_with_a_drive_letter_is_called_one(tmp_path):
    with pytest.raises(FileNotFoundError, match="a path on Windows"):
        voxmill.Manifest.read(put(tmp_path / "list.txt", "D:\\clips\\a.wav|yes\n")).probe()


@pytest.mark.parametrize(
    ("labels", "text"),
    [("train.wrd", "the wheel\n\nflour\n"), ("train.ltr", "t h e | w h e e l |\n\nf l o u r |\n")],
)
def test_a_fairseq_manifest_has_its_transcripts_beside_it(tmp_path, labels, text):
    files = [str(sound(tmp_path / f"audio/{name}.wav", 0.1)) for name in "abc"]
    rows = "a.wav\t1600\nb.wav\t1600\nc.wav\t1600\n"
    path = put(tmp_path / "m/train.tsv", f"{tmp_path}/audio\n{rows}")
    assert read(path, "id", "text") == [("a", None), ("b", None), ("c", None)]
    put(path.with_name(labels), text)
    expected = list(zip(files, ["the wheel", "", "flour"], strict=True))
    assert read(path, "audio", "text") == expected
    assert read(put(path, f"/moved\n{rows}"), "audio", "text", audio_root=tmp_path / "audio") == expected
    put(path.with_name(labels), "flour\n")
    with pytest.raises(voxmill.Error, match=r"has 1 lines, but .* has 3 rows"):
        read(path)


@pytest.mark.parametrize("audio", ["audio", "audio_filepath", "wav"])
def test_known_names_of_labels_work_in_json_lines(tmp_path, audio):
    row = {audio: "a.wav", "utt_id": "u", "Sentence": "yes", "speaker_id": 7, "locale": "en", "mood": "calm"}
    path = jsonl(tmp_path / "m.jsonl", [row, {audio: "b.wav", "words": [{"word": "no"}]}])
    assert read(path, "id", "text", "speaker", "language", "mood", "words") == [
        ("u", "yes", "7", "en", "calm", None),
        ("b", None, None, None, None, [{"word": "no"}]),
    ]


def test_a_prepared_dataset_keeps_a_field_that_was_turned_off(tmp_path):
    path = jsonl(tmp_path / "m.jsonl", [{"audio": sound(tmp_path / "a.wav").name, "sentence": "a prompt"}])
    voxmill.prepare(path, tmp_path / "data", columns={"text": None})
    assert read(tmp_path / "data", "text", "sentence") == [(None, "a prompt")]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("speakers", "texts"),
    [
        (["anna", "bob", "carl", "dora"], ["yes", "yes", "no", "no"]),
        (["anna", "bob", "carl", "dora"], ["lights on", "lights on", "lights off", "lights off"]),
        (["Ann Miller", "Bob Wheeler", "Carl Baker", "Dora Rye"], ["yes", "no", "up", "down"]),
        (["anna", "anna", "bob", "bob"], ["1", "2", "3", "4"]),
    ],
)
def test_keywords_are_not_taken_for_speakers(tmp_path, speakers, texts, order):
    path = put(tmp_path / "list.txt", lines(clips(4), *[speakers, texts][::order]))
    with pytest.raises(voxmill.Error, match=r"which field is the transcript.*header="):
        read(path)
    header = ["audio", *["speaker", "text"][::order]]
    assert read(path, "speaker", "text", header=header) == list(zip(speakers, texts, strict=True))

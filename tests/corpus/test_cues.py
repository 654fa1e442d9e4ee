"""Subtitle and annotation files give a row for each cue."""

import gzip
import json
import pickle

import numpy as np
import pytest

import voxmill
from corpora import RATE, jsonl, put, read, samples_of, sound
from cue_support import srt, textgrid, vtt
from support import command

CUES = [(0.5, 1.5, "the mill"), (2.0, 3.25, "turns, é")]
FILES = {
    "talk.srt": srt(CUES),
    "talk.wav.srt": srt(CUES),
    "talk.vtt": vtt(CUES),
    "talk.TextGrid": textgrid({"ann": [(0, 0.5, ""), CUES[0], (1.5, 2, " "), CUES[1]]}),
    "talk.stm": "".join(f"talk 1 ann {a} {b} {text}\n" for a, b, text in CUES),
}


@pytest.fixture
def talk(tmp_path):
    return sound(tmp_path / "talk.wav", 10)


def cues(source, *fields, **options):
    """Each row's start, end and text, and then its `fields`."""
    return [
        (row["start"] / RATE, (row["start"] + row["num_samples"]) / RATE, *map(row.get, ["text", *fields]))
        for row in ({"start": 0} | row for row in voxmill.Manifest.read(source, **options).probe())
    ]


@pytest.mark.parametrize("name", FILES)
def test_the_source_may_be_the_folder_the_audio_or_the_cues(talk, name):
    path = put(talk.with_name(name), FILES[name])
    rows = read(path)
    assert cues(path) == CUES and [row["id"] for row in rows] == ["talk-0001", "talk-0002"]
    assert read(talk) == read(talk.parent) == read([talk]) == rows
    assert np.array_equal(samples_of(rows[0]), voxmill.read_audio(talk)[0][8000:24000])


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("saved", ["utf-16", "utf-8-sig", "\r\n", "\r", "gz"])
def test_every_saved_form_gives_the_same_cues(talk, name, saved):
    text = FILES[name].replace("\n", saved) if saved.isspace() else FILES[name]
    path = put(talk.with_name(name), text, saved if saved.startswith("utf") else "utf-8")
    if saved == "gz":
        path.with_name(name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert cues(talk) == CUES


def test_another_encoding_must_be_named(talk):
    put(talk.with_suffix(".srt"), srt(CUES), "windows-1252")
    with pytest.raises(voxmill.Error, match=r"talk.srt:7: not UTF-8.*encoding"):
        read(talk)
    assert cues(talk, encoding="windows-1252") == CUES


@pytest.mark.parametrize("name", FILES)
def test_supervisions_may_have_any_name_and_any_source(talk, name):
    path = put(talk.parent / "elsewhere" / name.replace("talk", "other"), FILES[name])
    put(talk.with_suffix(".srt"), srt([(0, 1, "not this")]))
    listed = jsonl(talk.parent / "m.jsonl", [{"audio": "talk.wav", "split": "dev"}])
    for source in talk, talk.parent, listed, voxmill.Manifest.read(listed):
        assert cues(source, supervisions=path) == CUES
    assert read(listed, "split", supervisions=path) == [("dev",)] * 2


def test_the_name_gives_the_language_and_two_must_be_chosen_from(talk, monkeypatch):
    put(talk.with_name("talk.pt-BR.vtt"), vtt([(0, 1, "moinho")]))
    assert cues(talk, "language") == [(0, 1, "moinho", "pt-BR")]
    english = put(talk.with_name("talk.en.srt"), srt(CUES))
    for source in talk, talk.parent:
        with pytest.raises(voxmill.Error, match=r"also has cues in talk.pt-BR.vtt.*supervisions.*\*.en.srt"):
            read(source)
        assert read(source, "language", supervisions="*.en.srt") == [("en",)] * 2
    assert read(english, "language") == [("en",)] * 2
    chosen = pickle.dumps(voxmill.Manifest.read(talk.parent, supervisions="*.en.srt"))
    assert len(pickle.loads(chosen)) == 2


def test_no_speech_is_read_twice(talk, caplog):
    for name, text in FILES.items():
        put(talk.with_name(name), text) if name != "talk.wav.srt" else None
    talk.with_suffix(".mp4").write_bytes(b"")
    assert cues(talk.parent) == CUES
    assert "(3): talk.vtt, talk.TextGrid, talk.stm" in caplog.text and "talk.mp4" in caplog.text


def test_a_transcript_comes_before_cues(talk, caplog):
    put(talk.with_suffix(".lab"), "all of it")
    put(talk.with_suffix(".srt"), srt(CUES))
    assert cues(talk) == cues(talk.parent) == [(0, 10, "all of it")]
    assert "picks them) (1): talk.srt" in caplog.text
    assert cues(talk.parent, supervisions="*.srt") == CUES


def test_annotations_may_lie_in_a_tree_of_their_own(tmp_path):
    for split in "test", "train":
        sound(tmp_path / split / "sph/a.wav")
        put(tmp_path / split / "stm/a.stm", f"a 1 ann 0 1 <o,f0,female> {split}\n")
        put(tmp_path.with_name(tmp_path.name + "-aligned") / split / "a.srt", srt([(0, 1, split.upper())]))
    assert read(tmp_path, "id", "text", "split") == [
        ("test/sph/a-0001", "test", "test"),
        ("train/sph/a-0001", "train", "train"),
    ]
    assert read(tmp_path / "test/stm/a.stm", "id", "audio") == [("a-0001", str(tmp_path / "test/sph/a.wav"))]
    assert read(tmp_path, "text", supervisions=f"{tmp_path}-aligned") == [("TEST",), ("TRAIN",)]
    with pytest.raises(voxmill.Error, match='"a" could be test/sph/a.wav or train/sph/a.wav'):
        read(tmp_path, supervisions=tmp_path / "test/stm/a.stm")


def test_cues_with_no_audio_say_so(tmp_path):
    with pytest.raises(voxmill.Error, match=r'talk.srt: no audio file is called "talk".*audio_root'):
        read(put(tmp_path / "talk.srt", srt(CUES)))
    sound(tmp_path / "far/away/talk.flac", 4)
    assert cues(tmp_path / "talk.srt", audio_root=tmp_path / "far") == CUES


def test_subrip_as_people_write_it(talk):
    text = (
        "1\n0:00:00,5 --> 0:00:01,000  X1:10 X2:20\n{\\an8}<i>two</i>\n<font color=red>lines</font>\n"
        "2\n00:00:01.000-->00:00:02.000\n42\n\n\n"
        "3\n00:00:02,000 --> 00:00:03,000\n\n"
        "4\n00:00:03,000 --> 00:00:04,000\n1 < 2 {sic} <unk> at 10:30\n\nR&D\n\n"
        "5\n00:00:04,000 --> 00:00:05,000\n你好\n世界\n\n"
        "6\n00:00:05,000 --> 00:00:06,000\nno\n\n7\n00:00:06,000 --> 00:00:07,000\nno"
    )
    assert cues(put(talk.with_suffix(".srt"), text)) == [
        (0.5, 1, "two lines"),
        (1, 2, "42"),
        (3, 4, "1 < 2 {sic} <unk> at 10:30 R&D"),
        (4, 5, "你好世界"),
        (5, 6, "no"),
        (6, 7, "no"),
    ]


def test_webvtt_with_styling_voices_and_notes(talk):
    text = (
        "WEBVTT - a talk\nLanguage: fr\n\nSTYLE\n::cue { color: red }\n\nREGION\nid:r\n\n"
        "intro\n00:00.000 --> 00:01.000 line:0 align:start\n"
        "<v.loud Ann Lee><c.red>caf&eacute;</c> &amp;&nbsp;&lt;i&gt;\n\n"
        "NOTE two\nlines\n\nsecond one\n00:01.000 --> 00:02.000\n<v A>yes</v><v B>no</v>\n\n"
        "00:02.000 --> 00:03.000\n<ruby>漢<rt>かん</rt></ruby><00:02.500>字&lrm;\n\nNOTE the end\n"
    )
    assert cues(put(talk.with_suffix(".vtt"), text), "speaker", "language") == [
        (0, 1, "café & <i>", "Ann Lee", "fr"),
        (1, 2, "yes no", None, "fr"),
        (2, 3, "漢字", None, "fr"),
    ]


ROLLING = [
    (0.16, 2.39, " \nthe<00:00:00.480><c> mill</c><00:00:00.800><c> turns</c>"),
    (2.39, 2.4, "the mill turns\n "),
    (2.4, 4.95, "the mill turns\nno<00:00:02.640><c> no</c>"),
    (4.95, 4.96, "no no\n "),
    (4.96, 6, "no no\nno<00:00:05.100><c> no</c>"),
    (7, 7.01, "no no\n "),
    (7.01, 8, "no no\n[Music]"),
    (8, 8.01, " \n "),
    (8.01, 9, " \n[Music]"),
]


@pytest.mark.parametrize("suffix", [".vtt", ".srt"])
def test_the_words_of_rolling_captions_come_once(talk, suffix):
    put(talk.with_suffix(suffix), {".vtt": vtt, ".srt": srt}[suffix](ROLLING))
    assert cues(talk) == [
        (0.16, 2.39, "the mill turns"),
        (2.4, 4.95, "no no"),
        (4.96, 6, "no no"),
        (7.01, 8, "[Music]"),
        (8.01, 9, "[Music]"),
    ]
    assert len(voxmill.Manifest.read(talk).windows(30)) == 1


@pytest.mark.parametrize("short", [False, True])
def test_tiers_are_speakers(talk, short):
    tiers = {"ann": [(0, 2, 'say "1 = 2"\n! now')], "beats": [(1.5, "x")], "bob": [(0, 1, ""), (1, 3, "7")]}
    path = put(talk.with_suffix(".TextGrid"), textgrid(tiers, short), "utf-16")
    assert cues(talk, "speaker") == [(0, 2, 'say "1 = 2" ! now', "ann"), (1, 3, "7", "bob")]
    put(path, textgrid(tiers, short)[:-8])
    with pytest.raises(voxmill.Error, match=r"talk.TextGrid:\d+: .*cut off"):
        read(talk)


@pytest.mark.parametrize("speaker", [None, "ann"])
def test_an_aligners_words_and_phones_are_the_same_speech(talk, speaker):
    tiers = {"words": [(0, 1, "sil"), (1, 2, "a"), (2, 3, "<unk>"), (3, 4, "b")], "phones": [(1, 2, "EY1")]}
    put(
        talk.with_suffix(".TextGrid"), textgrid({f"ann - {k}" if speaker else k: v for k, v in tiers.items()})
    )
    assert cues(talk, "speaker") == [(1, 2, "a", speaker), (3, 4, "b", speaker)]
    assert cues(talk, columns={"text": "phones"}) == [(1, 2, "EY1")]
    assert [row["text"] for row in voxmill.Manifest.read(talk).windows(30)] == ["a", "b"]


@pytest.mark.parametrize("sides", ["AB", "12", "01"])
def test_stm_has_comments_labels_channels_and_stretches_to_ignore(tmp_path, sides):
    sound(tmp_path / "call.wav", 5, channels=2)
    a, b = sides
    text = (
        f';; LABEL "O" "Overall"\ncall {a} ann 0 1 <o,f0,female> yes  (uh)\ncall {b} bob 0.5 2 <unk> no\n'
        f"call {a} inter_segment_gap 1 2 <o,,unknown> IGNORE_TIME_SEGMENT_IN_SCORING\ncall {a} ann 2 3 well\n"
    )
    path = put(tmp_path / "all.stm", text)
    assert cues(path, "channel", "speaker", "label") == [
        (0, 1, "yes (uh)", 0, "ann", "o,f0,female"),
        (2, 3, "well", 0, "ann", None),
        (0.5, 2, "<unk> no", 1, "bob", None),
    ]
    windows = voxmill.Manifest.read(tmp_path).windows(30)
    assert [(row["text"], row["channel"]) for row in windows] == [
        ("yes (uh)", 0),
        ("well", 0),
        ("<unk> no", 1),
    ]


def test_rttm_has_turns_of_several_recordings(tmp_path):
    for name in "ab":
        sound(tmp_path / f"audio/{name}.wav", 5, channels=2)
    turn = "SPEAKER {} 1 {} {} <NA> <NA> {} <NA> <NA>\n".format
    text = (
        "SPKR-INFO a 1 <NA> <NA> <NA> unknown x <NA>\n"
        + turn("b", 1, 2, "y")
        + turn("a", 2, 0, "x")
        + turn("a", 0, 1, "x")
    )
    path = put(tmp_path / "ref.rttm", text)
    assert (
        cues(path, "speaker", "channel")
        == cues(tmp_path, "speaker", "channel")
        == [(0, 1, None, "x", None), (1, 3, None, "y", None)]
    )
    assert cues(tmp_path / "audio/b.wav", supervisions=path) == [(1, 3, None)]
    put(tmp_path / "hyp.rttm", text)
    with pytest.raises(voxmill.Error, match="also has cues in ref.rttm"):
        read(tmp_path)


def test_a_ctm_gives_words_as_rows_or_as_times_within_rows(talk):
    put(talk.with_suffix(".srt"), srt(CUES))
    path = put(talk.with_suffix(".ctm"), "talk 1 0.5 0.25 the 0.9\ntalk 1 1 0.5 mill\ntalk 1 2.25 1 turns\n")
    assert cues(path, "score") == [
        (0.5, 0.75, "the", 0.9),
        (1, 1.5, "mill", None),
        (2.25, 3.25, "turns", None),
    ]
    manifest = voxmill.Manifest.read(talk, join=path)
    the, mill = (
        {"offset": 0, "duration": 0.25, "text": "the", "score": 0.9},
        {"offset": 0.5, "duration": 0.5, "text": "mill"},
    )
    turns = {"offset": 0.25, "duration": 1, "text": "turns"}
    assert [row["words"] for row in manifest] == [[the, mill], [turns]]
    assert manifest.windows(30)[0]["words"] == [the, mill, turns | {"offset": 1.75}]
    by_utterance = put(path, "talk-0002 1 0.25 1 turns\n")
    assert read(talk, "words", join=by_utterance) == [(None,), ([turns],)]


def test_check_finds_cues_that_overlap_run_backwards_or_pass_the_end(talk):
    text = srt(
        [(0, 2, "one"), (1.5, 3, "two"), (3, 4, "three"), (6, 5, "four"), (7, 8, "five"), (9, 12, "six")]
    )
    path = put(talk.with_suffix(".srt"), text.replace("07,000 -->", "07,000 ->"))
    found = [(f["kind"], f["severity"], f["id"], f["location"]) for f in voxmill.check(talk)["faults"]]
    assert found == [
        ("bad_row", "error", "talk-0004", f"{path}:14"),
        ("bad_row", "error", "talk-0005", f"{path}:18"),
        ("wrong_length", "error", "talk-0006", f"{path}:22"),
        ("overlap", "warning", "talk-0002", f"{path}:6"),
    ]
    assert "runs backwards" in command("convert", talk, "-", status=1).stderr


def test_two_speakers_may_talk_at_once(talk):
    put(talk.with_suffix(".stm"), "talk 1 ann 0 3 one\ntalk 1 bob 1 2 two\ntalk 1 ann 2.5 4 three\n")
    (fault,) = voxmill.check(talk)["faults"]
    assert (fault["id"], fault["message"]) == ("talk-0003", 'overlaps "talk-0001" by 0.500 s')


def giga(folder, name, text_key, subsets, indent=None):
    """A recording with a segment a second for each of `subsets`, a list of (text, subsets)."""
    sound(folder / "audio/P1.wav", 10)
    segments = [
        {
            "sid": f"P1_S{n:07}",
            "speaker": "N/A",
            "begin_time": n,
            "end_time": n + 1,
            text_key: text,
            "subsets": its,
        }
        for n, (text, its) in enumerate(subsets)
    ]
    audios = [
        {"title": 'a "}] \\', "aid": "P1", "path": "audio/P1.wav", "sample_rate": 16000, "segments": segments}
    ]
    return put(folder / name, json.dumps({"tags": [["x"]], "audios": audios, "version": "v1"}, indent=indent))


@pytest.mark.parametrize("indent", [None, 2])
def test_gigaspeech(tmp_path, indent):
    segments = [
        ("YES <COMMA> IT TURNS <PERIOD>", ["{XL}", "{S}"]),
        ("<MUSIC>", ["{XL}"]),
        ("WHY <NOISE> NOT <QUESTIONMARK>", ["{XL}"]),
        ("HELD OUT <EXCLAMATIONPOINT>", ["{DEV}"]),
    ]
    path = giga(tmp_path, "GigaSpeech.json", "text_tn", segments, indent)
    want = [
        (0, 1, "YES, IT TURNS.", "train", "en", None),
        (2, 3, "WHY NOT?", "train", "en", None),
        (3, 4, "HELD OUT!", "dev", "en", None),
    ]
    assert (
        cues(path, "split", "language", "speaker") == cues(tmp_path, "split", "language", "speaker") == want
    )
    assert read(path, "id", "split", splits=["train-s"]) == [("P1_S0000000", "train-s")]
    with pytest.raises(voxmill.Error, match="choose from train, train-xl, train-s, dev"):
        read(path, splits=["S"])
    assert len(voxmill.Manifest.read(path).windows(30)) == 3
    put(path, path.read_text()[:-60])
    with pytest.raises(voxmill.Error, match=r"GigaSpeech.json:\d+: the JSON is cut off"):
        read(path)


def test_wenetspeech(tmp_path):
    segments = [
        ("磨坊", ["L", "M"]),
        ("转动", ["L"]),
        ("也许", ["W"]),
        ("不对", []),
        ("会议", ["TEST_MEETING"]),
    ]
    path = giga(tmp_path, "w.json", "text", segments)
    assert read(path, "text", "split", "language") == [
        ("磨坊", "train", "zh"),
        ("转动", "train", "zh"),
        ("会议", "test_meeting", "zh"),
    ]
    assert read(path, "text", splits=["weak", "train-m"]) == [("磨坊",), ("也许",)]
    assert voxmill.Manifest.read(path).windows(30)[0]["text"] == "磨坊转动"


def test_a_large_json_on_one_line_is_read_in_pieces(tmp_path):
    segment = {"sid": "", "begin_time": 0, "end_time": 1, "text_tn": "A", "subsets": ["{XL}"]}
    audios = [
        {"aid": n, "path": "a.opus", "segments": [segment | {"sid": str(n)}], "url": "x" * 9000}
        for n in range(2000)
    ]
    path = put(tmp_path / "g.json", json.dumps({"audios": audios}))
    assert path.stat().st_size > 16 << 20
    assert len(voxmill.Manifest.read(path)) == 2000


def test_stm_has_labels_and_lines_to_ignore_beside_lines_with_neither(talk):
    lines = ["1 2 <o> hi", "3 4 <f0> ignore_time_segment_in_scoring", "5 6 bye"]
    stm = put(talk.with_suffix(".stm"), "".join(f"talk 1 a {line}\n" for line in lines))
    assert read(stm, "text") == [("hi",), ("bye",)]


def test_a_name_with_a_space_in_rttm_is_refused(talk):
    with pytest.raises(voxmill.Error, match="names have no spaces"):
        read(put(talk.with_suffix(".rttm"), "SPEAKER talk 1 0 1 <NA> <NA> Ann Lee <NA>\n"))


@pytest.mark.parametrize(("name", "language"), [("talk.en.sdh.srt", "en"), ("talk.cc.srt", None)])
def test_a_mark_for_closed_captions_is_no_language(talk, name, language):
    put(talk.with_name(name), srt(CUES[:1]))
    assert read(talk.parent, "text", "language") == [("the mill", language)]


def test_a_short_dialogue_does_not_roll(talk):
    put(talk.with_suffix(".srt"), srt([(0, 1, "Ready?\nYes."), (1, 2, "Yes.\nThen go.")]))
    assert read(talk.parent, "text") == [("Ready? Yes.",), ("Yes. Then go.",)]

"""Manifests as people really have them."""

import gzip
import json

import pytest

import voxmill
from corpora import jsonl, put, read, sound
from support import command
from voxmill.errors import LimitError

ROWS = [("a", 1.5, "é one"), ("b", 0.25, "costs $5 {laugh}")]
FILES = {
    "m.jsonl": "".join(
        json.dumps({"id": i, "audio": f"{i}.wav", "duration": d, "text": t}) + "\n" for i, d, t in ROWS
    ),
    "m.csv": "ID,duration,wav,wrd\n" + "".join(f"{i},{d},{i}.wav,{t}\n" for i, d, t in ROWS),
    "m.tsv": "id\tduration\tpath\tsentence\n" + "".join(f"{i}\t{d}\t{i}.wav\t{t}\n" for i, d, t in ROWS),
    "m.json": json.dumps({i: {"wav": f"{i}.wav", "duration": d, "words": t} for i, d, t in ROWS}, indent=1),
}
SAVED = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def refusal(source, **options):
    with pytest.raises(voxmill.Error) as caught:
        voxmill.Manifest.read(source, **options).probe()
    return str(caught.value)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FILES)
def test_every_saved_form_gives_the_same_rows(tmp_path, name, saved):
    (tmp_path / name).write_bytes(SAVED[saved](FILES[name]))
    assert read(tmp_path / name, "id", "duration", "text") == ROWS


def test_a_legacy_code_page_names_its_line_and_can_be_chosen(tmp_path):
    path = put(tmp_path / "m.csv", FILES["m.csv"], "cp1252")
    assert "m.csv:2:" in refusal(path)
    assert "encoding=" in refusal(path)
    assert read(path, "id", "duration", "text", encoding="windows-1252") == ROWS


def test_a_spreadsheet_dialect(tmp_path):
    text = "Audio;;;\n;;;\n Id ;Duration (s);Audio Path;TEXT;\n"
    text += "a;1,5;a.wav;é one;\n;;;\nb;0,25;b.wav;costs $5 {laugh}\n"
    assert read(put(tmp_path / "m.csv", text), "id", "duration", "text") == ROWS


def test_unknown_columns_are_shown_and_can_be_named(tmp_path):
    path = put(tmp_path / "m.csv", "clip,said,text\na.wav,yes,no\n")
    assert '"clip", "said", "text"' in refusal(path)
    assert 'no column "sayd"' in refusal(path, columns={"audio": "clip", "text": "sayd"})
    assert read(path, "text", "original_text", columns={"audio": "clip", "text": "said"}) == [("yes", "no")]
    assert read(put(path, "a.wav|yes, no\n"), "id", "text", header=["audio", "text"]) == [("a", "yes, no")]


def test_variables_are_expanded_in_paths_only(tmp_path):
    path = put(tmp_path / "m.csv", "wav,wrd\n$root/a.wav,$root\n{root}/b.wav,{root}\n")
    assert 'variables={"root": ' in refusal(path)
    assert read(path, "audio", "text", variables={"root": "/x"}) == [
        ("/x/a.wav", "$root"),
        ("/x/b.wav", "{root}"),
    ]


def test_quotes_are_text_in_common_voice(tmp_path):
    path = put(tmp_path / "m.tsv", 'client_id\tpath\tsentence\nc\ta.mp3\t"Open\nc\tb.mp3\t"Both"\n')
    assert read(path, "text") == [('"Open',), ('"Both"',)]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("m.csv", 'wav,text\na.wav,ok\nb.wav,"open\nc.wav,fine\n', "m.csv:3: a cell starts with a quote"),
        ("m.csv", 'wav,text\nb.wav,"open\nc.wav,close"\n', "m.csv:2: a cell starts with a quote"),
        ("m.csv", 'wav,text\na.wav,"two\nlines"\n\nb.wav,x,y\n', "m.csv:5: 3 fields, but the header has 2"),
        ("m.csv", "wav,text\na.wav\n", "m.csv:2: 1 fields, but the header has 2"),
        ("m.csv", "wav,text,text\n", 'two columns are called "text"'),
        ("m.csv", "wav,start,duration\na.wav,3,2\n", "samples or in seconds"),
        ("m.csv", "wav,start,stop\na.wav,0.5,2\n", "it counts samples"),
        ("m.csv", "wav,sample_rate\na.wav,16.000\n", "not a rate"),
        ("m.jsonl", '{"audio": "a.wav"}\n\n{"audio": "b.w', "m.jsonl:3: the JSON is cut off"),
        ("m.jsonl", '{"audio": "a", "text": "x", "text": "y"}', 'the key "text" appears twice'),
        ("m.jsonl", '{"audio": "a", "duration": -1}', "m.jsonl:1: duration is"),
        (
            "m.jsonl",
            '{"audio": "a", "sample_rate": 8000, "num_samples": 80, "duration": 1}',
            "num_samples is 80",
        ),
        ("m.jsonl", '{"audio": "a.wav"}\n{"audio": "a.wav"}', "m.jsonl:1; give each"),
        ("m.json", '{\n"a": {"wav": "1"},\n"a": {"wav": "2"}}', 'm.json:3: utterance "a": duplicate id'),
        ("m.json", '{\n"a": {"wav": "1"},\n"b": {"wav"', "m.json:3: the JSON is cut off"),
        ("m.json", '{\n"a": {"wav": "1",\n"duration": NaN}}', "m.json:3: bad JSON"),
        ("m.jsonl", '// made today\n{"audio": "a"}', "m.jsonl:1: bad JSON"),
        ("m.csv", "", "the file is empty"),
    ],
)
def test_faults_have_a_place_and_a_cause(tmp_path, name, text, expected):
    assert expected in refusal(put(tmp_path / name, text))


def test_a_big_file_keeps_its_order_and_line_numbers(tmp_path):
    texts = [f'line "{row}",\nand more' for row in range(40_000)]
    body = "wav,text\n" + "".join(
        '{}.wav,"{}"\n'.format(row, text.replace('"', '""')) for row, text in enumerate(texts)
    )
    manifest = voxmill.Manifest.read(put(tmp_path / "m.csv", body), threads=3)
    assert len(manifest) == len(texts)
    assert [row["text"] for row in manifest[::97]] == texts[::97]
    assert "m.csv:80002:" in refusal(put(tmp_path / "m.csv", body + "x\n"), threads=3)


def test_an_array_is_recognised_for_what_it_is(tmp_path):
    assert read(put(tmp_path / "m.jsonl", '[{"audio": "a.wav"},\n{"audio": "b.wav", "start": 8}]'), "id") == [
        ("a",),
        ("b-8",),
    ]


def test_limits(tmp_path):
    deep = '{"audio": "a", "x": ' + "[" * 100_000 + "]" * 100_000 + "}"
    wide = json.dumps({"audio": "a"} | {f"k{key}": 0 for key in range(2000)})
    for text in (deep, wide, '{"audio": "' + "a" * (17 << 20) + '"}'):
        with pytest.raises(LimitError):
            voxmill.Manifest.read(put(tmp_path / "m.jsonl", text))


def test_a_gzip_bomb_is_refused(tmp_path):
    blank = gzip.compress((b" " * 1023 + b"\n") * 4096)
    (tmp_path / "m.gz").write_bytes(gzip.compress(b'{"audio": "a"}\n') + blank * 20)
    assert "200 times its size" in refusal(tmp_path / "m.gz")


def test_absent_and_empty_transcripts_differ(tmp_path, caplog):
    put(tmp_path / "wav.scp", "a a.wav\nb b.wav\n")
    put(tmp_path / "text", "a\n")
    assert read(tmp_path, "id", "text") == [("a", ""), ("b", None)]
    assert "text (1): b" in caplog.text
    put(tmp_path / "text", "a\nc lost\n")
    assert 'text:2: utterance "c": has a transcript, but is not in wav.scp' in refusal(tmp_path)


def test_where_relative_paths_start(tmp_path, monkeypatch):
    path = put(tmp_path / "lists/m.csv", "wav\na.wav\n")
    monkeypatch.chdir(tmp_path)
    far = sound(tmp_path / "a.wav")
    assert read(path, "audio") == [(str(far),)]
    near = sound(tmp_path / "lists/a.wav")
    assert "audio_root=" in refusal(path)
    assert read(path, "audio", audio_root=tmp_path) == [(str(far),)]
    assert read(jsonl(tmp_path / "lists/m.jsonl", [{"audio": "a.wav"}]), "audio") == [(str(near),)]


def test_commands_run_only_when_allowed(tmp_path):
    put(tmp_path / "data/wav.scp", f"a touch {tmp_path}/ran; cat {sound(tmp_path / 'a.wav')} |\n")
    assert "allow_commands=True" in refusal(tmp_path / "data")
    assert not (tmp_path / "ran").exists()
    assert voxmill.Manifest.read(tmp_path / "data", allow_commands=True).probe()[0]["num_samples"] == 16000
    put(tmp_path / "data/wav.scp", f"a cat {tmp_path}/a.wav; exit 3 |\n")
    assert "wav.scp:1" in refusal(tmp_path / "data", allow_commands=True)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("wav,duration\na.wav,1.04", 16000),
        ("wav,duration\na.wav,0.96", 16000),
        ("wav,start,end\na.wav,0.5,1.05", 8000),
        ("wav,start,stop\na.wav,100,100", 15900),
        ("wav,duration\na.wav,0.5", "lasts 1.000 s, but the manifest says 0.500 s"),
        ("wav,start,end\na.wav,0.5,2", 'm.csv:2: utterance "a-0.5"'),
        ("wav,sample_rate\na.wav,8000", "the rate is 16000 Hz"),
        ("wav,channel\na.wav,1", "no channel 1"),
    ],
)
def test_stated_lengths_meet_the_audio(tmp_path, table, expected):
    sound(tmp_path / "a.wav")
    path = put(tmp_path / "m.csv", table)
    if isinstance(expected, str):
        assert expected in refusal(path)
    else:
        assert voxmill.Manifest.read(path).probe()[0]["num_samples"] == expected


def test_later_paddlespeech_streams(tmp_path):
    row = {
        "utt": "u",
        "input": [{"name": "i", "feat": "a.wav", "shape": [1.5, 80]}],
        "output": [{"text": "hi"}],
    }
    assert read(jsonl(tmp_path / "manifest.train", [row]), "id", "duration", "text") == [("u", 1.5, "hi")]


def test_audio_is_not_a_manifest(tmp_path):
    unnamed = sound(tmp_path / "a.wav").rename(tmp_path / "a.csv")
    assert "an audio file" in command("convert", unnamed, "-", status=1).stderr

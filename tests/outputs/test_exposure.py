"""What a job shows of its data without being asked."""

import json
import re

import pytest

import voxmill
from corpora import jsonl, sound
from support import command

HOSTILE = "a\x1b]0;title\x07\x9b2J\r\x7fb"
SPELT = r"a\u001b]0;title\u0007\u009b2J\u000d\u007fb"
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@pytest.fixture
def source(tmp_path):
    rows = [{"audio": sound(tmp_path / "a.wav").name}, {"id": "gone", "audio": f"{HOSTILE}.wav"}]
    return jsonl(tmp_path / "m.jsonl", [row | {"text": "a b", "split": HOSTILE} for row in rows])


@pytest.mark.parametrize("flags", [{}, {"verify": True}])
def test_the_report_of_a_dataset_holds_no_audio(flags, tmp_path):
    source = jsonl(tmp_path / "m.jsonl", [{"audio": sound(tmp_path / "a.wav").name, "text": "a b"}])
    voxmill.prepare(source, tmp_path / "data", **flags)
    assert "base64" not in (tmp_path / "data/report.html").read_text()
    voxmill.stats(source, html=tmp_path / "asked.html")
    assert "data:audio/flac;base64" in (tmp_path / "asked.html").read_text()


@pytest.mark.parametrize(
    ("line", "status"),
    [
        (["stats"], 0),
        (["stats", "--json"], 0),
        (["check"], 1),
        (["convert", "out.jsonl"], 0),
        (["prepare", "data"], 1),
        (["prepare", "data", "--skip-bad"], 0),
        (["stats", HOSTILE], 2),
    ],
)
def test_control_characters_do_not_reach_the_terminal(line, status, source):
    done = command(line[0], source, *line[1:], cwd=source.parent, status=status, text=False)
    shown = (done.stdout + done.stderr).decode()
    assert not CONTROLS.search(shown)
    if "--json" in line:
        assert list(json.loads(done.stdout)["splits"]) == [HOSTILE]
    elif status != 2:
        assert SPELT in shown


def test_control_characters_reach_no_log_or_exception(source, caplog):
    assert list(voxmill.stats(source)["splits"]) == [HOSTILE]
    assert SPELT in caplog.messages[-1]
    with pytest.raises(voxmill.Error) as caught:
        voxmill.Manifest.read(source).probe()
    assert SPELT in str(caught.value) and HOSTILE in caught.value.path

"""Stores that fail, stall or crawl. The policy over a whole half hour is tested in Rust."""

import email.utils
import itertools
import logging
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import voxmill
from corpora import jsonl
from shard_support import epoch
from stores import Answer
from support import ROOT, command
from voxmill import errors, kaldi


def for_audio(fault):
    return lambda request: fault if request.path.endswith((".tar", ".flac")) else None


def first_audio_request(web, fault):
    """Gives `fault` to one request, and returns a list that gets each request's time and range."""
    seen, count = [], itertools.count()

    def choose(request):
        if not request.path.endswith(".tar"):
            return None
        seen.append((time.time(), request.headers["Range"]))
        return None if next(count) else fault

    web.fault = choose
    return seen


@pytest.fixture
def listed(web, source):
    """A local manifest of small files on the server, with their lengths."""
    (web.folder / "corpus").symlink_to(source.parent / "corpus")
    rows = (row | {"audio": f"{web.url}/corpus/{row['id']}.flac"} for row in voxmill.Manifest.read(source))
    return jsonl(web.folder / "listed.jsonl", rows)


@pytest.mark.parametrize("fault", ["503", "drop"])
def test_python_logs_an_outage_while_it_lasts_and_loses_nothing(web, packed, caplog, fault):
    """The outage ends only once the warning has been logged."""
    loader = voxmill.Loader(f"{web.url}/speech", max_duration=10, on_error="skip")
    web.fault = lambda request: None if "waiting for http://" in caplog.text else fault
    assert sum(len(batch.ids) for batch in loader) == 300
    assert "answers again" in caplog.text
    assert {(record.name, record.levelno) for record in caplog.records} == {("voxmill", logging.WARNING)}


def start(*arguments):
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    return subprocess.Popen([sys.executable, *arguments], env=env, stderr=subprocess.PIPE, text=True)


def test_the_command_says_that_it_is_waiting(web):
    web.fault = lambda request: "503"
    with start("-m", "voxmill", "epoch", "s3://bucket/speech") as process:
        note = process.stderr.readline()
        web.fault = lambda request: None
        assert "note: waiting for s3://bucket" in note
        assert "of at most 1800 s): the store answered 503" in note
        assert process.wait() == 0


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_honoured(web, form):
    due = int(time.time()) + 3
    value = "1" if form == "seconds" else email.utils.formatdate(due, usegmt=True)
    seen = first_audio_request(web, Answer(429, {"Retry-After": value}, b""))
    voxmill.Manifest.read(f"{web.url}/speech/shard-000000.tar")
    assert seen[1][0] >= (seen[0][0] + 1 if form == "seconds" else due)


def test_a_pause_past_the_limit_is_not_waited_for(web):
    web.fault = lambda request: Answer(503, {"Retry-After": "86400"}, b"")
    with pytest.raises(errors.FileError, match=r"pause of 86400 s.*VOXMILL_OUTAGE_SECONDS"):
        epoch(f"{web.url}/speech")


FAILURES = ["503", "drop", Answer(403, {}, b""), Answer(404, {}, b"<Code>NoSuchBucket</Code>")]


@pytest.mark.parametrize("fault", FAILURES)
def test_a_failing_store_never_costs_an_utterance(web, listed, tmp_path, monkeypatch, fault):
    monkeypatch.setenv("VOXMILL_OUTAGE_SECONDS", "0")
    url, web.fault = f"{web.url}/speech", for_audio(fault)
    unmeasured = jsonl(tmp_path / "m.jsonl", [{"audio": f"{web.url}/corpus/u0.flac"}])
    for job in (
        lambda: epoch(url, on_error="skip", max_skips=1000),
        lambda: epoch(listed, on_error="skip", max_skips=1000),
        lambda: voxmill.Loader(unmeasured, on_error="skip"),
        lambda: voxmill.check(url),
        lambda: voxmill.prepare(listed, tmp_path / "data", unit="char", skip_bad=True),
        lambda: kaldi.store_features(url, tmp_path / "features", skip_bad=True),
    ):
        with pytest.raises(errors.FileError, match=r"gave up|refused access|NoSuchBucket"):
            job()


def test_an_outage_in_the_middle_of_check_blames_no_utterance(web, listed, monkeypatch):
    monkeypatch.setenv("VOXMILL_OUTAGE_SECONDS", "0")
    web.fault = lambda request: "503" if len(web.requests) > 310 else None
    with pytest.raises(errors.FileError, match="gave up"):
        voxmill.check(listed)


def test_a_missing_object_is_still_skipped(web, listed):
    web.fault = lambda request: Answer(404, {}, b"") if request.path.endswith("/u7.flac") else None
    loader = voxmill.Loader(listed, on_error="skip")
    assert sum(len(batch.ids) for batch in loader) == 299
    assert [skip["id"] for skip in loader.stats()["skipped"]] == ["u7"]


@pytest.mark.parametrize(("fault", "second_range"), [("stall", "32768-65535"), ("silence", "0-65535")])
def test_a_stalled_answer_is_asked_for_again_from_where_it_stopped(
    web, packed, monkeypatch, fault, second_range
):
    monkeypatch.setenv("VOXMILL_STALL_SECONDS", "1")
    seen = first_audio_request(web, fault)
    assert epoch(f"{web.url}/speech/shard-000000.tar") == epoch(packed / "shard-000000.tar")
    assert [asked for _, asked in seen[:2]] == ["bytes=0-65535", f"bytes={second_range}"]


def test_two_versions_of_an_object_are_not_joined(web, source):
    old, new = (source.parent / "corpus" / name for name in ("u0.flac", "u1.flac"))
    served = web.folder / "a.flac"

    def replace_after_half(request):
        served.write_bytes((old if len(web.requests) == 1 else new).read_bytes() + bytes(20_000))
        return "cut" if len(web.requests) == 1 else None

    web.fault = replace_after_half
    assert voxmill.audio_info(f"{web.url}/a.flac") == voxmill.audio_info(new) != voxmill.audio_info(old)


def test_an_answer_that_keeps_moving_has_no_time_limit(web, listed, monkeypatch):
    monkeypatch.setenv("VOXMILL_STALL_SECONDS", "2")
    web.pause = lambda request: 0.3
    assert voxmill.audio_info(f"{web.url}/corpus/u0.flac").sample_rate == 16000
    assert len(web.requests) == 1


def test_read_ahead_does_not_crowd_a_link_that_delivers_nothing(web, listed):
    web.fault = lambda request: "silence"
    limits = {"VOXMILL_STALL_SECONDS": "1", "VOXMILL_OUTAGE_SECONDS": "3"}
    command("epoch", listed, "--threads", 8, "--max-duration", 10, env=limits, status=1)
    first_repeat = next(n for n, request in enumerate(web.requests) if request in web.requests[:n])
    # The window's least is four such files, and each thread asks for the one that it needs.
    assert first_repeat <= 4 + 8


@pytest.mark.parametrize(
    "call",
    [
        lambda web, listed, rows: voxmill.Loader(f"{web.url}/speech"),
        lambda web, listed, rows: voxmill.Loader(rows),
        lambda web, listed, rows: next(iter(voxmill.Loader(listed))),
        lambda web, listed, rows: voxmill.Loader(listed).largest_batches(),
        lambda web, listed, rows: rows[0],
        lambda web, listed, rows: voxmill.read_audio(f"{web.url}/corpus/u0.flac"),
    ],
    ids=["opening", "reading headers", "waiting for a batch", "largest batches", "a row", "read_audio"],
)
def test_ctrl_c_ends_a_wait(web, listed, tmp_path, call):
    rows = voxmill.Manifest.read(jsonl(tmp_path / "m.jsonl", [{"audio": f"{web.url}/a.flac"}]))
    once = threading.Lock()

    def interrupt(request):
        if once.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        return "silence"

    web.fault = interrupt
    # A process that a shell started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            call(web, listed, rows)
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_wrong_limit_is_named(web, monkeypatch):
    monkeypatch.setenv("VOXMILL_OUTAGE_SECONDS", "10m")
    with pytest.raises(errors.OptionError, match="VOXMILL_OUTAGE_SECONDS"):
        epoch(f"{web.url}/speech")

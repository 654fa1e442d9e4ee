"""Bad data, bad options, forks and interruptions."""

import os

import pytest

import voxmill
from corpora import jsonl
from loader_support import contents, ids, make_corpus, rows
from support import command, script
from voxmill import Loader


def truncate(path):
    path.write_bytes(path.read_bytes()[:-500])


def corrupt(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x10
    path.write_bytes(data)


@pytest.fixture
def small(tmp_path):
    voxmill.prepare(make_corpus(tmp_path / "corpus", 12), tmp_path / "data", unit="char")
    return tmp_path / "data", tmp_path / "corpus"


@pytest.mark.parametrize("damage", [truncate, corrupt, os.remove, lambda path: path.write_bytes(b"")])
def test_a_bad_file_is_named_or_skipped(small, damage, caplog):
    data, corpus = small
    whole = list(Loader(data, max_duration=2))
    damage(corpus / "u5.flac")
    stopped = Loader(data, max_duration=2)
    with pytest.raises(voxmill.Error, match='manifest.jsonl:6: utterance "u5": .*u5.flac: ') as failure:
        list(stopped)
    assert failure.value.utterance == "u5"
    assert 'utterance "u5"' in command("epoch", data, status=1).stderr

    skipping = Loader(data, max_duration=2, on_error="skip")
    batches = list(skipping)
    assert [batch.ids for batch in batches] == [[key for key in batch.ids if key != "u5"] for batch in whole]
    assert all((got == rows(whole)[key]).all() for key, got in rows(batches).items())
    assert all(batch.inputs.shape[1] == batch.input_lengths.max(initial=0) for batch in batches)
    assert [skip["id"] for skip in skipping.stats()["skipped"]] == ["u5"] and "u5.flac" in caplog.text

    skipping.load_state_dict(stopped.state_dict())
    failed_at = next(step for step, batch in enumerate(whole) if "u5" in batch.ids)
    assert contents(skipping) == contents(batches[failed_at:])


def test_skips_leave_empty_batches_and_have_a_cap(small):
    data, corpus = small
    for path in corpus.glob("*.flac"):
        path.unlink()
    loader = Loader(data, max_duration=2, on_error="skip")
    steps = len(loader)
    assert [(batch.empty, batch.inputs.shape, batch.tokens.shape) for batch in loader] == [
        (True, (0, 0, 80), (0, 0))
    ] * steps
    with pytest.raises(voxmill.Error, match="over 11 utterances failed"):
        list(Loader(data, on_error="skip", max_skips=11))


def test_files_that_cannot_be_probed_are_skipped_too(small):
    _, corpus = small
    (corpus / "u5.flac").unlink()
    with pytest.raises(voxmill.Error, match="u5.flac"):
        Loader(corpus / "manifest.jsonl")
    loader = Loader(corpus / "manifest.jsonl", on_error="skip")
    assert len(ids(loader)) == 11 and [skip["id"] for skip in loader.stats()["skipped"]] == ["u5"]


def test_a_missing_transcript_is_not_an_empty_one(small):
    data, corpus = small
    manifest = jsonl(corpus / "m.jsonl", [{"audio": "u0.flac", "text": ""}, {"audio": "u1.flac"}])
    with pytest.raises(voxmill.Error, match='"u1".*no transcript'):
        list(Loader(manifest, tokenizer=data / "tokenizer.model"))


def test_an_utterance_over_budget_is_named_before_training(tmp_path):
    lengths = {"fits": 1, "long": 29}
    manifest = jsonl(
        tmp_path / "m.jsonl",
        [
            {"audio": f"{key}.flac", "sample_rate": 8000, "duration": length, "text": key * length}
            for key, length in lengths.items()
        ],
    )
    assert len(Loader(manifest, max_duration=29)) == 2
    for options, message in [
        ({"max_duration": 30, "speed": (0.9, 1)}, "lasts 32.22 s at speed 0.9, over the budget of 30 s"),
        ({"features": voxmill.Fbank("whisper"), "speed": [0.9]}, "take at most 30 s"),
        ({"max_tokens": 100, "tokenizer": lambda text: [1] * len(text)}, "has 116 tokens"),
    ]:
        with pytest.raises(voxmill.Error, match=f'm.jsonl:2: utterance "long": .*{message}'):
            Loader(manifest, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_durations": 3}, "max_durations"),
        ({"max_duration": 0}, "positive"),
        ({"max_tokens": 99, "subword_sampling": 0.1}, "max.tokens.99 cannot hold"),
        ({"features": "stored", "speed": [0.9]}, r"speed=\[0.9\] needs audio"),
        ({"alignments": "ark:a", "speed": [0.9]}, "away from their alignments"),
        ({"features": "waveform", "spec_augment": True}, "not the waveform"),
        ({"features": voxmill.Fbank(), "sample_rate": 8000}, "sample_rate of 16000, but .* at 8000"),
        ({"crop": 1, "tokenizer": str.encode}, "no longer matches"),
        ({"fields": "accent"}, 'no field "accent"'),
        ({"weights": [1, 2]}, "one a source"),
        ({"framework": "tensorflow"}, "use one of"),
        ({"spec_augment": {"masks": 1}}, "masks"),
    ],
)
def test_what_cannot_work_is_refused(dataset, options, message):
    with pytest.raises(voxmill.Error, match=message):
        Loader(dataset, **options)


def test_stats_add_up(dataset):
    loader = Loader(dataset, features="waveform", max_duration=3)
    batches, stats = list(loader), loader.stats()
    samples = sum(batch.input_lengths.sum() for batch in batches)
    assert (stats["batches"], stats["utterances"]) == (len(batches), len(ids(batches)))
    assert stats["audio_seconds"] == pytest.approx(samples / 16000)
    assert stats["padding"] == pytest.approx(1 - samples / sum(batch.inputs.size for batch in batches))
    assert 0 < stats["waiting"] < 1 and all(
        stats["seconds"][stage] > 0 for stage in ("read", "decode", "wait")
    )


def test_a_fork_in_mid_epoch(dataset):
    source = """
        import os, sys, voxmill
        loader = voxmill.Loader(sys.argv[1], max_duration=2, threads=2)
        batches = iter(loader)
        seen = len(next(batches))
        if os.fork() == 0:
            os._exit(sum(map(len, loader)))
        print(os.waitstatus_to_exitcode(os.wait()[1]), seen + sum(map(len, batches)))
    """
    assert script(source, dataset).stdout == "60 60\n"


def test_ctrl_c_reaches_a_waiting_loader(small):
    data, corpus = small
    for path in corpus.glob("*.flac"):  # Opening a pipe with no writer never returns.
        path.unlink()
        os.mkfifo(path)
    source = """
        import os, signal, sys, threading, voxmill
        signal.signal(signal.SIGINT, signal.default_int_handler)
        loader = voxmill.Loader(sys.argv[1])
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            list(loader)
        except KeyboardInterrupt:
            print("interrupted at batch", loader.state_dict()["batches"])
    """
    assert script(source, data).stdout == "interrupted at batch 0\n"


def test_exit_while_threads_call_python(dataset):
    source = """
        import sys, time, voxmill
        loader = voxmill.Loader(sys.argv[1], max_duration=2, transform=lambda x, rng: time.sleep(0.01) or x)
        batches = iter(loader)
        next(batches)
    """
    assert script(source, dataset).stderr == ""

"""Datasets at hf:// URLs, on a mock of the Hub."""

import json
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import voxmill
from corpora import jsonl, librispeech, put, read, sound
from hub_mock import CARD, TOKEN, URL, running
from loader_support import contents
from shard_support import epoch
from stores import Answer
from support import command
from tar_support import write_tar
from voxmill import errors


@pytest.fixture
def hub(tmp_path):
    with running(tmp_path / "cache") as hub:
        yield hub
        assert not hub.tokens_at_cdn


def clips(folder, names, seconds=0.2):
    return [sound(folder / f"{name}.flac", seconds + number / 100) for number, name in enumerate(names)]


def with_csv(folder):
    for split in ("train", "test"):
        names = [f"{split} {n}" for n in range(5)] + [f"deeper/{split}#é?%41"]
        clips(folder / split, names)
        put(
            folder / split / "metadata.csv",
            "file_name,text\n" + "".join(f"{n}.flac,say {n}\n" for n in names),
        )


def with_jsonl(folder):
    paths = clips(folder / "train", "abcd")
    jsonl(
        folder / "metadata.jsonl", [{"file_name": f"train/{p.name}", "text": p.stem, "age": 3} for p in paths]
    )


def with_transcripts(folder):
    for path in clips(folder / "train/anna", "abc") + clips(folder / "train/ben", "ab"):
        put(path.with_suffix(".txt"), f"{path.parent.name} says {path.stem}")


def shard(path, names, seconds=0.2):
    members = {}
    for clip in clips(path.parent / "clips", names, seconds):
        members |= {
            clip.name: clip.read_bytes(),
            f"{clip.stem}.json": json.dumps({"text": clip.stem}).encode(),
        }
    shutil.rmtree(path.parent / "clips")
    write_tar(path, members)


def with_tars(folder, seconds=0.2, count=4):
    for name in ("train-0000", "train-0001", "test-0000"):
        shard(folder / "data" / f"{name}.tar", [f"{name}-{n}" for n in range(count)], seconds)


def packed(folder):
    voxmill.pack(librispeech(folder.with_name("corpus")), folder, shard_size="40kB")


def pushed(hub, folder, make=with_tars, **options):
    make(folder)
    return hub.push("me/speech", folder, **options)


def labels(source, **options):
    return [row | {"audio": row["audio"].rpartition("/")[2]} for row in read(source, **options)]


@pytest.mark.parametrize("make", [with_csv, with_jsonl, with_transcripts, with_tars, librispeech, packed])
def test_an_epoch_is_the_local_one(hub, tmp_path, make):
    pushed(hub, local := tmp_path / "speech", make, access="private")
    os.environ["HF_TOKEN"], hub.link_uses = TOKEN, 2
    assert labels(URL) == labels(local)
    assert epoch(URL, split="train*") == epoch(local, split="train*") != []


def test_a_part_of_a_dataset_is_a_source(hub, tmp_path):
    with_tars(local := tmp_path / "speech")
    pushed(hub, local, with_csv)
    put(local / "data/shards.list", "train-0001.tar\n")
    hub.push("me/speech", local, "refs/convert/parquet")
    hub.push("me/speech", local, "fix/names")
    for part in (
        "test",
        "test/metadata.csv",
        "test/test 1.flac",
        "data/train-0000.tar",
        "data/train-{0000..0001}.tar",
    ):
        assert epoch(f"{URL}/{part}") == epoch(local / part) != []
    for revision in ("refs/convert/parquet", "refs%2Fconvert%2Fparquet", "fix%2Fnames"):
        assert epoch(f"{URL}@{revision}/data/shards.list") == epoch(local / "data/train-0001.tar")


def test_an_epoch_over_shards_makes_one_request_for_each_ten_minutes(hub, tmp_path):
    """Each shard holds 20 minutes at a low rate, and is read in a hundred ranges."""
    clip = sound(tmp_path / "a.wav", 12, rate=1000).read_bytes()
    for name in ("train-0", "train-1", "train-2", "test-0"):
        write_tar(tmp_path / f"speech/{name}.tar", {f"{name}-{n}.wav": clip for n in range(100)})
    hub.push("me/speech", tmp_path / "speech")
    options = {"split": "train", "features": "waveform", "sample_rate": 1000, "max_duration": 60}
    assert epoch(URL, **options) == epoch(tmp_path / "speech", **options)
    counted = hub.counted()
    assert len(counted) <= 3 * 100 * 12 / 600 < len(hub.cdn.requests) / 10
    assert not any("test-0" in path for path in counted)


def test_shards_are_scanned_once_on_a_machine(hub, tmp_path):
    pushed(hub, tmp_path / "speech", lambda folder: shard(folder / "0.tar", "abc"))
    first = command("convert", URL, "-").stdout
    hub.counted()
    hub.cdn.requests.clear()
    assert command("convert", URL, "-").stdout == first
    assert not any("/tree/" in path for path in hub.counted())
    assert hub.cdn.requests == []


def test_small_files_are_fetched_once_for_all_ranks_epochs_and_commits(hub, tmp_path):
    pushed(hub, local := tmp_path / "speech", with_csv)
    with ThreadPoolExecutor(4) as ranks:
        list(ranks.map(lambda _: command("epoch", URL, "--split", "train"), range(4)))
    counted = hub.counted()
    files = [path for path in counted if path.endswith((".flac", ".csv"))]
    assert len(files) == len(set(files)) >= 8
    assert len([path for path in counted if "/tree/" in path]) == 3
    hub.push("me/speech", local)
    assert epoch(URL, split="train") == epoch(local, split="train")
    assert not any("/train/" in path for path in hub.counted())
    os.environ["HF_HUB_OFFLINE"] = "1"
    command("epoch", URL, "--split", "train")
    assert hub.counted() == []


def test_a_run_stays_on_its_commit(hub, tmp_path):
    commit = pushed(hub, old := tmp_path / "old")
    loader, manifest = voxmill.Loader(URL, split="train", max_duration=1), voxmill.Manifest.read(URL)
    voxmill.prepare(URL, tmp_path / "prepared", unit="char")
    expected, state = epoch(old, split="train", max_duration=1), loader.state_dict()
    pushed(hub, new := tmp_path / "new", lambda folder: with_tars(folder, seconds=0.3))
    assert contents(pickle.loads(pickle.dumps(loader))) == contents(loader) == expected
    assert epoch(pickle.loads(pickle.dumps(manifest)), split="train", max_duration=1) == expected
    assert all(row["audio"].startswith(f"{URL}@{commit}/") for row in read(tmp_path / "prepared"))

    assert epoch(URL, split="train") == epoch(new, split="train")
    with pytest.raises(errors.Error, match="data"):
        voxmill.Loader(URL, split="train", max_duration=1).load_state_dict(state)
    resumed = voxmill.Loader(f"{URL}@{commit}", split="train", max_duration=1)
    resumed.load_state_dict(state)
    assert contents(resumed) == expected


def test_a_state_outlasts_a_commit_that_leaves_the_data_alone(hub, tmp_path):
    pushed(hub, local := tmp_path / "speech")
    first = voxmill.Loader(URL, split="train", max_duration=0.5)
    next(batches := iter(first))
    state = first.state_dict()
    put(local / "README.md", "About it.")
    hub.push("me/speech", local)
    resumed = voxmill.Loader(URL, split="train", max_duration=0.5)
    resumed.load_state_dict(state)
    assert contents(resumed) == contents(batches) != []


def test_urls_in_a_manifest_are_read_from_one_commit(hub, tmp_path):
    pushed(hub, local := tmp_path / "speech", with_jsonl)
    rows = [{"id": name, "audio": f"{URL}/train/{name}.flac"} for name in "abcd"]
    expected = epoch(
        jsonl(local / "m.jsonl", [row | {"audio": row["audio"][len(URL) + 1 :]} for row in rows])
    )
    assert len(epoch(jsonl(tmp_path / "first.jsonl", rows[:1]))) == 1
    hub.push("me/speech", {"README.md": b"All gone."})
    assert epoch(jsonl(tmp_path / "all.jsonl", rows)) == expected


@pytest.mark.parametrize("ending", [".tar", ".flac"])
def test_the_card_gives_configurations_and_splits(hub, tmp_path, ending):
    put((local := tmp_path / "speech") / "README.md", CARD)
    for name in ("de/a-x", "de/b-y", "fr/z"):
        shard(local / f"{name}.tar", name[-1]) if ending == ".tar" else sound(local / f"{name}.flac")
    hub.push("me/speech", local)
    for source in (URL, local):
        for config, expected in [("de", [("x", "train"), ("y", "test")]), ("fr", [("z", "train")])]:
            assert [(key[-1], split) for key, split in read(source, "id", "split", config=config)] == expected
        with pytest.raises(errors.OptionError, match="choose one of de, fr"):
            read(source)


def test_the_rate_limit_is_kept_and_a_429_is_waited_out(hub, tmp_path):
    pushed(hub, local := tmp_path / "speech", with_jsonl)
    hub.quota = 3
    assert contents(voxmill.Loader(URL, threads=1)) == contents(voxmill.Loader(local))
    assert hub.refused == 0

    # Another machine has used up the window.
    hub.push("me/speech", {"a.flac": sound(tmp_path / "other.flac").read_bytes()})
    refusals = [Answer(429, {"RateLimit": '"api";r=0;t=2'}, b"")]
    hub.server.fault = lambda request: refusals.pop() if refusals else None
    done = command("convert", URL, "-")
    assert len(done.stdout.splitlines()) == 1
    assert "429 Too Many Requests, and asked for a pause of 3 s" in done.stderr

    hub.server.fault = lambda request: Answer(429, {"Retry-After": "300"}, b"")
    hub.counted()
    done = command("convert", URL, "-", status=1, env={"VOXMILL_OUTAGE_SECONDS": "60"})
    assert "asked for a pause of 300 s" in done.stderr and len(hub.counted()) == 1


@pytest.mark.parametrize("make", [with_tars, with_csv])
def test_answers_that_break_off_are_asked_for_again(hub, tmp_path, make):
    pushed(hub, local := tmp_path / "speech", make)
    for server in (hub.server, hub.cdn):
        faults = iter([None, "drop", None, "cut", None, "503", None, "cut"])
        server.fault = lambda request, faults=faults: next(faults, None)
    assert epoch(URL, split="train") == epoch(local, split="train")


def test_refusals_say_what_to_do(hub, tmp_path):
    pushed(hub, tmp_path / "speech", access="gated")
    for url, words in [
        (URL, "gated; accept its terms .* set HF_TOKEN"),
        (f"{URL}-2", "shows no dataset of this name; check the spelling"),
        (f"{URL}@v2", "no such revision"),
        (f"{URL}@{'a' * 40}", "no such revision"),
        (f"{URL}/data/train-0001.tar", "gated"),
        ("hf://me/speech", "write hf://datasets/OWNER/NAME"),
    ]:
        with pytest.raises(errors.Error, match=words):
            voxmill.Loader(url, split="train", on_error="skip")
    with pytest.raises(errors.OptionError, match="hf upload"):
        voxmill.pack(tmp_path / "speech", URL)
    put(hub.home / "token", TOKEN + "\n")
    assert len(read(URL)) == 12
    with pytest.raises(errors.Error, match="no dataset here"):
        read(f"{URL}/dta")


def test_neither_token_nor_link_is_written_anywhere(hub, tmp_path):
    pushed(hub, tmp_path / "speech", access="private")
    os.environ["HF_TOKEN"] = TOKEN
    said = command("prepare", URL, tmp_path / "prepared", "--unit", "char").stderr
    hub.link_uses = 0
    said += command("epoch", URL, "--split", "train", status=1).stderr
    assert "links to this file are refused" in said
    hub.cdn.fault = lambda request: "drop"
    said += command("epoch", URL, "--split", "train", status=1, env={"VOXMILL_OUTAGE_SECONDS": "0"}).stderr
    assert "untold" not in said
    assert not any(b"untold" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_fault_in_the_metadata_is_named_by_its_url(hub):
    hub.push("me/speech", {"a.wav": b"", "metadata.csv": b'file_name,text\na.wav,"open\n'})
    with pytest.raises(errors.DataError, match=f"^{URL}@[0-9a-f]{{40}}/metadata.csv:2"):
        read(URL)

"""One rule for every command that writes."""

import json
import shutil
import stat

import numpy as np
import pytest

import voxmill
from corpora import jsonl, put, read, sound
from output_support import everything, kill_at, visible
from support import command
from voxmill import errors, kaldi, text

# Each runs in the folder `old` or `new`, which hold files of the same names, and writes under ../out.
COMMANDS = [
    "convert m.jsonl ../out/m.jsonl",
    "convert m.jsonl ../out/m.csv.gz",
    "convert m.jsonl ../out/kaldi --to kaldi",
    "filter m.jsonl ../out/m.jsonl --max-duration 20",
    "filter data ../out/m.jsonl --max-duration 20",
    "split m.jsonl ../out/m.jsonl --share train=0.5 --share dev=0.5",
    "merge m.jsonl m.jsonl ../out/m.jsonl --prefix-ids",
    "check m.jsonl --clean ../out/m.jsonl --html ../out/report.html",
    "stats m.jsonl --html ../out/report.html",
    "prepare m.jsonl ../out/data --unit char",
    "pack data ../out/packed",
    "features m.jsonl ../out/fbank",
    "tokenizer train --input m.jsonl --model-prefix ../out/char --model-type char",
    "vocab --manifest-paths m.jsonl --vocab-path ../out/vocab.txt",
    "lang phone ../out/lang --lexicon lexicon.txt",
    "kaldi copy-feats ark:in.ark ark,scp:../out/f.ark,../out/f.scp",
    "audio convert a.wav b.wav ../out/flac",
]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("sources")
    for name, seconds, word in [("old", 0.5, "one"), ("new", 0.75, "two")]:
        folder = root / name
        rows = [
            {"audio": sound(folder / f"{key}.wav", seconds).name, "text": f"{word} {key}"} for key in "ab"
        ]
        voxmill.prepare(jsonl(folder / "m.jsonl", rows), folder / "data", unit="char")
        put(folder / "lexicon.txt", f"{word} W AH N\n")
        kaldi.write(f"ark:{folder}/in.ark", {word: np.full((9, 3), seconds, np.float32)})
    return root


@pytest.fixture
def out(sources):
    yield sources / "out"
    shutil.rmtree(sources / "out")


@pytest.mark.parametrize("line", COMMANDS)
def test_other_content_is_replaced_only_with_overwrite(line, sources, out):
    def run(source, *flags, status=0):
        return command(*line.split(), *flags, cwd=sources / source, status=status)

    run("new")
    new = everything(out)
    shutil.rmtree(out)
    run("old")
    old = everything(out)
    assert old == visible(out) != new
    # More than the umask allows, and less.
    modes = {name: (0o666, 0o600)[number % 2] for number, name in enumerate(old)}
    for name, mode in modes.items():
        (out / name).chmod(mode)

    run("old")
    assert "--overwrite" in run("new", status=1).stderr
    assert everything(out) == old
    kill_at(20, *line.split(), "--overwrite", cwd=sources / "new")
    assert visible(out) == old != everything(out)
    run("new", "--overwrite")
    assert everything(out) == new
    assert {name: stat.S_IMODE((out / name).stat().st_mode) for name in modes} == modes


def test_the_python_functions_of_jobs_take_overwrite(sources, out):
    jobs = [
        lambda at, **more: voxmill.prepare(at / "m.jsonl", out / "data", unit="char", **more),
        lambda at, **more: voxmill.pack(at / "m.jsonl", out / "packed", **more),
        lambda at, **more: kaldi.store_features(at / "m.jsonl", out / "fbank", **more),
        lambda at, **more: voxmill.check(at / "m.jsonl", clean=out / "clean.jsonl", **more),
        lambda at, **more: voxmill.stats(at / "m.jsonl", html=out / "report.html", **more),
        lambda at, **more: voxmill.Manifest.read(at / "m.jsonl").write(out / "kaldi", "kaldi", **more),
        lambda at, **more: text.build_vocab(at / "m.jsonl", out / "vocab.txt", **more),
        lambda at, **more: voxmill.Tokenizer.train(
            at / "m.jsonl", model_prefix=out / "char", model_type="char", **more
        ),
    ]
    for job in jobs:
        job(sources / "old")
        old = everything(out)
        with pytest.raises(errors.FileError, match="overwrite"):
            job(sources / "new")
        assert everything(out) == old
        job(sources / "new", overwrite=True)
        assert everything(out) != old


def test_calls_that_write_one_file_replace_it(sources, out):
    for name in ("old", "new"):
        voxmill.Manifest.read(sources / name / "m.jsonl").write(out / "m.jsonl")
        voxmill.write_audio(out / "a.wav", *voxmill.read_audio(sources / name / "a.wav"))
    assert read(out / "m.jsonl", "text")[0] == ("two a",)
    assert (out / "a.wav").read_bytes() == (sources / "new/a.wav").read_bytes()
    with pytest.raises(errors.FileError, match="overwrite"):
        voxmill.Manifest.read(sources / "old/m.jsonl").write(out / "m.jsonl", overwrite=False)


def test_a_pattern_does_not_make_the_last_manifest_an_output(tmp_path):
    dev, train = (
        jsonl(tmp_path / f"{key}.jsonl", [{"audio": "a.wav", "duration": 1, "text": key}]) for key in "dt"
    )
    command("filter", dev, train, "--max-duration", 20, status=1)
    assert read(train, "text") == [("t",)]


def test_the_demo_keeps_a_file_that_is_not_its_own(tmp_path):
    mine = put(tmp_path / "corpus/train/2/1/2-1.trans.txt", "mine")
    assert "--overwrite" in command("demo", tmp_path, status=1).stderr
    assert list(everything(tmp_path).values()) == [b"mine"]
    command("demo", tmp_path, "--overwrite")
    assert mine.read_text().startswith("2-1-0000 ")


def test_one_name_cannot_be_two_outputs(sources, tmp_path):
    done = command("kaldi", "copy-feats", sources / "old/in.ark", "ark,scp:f,./f", cwd=tmp_path, status=2)
    assert "two outputs" in done.stderr and not everything(tmp_path)


def test_a_replaced_dataset_leaves_none_of_its_shards(sources, out):
    assert voxmill.pack(sources / "old/data", out, shard_size=1000)["shards"] == 2
    voxmill.pack(sources / "new/m.jsonl", out, overwrite=True)
    assert sorted(everything(out)) == ["manifest.jsonl", "shard-000000.tar", "voxmill.json"]


def test_pack_does_not_replace_the_shards_that_it_reads(sources, out, tmp_path):
    voxmill.pack(sources / "old/m.jsonl", out)
    before = everything(out)
    voxmill.Manifest.read(out)[:1].write(tmp_path / "subset.jsonl")
    with pytest.raises(errors.OptionError, match="is an input"):
        voxmill.pack(tmp_path / "subset.jsonl", out, overwrite=True)
    assert everything(out) == before


@pytest.mark.parametrize("name", ["../mine.txt", "link/mine.txt"])
def test_unfinished_publishing_removes_nothing_outside(name, tmp_path):
    mine = put(tmp_path / "mine.txt", "mine")
    put(tmp_path / "data/.voxmill/ready/.plan.json", json.dumps({"retired": [name]}))
    (tmp_path / "data/link").symlink_to(tmp_path)
    assert "outside" in command("stats", tmp_path / "data", status=1).stderr
    assert mine.exists()

import gzip
import itertools
import random

import pytest

import voxmill
from loader_support import WORDS, contents, ids
from voxmill import TextLoader


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def tokenizer(dataset):
    return voxmill.Tokenizer.load(dataset / "tokenizer.model")


def write_lines(path, count, seed=0):
    rng = random.Random(seed)
    lines = [" ".join(rng.choices(WORDS, k=rng.randrange(12))) for _ in range(count)]
    path.write_text("".join(f"{line}\n" for line in lines))
    return lines


def test_inputs_and_targets(tokenizer, tmp_path):
    lines = write_lines(tmp_path / "text.txt", 500)
    batches = list(TextLoader(tmp_path / "text.txt", tokenizer=tokenizer, max_tokens=200))
    assert sorted(ids(batches)) == list(range(500))
    for batch in batches:
        assert batch.inputs.size <= 200 and (batch.mask.sum(1) == batch.lengths).all()
        for i, line in enumerate(batch.ids):
            tokens = tokenizer.encode(lines[line])
            padding = [0] * (batch.inputs.shape[1] - len(tokens) - 1)
            assert batch.inputs[i].tolist() == [1, *tokens, *padding]
            assert batch.targets[i].tolist() == [*tokens, 1, *padding]


def test_several_windows_resumed_on_other_ranks(tokenizer, tmp_path):
    write_lines(tmp_path / "text.txt", 140_000)

    def ranks(count):
        return [TextLoader(tmp_path / "text.txt", tokenizer, rank=r, world_size=count) for r in range(count)]

    old = ranks(2)
    seen = [line for loader in old for line in ids(itertools.islice(loader, len(loader) * 2 // 3))]
    for loader in ranks(3):
        loader.load_state_dict(old[0].state_dict())
        seen += ids(loader)
    assert sorted(seen) == list(range(140_000))


def test_the_cache_follows_the_file_and_stays_out_of_its_folder(tokenizer, tmp_path, cache):
    (tmp_path / "corpus").mkdir()
    path = tmp_path / "corpus/text.txt"
    write_lines(path, 50)
    state = TextLoader(path, tokenizer).state_dict()
    made = {file: file.stat().st_mtime_ns for file in cache.rglob("*-2-" + "?" * 16)}
    TextLoader(path, tokenizer).load_state_dict(state)
    assert len(made) == 2 and made == {file: file.stat().st_mtime_ns for file in made}
    write_lines(path, 70, seed=1)
    assert len(ids(TextLoader(path, tokenizer))) == 70 and list(path.parent.iterdir()) == [path]
    with pytest.raises(voxmill.Error, match="data was"):
        TextLoader(path, tokenizer).load_state_dict(state)


def test_saved_forms_and_functions_give_the_same_batches(tokenizer, tmp_path):
    text = "\r\n".join(write_lines(tmp_path / "plain.txt", 99)) + "\r\n"
    (tmp_path / "windows.txt.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    want = contents(TextLoader(tmp_path / "plain.txt", tokenizer, max_tokens=300))
    assert contents(TextLoader(tmp_path / "windows.txt.gz", tokenizer, max_tokens=300)) == want
    assert contents(TextLoader(tmp_path / "plain.txt", tokenizer.encode, max_tokens=300, eos_id=1)) == want


def test_a_datasets_transcripts(dataset, tokenizer):
    texts = {row["id"]: row["text"] for row in voxmill.Manifest.read(dataset)}
    (batch,) = TextLoader(dataset)
    rows = zip(batch.ids, batch.inputs, batch.lengths, strict=True)
    assert {key: tokenizer.decode(row[1:length]) for key, row, length in rows} == texts


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no lines"),
        (b"mill\n\xff\n", "text.txt:2: not UTF-8"),
        (b"\n" + b"mill " * 99, "text.txt:2: makes an input"),
    ],
)
def test_bad_text_is_named(tokenizer, tmp_path, data, message):
    (tmp_path / "text.txt").write_bytes(data)
    with pytest.raises(voxmill.Error, match=message):
        TextLoader(tmp_path / "text.txt", tokenizer, max_tokens=50)

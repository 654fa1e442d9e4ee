"""Real checkpoints' tokenizers, and prompts made with them, beside transformers."""

import functools
import json
import math
import shutil
from pathlib import Path

import pytest

import voxmill
from corpora import jsonl
from full.text.texts import all_lines, english, mandarin
from references import frameworks_python
from support import python
from voxmill import Tokenizer
from voxmill.streams import Tokens

REPOSITORIES = [
    "openai/whisper-tiny",
    "openai-community/gpt2",
    "google-t5/t5-small",
    "google-bert/bert-base-uncased",
    "FacebookAI/xlm-roberta-base",
    "facebook/wav2vec2-base-960h",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
NAMES = [repository.split("/")[1] for repository in REPOSITORIES]
DOWNLOAD = """
import sys
from huggingface_hub import snapshot_download
files = ["config.json", "tokenizer*.json", "vocab.*", "merges.txt", "*_tokens*.json", "normalizer.json"]
for repository in sys.argv[1:]:
    print(snapshot_download(repository, allow_patterns=files))
"""
SPACING = ["", " ", "  TWO  SPACES ", "A\tB\nC", "A|B", "naïve ﬁ Ａ 🙂", "IT'S 1,000.5"]
WITH_ADDED = ["THE <noise> THEN", "a Voxmill<noise>b", "SO umm  THEN", "the tʃ ÄSCHE SCH EN ß", *SPACING]


@pytest.fixture(scope="module")
def checkpoints():
    folders = python("-c", DOWNLOAD, *REPOSITORIES, interpreter=frameworks_python()).stdout.split()
    return dict(zip(NAMES, folders, strict=True))


@pytest.fixture(scope="module")
def load(checkpoints):
    return functools.cache(lambda name: Tokenizer.load(checkpoints[name]))


@pytest.fixture(scope="module")
def texts(data):
    capitals = [line.partition(" ")[2] for line in all_lines(data, "librispeech/*")[:200]]
    return [*english(data)[:500], *capitals, *mandarin(data)[:300], *all_lines(data, "udhr/*"), *SPACING]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("transformers")


@pytest.fixture(scope="module")
def theirs(checkpoints, texts, data, work):
    rows = list(voxmill.Manifest.read(data / "librispeech/LibriSpeech").probe())[:4]
    for row, question in zip(rows, ["What is said?", " and here ", "", "你好"], strict=True):
        row |= {"question": question, "placeholders": math.ceil(row["num_samples"] / 1280)}
    rows[0]["text"] += "!"
    manifest = str(jsonl(work / "rows.jsonl", rows))
    rows = [{name: row[name] for name in ("text", "question", "placeholders")} for row in rows]
    request = {"checkpoints": checkpoints, "texts": texts, "with_added": WITH_ADDED}
    (work / "request.json").write_text(json.dumps(request | {"manifest": manifest, "rows": rows}))
    python(Path(__file__).with_name("transformers_ids.py"), work, interpreter=frameworks_python())
    return json.loads((work / "answer.json").read_text())


def differing(tokenizer, texts, expected):
    """The first few texts that get other ids."""
    found = tokenizer.encode_batch(texts).tolist()
    return [text for text, ours, theirs in zip(texts, found, expected, strict=True) if ours != theirs][:3]


@pytest.mark.parametrize("name", NAMES)
def test_ids_equal_transformers(name, load, texts, theirs):
    tokenizer, expected = load(name), theirs["checkpoints"][name]
    assert not differing(tokenizer, texts, expected["ids"])
    assert [tokenizer.decode(ids) for ids in expected["ids"][:50]] == expected["decoded"]
    assert {tokenizer.id_to_piece(id): id for id in range(tokenizer.vocab_size)} == expected["vocab"]
    for role in ("unk", "pad", "bos", "eos"):
        assert getattr(tokenizer, f"{role}_id") == expected[role], role


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("whisper-tiny", ["tokenizer.json"]),
        ("whisper-tiny", ["vocab.json", "merges.txt", "tokenizer_config.json"]),
        ("whisper-tiny", ["vocab.json", "merges.txt", "added_tokens.json", "config.json"]),
        ("gpt2", ["vocab.json", "merges.txt", "config.json"]),
        ("wav2vec2-base-960h", ["vocab.json", "special_tokens_map.json"]),
    ],
)
def test_any_versions_files_give_the_same_ids(name, files, checkpoints, texts, theirs, tmp_path):
    for file in files:
        shutil.copy(Path(checkpoints[name], file), tmp_path)
    tokenizer, expected = Tokenizer.load(tmp_path / files[0]), theirs["checkpoints"][name]
    assert not differing(tokenizer, texts, expected["ids"])
    assert all(tokenizer.piece_to_id(piece) == id for piece, id in expected["vocab"].items())


@pytest.mark.parametrize(
    ("name", "token"),
    [
        ("whisper-tiny", "<|endoftext|>"),
        ("whisper-tiny", "<|1.00|>"),
        ("gpt2", "<|endoftext|>"),
        ("SmolLM2-135M-Instruct", "<|im_end|>"),
        ("t5-small", "</s>"),
        ("t5-small", "<extra_id_0>"),
        ("xlm-roberta-base", "</s>"),
        ("bert-base-uncased", "[SEP]"),
        ("wav2vec2-base-960h", "<pad>"),
    ],
)
def test_a_special_token_in_a_transcript_stays_text(name, token, load, data):
    tokenizer = load(name)
    text, id = f"IT ENDS WITH {token} AS ALL OF THEM DO", tokenizer.piece_to_id(token)
    assert tokenizer.id_to_piece(id) == token and tokenizer.decode([id]) == token
    rows = voxmill.Manifest.from_rows([{"audio": str(data / "ljspeech/wavs/LJ001-0002.wav"), "text": text}])
    [batch] = voxmill.Loader(rows, streams={"x": Tokens("{text}" + token, tokenizer)})
    *ids, last = batch["x"][0].tolist()
    assert ids == tokenizer.encode(text) and id not in ids and last == id
    if token.startswith("<|"):
        assert tokenizer.decode(ids) == text


@pytest.mark.parametrize(
    "name", ["whisper-tiny", "t5-small", "wav2vec2-base-960h", "mms", "mms-switched", "first", "backend"]
)
def test_objects_keep_the_tokens_that_were_added(name, theirs):
    assert theirs["objects"][name]["ours"] == theirs["objects"][name]["theirs"]


@pytest.mark.parametrize(
    "name", ["SmolLM2-135M-Instruct", "t5-small", "xlm-roberta-base", "first", "prepend"]
)
def test_prompts_masks_and_labels_equal_transformers(name, theirs):
    assert theirs["prompts"][name]["ours"] == theirs["prompts"][name]["theirs"]


def test_jobs_take_objects(theirs, work):
    [batch] = voxmill.Loader(work / "prepared", shuffle=False)
    rows = [row[mask].tolist() for row, mask in zip(batch.tokens, batch.token_mask, strict=True)]
    assert rows == theirs["prepared"]
    assert [unknown["text"] for unknown in theirs["checked"]["unknown_characters"]] == ["!"]
    assert theirs["stats"]["transcripts"]["vocab_size"] == 50257


def test_a_tokenizer_of_tokenizers_1(checkpoints, texts):
    import tokenizers

    reference = tokenizers.Tokenizer.from_file(str(Path(checkpoints["gpt2"], "tokenizer.json")))
    expected = [list(encoding.ids) for encoding in reference.compile().encode_batch(texts[:200])]
    assert Tokenizer.load(reference).encode_batch(texts[:200]).tolist() == expected

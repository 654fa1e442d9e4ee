"""Small corpora and comparisons for the loaders' tests."""

import numpy as np

import voxmill
from corpora import jsonl

WORDS = ["mill", "grain", "flour", "wheel", "river", "stone", "sack", "bread"]


def make_corpus(folder, count, rate=16000, prefix="u", seed=0):
    """A manifest of `count` FLAC files of 0.1 to 1 s of noise, with transcripts."""
    folder.mkdir(exist_ok=True)
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        name, length = f"{prefix}{number}", int(rng.integers(rate // 10, rate))
        voxmill.write_audio(folder / f"{name}.flac", rng.uniform(-0.1, 0.1, length).astype(np.float32), rate)
        text = " ".join(rng.choice(WORDS, 1 + 6 * length // rate))
        rows.append(
            {"id": name, "audio": f"{name}.flac", "text": text, "speaker": f"s{number % 3}", "age": number}
        )
    return jsonl(folder / "manifest.jsonl", rows)


def contents(batches):
    """Everything in some batches, in a form that `==` compares."""

    def plain(value):
        if isinstance(value, dict):
            return {name: plain(inner) for name, inner in value.items()}
        return (tuple(value.shape), np.asarray(value).tobytes()) if hasattr(value, "shape") else value

    return [{name: plain(value) for name, value in vars(batch).items()} for batch in batches]


def ids(batches):
    return [key for batch in batches for key in batch.ids]


def rows(batches):
    """Each utterance's inputs without padding, by id."""
    return {
        key: batch.inputs[i, : batch.input_lengths[i]] for batch in batches for i, key in enumerate(batch.ids)
    }

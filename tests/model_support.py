"""Small checkpoints, with the files that transformers saves and no weights."""

import json

import numpy as np

import voxmill
from corpora import jsonl

SPECIALS = ["endoftext", "startoftranscript", "en", "zh", "de", "translate", "transcribe", "startofprev"]
SPECIALS += ["notimestamps", *(f"{tick / 50:.2f}" for tick in range(1501))]
#: A byte's id is its value, and the special tokens follow.
ID = {name: 256 + number for number, name in enumerate(SPECIALS)}
LETTERS = {
    token: id for id, token in enumerate(["<pad>", "<s>", "</s>", "<unk>", "|", *"abcdefghilmnorstuvw"])
}


def save(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def byte_vocabulary():
    """Byte-level BPE spells the bytes that are not printable as characters from U+0100 on."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(byte if byte in printable else 256 + others.index(byte)): byte for byte in range(256)}


def whisper(folder, multilingual=True, bins=80, **preprocessor):
    """A Whisper whose tokenizer gives each byte of the text as a token."""
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    added = [{"id": id, "content": f"<|{name}|>", "special": name.isalpha()} for name, id in ID.items()]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    model = {"type": "BPE", "vocab": byte_vocabulary(), "merges": []}
    tokenizer = {"version": "1.0", "pre_tokenizer": level, "decoder": level, "model": model}
    return save(
        folder,
        config={"model_type": "whisper", "num_mel_bins": bins},
        generation_config={"is_multilingual": multilingual},
        preprocessor_config={"feature_size": bins} | preprocessor,
        tokenizer=tokenizer | {"added_tokens": [token | flags for token in added]},
    )


def wav2vec2(folder, **preprocessor):
    return save(folder, config={"model_type": "wav2vec2"}, preprocessor_config=preprocessor, vocab=LETTERS)


def spelt(ids):
    """Labels of that Whisper as text, without those that have no loss."""
    parts = (bytes([id]) if id < 256 else f"<{SPECIALS[id - 256]}>".encode() for id in ids if id >= 0)
    return b"".join(parts).decode()


def corpus(folder, rows):
    """A manifest of `rows`, each of which gets `seconds` of noise."""
    rng, listed = np.random.default_rng(0), []
    for number, row in enumerate(rows):
        fields = {"id": f"u{number}", "audio": f"u{number}.wav"} | row
        samples = rng.uniform(-0.1, 0.1, round(16000 * fields.pop("seconds", 1))).astype(np.float32)
        voxmill.write_audio(folder / fields["audio"], samples, 16000)
        listed.append(fields)
    return jsonl(folder / "manifest.jsonl", listed)

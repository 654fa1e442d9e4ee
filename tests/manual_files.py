"""The files that the examples of the manual and of `--help` take for granted."""

import gzip
import json
import os
import shutil
import string
import subprocess

import numpy as np

import voxmill
from corpora import jsonl, put
from cue_support import srt
from manual import VOXMILL
from support import GOLDEN, ROOT
from voxmill import kaldi


def furnish(folder, librispeech=None, prepared=True):
    """Fill `folder` from a LibriSpeech, by default the demo's. `prepared` adds the dataset `data`."""
    corpus = folder / "corpora/LibriSpeech"
    if not librispeech:
        subprocess.run([VOXMILL, "demo", folder / ".demo"], check=True, capture_output=True)
    shutil.copytree(librispeech or folder / ".demo/corpus", corpus)
    for path in [corpus, *corpus.rglob("*")]:
        path.chmod(0o755)
    if prepared:
        voxmill.prepare(corpus, folder / "data")
    manifest = voxmill.Manifest.read(corpus).probe()
    _manifests(folder, manifest)
    _audio(folder, manifest[0]["audio"])
    _text(folder, [row["text"] for row in manifest])
    _kaldi(folder)
    _labels(folder)
    return folder


def _manifests(folder, manifest):
    for name in ("train.jsonl", "dev.jsonl", "all.csv"):
        manifest.write(folder / name)
    for name, to in {
        "cuts.jsonl.gz": "lhotse",
        "manifest.train.raw": "paddle",
        "train_manifest.json": "nemo",
        "data/train": "kaldi",
    }.items():
        manifest.write(folder / name, to=to)
    rows = (f"{row['id']},{row['audio']},{row['text']}\n" for row in manifest)
    put(folder / "train.csv", "ID,wav,wrd\n" + "".join(rows).replace(str(folder / "corpora"), "$data_root"))
    rows = (f"{os.path.relpath(row['audio'], folder)},{row['text']},{row['speaker']}\n" for row in manifest)
    put(folder / "recordings.csv", "audio,text,speaker\n" + "".join(rows))
    jsonl(
        folder / "data.list",
        [{"key": row["id"], "wav": row["audio"], "txt": row["text"]} for row in manifest],
    )
    put(folder / "extra.csv", "audio,text\na.flac,ONE MORE\n")


def _audio(folder, clip):
    for name in ("clips", "voices/ann", "voices/bob"):
        (folder / name).mkdir(parents=True)
    # Formats are told by their contents, so FLAC serves under any name.
    for name in (
        "a.flac",
        "a.mp3",
        "b.mp3",
        "clips/c.mp3",
        "clips/d.mp3",
        "voices/ann/1.wav",
        "voices/bob/1.wav",
    ):
        shutil.copyfile(clip, folder / name)
    # Two windows of 30 s, so that one has a previous text.
    put(
        folder / "talks/mill.en.srt",
        srt([(0, 10, "THE MILL TURNS"), (11, 21, "ALL NIGHT LONG"), (22, 32, "AND ALL DAY")]),
    )
    samples, rate = voxmill.read_audio(clip)
    voxmill.write_audio(folder / "talks/mill.flac", np.resize(samples, 32 * rate), rate)
    (folder / "shards").mkdir()
    voxmill.pack(folder / "extra.csv", folder / ".packed")
    shutil.copy(next(folder.glob(".packed/*.tar")), folder / "shards")


def _text(folder, transcripts):
    for name in ("text", "text.txt", "transcript_words.txt"):
        put(folder / name, "\n".join(transcripts))
    (folder / "text.gz").write_bytes(gzip.compress((ROOT / "LICENSE").read_bytes()))
    shutil.copyfile(GOLDEN / "lang_bpe/bpe.model", folder / "bpe.model")
    model = voxmill.Tokenizer.load(folder / "bpe.model")
    pieces = sorted(map(model.id_to_piece, range(model.vocab_size)))
    put(folder / "units.txt", "".join(f"{piece} {id}\n" for id, piece in enumerate(pieces)))
    put(folder / "ids", "5 6 7\n")
    words = sorted({word.lower() for text in transcripts for word in text.split()})
    put(folder / "cmudict.dict", "".join(f"{word} {' '.join(word.upper())}\n" for word in words))
    (folder / "data/lang_bpe_500").mkdir()
    for name in ("bpe.model", "words.txt"):
        shutil.copyfile(GOLDEN / "lang_bpe" / name, folder / "data/lang_bpe_500" / name)


def _labels(folder):
    put(folder / "meetings/monday.rttm", "SPEAKER monday 1 0.10 0.50 <NA> <NA> ann <NA> <NA>\n")
    shutil.copyfile(folder / "a.flac", folder / "meetings/monday.flac")
    model = {"type": "BPE", "vocab": {piece: id for id, piece in enumerate(string.printable)}, "merges": []}
    put(folder / "llm/tokenizer.json", json.dumps({"model": model}))
    specials = {"extra_special_tokens": ["<|im_start|>", "<|im_end|>", "<|audio|>"]}
    put(folder / "llm/tokenizer_config.json", json.dumps(specials))


def _kaldi(folder):
    shutil.copytree(GOLDEN / "kaldi/mono", folder / "exp")
    features = voxmill.Fbank()(voxmill.read_audio(folder / "a.flac")[0])
    kaldi.write(f"ark,scp:{folder}/feats.1.ark,{folder}/feats.scp", {"103-1240-0000": features})

"""Efficient Conformer's LibriSpeech preparation and batching."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._native import librispeech as _native
from ._tensors import like, to_numpy
from .errors import OptionError
from .text import pad_list

__all__ = ["collate_fn_pad", "create_tokenizer", "prepare_dataset"]


def _root(training_params: Mapping[str, Any]) -> Any:
    if (name := training_params["training_dataset"]) != "LibriSpeech":
        raise OptionError(f'training_dataset is {name!r}; only "LibriSpeech" is known')
    return training_params["training_dataset_path"]


def create_tokenizer(training_params: Mapping[str, Any], tokenizer_params: Mapping[str, Any]) -> None:
    """Trains a SentencePiece model on `LibriSpeech_corpus.txt`, which is written if absent."""
    root, path = _root(training_params), tokenizer_params["tokenizer_path"]
    print("Training Tokenizer")
    _native.create_tokenizer(root, path, tokenizer_params["vocab_type"], int(tokenizer_params["vocab_size"]))
    print("Training Done")


def prepare_dataset(
    training_params: Mapping[str, Any], tokenizer_params: Mapping[str, Any], tokenizer: Any
) -> None:
    """Saves each utterance's ids, their number and its length in samples, beside its audio.

    `tokenizer` is a `voxmill.Tokenizer`, or anything else whose `encode(sentence)` gives ids.
    """
    root = _root(training_params)
    print("Encoding sequences")
    count = _native.prepare_dataset(root, "{vocab_type}_{vocab_size}".format_map(tokenizer_params), tokenizer)
    print(f"{count}/{count}")


def _lengths(example: Any, arrays: Sequence[Any]) -> Any:
    return like(example, np.array([len(array) for array in arrays], np.int64))


def _mono(audio: Any) -> Any:
    array = to_numpy(audio)
    if array.ndim != 2 or len(array) != 1:
        raise OptionError(f"audio has shape {array.shape}, not (1, N); mix or pick a channel")
    return array[0]


def collate_fn_pad(batch: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    """Pads a batch, longest item first.

    Items `[audio, labels]` give `(audio, labels, audio_lengths, label_lengths)`, and items
    `[labels]` give `(x, x_len, y)`.
    """
    if len(batch) == 0 or len(batch[0]) not in (1, 2):
        raise OptionError("a batch needs items, each [audio, labels] or [labels]")
    first, last = batch[0][0], batch[0][-1]
    if len(batch[0]) == 2:
        items = sorted(
            ((_mono(item[0]), to_numpy(item[1])) for item in batch), key=lambda item: -len(item[0])
        )
        audio, labels = zip(*items, strict=True)
        return (
            like(first, pad_list(audio)),
            like(last, pad_list(labels)),
            _lengths(first, audio),
            _lengths(first, labels),
        )
    rows = sorted((to_numpy(item[0]) for item in batch), key=len, reverse=True)
    targets = pad_list([np.append(row, row.dtype.type(0)) for row in rows], -1)
    return like(first, pad_list(rows)), _lengths(first, rows), like(first, targets)

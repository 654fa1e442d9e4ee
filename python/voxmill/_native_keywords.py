"""Does for the native functions and methods what `_keywords.takes` does for those in Python."""

from typing import Any

from ._keywords import described
from ._native import audio, checking, manifest, tokenizer


def _describe(owner: Any, name: str, keywords: str | None = None) -> None:
    native, is_method = getattr(owner, name), isinstance(owner, type)
    checked = described(native, keywords, native.__qualname__)
    # Pickle finds it again by this.
    checked.__module__ = owner.__module__ if is_method else owner.__name__
    setattr(owner, name, staticmethod(checked) if isinstance(vars(owner)[name], staticmethod) else checked)


_describe(audio, "read_audio", "ReadAudioKeywords")
_describe(checking, "stats", "StatsKeywords")
_describe(manifest, "prepare", "PrepareKeywords")
_describe(manifest.Manifest, "filter", "FilterKeywords")
_describe(manifest.Manifest, "from_rows", "ReadKeywords")
_describe(manifest.Manifest, "merge")
_describe(manifest.Manifest, "probe")
_describe(manifest.Manifest, "read", "ReadKeywords")
_describe(manifest.Manifest, "split", "SplitKeywords")
_describe(manifest.Manifest, "windows")
_describe(manifest.Manifest, "write")
_describe(tokenizer.Tokenizer, "encode_batch")
_describe(tokenizer.Tokenizer, "load")
_describe(tokenizer.Tokenizer, "train", "TrainKeywords")

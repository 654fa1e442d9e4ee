from . import (
    audio,
    checking,
    command,
    dataio,
    dsp,
    kaldi,
    lexicon,
    librispeech,
    loader,
    manifest,
    pack,
    pt,
    ragged,
    text,
    tokenizer,
)

__all__ = [
    "__version__",
    "audio",
    "checking",
    "command",
    "dataio",
    "dsp",
    "kaldi",
    "lexicon",
    "librispeech",
    "loader",
    "manifest",
    "pack",
    "pt",
    "ragged",
    "text",
    "tokenizer",
]

__version__: str

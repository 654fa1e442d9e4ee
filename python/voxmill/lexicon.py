"""icefall's lexicons and k2's symbol tables, without k2 or PyTorch."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ._keywords import takes
from ._native import lexicon as _native
from ._native.lexicon import Fsa, SymbolTable, convert_lexicon_to_ragged, read_lexicon, write_lexicon
from ._native.ragged import Ragged
from .errors import Error

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import LangBpeKeywords, LangKeywords
    from .results import LangReport

__all__ = [
    "Fsa",
    "Lexicon",
    "RepeatedWordError",
    "SymbolTable",
    "UniqLexicon",
    "convert_lexicon_to_ragged",
    "prepare_lang",
    "prepare_lang_bpe",
    "read_lexicon",
    "write_lexicon",
]

_DISAMBIGUATION = re.compile(r"^#\d+$")


@takes("LangKeywords")
def prepare_lang(
    lang_dir: str | os.PathLike[str],
    lexicon: str | os.PathLike[str] | None = None,
    **options: Unpack[LangKeywords],
) -> LangReport:
    """Fills a lang directory from a pronunciation dictionary, as `voxmill lang phone` does."""
    return _native.build(lang_dir, lexicon, False, **options)


@takes("LangBpeKeywords")
def prepare_lang_bpe(
    lang_dir: str | os.PathLike[str],
    tokenizer: str | os.PathLike[str] | None = None,
    **options: Unpack[LangBpeKeywords],
) -> LangReport:
    """Fills a lang directory from a SentencePiece model, as `voxmill lang bpe` does."""
    return _native.build(lang_dir, tokenizer, True, **options)


class RepeatedWordError(Error, RuntimeError):
    """A lexicon that must have one entry a word has two."""


class Lexicon:
    """The tables of a lang directory, and its L graph inverted and sorted (cached as `Linv.pt`)."""

    def __init__(
        self, lang_dir: str | os.PathLike[str], disambig_pattern: str | re.Pattern[str] = _DISAMBIGUATION
    ) -> None:
        self.token_table = SymbolTable.from_file(Path(lang_dir, "tokens.txt"))
        self.word_table = SymbolTable.from_file(Path(lang_dir, "words.txt"))
        self.disambig_pattern = re.compile(disambig_pattern)
        self.L_inv = _native.load_inverse(lang_dir)

    @property
    def tokens(self) -> list[int]:
        """The token ids, ascending, without 0 and the disambiguation symbols."""
        table = self.token_table
        return [id for id in table.ids if id != 0 and not self.disambig_pattern.match(table[id])]


class UniqLexicon(Lexicon):
    """A lang directory with one pronunciation for each word."""

    def __init__(
        self,
        lang_dir: str | os.PathLike[str],
        uniq_filename: str | os.PathLike[str] = "uniq_lexicon.txt",
        disambig_pattern: str | re.Pattern[str] = _DISAMBIGUATION,
    ) -> None:
        super().__init__(lang_dir, disambig_pattern)
        self.ragged_lexicon = convert_lexicon_to_ragged(
            Path(lang_dir, uniq_filename), self.word_table, self.token_table
        )

    def texts_to_token_ids(self, texts: Iterable[str], oov: str = "<UNK>") -> Ragged:
        """`[utterance][token]`. A word that is not in `words.txt` counts as `oov`."""
        return _native.pronounce(self.word_table, self.ragged_lexicon, texts, oov)

    def words_to_token_ids(self, words: Iterable[str]) -> Ragged:
        """`[word][token]`. Every word must be in `words.txt`."""
        return _native.pronounce(self.word_table, self.ragged_lexicon, words, None)

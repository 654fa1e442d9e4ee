"""PaddleSpeech's text features, language-model batches and vocabularies, under its names."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from ._keywords import takes
from ._native import text as _native
from ._native.manifest import Manifest
from ._native.tokenizer import Tokenizer
from ._tensors import like, to_numpy
from .errors import OptionError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import VocabKeywords

_Path: TypeAlias = str | os.PathLike[str]
_Ids: TypeAlias = NDArray[np.int64]


class UsageError(OptionError, AssertionError):
    """A wrong argument, where PaddleSpeech asserts."""


def _require(condition: object, message: str) -> None:
    if not condition:
        raise UsageError(message)


class TextFeaturizer:
    """Cuts text into tokens, and turns those into positions in a vocabulary.

    `unit_type` is `char`, `word` or `spm`, which loads `spm_model_prefix` plus `.model`. `vocab`
    is a list, used as it is; a file, to which `<blank>`, `<eos>` and, with `maskctc`, `<mask>` are
    added if it lacks them; or None, to tokenize only.
    """

    def __init__(
        self,
        unit_type: str,
        vocab: _Path | Sequence[str] | None,
        spm_model_prefix: _Path | None = None,
        maskctc: bool = False,
    ) -> None:
        _require(unit_type in ("char", "word", "spm"), f"unit_type is {unit_type!r}, not char, word or spm")
        self.unit_type, self.maskctc = unit_type, maskctc
        self._unit: str | Tokenizer = unit_type
        if unit_type == "spm":
            _require(spm_model_prefix, "the unit spm needs spm_model_prefix")
            self._unit = Tokenizer.load(os.fspath(spm_model_prefix or "") + ".model")
        if isinstance(vocab, str | os.PathLike):
            self.vocab_list = _native.read_vocabulary(vocab, maskctc) if vocab else []
        else:
            self.vocab_list = list(vocab or ())
        self.vocab_dict = {token: index for index, token in enumerate(self.vocab_list)}
        self.vocab_size = len(self.vocab_list)
        self._featurizer = _native.Featurizer(self._unit, self.vocab_list)
        self.blank_id, self.unk_id, self.eos_id = self._featurizer.special_ids()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_featurizer"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._featurizer = _native.Featurizer(self._unit, self.vocab_list)

    def tokenize(self, text: str, replace_space: bool = True) -> list[str]:
        """The tokens of `text`. With `replace_space`, a space character is `<space>`."""
        return _native.tokenize(self._unit, text, replace_space)

    def detokenize(self, tokens: Iterable[str]) -> str:
        """The text of `tokens`."""
        return _native.detokenize(self._unit, list(tokens))

    def featurize(self, text: str) -> list[int]:
        """The ids of the tokens of `text`; that of `<unk>` for a token that is not listed."""
        _require(self.vocab_list, "featurizing needs a vocabulary")
        return self._featurizer.featurize(text)

    def defeaturize(self, idxs: Any) -> str:
        """The text of ids, up to the first `<eos>`. A batch of one row counts as that row."""
        _require(self.vocab_list, "defeaturizing needs a vocabulary")
        ids = idxs.tolist() if hasattr(idxs, "tolist") else list(idxs)
        if len(ids) == 1 and isinstance(ids[0], list | tuple):
            ids = ids[0]
        return self._featurizer.defeaturize(ids)

    def char_tokenize(self, text: str, replace_space: bool = True) -> list[str]:
        return _native.tokenize("char", text, replace_space)

    def char_detokenize(self, tokens: Iterable[str]) -> str:
        return _native.detokenize("char", list(tokens))

    def word_tokenize(self, text: str) -> list[str]:
        return _native.tokenize("word", text, False)

    def word_detokenize(self, tokens: Iterable[str]) -> str:
        return _native.detokenize("word", list(tokens))

    def spm_tokenize(self, text: str) -> list[str]:
        return _native.tokenize(self._model(), text, False)

    def spm_detokenize(self, tokens: Iterable[Any], input_format: str = "piece") -> str:
        """The text of pieces or, if `input_format` is `id`, of SentencePiece's own ids."""
        _require(input_format in ("piece", "id"), f"input_format is {input_format!r}, not piece or id")
        return self._model().decode(tokens) if input_format == "id" else self._model().decode_pieces(tokens)

    def _model(self) -> Tokenizer:
        if isinstance(self._unit, str):
            raise UsageError(f"the unit is {self._unit}, not spm")
        return self._unit


class TextDataset:
    """The lines of a text file, trimmed. Blank ones are kept."""

    def __init__(self, file_path: _Path) -> None:
        self._lines = _native.read_lines(file_path)

    @classmethod
    def from_file(cls, file_path: _Path) -> TextDataset:
        return cls(file_path)

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        return self._lines[index]


class TextCollatorSpm:
    """Makes a language model's batches from lines of a key, a space and a text, for any unit."""

    def __init__(
        self, unit_type: str, vocab_filepath: _Path | Sequence[str], spm_model_prefix: _Path | None = None
    ) -> None:
        _require(vocab_filepath, "the collator needs a vocabulary")
        self.text_featurizer = TextFeaturizer(unit_type, vocab_filepath, spm_model_prefix)
        self.eos_id, self.blank_id = self.text_featurizer.eos_id, self.text_featurizer.blank_id

    def __call__(self, batch: Iterable[str]) -> tuple[list[str], _Ids, _Ids, _Ids]:
        """The keys; `<eos>` and the ids; the ids and `<eos>`; and the lengths of those rows."""
        return self.text_featurizer._featurizer.collate(batch)


def pad_sequence(sequences: Sequence[Any], batch_first: bool = True, padding_value: float = 0.0) -> Any:
    """Stacks `(L, ...)` arrays as `(B, max L, ...)`, or else `(max L, B, ...)`, in the first's type."""
    if len(sequences) == 0:
        raise OptionError("there are no sequences to pad")
    arrays = [to_numpy(sequence) for sequence in sequences]
    axes = (len(arrays), max(map(len, arrays)))
    padded = np.full(
        (axes if batch_first else axes[::-1]) + arrays[0].shape[1:], padding_value, arrays[0].dtype
    )
    for row, array in zip(padded if batch_first else padded.swapaxes(0, 1), arrays, strict=True):
        row[: len(array)] = array
    return like(sequences[0], padded)


def pad_list(sequences: Sequence[Any], padding_value: float = 0.0) -> Any:
    """Stacks `(L, ...)` arrays as `(B, max L, ...)`, padded at the end."""
    return pad_sequence(sequences, True, padding_value)


@takes("VocabKeywords")
def build_vocab(
    manifest_paths: _Path | Manifest | Sequence[_Path | Manifest],
    vocab_path: _Path | None = None,
    **options: Unpack[VocabKeywords],
) -> None:
    """Prints the settings and writes a vocabulary, as `voxmill vocab` does."""
    given: dict[str, Any] = {**options, "manifest_paths": manifest_paths}
    if vocab_path is not None:
        given["vocab_path"] = vocab_path
    for name in ("manifest_paths", "text_keys"):
        if isinstance(given.get(name), str | os.PathLike | Manifest):
            given[name] = [given[name]]
    sources = list(given["manifest_paths"])
    given["manifest_paths"] = [source for source in sources if not isinstance(source, Manifest)]
    _native.build_vocab([source for source in sources if isinstance(source, Manifest)], **given)


def count_manifest(counter: Counter[str], text_feature: TextFeaturizer, manifest_path: _Path) -> None:
    """Adds the tokens under each record's key `text` to `counter`. A space counts as itself."""
    counter.update(_native.count_tokens(text_feature._unit, manifest_path, "text"))


def dump_text_manifest(fileobj: IO[str], manifest_path: _Path, key: str = "text") -> None:
    """Writes the texts under each record's `key`, one on each line."""
    _native.dump_texts(fileobj.write, manifest_path, key)

from typing import Any

from _typeshed import StrPath

__all__ = ["create_tokenizer", "prepare_dataset"]

def create_tokenizer(root: StrPath, model: StrPath, model_type: str, vocab_size: int) -> None: ...
def prepare_dataset(root: StrPath, extension: str, tokenizer: Any) -> int: ...

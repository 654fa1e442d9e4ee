"""Loaders of training batches."""

from .batch import Batch, TextBatch
from .loaders import Loader, TextLoader

__all__ = ["Batch", "Loader", "TextBatch", "TextLoader"]

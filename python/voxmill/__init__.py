"""The data layer for training speech models: from a raw corpus to training batches."""

from ._native import __version__ as __version__
from .errors import Error as Error

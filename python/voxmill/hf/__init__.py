"""transformers' trainers, taking voxmill's loaders. Importing this module imports transformers."""

from .trainer import Seq2SeqTrainer, Trainer

__all__ = ["Seq2SeqTrainer", "Trainer"]

"""`torch.save` files without PyTorch. Loading executes nothing."""

from ._native.pt import load, save

__all__ = ["load", "save"]

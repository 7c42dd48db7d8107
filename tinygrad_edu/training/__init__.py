"""`fit`: the training loop."""

from .loop import History, fit

__all__ = ["History", "fit"]

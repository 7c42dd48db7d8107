"""`fit`, the training loop, and `diagnose`, for when it does not work."""

from .data import batches
from .diagnosis import Diagnosis, Finding, diagnose
from .loop import History, fit

__all__ = ["Diagnosis", "Finding", "History", "batches", "diagnose", "fit"]

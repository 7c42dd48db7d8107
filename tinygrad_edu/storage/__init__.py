"""Saving and loading: one `.npz` file, with a format version and no pickle."""

from .checkpoint import load, save

__all__ = ["load", "save"]

"""What a user's module holds besides parameters, such as the mean of the inputs or a vocabulary."""

from __future__ import annotations

import ast
from typing import Any

import numpy as np

from ..nn import Module
from .blueprint import FIELDS


def describe(module: Module, arrays: dict[str, Any]) -> dict[str, Any]:
    """Each attribute that is an array of numbers, which is added to `arrays`, or can be written as a literal."""
    found: dict[str, Any] = {}
    for name, x in vars(module).items():
        if name in ("training", *FIELDS.get(type(module), ())):
            continue
        if isinstance(x, np.ndarray | np.generic) or hasattr(x, "iloc"):
            if np.asarray(x).dtype.kind in "fiubU":
                found[name] = {"array": f"attribute{len(arrays)}"}
                arrays[found[name]["array"]] = np.asarray(x)
        elif x is not None and _is_literal(x):
            found[name] = {"literal": repr(x)}
    return found


def read(saved: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    return {
        name: arrays[entry["array"]].copy()[()] if "array" in entry else ast.literal_eval(entry["literal"])
        for name, entry in saved.items()
    }


def _is_literal(x: Any) -> bool:
    if type(x) in (list, tuple, dict):
        return all(map(_is_literal, x.items() if type(x) is dict else x))
    return x is None or type(x) in (bool, int, str) or (type(x) is float and np.isfinite(x))

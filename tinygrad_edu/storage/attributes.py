"""What a user's module holds besides parameters, such as the mean of the inputs or a vocabulary."""

from __future__ import annotations

import ast
import math
from typing import Any

import numpy as np

from ..nn import Module
from .blueprint import FIELDS

_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, dict)}
_SCALARS = {np.dtype(code).name: np.dtype(code).type for code in "?bhiqlBHIQLefdU"}


class _NotData(Exception):
    """It is, or it holds, a parameter, a module, a function or some other object."""


def describe(module: Module, arrays: dict[str, Any]) -> dict[str, Any]:
    """An entry for each attribute that is plain data. The arrays among them are added to `arrays`."""
    entries: dict[str, Any] = {}
    for name, x in vars(module).items():
        if x is not None and name not in ("training", *FIELDS.get(type(module), ())):
            count = len(arrays)
            try:
                entries[name] = _entry(x, arrays)
            except _NotData:
                while len(arrays) > count:  # those that came before the object
                    arrays.popitem()
    return entries


def read(entries: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: _data(entry, arrays) for name, entry in entries.items()}


def _entry(x: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    if _is_literal(x):
        return {"literal": repr(x)}
    if type(x) in _CONTAINERS.values():
        parts = x.items() if type(x) is dict else x
        return {"container": type(x).__name__, "parts": [_entry(part, arrays) for part in parts]}
    if not (isinstance(x, np.ndarray | np.generic | float) or hasattr(x, "iloc")):
        raise _NotData
    array = np.asarray(x)
    if array.dtype.kind in "OT" and all(isinstance(text, str) for text in array.flat):  # pandas' text
        array = np.array(array.tolist(), str)
    if array.dtype.kind not in "fiubU":
        raise _NotData
    if not array.ndim and _is_literal(array.item()):  # an array each would make a long list of these slow
        return {"literal": repr(array.item()), "dtype": np.dtype(array.dtype.char).name}
    name = f"attribute{len(arrays)}"
    arrays[name] = array
    return {"array": name}


def _data(entry: dict[str, Any], arrays: dict[str, Any]) -> Any:
    if "container" in entry:
        return _CONTAINERS[entry["container"]](_data(part, arrays) for part in entry["parts"])
    if "array" in entry:
        return arrays[entry["array"]].copy()[()]
    x = ast.literal_eval(entry["literal"])
    return _SCALARS[entry["dtype"]](x) if "dtype" in entry else x


def _is_literal(x: Any) -> bool:
    if type(x) in (list, tuple, dict):
        return all(map(_is_literal, x.items() if type(x) is dict else x))
    return x is None or type(x) in (bool, int, str) or (type(x) is float and math.isfinite(x))

"""What a module holds besides parameters, such as the mean of the inputs or a vocabulary."""

from __future__ import annotations

import ast
import copy
import math
from collections import Counter, OrderedDict
from typing import Any

import numpy as np

from ..engine import Value, shaping
from ..engine.arrays import as_text
from ..nn import Module, Perceptron
from .blueprint import FIELDS

_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, dict, Counter, OrderedDict)}
_SCALARS = {np.dtype(code).name: np.dtype(code).type for code in "?bhiqlBHIQLefdU"}


class _NotData(Exception):
    """It is, or it holds, a parameter, a module, a function or some other object."""


def describe(module: Module, arrays: dict[str, Any]) -> dict[str, Any]:
    """An entry for each attribute that is plain data. The arrays among them are added to `arrays`."""
    # What a part of the library is built with belongs to the blueprint. A Perceptron's are its record of training.
    built_with = () if type(module) is Perceptron else FIELDS.get(type(module), ())
    entries: dict[str, Any] = {}
    for name, x in vars(module).items():
        if name != "training" and name not in built_with and _is_data(x):
            entries[name] = _entry(x, arrays)
    return entries


def read(entries: dict[str, Any], arrays: dict[str, Any], module: Module) -> dict[str, Any]:
    """The attributes to give `module`. Where it has a richer kind of object than the file can, that kind stays."""
    found = {}
    for name, entry in entries.items():
        x, own = _data(entry, arrays), vars(module).get(name)
        if x is None and not _is_data(own):  # such as a function that only this model was given
            continue
        if _is_pandas(own) and _is_data(own) and np.array_equal(_as_array(own), x):
            continue
        if isinstance(own, dict) and type(x) is dict:  # such as a defaultdict
            x, pairs = copy.copy(own), x
            x.clear()
            x |= pairs
        found[name] = x
    return found


def _is_data(x: Any) -> bool:
    try:
        return bool(_entry(x, {}))
    except _NotData:
        return False


def _entry(x: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    if _is_literal(x):
        return {"literal": repr(x)}
    if isinstance(x, Value) and x.op is not None and not x.requires_grad:
        return {"constant": _entry(x._snapshot(), arrays)}
    if type(x) in _CONTAINERS.values() or isinstance(x, dict):
        kind = type(x) if type(x) in _CONTAINERS.values() else dict
        parts = x.items() if isinstance(x, dict) else x
        return {"container": kind.__name__, "parts": [_entry(part, arrays) for part in parts]}
    array = _as_array(x)
    if not array.ndim and _is_literal(array.item()):  # an array each would make a long list of these slow
        return {"literal": repr(array.item()), "dtype": np.dtype(array.dtype.char).name}
    name = f"attribute{len(arrays)}"
    arrays[name] = array
    return {"array": name}


def _data(entry: dict[str, Any], arrays: dict[str, Any]) -> Any:
    if "container" in entry:
        kind, parts = _CONTAINERS[entry["container"]], [_data(part, arrays) for part in entry["parts"]]
        return kind(dict(parts) if issubclass(kind, dict) else parts)
    if "constant" in entry:  # a result again, for a leaf would count as a frozen parameter
        return shaping.identity(Value(_data(entry["constant"], arrays), requires_grad=False))
    if "array" in entry:
        return arrays[entry["array"]].copy()[()]
    x = ast.literal_eval(entry["literal"])
    return _SCALARS[entry["dtype"]](x) if "dtype" in entry else x


def _as_array(x: Any) -> np.ndarray:
    if not (isinstance(x, np.ndarray | np.generic | float) or _is_pandas(x)):
        raise _NotData
    array = np.asarray(x)
    if array.dtype == object and all(isinstance(entry, int | float | np.number | np.bool_) for entry in array.flat):
        array = np.array(array.tolist())  # a table with columns of several kinds
    if array.dtype.kind in "fiubU":
        return array
    if (text := as_text(array)) is None:
        raise _NotData
    return text


def _is_pandas(x: Any) -> bool:
    return type(x).__module__.partition(".")[0] == "pandas" and hasattr(type(x), "to_numpy")


def _is_literal(x: Any) -> bool:
    if type(x) in (list, tuple, dict):
        return all(map(_is_literal, x.items() if type(x) is dict else x))
    return x is None or type(x) in (bool, int, str) or (type(x) is float and math.isfinite(x))

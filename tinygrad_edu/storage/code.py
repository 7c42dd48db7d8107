"""A function cannot be stored. A file keeps enough of one to tell whether a model has been given another."""

from __future__ import annotations

import enum
import hashlib
import sys
from collections.abc import Container
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from ..engine import Value, access
from ..nn import Module
from ..nn.activations import ACTIVATIONS, activation_name
from ..nn.kinds import Kind
from ..nn.snapshot import contents
from ..nn.walk import walk

_BUILT_IN = {id(function): name for name, function in ACTIVATIONS.items()}


def entry(x: Any, saved: Container[int] = ()) -> dict[str, Any]:
    if id(x) in _BUILT_IN:
        return {"code": _BUILT_IN[id(x)], "activation": True}
    found: dict[str, Any] = {"code": repr(x) if isinstance(x, range | slice | enum.Enum) else str(activation_name(x))}
    if isinstance(x, FunctionType):
        if numbers := _numbers_inside(x, saved):
            found["numbers"] = _digest(numbers)
        if x.__name__ == "<lambda>":  # which is no name to go by. Each version of Python has its own bytecode.
            body = x.__code__
            constants = [c for c in body.co_consts if isinstance(c, int | float | str)]
            found["body"] = {sys.implementation.cache_tag: _digest([body.co_code, body.co_names, constants])}
    return found


def difference(saved: dict[str, Any], x: Any, parameters: Container[int]) -> str:
    """How x differs from the function that was saved, or "" if it seems to be the same."""
    own = entry(x, parameters)
    if own["code"] != saved["code"]:
        return f"is {own['code']}, where the file has {saved['code']}"
    if any(saved.get("body", {}).get(python, body) != body for python, body in own.get("body", {}).items()):
        return "is another lambda than the one that was saved"
    if own.get("numbers") != saved.get("numbers"):
        return "closes over other numbers than the function that was saved; keep such numbers in attributes"
    return ""


def _numbers_inside(f: FunctionType, saved: Container[int]) -> list[Any]:
    """Those among its defaults and in its closure, but for the parameters whose ids are in `saved`."""
    held = [*(f.__defaults__ or ()), *(f.__kwdefaults__ or {}).values()]
    for cell in f.__closure__ or ():
        with suppress(ValueError):  # it is empty
            held.append(cell.cell_contents)
    found = []
    for x in held:
        places = [] if isinstance(x, Module) else walk(x)  # a module, such as `self`, is saved in its own right
        if any(place.kind is Kind.MODULE for place in places):
            continue
        things = [x] if isinstance(x, int | float) else [place.thing for place in places]
        arrays = (access.peek(y) if isinstance(y, Value) else y for y in things if id(y) not in saved)
        found += [contents(np.asarray(y))[::2] for y in arrays if isinstance(y, int | float | np.number | np.ndarray)]
    return found


def _digest(parts: list[Any]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

"""A function cannot be stored, nor can a date or a pattern. A file keeps enough to tell if a model has another."""

import copyreg
import dis
import enum
import hashlib
import inspect
import pickle
import sys
from collections.abc import Container, Set
from contextlib import suppress
from operator import methodcaller
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ..engine import Value, peek
from ..nn import Module
from ..nn.activations import ACTIVATIONS, activation_name
from ..nn.state.kinds import NAMED, Kind, entries, kind_of
from ..nn.state.snapshot import contents
from ..nn.state.walk import modules, walk
from .archive import Unstorable

_BUILT_IN = {id(function): name for name, function in ACTIVATIONS.items()}
_PYTHON = sys.implementation.cache_tag
_CALL_SET_UP = {"RESUME", "PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOP"}


def is_activation(x: Any) -> bool:
    return id(x) in _BUILT_IN


def entry(x: Any, saved: Container[int] = ()) -> dict[str, Any]:
    """Its name, and digests of what it holds. `saved` has the ids of the parameters, which are stored elsewhere."""
    if is_activation(x):
        return {"code": _BUILT_IN[id(x)], "activation": True}
    found: dict[str, Any] = {"code": _name(x)}
    if kind_of(x.__class__) is Kind.OPAQUE:
        return found | {"opaque": True, "value": _digest(_constituents(x))}
    if not isinstance(f := inspect.unwrap(x) if callable(x) else x, FunctionType):
        return found if isinstance(x, NAMED) else found | {"value": _digest(_constituents(x))}
    held = _closure(f)
    if f is x and (numbers := _numbers(held, saved)):
        found["numbers"] = _digest(numbers)
    found["data"] = _digest([_data(y) for y in held])
    if f.__name__ == "<lambda>":  # which is no name to go by. Each version of Python has its own bytecode.
        found["steps"] = {_PYTHON: _digest(_steps(f.__code__))}
    return found


def difference(saved: dict[str, Any], x: Any, parameters: Container[int]) -> str:
    """How x differs from what was saved, or "" if it seems to be the same. An older file has fewer digests."""
    if (name := _BUILT_IN.get(id(x)) or _name(x)) != saved["code"]:
        return f"is {name if callable(x) else repr(x):.60}, where the file has {saved['code']}"
    try:
        own = entry(x, parameters)
    except Unstorable:
        return f"holds something else than the {saved['code']} that was saved" if "value" in saved else ""
    steps, body = (saved.get(key, {}).get(_PYTHON) for key in ("steps", "body"))
    if (steps and steps != own["steps"][_PYTHON]) or (body and body != _body(inspect.unwrap(x).__code__)):
        return "is another lambda than the one that was saved"
    if own.get("numbers") != saved.get("numbers") or ("data" in saved and own.get("data") != saved["data"]):
        return "closes over other numbers or text than the function that was saved; keep such data in attributes"
    is_another = "value" in saved and own.get("value") != saved["value"]
    return f"is {x!r:.60}, where the file has another" if is_another else ""


def _name(x: Any) -> str:
    if kind_of(x.__class__) is not Kind.CODE:
        return type(x).__name__
    return repr(x) if isinstance(x, range | slice | enum.Enum) else str(activation_name(x))


def _steps(code: CodeType) -> list[Any]:
    """What the code does. How it sets up a call such as np.tanh(x) depends on where `np` was imported."""
    steps: list[Any] = []
    for step in dis.get_instructions(code):
        operand = step.argval
        if isinstance(operand, CodeType | frozenset):
            operand = _steps(operand) if isinstance(operand, CodeType) else sorted(map(repr, operand))
        if step.opname not in _CALL_SET_UP:
            steps.append((step.opname.replace("METHOD", "ATTR"), None if step.opcode in dis.hasjrel else operand))
    return steps


def _body(code: CodeType) -> str:
    """The digest of a lambda in a file from before 0.4.0."""
    return _digest([code.co_code, code.co_names, [x for x in code.co_consts if isinstance(x, int | float | str)]])


def _constituents(x: Any) -> Any:
    """What Python would make a copy of x from. All of that must be unchangeable, or it would be state to restore."""
    if isinstance(x, tuple):
        return list(map(_constituents, x))
    if kind_of(x.__class__) is Kind.PLAIN or isinstance(x, (*NAMED, FunctionType)):
        return _name(x) if kind_of(x.__class__) is Kind.CODE else repr(x)
    try:
        hash(x)
        reduced = copyreg.dispatch_table.get(type(x), methodcaller("__reduce_ex__", 4))(x)
        if isinstance(reduced, str):  # a global name, as np.sin has
            pickle.dumps(x)
            return _name(x)
    except Exception:
        raise Unstorable from None
    return _constituents(reduced[1:])


def _closure(f: FunctionType) -> list[Any]:
    """Its defaults and what it closes over. A module, such as `self`, is saved in its own right."""
    held = [*(f.__defaults__ or ()), *(f.__kwdefaults__ or {}).values()]
    for cell in f.__closure__ or ():
        with suppress(ValueError):  # it is empty
            held.append(cell.cell_contents)
    return [x for x in held if not (isinstance(x, Module) or modules(walk(x)))]


def _numbers(held: list[Any], saved: Container[int]) -> list[Any]:
    things = (y for x in held for y in ([x] if isinstance(x, int | float) else [place.thing for place in walk(x)]))
    arrays = (peek(y) if isinstance(y, Value) else y for y in things if id(y) not in saved)
    return [contents(np.asarray(y))[::2] for y in arrays if isinstance(y, int | float | np.number | np.ndarray)]


def _data(x: Any) -> list[str]:
    """All in x but its arrays, by path: the words and numbers of a vocabulary, say. A set has no order."""
    found = []
    for place in walk([x]):
        for container in place.containers:
            plain = ((key, y) for key, y in entries(container) if kind_of(y.__class__) is Kind.PLAIN)
            found += [f"{place.path} {'' if isinstance(container, Set) else key} {y!r}" for key, y in plain]
        if place.kind is Kind.OPAQUE:
            found.append(f"{place.path} {_constituents(place.thing)}")
        elif place.kind in (Kind.CODE, Kind.TABLE):
            found.append(f"{place.path} {(_name if place.kind is Kind.CODE else contents)(place.thing)}")
    return sorted(found)


def _digest(parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

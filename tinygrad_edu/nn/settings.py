"""Assigning to an attribute that nothing reads changes nothing. These checks find out what a class's code reads."""

from __future__ import annotations

import dis
import functools
import inspect
from types import CodeType
from typing import Any

from ..engine.mistakes import hints


def refuse_unread(holder: Any, name: str) -> None:
    """Refuse a new attribute that is meant as a setting, unless the holder's class has a use for it."""
    if name not in vars(holder) and name not in mentioned(holder.__class__) and not hasattr(type(holder), name):
        own = ", ".join(key for key in vars(holder) if not key.startswith("_"))
        advice = hints.advice("a setting", name) or f"; it has {own or 'none'}"
        raise AttributeError(f"{type(holder).__name__} has no setting {name!r}, so that would change nothing{advice}")


@functools.lru_cache(maxsize=256)
def mentioned(cls: type, only_assigned: bool = False, but: str = "") -> set[str]:
    """Every attribute and word in the methods of a class."""
    members = (getattr(x, "fget", x) for base in cls.__mro__ for name, x in vars(base).items() if name != but)
    codes: list[Any] = [inspect.unwrap(x).__code__ for x in members if inspect.isfunction(x)]
    names: set[str] = set()
    for code in codes:
        codes += [x for x in code.co_consts if isinstance(x, CodeType)]
        names.update(x for x in code.co_consts if isinstance(x, str) and not but)
        stores = (x.argval for x in dis.get_instructions(code) if x.opname == "STORE_ATTR")
        names.update(stores if only_assigned else code.co_names)
    return names


def assigned_later(cls: type) -> set[str]:
    return mentioned(cls, only_assigned=True, but="__init__")

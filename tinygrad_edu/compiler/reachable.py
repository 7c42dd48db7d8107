"""What a step can read beyond the model: the optimizer's settings, and the user's classes, globals and closures."""

from __future__ import annotations

import dataclasses
import dis
import functools
import inspect
import sys
import sysconfig
import threading
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..engine import Op
from ..nn.fitted import BOOKKEEPING
from ..nn.state.kinds import Attributes, Container, Kind, Reiterable, package
from ..nn.state.snapshot import ABSENT
from ..nn.state.walk import Place, walk
from ..optim import Optimizer

_INSTALLED = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<frozen")


def reachable(roots: dict[str, Any]) -> list[Place]:
    """The walk, taken on into code. A method, or a name in a module, counts only if code that counts mentions it."""
    mentioned = {"forward", "update"}
    while True:
        count, places = len(mentioned), walk(roots, functools.partial(_beyond, mentioned, roots.get("optimizer")))
        if len(mentioned) == count:
            return places


def _beyond(mentioned: set[str], own_optimizer: Any, place: Place) -> list[Container]:
    x = place.thing
    if isinstance(x, Optimizer):
        rate = [] if x is own_optimizer else [Attributes(x, ["lr"])]  # the step's own is an argument
        return [vars(x), *rate, *_classes(type(x))]
    if isinstance(x, threading.local) or (place.kind is Kind.TOOL and dataclasses.is_dataclass(x)):  # a History
        return [] if place.key in BOOKKEEPING else [vars(x)]
    if place.kind in (Kind.MODULE, Kind.OBJECT):
        return _classes(type(x))
    if isinstance(x, type):
        return [_Namespace(x), *_classes(x)] if _is_users(x) else []
    if isinstance(x, ModuleType):
        is_installed = (getattr(x, "__file__", None) or "<frozen").startswith(_INSTALLED) or _is_ours(x)
        return [] if is_installed else [_Names(vars(x), [name for name in vars(x) if name in mentioned])]
    if isinstance(x, Op):
        return [] if x.builtin else [tuple(inspect.unwrap(f) for f in (x.forward, *x.rules) if f)]
    in_a_class = place.parent is not None and isinstance(place.parent.thing, type)
    if in_a_class and place.key not in mentioned and (place.key[:2] != "__" or "init__" in place.key):
        return []
    if isinstance(x, FunctionType):
        return _of_function(x, mentioned)
    inner = (getattr(x, name, None) for name in ("fget", "__func__", "__wrapped__"))  # as in a property
    return [tuple(f for f in inner if isinstance(f, FunctionType))] if callable(x) or in_a_class else []


def _of_function(f: FunctionType, mentioned: set[str]) -> list[Container]:
    found: list[Container] = [_Cells(f)] if f.__closure__ else []
    if not (
        f.__code__.co_filename.startswith(_INSTALLED) or f.__globals__.get("__name__", "").startswith("tinygrad_edu.")
    ):
        read, names = _names(f.__code__)
        mentioned |= names
        found += [x for x in (f.__defaults__, f.__kwdefaults__, vars(f)) if x]
        found += [_Names(f.__globals__, read)] if read else []
    return found


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[list[str], set[str]]:
    """The globals that some code uses, and every name and word in it."""
    used = (x.argval for x in dis.get_instructions(code) if x.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"))
    read, names = dict.fromkeys(used), {*code.co_names, *(x for x in code.co_consts if isinstance(x, str))}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            read, names = read | dict.fromkeys(_names(inner)[0]), names | _names(inner)[1]
    return list(read), names


def _classes(cls: type) -> list[Container]:
    users = tuple(filter(_is_users, cls.__mro__))
    return [users] if users else []


def _is_users(cls: type) -> bool:
    return package(cls) not in ("tinygrad_edu", "numpy") and package(cls) not in sys.stdlib_module_names


def _is_ours(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] == "tinygrad_edu"


class _Names(Attributes):
    """A live view of some of the names in a namespace."""

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.names if name in self.owner)

    def __getitem__(self, name: str) -> Any:
        return self.owner[name]

    def __setitem__(self, name: str, x: Any) -> None:
        self.owner[name] = x

    def __delitem__(self, name: str) -> None:
        del self.owner[name]

    def values(self) -> Any:
        return Reiterable(map, self.owner.get, self.names)


class _Namespace(_Names):
    """A class's own attributes, without those that Python keeps there for itself."""

    def __init__(self, cls: type) -> None:
        self.cls, self.owner = cls, vars(cls)

    def __iter__(self) -> Iterator[str]:
        return (name for name, x in self.owner.items() if isinstance(x, FunctionType) or name[:2] != "__")

    def __setitem__(self, name: str, x: Any) -> None:
        setattr(self.cls, name, x)

    def __delitem__(self, name: str) -> None:
        delattr(self.cls, name)

    def values(self) -> Any:
        return self.owner.values()


class _Cells(_Names):
    """The variables that a function closes over."""

    def __init__(self, f: FunctionType) -> None:
        cells = zip(f.__code__.co_freevars, f.__closure__ or ())
        self.owner = {name: cell for name, cell in cells if name != "__class__"}

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.owner if self[name] is not ABSENT)

    def __getitem__(self, name: str) -> Any:
        try:
            return self.owner[name].cell_contents
        except ValueError:  # it has not been assigned yet
            return ABSENT

    def __setitem__(self, name: str, x: Any) -> None:
        self.owner[name].cell_contents = x

    def __delitem__(self, name: str) -> None:
        del self.owner[name].cell_contents

    def values(self) -> Any:
        return Reiterable(map, self.__getitem__, self.owner)

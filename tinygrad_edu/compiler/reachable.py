"""What a step can read beyond the model: the optimizer's settings, and the user's classes, globals and closures."""

import dataclasses
import dis
import inspect
import sys
import sysconfig
import threading
from functools import lru_cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..engine import Op
from ..nn.fitted import BOOKKEEPING
from ..nn.state.kinds import Container, Kind, NameView, attributes, package
from ..nn.state.walk import Place, walk
from ..optim import Optimizer

_INSTALLED = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<frozen")


def reachable(roots: dict[str, Any]) -> list[Place]:
    """The walk, taken on into code. A method, or a name in a module, counts only if code that counts mentions it."""
    mentioned = {"forward", "update"}
    while True:
        count, places = len(mentioned), walk(roots, partial(_beyond, mentioned, roots.get("optimizer")))
        if len(mentioned) == count:
            return places


def _beyond(mentioned: set[str], own_optimizer: Any, place: Place) -> list[Container]:
    x = place.thing
    if isinstance(x, Optimizer):
        rate = [] if x is own_optimizer else [attributes(x, ["lr"])]  # the step's own is an argument
        return [vars(x), *rate, *_classes(type(x))]
    if isinstance(x, threading.local) or (place.kind is Kind.TOOL and dataclasses.is_dataclass(x)):  # a History
        return [] if place.key in BOOKKEEPING else [vars(x)]
    if place.kind in (Kind.MODULE, Kind.OBJECT):
        return _classes(type(x))
    if isinstance(x, type):
        return [_of_class(x), *_classes(x)] if _is_users(x) else []
    if isinstance(x, ModuleType):
        is_installed = _is_installed(getattr(x, "__file__", None) or "<frozen", x.__name__)
        return [] if is_installed else [_some_of(vars(x), [name for name in vars(x) if name in mentioned])]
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
    found: list[Container] = [_of_closure(f)] if f.__closure__ else []
    if not _is_installed(f.__code__.co_filename, f.__globals__.get("__name__", "")):
        read, names = _names(f.__code__)
        mentioned |= names
        found += [x for x in (f.__defaults__, f.__kwdefaults__, vars(f)) if x]
        found += [_some_of(f.__globals__, read)] if read else []
    return found


@lru_cache(maxsize=1024)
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


def _is_installed(file: str, module: str) -> bool:
    return file.startswith(_INSTALLED) or module.partition(".")[0] == "tinygrad_edu"


def _some_of(namespace: dict[str, Any], names: list[str]) -> NameView:
    return NameView(names, namespace.get, namespace.__setitem__, namespace.__delitem__)


def _of_class(cls: type) -> NameView:
    """Its own attributes, without those that Python keeps there for itself."""

    def read(name: str, default: Any) -> Any:
        x = vars(cls).get(name, default)
        return x if isinstance(x, FunctionType) or name[:2] != "__" else default

    view: Any = NameView(vars(cls), read, partial(setattr, cls), partial(delattr, cls))
    view.values = vars(cls).values  # which is quicker, and shows a new attribute too
    return view


def _of_closure(f: FunctionType) -> NameView:
    cells = {name: cell for name, cell in zip(f.__code__.co_freevars, f.__closure__ or ()) if name != "__class__"}

    def read(name: str, default: Any) -> Any:
        try:
            return cells[name].cell_contents
        except ValueError:  # it has not been assigned yet
            return default

    def write(name: str, x: Any) -> None:
        cells[name].cell_contents = x

    return NameView(cells, read, write, lambda name: delattr(cells[name], "cell_contents"))

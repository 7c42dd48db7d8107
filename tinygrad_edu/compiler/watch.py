"""Noticing when anything that a recording took for granted has changed."""

from __future__ import annotations

import functools
import sys
from collections import UserDict, UserList, deque
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter, is_
from types import MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from .. import nn, optim
from ..engine import Value

_tracked = attrgetter("_tracked")
_END = (object(),)
_OPEN = (nn.Module, optim.Optimizer, SimpleNamespace, UserDict, UserList)  # looked into, like a user's own objects


class Watch:
    """A snapshot of every attribute that can be reached from some objects, which is quick to check.

    Two watches have the same `signature` if one recording serves both.
    """

    def __init__(self, **roots: Any) -> None:
        self.values: list[Value] = []
        self.objects: dict[int, Any] = {}  # kept alive, so that their ids stay theirs
        self.containers: list[tuple[str, Any, Any]] = []  # a path, the container, and a copy of it
        self.arrays: list[tuple[str, Any, bytes]] = []
        self.signature = tuple(self._visit(name, root) for name, root in roots.items())
        # All entries are compared in one run. With a marker after each list, a change of length shows too.
        self._live: list[Any] = []
        for _, x, _ in self.containers:
            self._live += [x.values()] if hasattr(x, "values") else [x, _END]
        self._live.append(_END)
        self._seen = [*chain(*self._live), *map(_tracked, self.values)]

    def holds(self) -> bool:
        if not all(map(is_, chain(*self._live, map(_tracked, self.values)), self._seen)):
            return False
        return not self.arrays or all(np.asarray(x).tobytes() == old for _, x, old in self.arrays)

    def undo(self) -> str:
        """Put back what has changed, and say what that was."""
        changed = []
        for path, now, before in self.containers:
            if isinstance(now, dict):
                keys = [key for key in now | before if now.get(key, self) is not before.get(key, self)]
                changed += [f"{path}.{key}" for key in keys]
                if keys:
                    now.clear()
                    now.update(before)
            elif isinstance(now, list | deque) and (len(now) != len(before) or not all(map(is_, now, before))):
                changed.append(path)
                now.clear()
                now.extend(before)
        for path, array, old in self.arrays:
            if isinstance(array, np.ndarray) and array.tobytes() != old:
                changed.append(path)
                array[...] = np.frombuffer(old, array.dtype).reshape(array.shape)
        return ", ".join(changed) or "an attribute"

    def _visit(self, path: str, x: Any) -> Any:
        """Note x and all that it holds, and return its part of the signature."""
        if x is None or isinstance(x, int | float | str | np.generic):
            return type(x), x
        if id(x) in self.objects:
            return id(x)
        self.objects[id(x)] = x
        if isinstance(x, Value):
            self.values.append(x)
            return id(x), x._tracked, x.shape, x.dtype
        if hasattr(x, "__array__") and not isinstance(x, type):
            self.arrays.append((path, x, np.asarray(x).tobytes()))
            return np.shape(x), np.asarray(x).dtype, self.arrays[-1][2]
        if isinstance(x, dict) or (isinstance(x, type) and _is_users(x)):
            entries = x if isinstance(x, dict) else vars(x)
            self.containers.append((path, entries, dict(entries)))
            return tuple((key, self._visit(f"{path}.{key}", part)) for key, part in entries.items())
        if isinstance(x, list | tuple | deque | set):
            if not isinstance(x, tuple):
                self.containers.append((path, x, list(x)))
            return tuple(self._visit(f"{path}.{i}", part) for i, part in enumerate(x))
        if isinstance(x, functools.partial):
            return self._visit(path, (x.func, x.args, x.keywords))
        if isinstance(x, MethodType):
            return id(x.__func__), self._visit(path, x.__self__)
        if isinstance(x, _OPEN) or _is_users(type(x)):
            slots = _Slots(x)
            if slots.names:
                self.containers.append((path, slots, list(slots)))
            parts = (getattr(x, "__dict__", None), *slots, *type(x).__mro__)
            return id(x), *(self._visit(path, part) for part in parts)
        return id(x)


class _Slots:
    """A live view of the attributes that a user's class keeps in `__slots__`."""

    def __init__(self, x: Any) -> None:
        kinds = [kind for kind in type(x).__mro__ if _is_users(kind) and "__slots__" in vars(kind)]
        members = (item for kind in kinds for item in vars(kind).items())
        self.x, self.names = x, [name for name, member in members if isinstance(member, MemberDescriptorType)]

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self.x, name, None) for name in self.names)


def _is_users(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    if package in sys.stdlib_module_names:
        return kind.__name__ == "Namespace"  # argparse's, which holds the user's settings
    return package not in ("tinygrad_edu", "numpy")

"""What sort of thing a model holds, and how to look inside it. The walk, in walk.py, rests on this."""

import enum
import numbers
import sys
from collections import UserList, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import repeat
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...engine import Op, Value

ABSENT = object()
Container = Any  # a mapping or a sequence, through which something holds other things


class Kind(enum.Enum):
    PLAIN = enum.auto()  # None, text or a Python number
    VALUE = enum.auto()
    ARRAY = enum.auto()  # NumPy's
    TABLE = enum.auto()  # another library's array, such as a pandas Series
    GENERATOR = enum.auto()  # of random numbers
    MODULE = enum.auto()
    CONTAINER = enum.auto()
    OBJECT = enum.auto()  # all of whose state is in its attributes, such as a scikit-learn scaler
    WRAPPER = enum.auto()  # a bound method or a partial function
    CODE = enum.auto()  # a function, a class or the like: it has a name, and no state
    TOOL = enum.auto()  # no part of what the model computes: one of `_TOOLS`, or of the library's own
    OPAQUE = enum.auto()  # anything else, such as a date: the walk cannot look inside it


class ModuleBase:
    """The base of `Module`, so that the walk can tell one without importing it."""


NAMED = (ModuleType, type, Op, enum.Enum, range, slice)  # their names say all that there is to know
_GENERATORS = {"Generator", "RandomState", "BitGenerator", "Random"}
_TOOLS = {  # by their base classes, in Python's own library or in tqdm
    *("PurePath", "TemporaryDirectory", "Logger", "LoggerAdapter", "Handler", "tqdm", "Queue", "SimpleQueue"),
    *("lock", "Lock", "RLock", "SemLock", "Condition", "Event", "Semaphore", "_IOBase", "_TemporaryFileWrapper"),
}
_STATELESS_BASES = {"object", "ABC", "Generic", "Protocol", "SimpleNamespace", "Namespace", "_AttributeHolder"}


@lru_cache(maxsize=1024)
def kind_of(cls: type) -> Kind:
    if issubclass(cls, Value | ModuleBase):
        return Kind.VALUE if issubclass(cls, Value) else Kind.MODULE
    if issubclass(cls, (*NAMED, FunctionType, BuiltinFunctionType, np.ufunc)):
        return Kind.CODE
    if issubclass(cls, np.ndarray | np.floating):
        return Kind.ARRAY
    if issubclass(cls, int | float | complex | str | bytes | np.generic | None):
        return Kind.PLAIN
    if any(base.__name__ in _GENERATORS and "random" in base.__module__ for base in cls.__mro__):
        return Kind.OPAQUE if cls.__name__ == "SystemRandom" else Kind.GENERATOR
    if issubclass(cls, list | tuple | deque | set | frozenset | UserList):
        return Kind.CONTAINER
    if issubclass(cls, Mapping):  # but not those that make each entry afresh, as os.environ does
        return Kind.OPAQUE if package(cls) in ("os", "numpy") else Kind.CONTAINER
    if issubclass(cls, MethodType | partial):
        return Kind.WRAPPER
    if hasattr(cls, "__array__") and package(cls) not in ("numpy", "tinygrad_edu"):
        return Kind.TABLE
    return _kind_of_object(cls)


def _kind_of_object(cls: type) -> Kind:
    if issubclass(cls, numbers.Number | np.dtype):
        return Kind.OPAQUE
    bases = [base for base in cls.__mro__ if base.__name__ not in _STATELESS_BASES]
    bases = [base for base in bases if base.__module__ != "collections.abc"]
    in_c = any(isinstance(vars(base).get("__new__"), BuiltinFunctionType) for base in bases)
    standard = any(package(base) in sys.stdlib_module_names for base in bases)
    if (in_c or standard) and any("__call__" in vars(base) and "__get__" in vars(base) for base in bases):
        return Kind.CODE  # a compiled or a cached function
    if any(base.__name__ in _TOOLS and package(base) in ("tqdm", *sys.stdlib_module_names) for base in bases):
        return Kind.TOOL
    if any(package(base) == "tinygrad_edu" and ".estimators" not in base.__module__ for base in bases):
        return Kind.TOOL  # an optimizer, a history or a compiled step
    return Kind.OPAQUE if in_c or standard or cls is object else Kind.OBJECT


def fields_of(cls: type) -> tuple[str, ...]:
    """The attributes that make up one of the library's layers, whatever a user's subclass has added."""
    return next((vars(base).get("fields", ()) for base in cls.__mro__ if package(base) == "tinygrad_edu"), ())


def package(x: Any) -> str:
    return (getattr(x, "__module__", None) or "").partition(".")[0]


def containers(x: Any, kind: Kind) -> list[Container]:
    """Where x keeps what it holds. A container's own entries come first."""
    if kind is Kind.WRAPPER:
        if isinstance(x, MethodType):
            return [attributes(x, ["__func__", "__self__"])]
        return [attributes(x, ["func", "args"]), x.keywords]
    if kind is Kind.CONTAINER:
        return [x, vars(x)] if getattr(x, "__dict__", None) else [x]
    found: list[Container] = [vars(x)] if hasattr(x, "__dict__") else []
    return [*found, attributes(x, slots)] if (slots := _slots(type(x))) else found  # type: ignore[arg-type]


def entries(container: Container) -> Iterable[tuple[Any, Any]]:
    return container.items() if is_mapping(container) else enumerate(container)


def is_mapping(container: Container) -> bool:
    return type(container) is dict or (type(container) is not list and isinstance(container, Mapping))


@lru_cache(maxsize=1024)
def _slots(cls: type) -> list[str]:
    classes = [base for base in cls.__mro__ if "__slots__" in vars(base) and package(base) != "tinygrad_edu"]
    return [name for base in classes for name, x in vars(base).items() if isinstance(x, MemberDescriptorType)]


@dataclass(eq=False)
class NameView(MutableMapping[str, Any]):
    """A live view of some names in an object, a namespace or a closure, by three functions that reach them there."""

    names: Collection[str]
    read: Callable[[str, Any], Any]  # with a default, as `dict.get` takes one
    write: Callable[[str, Any], None]
    delete: Callable[[str], None]

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.names if self.read(name, ABSENT) is not ABSENT)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> Any:
        if name not in self.names or (x := self.read(name, ABSENT)) is ABSENT:
            raise KeyError(name)
        return x

    def __setitem__(self, name: str, x: Any) -> None:
        self.write(name, x)

    def __delitem__(self, name: str) -> None:
        self.delete(name)

    def values(self) -> Any:
        """With ABSENT for a name that is not set. A compiled step reads these before each call."""
        return Reiterable(map, self.read, self.names, repeat(ABSENT))


def attributes(x: Any, names: list[str]) -> NameView:
    """Some that are in no `__dict__`."""
    return NameView(names, partial(getattr, x), partial(object.__setattr__, x), partial(object.__delattr__, x))


class Reiterable(partial[Any]):
    """An iterable that makes its iterator afresh each time, with no frame of Python's: `Reiterable(map, f, xs)`."""

    __iter__ = partial.__call__

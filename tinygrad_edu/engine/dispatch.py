"""Finding the Values and symbols among a call's arguments, however nested. An op that meets one hands its call over."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, overload

if TYPE_CHECKING:
    from .arrays import Numbers
    from .op import Op
    from .value import Value


class Operand:
    """A Value or a symbol. A Value may hold a symbol in place of its numbers, so it goes first."""

    __slots__ = ()
    _yields: ClassVar[bool] = False  # whether any Value among the inputs gets the call instead

    def _apply(self, op: Op, inputs: tuple[Any, ...], settings: dict[str, Any]) -> Any:
        raise NotImplementedError


def first_operand(inputs: Iterable[Any]) -> Operand | None:
    """The first Value among the inputs, or inside their lists. Failing that, a symbol."""
    symbol = None
    for x in inputs:
        if type(x) is list or type(x) is tuple:
            x = first_operand(x) if _may_hold_one(x) else None
        if isinstance(x, Operand):
            if not x._yields:
                return x
            symbol = x
    return symbol


def is_value(x: Any) -> bool:
    return isinstance(x, Operand) and not x._yields


def is_list_with_values(x: Any) -> bool:
    """Whether x is a list, perhaps nested, with a Value in it."""
    return isinstance(x, list | tuple) and _may_hold_one(x) and is_value(first_operand(x))


def has_values(x: Any) -> bool:
    """Whether x is a Value, or a list that holds one."""
    return is_value(x) or is_list_with_values(x)


def _may_hold_one(entries: Iterable[Any]) -> bool:
    """A long list of numbers is ruled out by its types, without a loop in Python."""
    kinds = set(map(type, entries))
    return not kinds <= {float, int} and any(issubclass(kind, Operand | list | tuple) for kind in kinds)


def within(x: Any, kind: type) -> Iterator[Any]:
    """Everything of one type in x, which may be nested tuples and lists."""
    if type(x) is kind:
        yield x
    elif type(x) in (tuple, list):
        for part in x:
            yield from within(part, kind)


def replaced(x: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """x, which may be nested tuples, lists and dicts, with `change` applied to everything of one kind in it."""
    if isinstance(x, kind):
        return change(x)
    if isinstance(x, (tuple, list)):
        return rebuilt(x, [replaced(part, kind, change) for part in x])
    return {key: replaced(part, kind, change) for key, part in x.items()} if isinstance(x, Mapping) else x


def rebuilt(like: Any, parts: list[Any]) -> Any:
    """A sequence or a set of the same type, with other entries."""
    if isinstance(like, deque):
        return deque(parts, like.maxlen)
    return type(like)(*parts) if hasattr(like, "_fields") else type(like)(parts)


class OpCall(Protocol):
    """For editors and type checkers: Values give a Value, and plain numbers give plain ones."""

    @overload
    def __call__(self, a: Value, /, *others: Any, **settings: Any) -> Value: ...
    @overload
    def __call__(self, a: Any, b: Value, /, *others: Any, **settings: Any) -> Value: ...
    @overload
    def __call__(self, a: Any, b: Any, c: Value, /, *others: Any, **settings: Any) -> Value: ...
    @overload
    def __call__(self, *inputs: Any, **settings: Any) -> Numbers: ...


def typed_call(method: Callable[..., Any]) -> OpCall:
    return method

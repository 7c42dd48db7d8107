"""Simplifying a recording. Work on constants is already gone: it ran on plain arrays, and left no record."""

from typing import Any

import numpy as np

from ..engine.symbols import Node, Symbol
from .program import EFFECTS, Program, is_reduction, may_be_an_input


def simplify(program: Program) -> None:
    """Drop work that does nothing, share work that is repeated, and drop work that nothing uses."""
    seen: dict[Any, Node] = {}

    def rule(node: Node) -> Any:
        if node.function is None or node.function in EFFECTS:
            return None
        if node.function is np.multiply and any(x.shape == node.shape for x in node.inputs):
            node.args = tuple(map(_one_number, node.args))
        if (shortcut := _shortcut(node)) is not None:
            return shortcut
        twin = seen.setdefault(_key((node.function, node.args, node.keywords), id), node)
        return None if twin is node else twin

    program.rewrite(rule)
    program.prune()


def _one_number(x: Any) -> Any:
    """A constant array that repeats one number, as the gradient of a sum does, as that number."""
    return x.flat[0] if type(x) is np.ndarray and x.size and x.flat[0] and (x == x.flat[0]).all() else x


def _shortcut(node: Node) -> Node | Symbol | None:
    if is_reduction(node) and node.keywords.keys() <= {"axis", "keepdims"}:
        (x,) = node.args
        same_numbers = np.size(x.example) == np.size(node.example) and x.dtype == node.dtype
        return Symbol(x).reshape(node.shape) if same_numbers else None
    same = _unchanged_operand(node.function, *node.args[:2])
    return same if type(same) is Node and (same.shape, same.dtype) == (node.shape, node.dtype) else None


def _unchanged_operand(function: Any, first: Any = None, second: Any = None) -> Any:
    """What the call gives straight back, if the shape and dtype stay the same: the x of `1 * x`."""
    if function is np.multiply and _is(first, 1):
        return second
    if function is np.negative and first.function is np.negative:
        return first.args[0]
    does_nothing = (
        (function in (np.multiply, np.divide, np.power) and _is(second, 1))
        or (function is np.add and _is(second, 0))
        or (function is np.positive and not may_be_an_input(first))  # a copy of what nothing will overwrite
        or (function is np.transpose and list(second) == sorted(second))
        or function in (np.reshape, np.broadcast_to)
    )
    return first if does_nothing else None


def _is(x: Any, number: int) -> bool:
    return isinstance(x, int | float | np.number) and x == number


def _key(x: Any, of_node: Any) -> Any:
    """Something hashable that is equal for equal calls."""
    if type(x) is Node:
        return Node, of_node(x)
    if isinstance(x, np.ndarray | np.generic):
        return x.dtype, x.shape, x.tobytes()
    if isinstance(x, tuple | list):
        return tuple(_key(part, of_node) for part in x)
    if isinstance(x, dict):
        return _key(list(x.items()), of_node)
    return x if callable(x) else (type(x), repr(x))


def fingerprints(program: Program) -> list[Any]:
    """Equal for two recordings if they did the same things."""
    places = {node: i for i, node in enumerate(program.nodes)}
    return [_key((node.function, node.args, node.keywords), places.get) for node in program.nodes]

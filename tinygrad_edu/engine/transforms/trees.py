"""Nested dicts, lists and tuples of arrays, as `grad` and its kin take and give them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..dispatch import Operand, has_values, rebuilt
from ..value import Value, as_value


class Tree:
    """The `leaves` of a nest, as Values. `of` puts other things in their places.

    A dict or a named tuple is a branch, and so is a list or a tuple that holds arrays or dicts. A list of numbers,
    or of lists of numbers, is one array. A function that returns a tuple means several results, even of numbers.
    """

    def __init__(self, x: Any, what: str, tuples_branch: bool = False) -> None:
        self.what, self.like, self.branches = what, x, None
        if _is_branch(x) or (tuples_branch and isinstance(x, tuple)):
            self.branches = {key: Tree(x[key], f"{what}[{key!r}]", tuples_branch) for key in _keys(x)}
            self.leaves: list[Value] = [leaf for branch in self.branches.values() for leaf in branch.leaves]
        else:
            self.leaves = [as_value(x, what)]

    def of(self, parts: Iterable[Any]) -> Any:
        parts = iter(parts)
        if self.branches is None:
            return next(parts)
        made = [branch.of(parts) for branch in self.branches.values()]
        return dict(zip(self.branches, made)) if isinstance(self.like, Mapping) else rebuilt(self.like, made)

    def matched(self, other: Any, what: str) -> list[Any]:
        """What another nest has in the place of each leaf. It must have that leaf's shape, and gets its dtype."""
        if self.branches is None:
            (like,) = self.leaves
            x = as_value(other, what, like.dtype)
            if x.shape != like.shape:
                raise ValueError(f"{what} must have the shape of {self.what}, {like.shape}, but has {x.shape}")
            return [x if has_values(other) else x._numbers]
        if not isinstance(other, Mapping | list | tuple) or set(_keys(other)) != self.branches.keys():
            raise ValueError(f"{what} must have the entries of {self.what}, {list(self.branches)}")
        return [x for key, branch in self.branches.items() for x in branch.matched(other[key], f"{what}[{key!r}]")]


def holds_a_value(x: Any) -> bool:
    return any(holds_a_value(x[key]) for key in _keys(x)) if _is_branch(x) else has_values(x)


def _is_branch(x: Any) -> bool:
    is_named = isinstance(x, Mapping) or (isinstance(x, tuple) and hasattr(x, "_fields"))
    return is_named or (isinstance(x, list | tuple) and any(map(_is_more_than_a_number, x)))


def _is_more_than_a_number(x: Any) -> bool:
    if isinstance(x, Operand):
        return bool(getattr(x, "ndim", 0))
    return type(x) is not float and (isinstance(x, np.ndarray) or _is_branch(x))


def _keys(x: Any) -> Any:
    return x.keys() if isinstance(x, Mapping) else range(len(x))

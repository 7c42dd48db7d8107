"""A recorded step: a list of calls in order, among which a few have effects."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.arrays import Array
from ..engine.dispatch import replaced
from ..engine.fast_numpy import all_finite
from ..engine.random import draw
from ..engine.symbols import CheckFailed, Node, Symbol, require

if TYPE_CHECKING:
    from .mutable_state import Carry
    from .workspace import Workspace


def store(target: Array, value: Array) -> None:
    """`target[...] = value`. Like `stage`, `heading` and `report`, it is a marker that the back ends write out."""


def accumulate(target: Any, value: Any, ufunc: np.ufunc, positions: Any = None) -> None:
    """`target = ufunc(target, value)`, where the target is a broadcast view, or is indexed by `positions`."""


def require_finite(x: Array) -> None:
    if not all_finite(x):
        raise CheckFailed


def stage(title: str) -> None:
    """Everything before this is finished, and has passed its checks, before anything after it begins."""


def heading(title: str) -> None:
    """A comment for the reader."""


def report(loss: Array) -> None:
    """This is the step's result."""


EFFECTS = (store, accumulate, require, require_finite, stage, heading, report, draw)


class Program:
    """`nodes` are the calls. The inputs are `arguments`, given on each step, and `buffers`, which persist."""

    workspace: Workspace

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.arguments: list[Node] = []  # x, y, the learning rate, and each bundle's step count
        self.buffers: dict[Node, np.ndarray] = {}
        self.carries: list[Carry] = []
        self.comments: dict[Node, str] = {}

    def input(self, name: str, example: Any) -> Symbol:
        node = Node(self.nodes, example)
        node.name = name
        return Symbol(node, example)

    def buffer(self, name: str, array: np.ndarray) -> Symbol:
        symbol = self.input(name, array)
        self.buffers[symbol.node] = array
        return symbol

    def effect(self, function: Callable[..., None], *args: Any) -> Node:
        return Node(self.nodes, True, function, replaced(args, Symbol, lambda x: x.node))

    def rewrite(self, rule: Callable[[Node], Any]) -> None:
        """Offer each node to `rule`, which returns None to keep it, or something that it made in its place."""
        old = list(self.nodes)
        new: dict[Node, Node] = {}
        self.nodes.clear()
        for node in old:
            node.args, node.keywords = replaced((node.args, node.keywords), Node, lambda x: new.get(x, x))
            if (other := rule(node)) is None:
                self.nodes.append(node)
                continue
            new[node] = other = other.node if type(other) is Symbol else other
            if other.function is not None:
                other.name = other.name or node.name
                if node in self.comments:
                    self.comments.setdefault(other, self.comments[node])

    def prune(self) -> None:
        """Drop the work that nothing uses. An effect has no result, and is always kept."""
        needed = set(self.arguments)
        for node in reversed(self.nodes):
            if node in needed or node.function in EFFECTS:
                needed.update([node], node.inputs)
        self.nodes[:] = [node for node in self.nodes if node in needed]


def plain(text: str) -> str:
    """Letters, digits and underscores. Users' text gets into a source through this and in no other way."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", text[:60]).strip("_")
    return name if name[:1].isalpha() else f"v{name}"


def is_elementwise(node: Node) -> bool:
    return isinstance(node.function, np.ufunc) and node.function.signature is None and not node.keywords


def may_be_view(node: Node) -> bool:
    fresh = isinstance(node.function, np.ufunc) or is_reduction(node) or node.function is np.where
    return not fresh and node.function not in (None, *EFFECTS)


def may_be_an_input(node: Node) -> bool:
    """Whether a node could share memory with one of the program's inputs."""
    return node.function is None or (may_be_view(node) and any(map(may_be_an_input, node.inputs)))


def is_reduction(node: Node) -> bool:
    return isinstance(getattr(node.function, "__self__", None), np.ufunc)

"""What happened in a graph, in numbers and words. Pictures and explanations are two views of this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import Value, faults, formulas
from ..engine.arrays import Array, all_finite, as_float, quiet
from ..engine.backward import ancestry, backpropagate
from ..engine.formulas import filled, number
from ..engine.operands import ones_like
from .drawing import printable
from .naming import Cast


@dataclass(frozen=True, eq=False)
class Step:
    """One use of the chain rule: the gradient of `node` is passed back to its `input`.

    >>> from tinygrad_edu import Value, explain
    >>> step = explain(Value(0.5, "x").tanh()).steps[0]
    >>> step.expression, step.formula, step.numbers
    ('L = tanh(x)', 'g × (1 − out²)', '1 × (1 − 0.462²)')
    """

    node: Value
    input: Value
    position: int  # which of the node's inputs
    expression: str  # how the node was computed
    derivative: str  # such as "∂L/∂x"
    formula: str | None  # None if the rule cannot be run on symbols
    numbers: str  # the formula with numbers, or shapes, put in
    note: str  # how broadcasting was undone
    upstream: Array
    local: Array  # None unless the node and its input are single numbers
    contribution: Array
    total: Array  # the input's gradient so far


class Story:
    """The forward pass behind `root`, and a backward pass of its own that touches no `.grad`."""

    @quiet
    def __init__(self, root: Value, names: Mapping[str, Any] | None, seed: Any = None) -> None:
        if not isinstance(root, Value):
            raise TypeError(f"give a Value, such as the loss, but got {type(root).__name__}")
        self.root, results = root, [node for node in ancestry(root) if inputs_of(node)]
        leaves = {x: None for node in results for x in node.inputs if not inputs_of(x)}  # in order of use
        everything = [*leaves, *results] or [root]
        self.cast = Cast(everything, names)
        self.nodes = [node for node in everything if node is root or not self.cast.is_constant(node)]
        self.numbers: dict[Value, Array] = {}  # as the forward pass saw them
        for node in everything:
            self.numbers[node] = node._as_computed()
            self.numbers.update(zip(inputs_of(node), node._saved[1:]))
        self.seed = seed if seed is not None or root.size != 1 else ones_like(root)
        self.gradients: dict[Value, Array] = {}
        self.flows: dict[Value, list[tuple[Value, int, Array, Array, Array]]] = {}  # into each node
        self.order: list[tuple[Value, int, Array, Array, Array]] = []
        self.fault: tuple[Value, str] | None = None
        self._templates: dict[Any, str | None] = {}
        if self.seed is not None and root._tracked:
            self.gradients = backpropagate(root, self.seed, observe=self._note)
        outcome = [self.numbers[root], *(self.gradients[x] for x in leaves if x in self.gradients)]
        if not all(map(all_finite, outcome)):
            self.fault = faults.fault(root, self.seed)

    def _note(self, *flow: Any) -> None:
        self.order.append(flow)
        self.flows.setdefault(flow[0].inputs[flow[1]], []).append(flow)

    def name(self, node: Value) -> str:
        return self.cast.names.get(node, "…")

    def derivative(self, node: Value) -> str:
        """∂L/∂node. If the pass did not start from 1, the true loss lies beyond the root."""
        own = self.root.size == 1 and self.seed == 1
        loss = self.name(self.root) if own else "loss" if self.name(self.root) == "L" else "L"
        return f"∂{loss}/∂{self.name(node)}"

    def expression(self, node: Value, with_numbers: bool = False) -> str:
        """`e = a − 1`, or just the name of a leaf. With numbers, the right-hand side alone: `0.622 − 1`."""
        if not inputs_of(node):
            return self.name(node)
        assert node.op is not None
        template = self._template(node, None)
        words = [brief(x) for x in node._saved[1:]] if with_numbers else [self.name(x) for x in node.inputs]
        written = printable(filled(template or "", words), 300)
        return written if with_numbers else f"{self.name(node)} = {written}"

    @quiet
    def step(self, node: Value, i: int, upstream: Array, contribution: Array, total: Array) -> Step:
        x, names = node.inputs[i], [self.name(x) for x in node.inputs]
        own_words = ("g" if "g" not in names else "upstream", "out" if "out" not in names else "result")
        template, local = self._template(node, i), None
        if node.size == x.size == 1:
            local = np.sum(node._rules[i](np.ones_like(upstream)[()], *node._saved))
        if template is not None:
            numbers = filled(template, [brief(array) for array in (upstream, *node._saved)])
        else:
            numbers = f"{brief(upstream)} × {'local derivative' if local is None else number(local)}"
        note = ""
        if node.size > x.size and np.size(node._rules[i](upstream, *node._saved)) > x.size:
            over_rows = x.shape in (node.shape[1:], (1, *node.shape[1:]))
            note = "summed over the batch" if over_rows and x.ndim else "summed over its copies"
        formula = template and filled(template, [*own_words, *names])
        upstream, contribution, total = map(as_float, (upstream, contribution, total))  # the reader's own copies
        return Step(
            node,
            x,
            i,
            self.expression(node),
            self.derivative(x),
            formula,
            numbers,
            note,
            upstream,
            local,
            contribution,
            total,
        )

    def _template(self, node: Value, i: int | None) -> str | None:
        """The formula of rule i, or of the op itself. Nodes that are alike share the work."""
        assert node.op is not None
        out, *numbers = node._saved
        fixed = [self.cast.is_constant(x) for x in node.inputs]
        kinds = tuple(float(x) if constant else x.shape for x, constant in zip(numbers, fixed))
        key = (node if node._settings else node.op, i, kinds)
        if key not in self._templates and i is None:
            self._templates[key] = formulas.forward_template(node.op, numbers, fixed, node._settings or {})
        elif key not in self._templates:
            rule = node.op.rules[i or 0]
            self._templates[key] = formulas.template(
                rule, [out, out, *numbers], [False, False, *fixed], node._settings or {}
            )
        return self._templates[key]

    @quiet
    def warnings(self, node: Value) -> list[str]:
        """What a teacher would point at."""
        found, op, out = [], node.op.name if node.op and inputs_of(node) else "", self.numbers[node]
        if self.fault and self.fault[0] is node:
            bad = np.asarray(out)[~np.isfinite(out)]
            found.append(
                f"{'NaN' if np.isnan(bad).any() else 'inf'} starts here"
                if bad.size
                else "the gradient is not finite here"
            )
        if op == "relu" and out.size and (dead := np.all(np.reshape(out, (-1, *out.shape[-1:])) == 0, axis=0)).any():
            found.append(f"{dead.sum()} of {dead.size} ReLUs dead" if dead.size > 1 else "dead ReLU")
        if op in ("sigmoid", "tanh") and (flat := np.abs(node._rules[0](1, *node._saved)) < 0.01).any():
            found.append(f"{flat.sum()} of {flat.size} saturated" if flat.size > 1 else "saturated")
        return found

    def remarks(self, node: Value) -> list[str]:
        found = [self.cast.paths[node]] if self.cast.paths.get(node, self.name(node)) != self.name(node) else []
        if node in self.cast.paths and not node._tracked:
            found.append("frozen")
        if node.op and node.op.name == "sigmoid_bce":
            found.append("sigmoid fused with cross-entropy")
        return found


def inputs_of(node: Value) -> tuple[Value, ...]:
    """A Value through which no gradient flows is where a picture stops."""
    return node.inputs if node._tracked else ()


def brief(x: Array) -> str:
    """A number, a short list, or else the shape."""
    if x.size == 1:
        return number(x.item())
    if x.ndim == 1 and x.size <= 4:
        return _listed(x)
    return f"⟨{'×'.join(map(str, x.shape))}⟩"


def in_full(x: Array, width: int = 44) -> str:
    """All the numbers if they fit in about this width, or else a summary."""
    if x.size == 1:
        return brief(x)
    if x.size <= 16 and len(text := _listed(x)) <= width:
        return text
    return f"{brief(x)} {spread(x)}"


def _listed(x: Array) -> str:
    return f"[{', '.join(map(_listed, x))}]" if x.ndim else number(x)


def spread(x: Array) -> str:
    """The range of an array that is too large to show."""
    finite = x[np.isfinite(x)] if x.dtype.kind == "f" else x
    bad = f"{x.size - finite.size} not finite" * (finite.size < x.size)
    extent = f"{number(finite.min())} to {number(finite.max())}" if finite.size else ""
    extent = f"all {number(x.flat[0])}" if not bad and x.size and finite.min() == finite.max() else extent
    return ", ".join(filter(None, (extent, bad))) or "empty"


@quiet
def magnitude(x: Array) -> float:
    """The typical size of the entries: their root mean square."""
    return float(np.sqrt(np.mean(np.square(x, dtype=float)))) if x.size else 0.0

"""What happened in a graph, in numbers and words. Pictures and explanations are two views of this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..engine import Value, access, ops
from ..engine.backward import backpropagate
from ..engine.support.arrays import Array, all_finite, as_float, quiet
from . import formulas
from .drawing import printable
from .formulas import filled, number
from .naming import Cast
from .numerals import brief, in_full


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

    def _rule(self) -> str:
        return ", ".join(filter(None, (self.formula or "g × local derivative", self.note)))


class Flow(NamedTuple):
    """One step, as the backward walk reports it."""

    node: Value
    position: int
    upstream: Array
    contribution: Array
    total: Array


class Story:
    """The forward pass behind `root`, and a backward pass of its own that touches no `.grad`."""

    @quiet
    def __init__(self, root: Value, names: Mapping[str, Any] | None, seed: Any = None) -> None:
        if not isinstance(root, Value):
            raise TypeError(f"give a Value, such as the loss, but got {type(root).__name__}")
        self.root, results = root, [node for node in access.ancestry(root) if inputs_of(node)]
        leaves = {x: None for node in results for x in node.inputs if not inputs_of(x)}  # in order of use
        everything = [*leaves, *results] or [root]
        self.cast = Cast(everything, names)
        self.nodes = [node for node in everything if node is root or not self.cast.is_constant(node)]
        self.numbers: dict[Value, Array] = {}  # as the forward pass saw them
        for node in everything:
            self.numbers[node] = access.as_computed(node)
            self.numbers.update(zip(inputs_of(node), access.saved(node)[1:]))
        self.seed = seed if seed is not None or root.size != 1 else access.ones_like(root)
        self.gradients: dict[Value, Array] = {}
        self.flows: dict[Value, list[Flow]] = {}  # into each node
        self.order: list[Flow] = []
        self.fault: tuple[Value, str] | None = None
        self._templates: dict[Any, str | None] = {}
        if self.seed is not None and root.requires_grad:
            self.gradients = backpropagate(root, self.seed, observe=self._note)
        if not access.is_healthy(root, (self.gradients[x] for x in leaves if x in self.gradients)):
            self.fault = access.fault(root, self.seed)

    def _note(self, *report: Any) -> None:
        flow = Flow(*report)
        self.order.append(flow)
        self.flows.setdefault(flow.node.inputs[flow.position], []).append(flow)

    def name(self, node: Value) -> str:
        return self.cast.names.get(node, "…")

    def derivative(self, node: Value) -> str:
        """∂L/∂node. If the pass did not start from 1, the true loss lies beyond the root."""
        loss = self.name(self.root)
        if self.root.size != 1 or self.seed != 1:
            loss = "loss" if loss == "L" else "L"
        return f"∂{loss}/∂{self.name(node)}"

    def start(self) -> str:
        """Where the backward pass begins: ∂L/∂L = 1."""
        return f"{self.derivative(self.root)} = {in_full(self.seed)}"

    def expression(self, node: Value, with_numbers: bool = False) -> str:
        """`e = a − 1`, or just the name of a leaf. With numbers, the right-hand side alone: `0.622 − 1`."""
        if not inputs_of(node):
            return self.name(node)
        assert node.op is not None
        template = self._template(node, None)
        words = [brief(x) for x in access.saved(node)[1:]] if with_numbers else [self.name(x) for x in node.inputs]
        written = printable(filled(template or "", words), 300)
        return written if with_numbers else f"{self.name(node)} = {written}"

    @quiet
    def step(self, flow: Flow) -> Step:
        node, i, upstream = flow.node, flow.position, flow.upstream
        x, names = node.inputs[i], [self.name(x) for x in node.inputs]
        own_words = ("g" if "g" not in names else "upstream", "out" if "out" not in names else "result")
        template, local = self._template(node, i), None
        if node.size == x.size == 1:
            local = np.sum(_rule(node, i, np.ones_like(upstream)[()]))
        if template is not None:
            numbers = filled(template, [brief(array) for array in (upstream, *access.saved(node))])
        else:
            numbers = f"{brief(upstream)} × {'local derivative' if local is None else number(local)}"
        note = ""
        if node.size > x.size and np.size(_rule(node, i, upstream)) > x.size:
            over_rows = x.shape in (node.shape[1:], (1, *node.shape[1:]))
            note = "summed over the batch" if over_rows and x.ndim else "summed over its copies"
        return Step(
            node=node,
            input=x,
            position=i,
            expression=self.expression(node),
            derivative=self.derivative(x),
            formula=template and filled(template, [*own_words, *names]),
            numbers=numbers,
            note=note,
            upstream=as_float(upstream),  # the reader's own copies
            local=local,
            contribution=as_float(flow.contribution),
            total=as_float(flow.total),
        )

    def _template(self, node: Value, i: int | None) -> str | None:
        """The formula of rule i, or of the op itself. Nodes that are alike share the work."""
        assert node.op is not None
        out, *numbers = access.saved(node)
        fixed = [self.cast.is_constant(x) for x in node.inputs]
        kinds = tuple(float(x) if constant else x.shape for x, constant in zip(numbers, fixed))
        key = (node if access.settings(node) else node.op, i, kinds)
        if key not in self._templates:
            op, settings = node.op, access.settings(node)
            if i is None:
                template: str | None = formulas.forward_template(op, numbers, fixed, settings)
            else:  # `out` stands in for g too, which has its shape
                template = formulas.template(op.rules[i], [out, out, *numbers], [False, False, *fixed], settings)
            self._templates[key] = template
        return self._templates[key]

    @quiet
    def warnings(self, node: Value) -> list[str]:
        """What a teacher would point at."""
        found, out = [], self.numbers[node]
        op = node.op if inputs_of(node) else None
        if self.fault and self.fault[0] is node:
            kind = "NaN" if np.isnan(out).any() else "inf"
            found.append("the gradient is not finite here" if all_finite(out) else f"{kind} starts here")
        if op is ops.relu and out.size and (dead := np.all(np.reshape(out, (-1, *out.shape[-1:])) == 0, axis=0)).any():
            found.append(f"{dead.sum()} of {dead.size} ReLUs dead" if dead.size > 1 else "dead ReLU")
        if op in (ops.sigmoid, ops.tanh) and (flat := np.abs(_rule(node, 0, 1)) < 0.01).any():
            found.append(f"{flat.sum()} of {flat.size} saturated" if flat.size > 1 else "saturated")
        return found

    def remarks(self, node: Value) -> list[str]:
        found, path = [], self.cast.paths.get(node)
        if path is not None and path != self.name(node):
            found.append(path)
        if path is not None and not node.requires_grad:
            found.append("frozen")
        if node.op and node.op.remark:
            found.append(node.op.remark)
        return found


def inputs_of(node: Value) -> tuple[Value, ...]:
    """A Value through which no gradient flows is where a picture stops."""
    return node.inputs if node.requires_grad else ()


def _rule(node: Any, i: int, upstream: Array) -> Array:
    """What the node's rule for input i gives, before any broadcasting is undone."""
    return node.op.rules[i](upstream, *access.saved(node), **access.settings(node))

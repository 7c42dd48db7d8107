"""Running a model on a sample of its data, to look inside, and leaving no trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import numpy as np

from ..compiler.job import as_prediction
from ..compiler.reachable import reachable
from ..engine import Value
from ..engine.arrays import Array
from ..engine.backward import backpropagate, ones_like
from ..engine.grad_mode import tracking
from ..engine.graph import ancestry, is_result
from ..engine.random import generator
from ..nn import Module, fitted
from ..nn.data import check_columns, dataset
from ..nn.state.kinds import global_generators
from ..nn.state.snapshot import Snapshot, left_as_found
from .arguments import loss_function
from .data import shaped

ROWS = 128


class Run:
    """One forward and backward pass, with its graph. No `.grad` is written."""

    def __init__(self, paths: dict[Value, str], out: Any, loss: Value, rows: int) -> None:
        self.paths, self.out, self.loss, self.rows = paths, out, loss, (rows,)
        self.gradients = backpropagate(loss, ones_like(loss)) if loss.requires_grad else {}
        outputs = [x for x in (out if isinstance(out, tuple | list) else [out]) if isinstance(x, Value)] or [loss]
        inside = {node: None for x in outputs for node in ancestry(x) if is_result(node)}
        self.nodes = sorted(inside, key=attrgetter("order"))  # the model's own results
        self.weights = {p: p for p in paths}  # each parameter, and each reshaping of one
        self.uses: list[Value] = []  # the results that take a weight directly
        self._owners: dict[Value, Value] = {}  # for each result, the weight that was last used on the way to it
        for node in self.nodes:
            own = [self.weights[x] for x in node.inputs if x in self.weights]
            if node.op and node.op.rearranges and len(own) == len(node.inputs):
                self.weights[node] = own[0]
            elif own:
                self.uses.append(node)
            if earlier := own or [
                self._owners[x] for x in sorted(node.inputs, key=attrgetter("order")) if x in self._owners
            ]:
                self._owners[node] = earlier[0 if own else -1]

    def where(self, node: Value) -> str:
        """The path of the layer that a result belongs to."""
        path = self.paths.get(self._owners.get(node, node), "the input")
        return path.rpartition(".")[0] or path


class Probe:
    """A model, its loss, and a sample of the rows."""

    def __init__(self, model: Module, X: Array, y: Array, loss: Callable[..., Value]) -> None:
        self.model, self.X, self.y, self.loss = model, X, y, loss
        self.paths = {p: path for path, p in model.named_parameters()}
        self.rewind = Snapshot.of([model, generator(), *global_generators()], but=self.paths).restore

    def output(self, X: Array, training: bool = True) -> Any:
        """Every call draws the same random numbers, and starts from the same running means."""
        self.rewind()
        return self.model.train(training)(X.copy())

    def scored(self, out: Any, y: Array) -> Value:
        loss = self.loss(as_prediction(out), y.copy())
        if not (isinstance(loss, Value) and loss.size == 1):
            raise TypeError("the loss must be a Value with one number, computed from the prediction without .data")
        return loss

    def run(self) -> Run:
        out = self.output(self.X)
        return Run(self.paths, out, self.scored(out, self.y), len(self.y))


@contextmanager
def probed(model: Module, X: Any, y: Any, loss: Any) -> Iterator[Probe]:
    """Afterwards the model, whatever the loss holds, and the random generators are all as they were."""
    if not isinstance(model, Module):
        raise TypeError(f"give an nn.Module to look into, but got {type(model).__name__}")
    check_columns(fitted.columns(model), X, "X")
    X, y = shaped(model, dataset(X, y))
    rows = np.sort(np.random.default_rng(0).choice(len(X), min(len(X), ROWS), replace=False))
    others = [place.thing for place in reachable({"loss": loss}) if isinstance(place.thing, Module)]
    with left_as_found([model, *others]), tracking(True), np.errstate(all="ignore"):
        yield Probe(model, X[rows], y[rows], loss_function(loss))

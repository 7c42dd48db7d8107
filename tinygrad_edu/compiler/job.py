"""What a training step is made of, and whether all of that is the library's own code."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from .. import nn, optim
from ..engine import Op, Value, clock
from ..engine.mistakes.all_pairs import Prediction
from ..nn.builtin import is_builtin
from ..nn.state import Kind, Place, walk
from .audit import audit, reachable_tensors, refuse_flat


class Job(NamedTuple):
    model: nn.Module
    loss: Callable[..., Value]
    optimizer: optim.Optimizer
    clip: float | None
    must_learn: bool = False  # whether a parameter that can only ever get a gradient of 0 is a mistake

    def forward(self, x: Any, y: Any, first: bool = False) -> Value:
        """The loss on one batch. The `first` time, its graph is checked for what would train something else."""
        if first:
            self.model.parameters()  # from now on each knows that it is one
        outside = reachable_tensors(self.model) if first and self.must_learn and not is_ours(self.model) else {}
        start, out = next(clock), self.model(x)
        loss = self.loss(as_prediction(out), y)
        if not isinstance(loss, Value):
            raise TypeError(
                f"the loss must be a Value, but is {type(loss).__name__}; compute it from the prediction, "
                "without .item() or .data"
            )
        if first:
            audit(self.model, self.optimizer, out, loss, start, outside)
            if self.must_learn:
                refuse_flat(self.model, self.optimizer, loss)
        return loss

    def backward(self, x: Any, y: Any, first: bool = False) -> Value:
        """An eager step, all but the update. Returns the loss."""
        self.optimizer.zero_grad()
        loss = self.forward(x, y, first)
        loss.backward()
        if self.clip is not None:
            optim.clip_grad_norm(self.optimizer.params, self.clip)
        return loss


def as_prediction(out: Any) -> Any:
    """The model's output, noted as such for the rule on all pairs."""
    if type(out) is Value and out.op:
        out.notes += (Prediction(),)
    return out


def is_ours(x: Any) -> bool:
    """Whether x runs the library's code alone, which reads no global and draws no random numbers unseen."""
    return all(map(_is_ours, walk(x, lambda at: [vars(at.thing)] if isinstance(at.thing, optim.Optimizer) else [])))


def _is_ours(place: Place) -> bool:
    x = place.thing
    if isinstance(x, nn.Module | optim.Optimizer):
        return is_builtin(x) or type(x).__module__ == optim.SGD.__module__
    if isinstance(x, FunctionType):
        return x.__globals__.get("__name__", "").startswith("tinygrad_edu.") and not x.__closure__
    return x.builtin if isinstance(x, Op) else place.kind is Kind.WRAPPER or not callable(x)

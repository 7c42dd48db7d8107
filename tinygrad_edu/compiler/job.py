"""What a training step is made of, and whether all of that is the library's own code."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from .. import nn, optim
from ..engine import Op, Value
from .watch import Watch


class Job(NamedTuple):
    model: nn.Module
    loss: Callable[..., Value]
    optimizer: optim.Optimizer
    clip: float | None

    def forward(self, x: Any, y: Any) -> Value:
        """The loss on one batch."""
        loss = self.loss(self.model(x), y)
        if not isinstance(loss, Value):
            raise TypeError(
                f"the loss must be a Value, but is {type(loss).__name__}; compute it from the prediction, "
                "without .item() or .data"
            )
        return loss

    def backward(self, x: Any, y: Any) -> Value:
        """An eager step, all but the update. Returns the loss."""
        self.optimizer.zero_grad()
        loss = self.forward(x, y)
        loss.backward()
        if self.clip is not None:
            optim.clip_grad_norm(self.optimizer.params, self.clip)
        return loss

    def watch(self) -> Watch:
        return Watch(model=self.model, loss=self.loss, optimizer=self.optimizer, parameters=self.optimizer.params)


_OURS = (nn.MLP, nn.Layer, nn.Neuron, nn.Sequential, nn.Dropout, optim.SGD, optim.Adam, optim.AdamW, optim.RMSProp)


def is_ours(x: Any) -> bool:
    """Whether x runs the library's code alone, which reads no global and draws no random numbers unseen."""
    if isinstance(x, nn.Module | optim.Optimizer):
        return type(x) in _OURS and is_ours(list(vars(x).values()))
    if isinstance(x, list | tuple):
        return all(map(is_ours, x))
    if isinstance(x, functools.partial):
        return is_ours([x.func, *x.args, *x.keywords.values()])
    if isinstance(x, FunctionType):
        return x.__globals__.get("__name__", "").startswith("tinygrad_edu.") and not x.__closure__
    return x.builtin if isinstance(x, Op) else not callable(x)

"""Backpropagation: the chain rule, applied from the result back to the leaves."""

from __future__ import annotations

from collections.abc import Callable, Container
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import float64, ndarray

from .arrays import Array, as_float
from .fast_numpy import summed
from .op import unchanged

if TYPE_CHECKING:
    from .value import Value

# Told of each step: the node, which of its inputs, the upstream gradient, the contribution, the total.
Observer = Callable[["Value", int, Array, Array, Array], None]


def backpropagate(
    root: Value,
    seed: Array,
    *,
    read: Callable[[Value], tuple[Any, ...]] | None = None,
    within: Container[Value] | None = None,
    observe: Observer | None = None,
) -> dict[Value, Array]:
    """Return ∂root/∂v for every tracked Value v that `root` depends on. No `.grad` is touched.

    A node's gradient is the sum of the contributions from everything that was computed from it. All of
    those are younger than the node, so if we always take the youngest node that is waiting, its sum is
    complete by the time we pass it on. In short:

        for node in youngest_first:
            for x, rule in zip(node.inputs, node.op.rules):
                gradients[x] += rule(gradients[node], out, *inputs)

    `seed` is the gradient to start from. `read` gives the rules something other than the saved numbers,
    `within` keeps the walk to some of the nodes, and `observe` is told of every step.
    """
    gradients = {root: seed}
    nodes: dict[int, Any] = {-root.order: root} if root.op else {}
    waiting = list(nodes)  # a heap gives its smallest entry first, so the times are negated
    while waiting:
        node = nodes[heappop(waiting)]
        upstream, rules = gradients[node], node.op.rules
        numbers = read(node) if read else node.saved  # the result, and then each input
        for i, x in enumerate(node.inputs):
            rule = rules[i]
            if rule is None or not x._tracked or (within is not None and x not in within):
                continue
            if rule is unchanged:  # a slope of 1
                contribution = upstream
            elif node.settings:
                contribution = rule(upstream, *numbers, **node.settings)
            else:
                contribution = rule(upstream, *numbers)  # the chain rule
            if type(contribution) is not float64 or type(x._numbers) is not float64:  # scalars are not broadcast
                contribution = unbroadcast(contribution, x._numbers)
            if x in gradients:
                gradients[x] = gradients[x] + contribution
            else:
                gradients[x] = contribution
                if x.op is not None:
                    priority = -x.order
                    nodes[priority] = x
                    heappush(waiting, priority)
            if observe:
                observe(node, i, upstream, contribution, gradients[x])
    return gradients


def first_gradient(root: Value, grad: Any) -> Array:
    """The gradient that a backward pass starts from: ∂root/∂root = 1, unless another is given."""
    if not root._tracked:
        raise RuntimeError(
            "there is nothing to differentiate: this Value depends on no Value that tracks gradients. "
            "Was it computed under no_grad(), from .data or .detach(), or from frozen parameters alone?"
        )
    if grad is None:
        if root._numbers.size != 1:
            raise ValueError(
                f"backward() starts from a single number, but this Value has shape {root.shape}; "
                "call .sum() or .mean() first, or pass the upstream gradient as grad="
            )
        return ones_like(root)
    seed = as_float(grad, root.dtype, "grad")
    if seed.shape != root.shape:
        raise ValueError(f"grad must have the Value's shape {root.shape}, but has shape {seed.shape}")
    return seed


def ones_like(x: Value) -> Array:
    numbers = x._numbers
    return np.ones(numbers.shape, numbers.dtype) if numbers.ndim else numbers.dtype.type(1)


def unbroadcast(gradient: Array, x: Array) -> Array:
    """Give a contribution the shape and dtype of the input `x` that it belongs to.

    Broadcasting uses one number in many places, so that number's gradient is the sum over those places.
    """
    shape = x.shape
    if gradient.shape != shape:
        if extra := gradient.ndim - len(shape):  # axes that broadcasting put in front
            gradient = summed(gradient, 0 if extra == 1 else tuple(range(extra)))
        if gradient.shape != shape:  # axes that it stretched from size 1
            stretched = tuple(axis for axis, size in enumerate(shape) if size != gradient.shape[axis])
            gradient = summed(gradient, stretched, keepdims=True)
    if gradient.dtype is not x.dtype and gradient.dtype != x.dtype:
        gradient = gradient.astype(x.dtype)
    if not shape and type(gradient) is ndarray:
        return gradient[()]  # a scalar's gradient is a number too
    return gradient

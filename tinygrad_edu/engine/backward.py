"""Backpropagation: the chain rule, applied from the result back to the leaves."""

from __future__ import annotations

from collections.abc import Callable, Container
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

from numpy import float64, ndarray

from .op import unchanged
from .support.arrays import Array
from .support.kernels import summed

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
    nodes: dict[int, Any] = {-root._order: root} if root.op else {}
    waiting = list(nodes)  # a heap gives its smallest entry first, so the times are negated
    while waiting:
        node = nodes[heappop(waiting)]
        upstream, rules = gradients[node], node.op.rules
        numbers = read(node) if read else node._saved  # the result, and then each input
        for i, x in enumerate(node.inputs):
            rule = rules[i]
            if rule is None or not x._tracked or (within is not None and x not in within):
                continue
            if rule is unchanged:  # a slope of 1
                contribution = upstream
            elif node._settings:
                contribution = rule(upstream, *numbers, **node._settings)
            else:
                contribution = rule(upstream, *numbers)  # the chain rule
            if type(contribution) is not float64 or type(x._numbers) is not float64:  # scalars are not broadcast
                contribution = unbroadcast(contribution, x._numbers)
            if x in gradients:
                gradients[x] = gradients[x] + contribution
            else:
                gradients[x] = contribution
                if x.op is not None:
                    priority = -x._order
                    nodes[priority] = x
                    heappush(waiting, priority)
            if observe:
                observe(node, i, upstream, contribution, gradients[x])
    return gradients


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

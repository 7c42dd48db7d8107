"""Backpropagation: the chain rule, applied from the result back to the leaves."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from heapq import heappop, heappush
from typing import Any

from numpy import float64, ndarray

from . import errors, faults, operands, shaping
from .arrays import Array, all_finite, quiet
from .kernels import summed
from .ops import unchanged
from .value import Value

# Told of each step: the node, which of its inputs, the upstream gradient, the contribution, the total.
Observer = Callable[[Value, int, Array, Array, Array], None]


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
    nodes = {-root._order: root} if root.op else {}
    waiting = list(nodes)  # a heap gives its smallest entry first, so the times are negated
    while waiting:
        node = nodes[heappop(waiting)]
        upstream = gradients[node]
        numbers = read(node) if read else node._saved  # the result, and then each input
        for i, x in enumerate(node.inputs):
            rule = node._rules[i]
            if rule is None or not x._tracked or (within is not None and x not in within):
                continue
            contribution = upstream if rule is unchanged else rule(upstream, *numbers)  # the chain rule
            if type(contribution) is not float64 or type(x._data) is not float64:  # scalars are not broadcast
                contribution = unbroadcast(contribution, x._data)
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
        gradient = shaping.cast(gradient, dtype=x.dtype)
    if not shape and type(gradient) is ndarray:
        return gradient[()]  # a scalar's gradient is a number too
    return gradient


@quiet
def backward(root: Value, grad: Any = None) -> None:
    """`root.backward()`: work out all the gradients, check them, and only then store them."""
    seed = operands.first_gradient(root, grad)
    gradients = backpropagate(root, seed)
    healthy = all_finite(root._as_computed())
    fused = []
    for node, gradient in gradients.items():
        if node.op is None:
            if node._order > root._order:  # requires_grad was switched on after the forward pass
                raise errors.tracked_too_late(node)
            if node._grad is not None:  # leaves accumulate
                gradients[node] = gradient = node._grad + gradient
            healthy = healthy and all_finite(gradient)
        elif node._skipped:
            fused.append(node._skipped(gradient))
    if not healthy:
        raise faults.non_finite(root, seed)
    for skipped in fused:  # nothing depends on these, but you may want to look at them
        gradients |= {x: gradients.get(x, 0) + gradient for x, gradient in skipped.items()}
    for node, gradient in gradients.items():
        node._grad = gradient
        node._grad_is = None


def ancestry(root: Value, since: int = -1) -> list[Value]:
    """`root` and every Value behind it, inputs before results. Results older than `since` are not opened."""
    found, waiting = {root: None}, [root]
    while waiting:
        node = waiting.pop()
        if node._tracked and node._order > since:
            for x in node.inputs:
                if x not in found:
                    found[x] = None
                    waiting.append(x)
    return sorted(found, key=lambda node: node._order if node._is_result else 0)


def downstream(sources: Iterable[Value], nodes: list[Value]) -> set[Value]:
    """The sources, and all that is computed from them among `nodes`, which come inputs first."""
    found = set(sources)
    for node in nodes:
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found

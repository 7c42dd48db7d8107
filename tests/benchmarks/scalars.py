"""Graphs of single numbers, beside micrograd: time an op, bytes a node, and how both grow."""

import random
import sys
import tracemalloc
from itertools import pairwise

NETS = {100: (2, 6, 4, 1), 1700: (2, 28, 27, 1), 68_000: (2, 183, 182, 1)}  # about this many ops


class FourSlots:
    """The least that a scalar node can be: it stores its local slopes, and checks nothing."""

    __slots__ = ("data", "grad", "inputs", "slopes")

    def __init__(self, data, inputs=(), slopes=()):
        self.data, self.grad, self.inputs, self.slopes = data, 0, inputs, slopes

    def __add__(self, other):
        return FourSlots(self.data + other.data, (self, other), (1, 1))

    def __mul__(self, other):
        return FourSlots(self.data * other.data, (self, other), (other.data, self.data))

    def relu(self):
        return FourSlots(max(self.data, 0), (self,), (float(self.data > 0),))

    def backward(self):
        order, seen = [], set()

        def visit(node):
            seen.add(node)
            for x in node.inputs:
                if x not in seen:
                    visit(x)
            order.append(node)

        visit(self)
        self.grad = 1
        for node in reversed(order):
            for x, slope in zip(node.inputs, node.slopes):
                x.grad += slope * node.grad


def _value_class(library):
    if library == "four slots":
        return FourSlots
    if library == "micrograd":
        from micrograd.engine import Value

        sys.setrecursionlimit(100_000)
    else:
        from tinygrad_edu import Value
    return Value


def _network(library, sizes):
    """A ReLU network in micrograd's style, its parameters and its count of ops."""
    Value, rng = _value_class(library), random.Random(0)
    layers = [
        [[Value(rng.uniform(-1, 1)) for _ in range(nin + 1)] for _ in range(nout)] for nin, nout in pairwise(sizes)
    ]

    def forward():
        x = [Value(0.5 - 0.75 * (i % 2)) for i in range(sizes[0])]
        for layer in layers:
            x = [sum((w * xi for xi, w in zip(x, weights)), weights[-1]) for weights in layer]
            x = [z.relu() for z in x] if len(x) > 1 else x
        return x[0]

    neurons = [weights for layer in layers for weights in layer]
    return forward, [w for weights in neurons for w in weights], sum(2 * len(w) - 1 for w in neurons) - 1


def forward_and_backward(library, sizes, samples=1):
    forward, params, ops = _network(library, sizes)

    def run():
        for p in params:
            p.grad = 0
        out = sum((forward() for _ in range(samples - 1)), forward())
        out.backward()
        return out

    return run, ops * samples, [run().data, sum(p.grad for p in params)]


def node_bytes(library):
    forward, _, ops = _network(library, NETS[68_000])
    tracemalloc.start()
    out = forward()
    out.backward()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / ops


def chain(ops):
    from tinygrad_edu import Value

    def run():
        x = y = Value(1.0)
        for _ in range(ops // 2):
            y = y * x + x
        y.backward()

    return run, ops, 0

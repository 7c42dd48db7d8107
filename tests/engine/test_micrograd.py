"""Code that was written for micrograd's Value runs on ours, to the same numbers."""

import random

import micrograd.engine
import micrograd.nn
import pytest

from tinygrad_edu import Value


def test_operators():
    def run(Value):
        a, b = Value(-1.5), Value(2.5)
        c = a * b + b**3
        c += c + 1
        c += (b - a).relu() - 4 / c + sum((a * k for k in range(3)), b)
        c = -c / 2 - (3 - a)
        c.backward()
        return [c.data, a.grad, b.grad]

    assert run(Value) == pytest.approx(run(micrograd.engine.Value), rel=1e-13)
    assert Value(1.0, label="a").label == "a"


def test_micrograds_own_nn_trains_to_the_same_numbers(monkeypatch):
    def train(Value):
        monkeypatch.setattr(micrograd.nn, "Value", Value)
        random.seed(0)
        model = micrograd.nn.MLP(2, [6, 6, 1])
        for _ in range(20):
            scores = [model(list(map(Value, row))) for row in [[0, 0.5], [0.5, 1], [1, 0], [1, 1]]]
            loss = sum((1 + -y * score).relu() for y, score in zip([-1, 1, 1, -1], scores))
            loss = loss + 1e-4 * sum(p * p for p in model.parameters())
            model.zero_grad()
            loss.backward()
            for p in model.parameters():
                p.data -= 0.05 * p.grad
        return [loss.data, *(p.data for p in model.parameters())]

    assert train(Value) == pytest.approx(train(micrograd.engine.Value), rel=1e-10)

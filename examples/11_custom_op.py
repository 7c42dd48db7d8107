"""An op of your own, with its test. Run this file, or give it to pytest."""

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import Op, Value
from tinygrad_edu.testing import check_op, gradcheck

softsign = Op("softsign", lambda x: x / (1 + np.abs(x)), lambda g, out, x: g / (1 + np.abs(x)) ** 2)


def test_softsign():
    check_op(softsign, (-10, 10))  # random shapes and numbers, to second order


def test_softsign_in_a_network():
    gradcheck(tg.nn.MLP(2, [3, 1], softsign), [0.5, -1.0])


if __name__ == "__main__":
    test_softsign()
    test_softsign_in_a_network()
    print("second derivative at 1:", tg.grad(tg.grad(softsign))(1.0))
    print(tg.explain(softsign(Value(1.0, "x"))))

"""Reverse-mode automatic differentiation. Read it in this order:

1. `op.py`: an operation is a forward function and one backward rule per input.
2. `ops.py`: the table of derivatives.
3. `value.py`: a number or array that remembers which operation made it.
4. `backward.py`: the chain rule, as one loop.

`support/` holds checks, messages, NumPy's spellings, symbols, and `grad` with its kin. The idea needs none of them.
"""

import sys

from .op import Op
from .support import access, checks, methods
from .support.choosing import maximum, minimum, where
from .support.errors import NonFiniteError
from .support.functional import grad, hessian, jacobian, jvp, value_and_grad, vjp
from .support.random import normal, seed, uniform
from .support.shaping import concatenate, stack
from .support.symbols import CompileError
from .value import Value, no_grad

__all__ = [
    "CompileError",
    "NonFiniteError",
    "Op",
    "Value",
    "access",
    "checks",
    "concatenate",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "maximum",
    "minimum",
    "no_grad",
    "normal",
    "seed",
    "stack",
    "uniform",
    "value_and_grad",
    "vjp",
    "where",
]

sys.modules[f"{__name__}.methods"] = methods  # where a model pickled by 0.2.0 looks for `Value.tanh`

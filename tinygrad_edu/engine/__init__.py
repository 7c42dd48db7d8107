"""Reverse-mode automatic differentiation. Read it in this order:

1. `op.py`: an operation is a forward function and one backward rule per input.
2. `value.py`: a number or array that remembers which operation made it.
3. `backward.py`: the chain rule, as one loop.
4. `ops.py`: the table of derivatives. `shaping.py` has those of indexing and reshaping.
5. `functional.py`: `grad(f)`, and derivatives of any order.

The other files hold checks, messages, short cuts, symbols and NumPy's spellings. The idea needs none of them.
"""

from .value import Value  # isort: skip  (first, because the other modules are built on it)
from .errors import NonFiniteError
from .functional import grad, hessian, jacobian, value_and_grad
from .op import Op, no_grad
from .random import seed
from .shaping import concatenate, stack

__all__ = [
    "NonFiniteError",
    "Op",
    "Value",
    "concatenate",
    "grad",
    "hessian",
    "jacobian",
    "no_grad",
    "seed",
    "stack",
    "value_and_grad",
]

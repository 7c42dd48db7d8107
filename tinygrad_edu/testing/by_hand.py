"""Checking a gradient that was derived by hand, against finite differences of the same function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine import Array, Value, as_float, numbers_of, snapshot
from .blame import alike, both, constant_factor, is_transposed
from .problem import Comparison, Problem


@dataclass
class HandProblem(Problem):
    """The gradient of the output's sum is `claimed`, and not found by backpropagation."""

    claimed: dict[Value, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.upstream = np.ones(self.out.shape)[()]

    def gradients(self, upstream: Array) -> dict[Value, Array]:
        return self.claimed


def called(f: Callable[..., Any], arguments: list[Any], given: tuple[Any, ...]) -> Any:
    """`f` on the arguments, each as the kind of thing that was given. If arrays will not do, it gets Values."""
    plain = [
        snapshot(x).copy() if isinstance(x, Value) and not isinstance(original, Value) else x
        for x, original in zip(arguments, given)
    ]
    try:
        return f(*plain)
    except AttributeError:  # such as .tanh()
        return f(*arguments)


def claims(answer: Any, leaves: dict[str, Value]) -> dict[Value, Array]:
    parts = answer if isinstance(answer, tuple) or (isinstance(answer, list) and len(leaves) > 1) else (answer,)
    if len(parts) != len(leaves):
        raise ValueError(f"grad must return one gradient for each of {', '.join(leaves)}, but returned {len(parts)}")
    found = {}
    for (name, x), part in zip(leaves.items(), parts):
        found[x] = as_float(numbers_of(part), float, f"the gradient for {name}")
    return found


def accusation(problem: HandProblem, finding: Comparison) -> str:
    x = problem.leaves[finding.name]
    mine, true = both(problem, finding.name)
    slip = ""
    if alike(mine, -true):
        slip = "wrong sign"
    elif np.count_nonzero(true) > 1 and (factor := constant_factor(mine, true)):
        slip = f"a constant factor, such as a sum for a mean; yours is {factor:.4g} times the true gradient"
    elif is_transposed(problem.claimed[x], true):
        slip = "it is transposed; a .T is missing, or one too many"
    how = ", along a random direction" if finding.element is None else ""
    return (
        f"Your gradient is wrong at {finding.place}{how}.\n"
        f"  yours gives              {finding.claimed:.6g}\n"
        f"  finite differences give  {finding.verdict.slope:.6g}" + (f"\nLikely slip: {slip}." if slip else "")
    )

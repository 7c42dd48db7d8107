"""`check_op`: a whole property-based test of an op, in one call."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..engine import Op, Value, quiet, validate
from ..extras import needs
from .check import GradientError, Report, examine, with_notes

with needs("testing", "check_op"):
    import hypothesis
    from hypothesis import strategies as st

    from . import strategies


def check_op(
    op: Callable[..., Any],
    *domains: Any,
    shapes: Any = None,
    settings: Any = None,
    order: int = 2,
    examples: int | None = None,
) -> Report:
    """Search for inputs on which `op` is wrong, and shrink them to a minimal case.

    It checks derivatives up to `order`, shapes, that float32 stays float32, and that no input is changed
    or shares memory with a result. `op` may also be a function of Values.

    - `domains`: one for each input, or one for all: `(low, high)`, or a function from a shape to a strategy.
    - `shapes`: one shape for each input, or a strategy for them. By default they broadcast together.
    - `settings`: the op's keywords, as values or strategies; or a function from the shapes to such a dict.
    - `examples`: how many to try. By default, as many as the hypothesis profile says.

    >>> log2 = Op("log2", np.log2, lambda g, out, x: g / x / float(np.log(2)))
    >>> check_op(log2, (0.1, 10), examples=10).agreed > 0
    True
    """
    count = len(op.rules) if isinstance(op, Op) else len(domains) or 1
    domains = domains or (strategies.DOMAIN,)
    if len(domains) not in (1, count):
        raise TypeError(f"give one domain, or one for each of the {count} inputs, but got {len(domains)}")
    shapes = strategies.broadcastable_shapes(count) if shapes is None else _strategy(shapes)
    order, total = validate.whole("order", order), Report()

    @st.composite
    def cases(draw: st.DrawFn) -> tuple[list[Any], dict[str, Any]]:
        drawn = draw(shapes)
        if len(drawn) != count or not all(isinstance(shape, tuple | list) for shape in drawn):
            raise TypeError(f"shapes must list a shape for each of the {count} input(s), but got {drawn}")
        inputs = [
            draw(domain(shape) if callable(domain) else strategies.arrays(tuple(shape), domain))
            for shape, domain in zip(drawn, itertools.cycle(domains))
        ]
        keywords = settings(*drawn) if callable(settings) else settings or {}
        return inputs, {name: draw(_strategy(x)) for name, x in keywords.items()}

    @hypothesis.settings(
        max_examples=examples or hypothesis.settings().max_examples,
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=[hypothesis.HealthCheck.too_slow, hypothesis.HealthCheck.nested_given],
    )
    @hypothesis.given(cases())
    def holds(case: tuple[list[Any], dict[str, Any]]) -> None:
        inputs, keywords = case
        f = partial(op, **keywords)
        _check_contract(f, inputs, getattr(op, "name", getattr(op, "__name__", "the function")))
        report = examine(f, tuple(inputs), order)
        total.agreed += report.agreed
        total.kinks += report.kinks
        total.lost += report.lost

    holds()
    if not total.agreed:
        raise GradientError(f"No slope could be judged, so nothing is proved; try another domain. {total}")
    return total


def _strategy(x: Any) -> Any:
    return x if isinstance(x, st.SearchStrategy) else st.just(x)


@quiet
def _check_contract(f: Callable[..., Any], inputs: list[Any], name: str) -> None:
    """What every op promises, besides its derivatives."""
    shape = None
    for dtype in (np.float64, np.float32):
        arguments = [Value(x, dtype=dtype) if np.asarray(x).dtype.kind == "f" else x for x in inputs]
        values = [x for x in arguments if isinstance(x, Value)]
        before = [np.array(x.data) for x in values]
        try:
            out = f(*arguments)
            if out.requires_grad and np.isfinite(out.data).all():
                out.backward(np.ones(out.shape))
        except FloatingPointError:
            continue  # in float64 the gradient check reports it; float32 may just have run out of range
        except ValueError as error:
            raise GradientError(with_notes(error)) from error
        shape = out.shape if shape is None else shape
        if out.dtype != dtype or out.shape != shape:
            raise GradientError(
                f"{name} gave {out.dtype} of shape {out.shape} for {dtype.__name__} input. A NumPy float64 "
                "constant widens the result, and a Python one does not: write math.pi ** 0.5, not np.sqrt(np.pi)."
            )
        if not all(np.array_equal(x.data, old) for x, old in zip(values, before)):
            raise GradientError(f"{name} changed one of its inputs")
        arrays = [array for x in dict.fromkeys([out, *values]) for array in (x.data, x.grad)]
        if any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2)):
            raise GradientError(f"a result or a gradient of {name} shares memory with another array")

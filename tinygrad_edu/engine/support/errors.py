"""Error messages that name the op, what it got, what it needed and the likely fix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Array
from .symbols import Symbol

if TYPE_CHECKING:
    from ..op import Op
    from ..value import Value


class NonFiniteError(FloatingPointError):
    """The loss or a gradient is NaN or infinite. The message names the first op at fault.

    >>> from tinygrad_edu import Value
    >>> Value(-1.0).log().backward()
    Traceback (most recent call last):
    tinygrad_edu.engine.support.errors.NonFiniteError: log(-1) gave nan in the forward pass. ...
    """


def wrong_count(op: Op, inputs: Sequence[Any]) -> TypeError:
    return TypeError(
        f"{op.name} has rules for {len(op.rules)} input(s), but was called with {len(inputs)}. Give Op one "
        "rule for each input (None if it has no derivative), and pass settings as keywords."
    )


def forward_failed(op: Op, numbers: Sequence[Array], error: Exception) -> Exception:
    shapes = " and ".join(str(x.shape) for x in numbers)
    reason = str(error).strip()
    if op.shape_advice:
        reason = op.shape_advice(*numbers)
    elif "could not be broadcast" in reason:
        reason = "counting from the right, each pair of sizes must be equal or one of them 1; reshape one"
    elif "read-only" in reason:
        reason = "an op must not change its inputs; write x = x + 1, not x += 1"
    kind = IndexError if isinstance(error, IndexError) else ValueError
    message = f"{op.name} cannot take {'shapes' if len(numbers) > 1 else 'shape'} {shapes}: {reason}"
    return np.exceptions.AxisError(message) if isinstance(error, np.exceptions.AxisError) else kind(message)


def refuse_detaching(x: Value, action: str) -> None:
    if x._tracked:
        raise TypeError(
            f"this Value tracks gradients, and {action} would lose them. To keep them, use the Value's own "
            "methods, such as .exp(), and join Values with tg.stack. For plain numbers, use .item() or .data. "
            "If it came from tg.grad, that gives plain numbers under tg.no_grad()."
        )


def refuse_symbol(x: Array, action: str) -> None:
    if type(x) is Symbol:
        x.refuse(action)


def tracked_too_late(leaf: Value) -> RuntimeError:
    return RuntimeError(
        f"requires_grad was switched on for {leaf.label or 'a Value'} after the forward pass, so its gradient "
        "would be incomplete; switch it on first, and run the forward pass again"
    )

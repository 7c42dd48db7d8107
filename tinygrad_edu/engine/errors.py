"""Error messages that name the op, what it got, what it needed and the likely fix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from . import value
from .arrays import Array, quiet
from .symbols import CompileError, Symbol

if TYPE_CHECKING:
    from .op import Op
    from .value import Value


class NonFiniteError(FloatingPointError):
    """The loss or a gradient is NaN or infinite. The message names the first op at fault.

    >>> from tinygrad_edu import Value
    >>> Value(-1.0).log().backward()
    Traceback (most recent call last):
    tinygrad_edu.engine.errors.NonFiniteError: log(-1) gave nan in the forward pass. ...
    """


_ADVICE = {
    "log": "log needs a positive input.",
    "log1p": "log1p needs an input above -1.",
    "sqrt": "sqrt, also inside std, has an infinite slope at 0 and no value below: add a small constant first.",
    "pow": "A fractional power needs a positive base, and a negative power needs a base other than 0.",
    "div": "The divisor is 0 or close to it: add a small constant to it.",
    "exp": "exp overflows on large inputs: softmax, logsumexp and softplus do not.",
    "binary_cross_entropy": "A probability is exactly 0 or 1: use binary_cross_entropy_with_logits.",
}


def check_definition(name: Any, forward: Any, rules: Sequence[Any]) -> None:
    if not (isinstance(name, str) and callable(forward) and rules):
        raise TypeError("write Op(name, forward, *rules): a string, a function, and one rule for each input")
    for rule in rules:
        if not (rule is None or callable(rule)):
            raise TypeError(f"each rule of {name} must be a function (g, out, *inputs) or None, not {rule!r}")


@contextmanager
def noted(where: str) -> Iterator[None]:
    """Say which of a user's functions an error came from, and how such functions are written."""
    try:
        yield
    except Exception as error:
        error.add_note(f"{where} Write np.exp(x), not math.exp(x), x.exp() or x.data, and change no argument in place.")
        raise


def wrong_count(op: Op, inputs: Sequence[Any]) -> TypeError:
    return TypeError(
        f"{op.name} has rules for {len(op.rules)} input(s), but was called with {len(inputs)}. Give Op one "
        "rule for each input (None if it has no derivative), and pass settings as keywords."
    )


def forward_failed(op: Op, numbers: Sequence[Array], error: Exception) -> Exception:
    shapes = " and ".join(str(x.shape) for x in numbers)
    reason = str(error).strip()
    if op.name == "matmul" and not all(x.ndim for x in numbers):
        reason = "@ is for vectors and matrices; multiply by a scalar with *"
    elif op.name == "matmul":
        reason = "the left one needs as many columns as the right one has rows; is a .T missing?"
    elif "could not be broadcast" in reason:
        reason = "counting from the right, each pair of sizes must be equal or one of them 1; reshape one"
    elif op.name == "transpose":
        reason = "list every axis, in its new order; to exchange two, use swapaxes"
    elif "read-only" in reason:
        reason = "an op must not change its inputs; write x = x + 1, not x += 1"
    kind = IndexError if isinstance(error, IndexError) else ValueError
    message = f"{op.name} cannot take shape{'s' * (len(numbers) > 1)} {shapes}: {reason}"
    return np.exceptions.AxisError(message) if isinstance(error, np.exceptions.AxisError) else kind(message)


def refuse_detaching(x: Value, action: str) -> None:
    if x._tracked:
        raise TypeError(
            f"this Value tracks gradients, and {action} would lose them. To keep them, use the Value's own "
            "methods, such as .exp(), and join Values with tg.stack. For plain numbers, use .item() or .data."
        )


def refuse_lost_update(leaf: Value, other: Any, sign: str) -> None:
    """`p -= lr * p.grad` would only point the name `p` at a new Value, and training would stand still."""
    if leaf._tracked and isinstance(other, np.ndarray | np.floating) and leaf._gradient() is not None:
        raise TypeError(
            f"p {sign}= ... makes a new Value and leaves the parameter as it was. To update it, write "
            f"p.data {sign}= ...; if you do want a new Value, write p = p {sign} ..."
        )


def refuse_symbol(x: Array, action: str) -> None:
    if type(x) is Symbol:
        raise CompileError(f"{action} reaches the numbers themselves, which change from step to step")


def tracked_too_late(leaf: Value) -> RuntimeError:
    return RuntimeError(
        f"requires_grad was switched on for {leaf.label or 'a Value'} after the forward pass, so its gradient "
        "would be incomplete; switch it on first, and run the forward pass again"
    )


def non_finite(root: Value, seed: Array) -> NonFiniteError:
    return NonFiniteError(f"{fault(root, seed)[1]} No gradient was written.")


@quiet
def fault(root: Value, seed: Array) -> tuple[Value, str]:
    """The first node at fault, and why. Only NaN and infinity that reach the root or a leaf are followed."""
    if _bad(_numbers(root)).any():
        return _forward_fault(root)
    if _bad(seed).any():
        return root, "The upstream gradient passed as grad= is not finite."
    source: dict[Value, tuple[Value, Array]] = {}

    def note(node: Value, i: int, upstream: Array, contribution: Array, total: Array) -> None:
        if _bad(total).any():
            source.setdefault(node.inputs[i], (node, contribution))

    value.backward.backpropagate(root, seed, observe=note)
    spoiled = [x for x in source if x.op is None]
    if not spoiled:
        return root, "A leaf's .grad is not finite once this pass is added to it; clear it with zero_grad()."
    node, contribution = source[spoiled[0]]
    while node in source:
        node, contribution = source[node]
    unchosen = any(x.op and x.op.name == "where" for x in value.backward.ancestry(root))
    hint = " tg.where computes both branches, so make the input safe in both." * unchosen
    if any(_bad(x).any() for x in node._saved):
        origin, reason = _forward_fault(node)
        return origin, f"{reason} The result hid it, but the gradient passes through it.{hint}"
    return node, f"The gradient through {_call(node, _bad(contribution))} is not finite. {_advice(node)}{hint}"


def _forward_fault(node: Value) -> tuple[Value, str]:
    while node._tracked and node.op is not None:
        pairs = list(zip(node.inputs, node._saved[1:]))
        nans = [(x, numbers) for x, numbers in pairs if np.isnan(numbers).any()]
        suspects = nans or [(x, numbers) for x, numbers in pairs if _bad(numbers).any()]
        if not suspects or not (nans or suspects[0][0]._tracked):  # an infinite constant may well be meant
            out = node._saved[0]
            made = np.asarray(out)[_bad(out)][:1]
            return (node, f"{_call(node, _bad(out))} gave {(*made, 'inf')[0]} in the forward pass. {_advice(node)}")
        x, numbers = min(suspects, key=lambda pair: pair[0]._order)
        if not x._tracked or x.op is None:
            name = x.label or f"an input of shape {x.shape}"
            made = np.asarray(numbers)[_bad(numbers)][0]
            return (x, f"{_call(node, _bad(numbers))} was given {made} by {name}. Check the data and the weights.")
        node = x
    return node, "The Value itself is not finite."


def _call(node: Value, bad: Array) -> str:
    """`log(-1)`: the op with its operands, at the first bad element where the shapes line up."""
    assert node.op is not None
    numbers = node._saved[1:]
    place = tuple(map(int, np.argwhere(bad)[0])) if bad.ndim and bad.any() else ()
    shown = []
    for x, array in zip(node.inputs, numbers):
        text = f"{array[place]:g}" if array.shape == bad.shape else f"{array:g}" if not array.ndim else None
        shown.append((f"{x.label}=" if x.label else "") + (text or f"shape {array.shape}"))
    where = f" at element {list(place)}" if place else ""
    return f"{node.op.name}({', '.join(shown)}){where}" + (f" (labelled {node.label!r})" if node.label else "")


def _advice(node: Value) -> str:
    assert node.op is not None
    return _ADVICE.get(node.op.name, "If the numbers are huge, lower the learning rate or scale the inputs.")


def _numbers(node: Value) -> Array:
    return node._saved[0] if node._saved else node._data


def _bad(x: Array) -> Array:
    return ~np.isfinite(x)

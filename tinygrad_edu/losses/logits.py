"""Looking behind a sigmoid or a softmax, for the logits that it was given."""

from __future__ import annotations

from ..engine import Op, Value, ops
from ..engine.arrays import Array
from ..engine.backward import backpropagate, unbroadcast
from ..engine.functional import as_it_was
from ..engine.ops import sigmoid, softmax


def logits_behind(p: Value, squash: Op, depth: int = 0) -> Value | None:
    """If p is `squash(z)`, perhaps reshaped, indexed or stacked since, then z treated in the same way."""
    if not (p.op and p.op.traceable and p.inputs) or depth > 50 or as_it_was(p, p._saved[0]) is not p:
        return None
    if p.op is squash:
        logits = as_it_was(p.inputs[0], p._saved[1])
    elif p.op in (sigmoid, softmax):
        return None
    else:
        parts = []
        for x, numbers in zip(p.inputs, p._saved[1:]):
            parts.append(logits_behind(as_it_was(x, numbers), squash, depth + 1))
            if parts[-1] is None:
                return None
        logits = p.op(*parts, **p._settings or {})
    if p._calls and logits.op is not None:  # in a picture, the logits now end the layer
        logits._calls = p._calls
    return logits if p._tracked else logits.detach()


def skipped_gradients(p: Value, y: Array, reduction: str, upstream: Array) -> dict[Value, Array]:
    """A fused loss goes round p, and round any reshaping since the sigmoid. These are their gradients from it."""
    skipped, waiting = {p}, [p]
    while waiting:
        node = waiting.pop()
        if node.op is not sigmoid:
            waiting += set(node.inputs) - skipped
            skipped.update(node.inputs)
    rule = ops.TABLE["binary_cross_entropy"].rules[0]
    assert rule is not None
    return backpropagate(p, unbroadcast(rule(upstream, None, p._saved[0], y, reduction), p._data), within=skipped)

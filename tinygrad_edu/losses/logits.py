"""Looking behind a sigmoid or a softmax, for the logits that it was given."""

from __future__ import annotations

from typing import NamedTuple

from ..engine import Op, Value, access
from ..engine.backward import backpropagate, unbroadcast
from ..engine.support.arrays import Array
from ..nn.module import Call
from . import table


def logits_behind(p: Value, squash: Op) -> Value | None:
    """If p is `squash(z)`, perhaps reshaped, indexed or stacked since, then z treated in the same way."""
    if not (p.op and p.inputs and (p.op is squash or p.op.rearranges)):
        return None
    sources, steps = access.behind_rearranging(p)
    if not all(x.op is squash and x.inputs for x in sources):
        return None
    logits: dict[Value, Value] = {}
    for x in (*sources, *steps):
        out, *inputs = access.saved(x)
        if x.op is None or access.as_it_was(x, out) is not x:  # its numbers have been changed by hand
            return None
        if x.op is squash:
            logits[x] = access.as_it_was(x.inputs[0], inputs[0])
        else:
            logits[x] = x.op(*(logits[source] for source in x.inputs), **access.settings(x))
        if logits[x].op is not None and not access.notes(logits[x], Call):  # in a picture, they now end the layer
            access.note(logits[x], *access.notes(x, Call))
    return logits[p] if p.requires_grad else logits[p].detach()


class Bypassed(NamedTuple):
    """A note on a fused loss: the probabilities that it went round."""

    p: Value


def _bypassed_gradients(loss: Value, upstream: Array) -> dict[Value, Array]:
    """The gradients of those probabilities, and of any reshaping since the sigmoid."""
    notes, rule = access.notes(loss, Bypassed), table.bce.rules[0]
    if not (notes and rule):
        return {}
    p, y = notes[0].p, access.saved(loss)[2]
    gradient = unbroadcast(rule(upstream, None, access.saved(p)[0], y, **access.settings(loss)), access.numbers(p))
    sources, steps = access.behind_rearranging(p)
    return backpropagate(p, gradient, within={*sources, *steps})


table.sigmoid_bce.bypassed = _bypassed_gradients

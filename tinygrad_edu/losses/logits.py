"""Looking behind a sigmoid or a softmax, for the logits that it was given."""

from typing import NamedTuple

from ..engine import Array, Op, Value, uncopied
from ..engine.backward import backpropagate, unbroadcast
from ..engine.graph import behind_rearranging, notes
from ..engine.transforms.higher_order import as_it_was
from ..nn.module import Call
from . import ops


def logits_behind(p: Value, squash: Op) -> Value | None:
    """If p is `squash(z)`, perhaps reshaped, indexed or stacked since, then z treated in the same way."""
    if not (p.op and p.inputs and (p.op is squash or p.op.rearranges)):
        return None
    sources, steps = behind_rearranging(p)
    if not all(x.op is squash and x.inputs for x in sources):
        return None
    logits: dict[Value, Value] = {}
    for x in (*sources, *steps):
        out, *inputs = x.saved
        if x.op is None or as_it_was(x, out) is not x:  # its numbers have been changed by hand
            return None
        if x.op is squash:
            logits[x] = as_it_was(x.inputs[0], inputs[0])
        else:
            logits[x] = x.op(*(logits[source] for source in x.inputs), **x.settings or {})
        if logits[x].op is not None and not notes(logits[x], Call):  # in a picture, they now end the layer
            logits[x].notes += (*notes(x, Call),)
    return logits[p] if p.requires_grad else logits[p].detach()


class Bypassed(NamedTuple):
    """A note on a fused loss: the probabilities that it went round."""

    p: Value


def _bypassed_gradients(loss: Value, upstream: Array) -> dict[Value, Array]:
    """The gradients of those probabilities, and of any reshaping since the sigmoid."""
    bypassed, rule = notes(loss, Bypassed), ops.bce.rules[0]
    if not (bypassed and rule):
        return {}
    p, y = bypassed[0].p, loss.saved[2]
    gradient = unbroadcast(rule(upstream, None, p.saved[0], y, **loss.settings or {}), uncopied(p))
    sources, steps = behind_rearranging(p)
    return backpropagate(p, gradient, within={*sources, *steps})


ops.sigmoid_bce.bypassed = _bypassed_gradients

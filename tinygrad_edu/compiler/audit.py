"""Comparing the first loss's graph with the model and the optimizer: will this step train what it is meant to?"""

from ..engine import Value, ancestry, is_result
from ..engine.parameters import is_optimized, registered_at
from ..nn import Module
from ..nn.state.walk import walk
from ..optim import Optimizer
from ..optim.late_layers import late_layer, refuse_late_layers
from .reachable import reachable


def reachable_tensors(model: Module) -> dict[Value, str]:
    """The tensors that its code can reach, as through a global, by name. A scalar there is taken for a constant."""
    places = reversed(reachable({"model": model}))
    return {x.thing: str(x.key) for x in places if isinstance(x.thing, Value) and x.thing.size > 1}


def audit(model: Module, optimizer: Optimizer, out: object, loss: Value, start: int, outside: dict[Value, str]) -> None:
    """`out` is what the model returned, and `start` the time at which it was called."""
    paths = {x.thing: x.path for x in reversed(walk(model)) if isinstance(x.thing, Value)}
    held, nodes = set(optimizer.params), ancestry(loss)
    for node in ancestry(loss, since=start):
        if is_result(node) and node.order < start:
            _refuse_old_result(node, paths.get(node), held)
    outputs = [x.thing for x in walk(out) if isinstance(x.thing, Value)]
    for x in (x for output in outputs for x in ancestry(output) if x.op is None and x.requires_grad):
        if x not in paths and (registered_at(x) or x in outside) and not is_optimized(x):
            _refuse_stranger(x, start, outside.get(x, ""))
    # Not a Value(x) that forward has kept: that has become a parameter since the start, if at all.
    untrained = [x for x in nodes if x.requires_grad and x in paths and x not in held and 0 < registered_at(x) < start]
    refuse_late_layers(optimizer, lambda place: place.thing in set(untrained))
    replaced = not held.isdisjoint(nodes) and any(p.requires_grad and p not in paths for p in held.difference(nodes))
    if untrained and replaced:  # the optimizer holds a parameter that has left the model
        raise late_layer(paths[untrained[0]])


def _refuse_old_result(node: Value, path: str | None, held: set[Value]) -> None:
    if path is not None or not held.isdisjoint(ancestry(node)):
        raise TypeError(
            f"{path or 'a Value that the step uses'} is the result of {node.op and node.op.name}, computed before the "
            "step, so it cannot be trained and would never change. For a parameter, do the arithmetic on the array, "
            "as in Value(array * 0.1); otherwise compute it in forward, or .detach() it"
        )


def _refuse_stranger(x: Value, start: int, name: str) -> None:
    if registered_at(x) > start:
        raise TypeError(
            "forward builds a layer, which would get new random weights on every call and never be trained; "
            "build it in __init__, and keep it in an attribute"
        )
    raise TypeError(
        f"forward uses {name if name.isidentifier() else 'a Value'}, of shape {x.shape}, which tracks gradients but is "
        "in no attribute of the model and in no optimizer, so nothing would train it; keep it, or its layer, in an "
        "attribute, or if it is a constant, set its .requires_grad = False"
    )


def sloped(loss: Value) -> set[Value]:
    """All that the loss depends on by some way that has a slope."""
    reached = {loss}
    for node in reversed(ancestry(loss)):
        if node in reached and node.op and not node.op.flat:
            reached.update(node.inputs)
    return reached


def refuse_flat(model: Module, optimizer: Optimizer, loss: Value) -> None:
    """A parameter whose every way to the loss is through an op such as `step` gets a gradient of 0 for ever."""
    if stuck := set(optimizer.params).intersection(x for x in ancestry(loss) if x.requires_grad) - sloped(loss):
        path = next((path for path, p in model.named_parameters() if p in stuck), "a parameter")
        raise TypeError(
            f"{path} reaches the loss only through a step, whose slope is 0 everywhere, so it would never learn; "
            "use a sigmoid or nn.Perceptron, or freeze it"
        )

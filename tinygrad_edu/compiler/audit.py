"""Comparing the first loss's graph with the model and the optimizer: will this step train what it is meant to?"""

from __future__ import annotations

from ..engine import Value, access
from ..engine.support.slips import all_pairs
from ..nn import Module
from ..nn.walk import walk
from ..optim import Optimizer
from ..optim.access import made_from
from ..optim.base import newcomer
from .reach import reachable


def reachable_tensors(model: Module) -> dict[Value, str]:
    """The tensors that its code can reach, as through a global, by name. A scalar there is taken for a constant."""
    places = reversed(reachable({"model": model}))
    return {x.thing: str(x.key) for x in places if isinstance(x.thing, Value) and x.thing.size > 1}


def audit(model: Module, optimizer: Optimizer, out: object, loss: Value, start: int, outside: dict[Value, str]) -> None:
    """`out` is what the model returned, and `start` the time at which it was called."""
    places = walk(model)
    paths = {x.thing: x.path for x in reversed(places) if isinstance(x.thing, Value)}
    held, nodes = set(optimizer.params), access.ancestry(loss)
    for node in access.ancestry(loss, since=start):
        if access.is_result(node) and access.made_at(node) < start:
            _refuse_old_result(node, paths.get(node), held)
    outputs = [x.thing for x in walk(out) if isinstance(x.thing, Value)]
    for x in (x for output in outputs for x in access.ancestry(output) if x.op is None and x.requires_grad):
        if x not in paths and (access.enrolled_at(x) or x in outside) and not access.is_optimized(x):
            _refuse_stranger(x, start, outside.get(x, ""))
    untrained = [x for x in nodes if x.op is None and x.requires_grad and x in paths and x not in held]
    untrained = [x for x in untrained if 0 < access.enrolled_at(x) < start]  # not a Value(x) that forward has kept
    replaced = not held.isdisjoint(nodes) and any(p.requires_grad and p not in paths for p in held.difference(nodes))
    whose = {id(place.thing): f"{place.path}." if place.path else "" for place in places}.get(id(made_from(optimizer)))
    for x in untrained:
        if replaced or (whose is not None and paths[x].startswith(whose) and not access.is_optimized(x)):
            raise newcomer(paths[x])


def _refuse_old_result(node: Value, path: str | None, held: set[Value]) -> None:
    if path is not None or not held.isdisjoint(access.ancestry(node)):
        raise TypeError(
            f"{path or 'a Value that the step uses'} is the result of {node.op and node.op.name}, computed before the "
            "step, so it cannot be trained and would never change. For a parameter, do the arithmetic on the array, "
            "as in Value(array * 0.1); otherwise compute it in forward, or .detach() it"
        )


def _refuse_stranger(x: Value, start: int, name: str) -> None:
    if access.enrolled_at(x) > start:
        raise TypeError(
            "forward builds a layer, which would get new random weights on every call and never be trained; "
            "build it in __init__, and keep it in an attribute"
        )
    raise TypeError(
        f"forward uses {name if name.isidentifier() else 'a Value'}, of shape {x.shape}, which tracks gradients but is "
        "in no attribute of the model and in no optimizer, so nothing would train it; keep it, or its layer, in an "
        "attribute, or if it is a constant, set its .requires_grad = False"
    )


def refuse_all_pairs(loss: Value, since: int, rows: int) -> None:
    """In a loss of the user's own, `prediction - y` with shapes (n, 1) and (n,) compares all n² pairs."""
    for node in access.ancestry(loss, since):
        if access.made_at(node) > since and node.shape == (rows, rows) and rows > 1:
            target, *_, prediction = sorted(node.inputs * 2 or [node] * 2, key=lambda x: x.requires_grad)
            if {x.shape for x in node.inputs} == {(rows, 1), (rows,)} and not target.requires_grad:
                raise all_pairs(prediction.shape, target.shape)


def sloped(loss: Value) -> set[Value]:
    """All that the loss depends on by some way that has a slope."""
    reached = {loss}
    for node in reversed(access.ancestry(loss)):
        if node in reached and node.op and not node.op.flat:
            reached.update(node.inputs)
    return reached


def refuse_flat(model: Module, optimizer: Optimizer, loss: Value) -> None:
    """A parameter whose every way to the loss is through an op such as `step` gets a gradient of 0 for ever."""
    if stuck := set(optimizer.params).intersection(x for x in access.ancestry(loss) if x.requires_grad) - sloped(loss):
        path = next((path for path, p in model.named_parameters() if p in stuck), "a parameter")
        raise TypeError(
            f"{path} reaches the loss only through a step, whose slope is 0 everywhere, so it would never learn; "
            "use a sigmoid or nn.Perceptron, or freeze it"
        )

"""Recording: run the ordinary forward pass, backward pass and update, with symbols in place of arrays."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..engine import CompileError, Value, ancestry, as_computed, quiet, tracking
from ..engine.backward import backpropagate, first_gradient
from ..engine.ownership import COMPILING, peek, swapped, uncopied
from ..engine.symbols import Node, Symbol, rehearsal
from ..optim import Optimizer
from ..optim.bundle import State
from ..optim.clipping import clipped
from .job import Job, is_ours
from .mutable_state import accumulated, carrying
from .program import Program, heading, plain, report, require_finite, stage, store
from .verify import MoreToCarry, carried_by_our_layers, verified
from .watch import Watch
from .workspace import Workspace


@quiet
def recorded(job: Job, batch: tuple[Any, Any], watch: Watch, workspaces: list[Workspace]) -> Program:
    """The program of one step."""
    record = partial(_record, job, batch, watch, workspaces)
    if not (ours := carried_by_our_layers(watch)).keys() <= watch.in_place.keys():
        raise MoreToCarry(ours)
    return record() if is_ours(job) else verified(record, job, batch, watch)


def _record(job: Job, batch: tuple[Any, Any], watch: Watch, workspaces: list[Workspace]) -> Program:
    program, optimizer, values = Program(), job.optimizer, watch.values
    paths = {p: path for path, p in job.model.named_parameters()}
    x, y = program.input("x", batch[0].copy()), program.input("y", batch[1].copy())
    lr = program.input("lr", optimizer.lr)
    program.arguments += [x.node, y.node, lr.node]
    symbols = {p: program.input(paths.get(p) or p.label or "parameter", peek(p)) for p in values}
    sources = {p: symbol.node for p, symbol in symbols.items()}

    program.effect(stage, "Forward")
    with COMPILING.lock, swapped(symbols, COMPILING), tracking(True), rehearsal(program.nodes):
        with carrying(program, watch) as program.carries, _at_rate(optimizer, lr):
            value = job.forward(x, y, first=True)
        for p, node in sources.items():
            if getattr(uncopied(p), "node", None) is not node:
                raise CompileError(f"the step changes the numbers of {node.name}, and a replay would not")
        found, loss = _backward(program, value, sources), as_computed(value)
        program.effect(report, loss)
    trained = [p for p in optimizer.params if p.requires_grad and p in found]
    if not trained:
        raise RuntimeError("no parameter of the optimizer gets a gradient from this loss; is it this model's?")
    grads = [found[p] for p in trained]
    if job.clip is not None:
        grads = clipped(grads, job.clip)[1]

    stepped, bundles = set(trained), optimizer.bundled({p: p for p in trained})
    shared = next((space for space in workspaces if space.bundles is bundles), None)  # with other shapes of batch
    program.workspace = space = shared or Workspace(optimizer, trained, [p for p in values if p not in stepped])
    program.buffers.update((node, space.view_of[p]) for p, node in sources.items())
    for p, grad in zip(trained, grads):
        program.effect(store, program.buffer(f"d_{sources[p].name}", space.grad_of[p]), grad)
    untrained = [p for p in values if p.op is None and p in found and p not in stepped]
    totals = [accumulated(program, p, sources[p].name, found[p]) for p in untrained]
    program.carries += totals
    staged = {}  # each waits in a buffer of its own until the checks have passed
    for carry in program.carries:
        if carry.new is not None:
            staged[carry.symbol.node] = program.buffer(f"new_{carry.symbol.node.name}", np.zeros_like(carry.buffer))
            program.effect(store, staged[carry.symbol.node], carry.new)

    program.effect(stage, "Stop here, with nothing changed, unless the loss and the gradients are finite")
    flat_grads = [program.buffer("grad", array) for array in space.grads]
    for numbers in (loss, *flat_grads, *(staged[total.symbol.node] for total in totals)):
        program.effect(require_finite, numbers)
    if staged:
        program.effect(stage, "Keep what the step has changed, other than the weights")
        for target, new in staged.items():
            program.effect(store, target, new)
    del value, found, grads  # their numbers take as much memory as an eager step's
    for k, grad in enumerate(flat_grads):
        program.effect(stage, _update_title(optimizer, [plain(sources[p].name) for p in bundles[k].params]))
        _update(program, optimizer, k, grad, lr)
    return program


@contextmanager
def _at_rate(optimizer: Optimizer, lr: Symbol) -> Iterator[None]:
    """For a block, a stand-in takes the place of the learning rate."""
    before, optimizer.lr = optimizer.lr, lr
    try:
        yield
    finally:
        optimizer.lr = before


def _backward(program: Program, loss: Value, sources: dict[Value, Node]) -> dict[Value, Any]:
    """Backpropagate, and name each result after its op and each gradient after its result."""
    names, counts = {p: node.name for p, node in sources.items()}, Counter[str]()
    for value in ancestry(loss):
        if value.op and type(symbol := uncopied(value)) is Symbol and value not in names:
            counts[value.op.name] += 1
            names[value] = "loss" if value is loss else value.label or f"{value.op.name}{counts[value.op.name]}"
            symbol.node.name = symbol.node.name or names[value]

    def note(node: Value, i: int, upstream: Any, contribution: Any, total: Any) -> None:
        if type(total) is Symbol and node.op and node.inputs[i] in names and not total.node.name:
            total.node.name = f"d_{names[node.inputs[i]]}"
            program.comments[total.node] = f"back through {plain(names.get(node, node.op.name))}"

    program.effect(heading, "Backward: d_z is the gradient of the loss with respect to z")
    return backpropagate(loss, first_gradient(loss, None), observe=note)


def _update_title(optimizer: Optimizer, names: list[str]) -> str:
    listed = ", ".join(names if len(names) <= 4 else [*names[:2], "...", names[-1]])
    return f"{plain(type(optimizer).__name__)} updates {listed}{', as one vector' if len(names) > 1 else ''}"


def _update(program: Program, optimizer: Optimizer, k: int, grad: Symbol, lr: Symbol) -> None:
    """Run the optimizer's own `update` on bundle k, and store the new weights and state."""
    space = program.workspace
    weight, t = program.buffer("weight", space.weights[k]), program.input("t", space.bundles[k].t + 1)
    program.arguments.append(t.node)
    targets: dict[str, Symbol] = {}

    def remembered(name: str) -> Symbol:
        if name not in targets:
            targets[name] = Symbol(program.buffer(name, space.state(k, name)).node)  # its numbers are not needed
        return targets[name].copy()

    state = State(remembered, t)
    with rehearsal(program.nodes), _at_rate(optimizer, lr):
        new = optimizer.update(weight.copy(), Symbol(grad.node).copy(), state)
    results = [("weight", weight, new), *((name, remembered(name), x) for name, x in vars(state).items())]
    for name, target, value in results:
        if value is None or np.shape(value) != target.shape:
            raise CompileError(f"to be compiled, an update must give {name} the parameter's shape, {target.shape}")
        if type(value) is Symbol and value.node.function:
            program.comments.setdefault(value.node, f"the new {plain(name)}")
    copies = [np.positive(value) for _, _, value in results]  # in case one of them is another's target
    for (_, target, _), value in zip(results, copies):
        program.effect(store, target, value)

"""Recording: run the ordinary forward pass, backward pass and update, with symbols in place of arrays."""

from __future__ import annotations

import gc
import random
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..engine import Value, operands
from ..engine.arrays import quiet
from ..engine.backward import ancestry, backpropagate
from ..engine.op import recording
from ..engine.random import generator
from ..engine.symbols import CompileError, Node, Symbol, rehearsal
from ..optim import Optimizer
from ..optim.bundle import State
from ..optim.tools import clipped
from .job import Job, is_ours
from .program import Program, heading, plain, report, require_finite, stage, store
from .simplify import fingerprints
from .watch import Watch
from .workspace import Workspace


@quiet
def recorded(job: Job, x: np.ndarray, y: np.ndarray, workspaces: list[Workspace]) -> Program:
    """The program of one step."""
    return _record(job, x, y, workspaces) if is_ours(job) else _verified(job, x, y, workspaces)


def _verified(job: Job, x: np.ndarray, y: np.ndarray, workspaces: list[Workspace]) -> Program:
    """A user's code is recorded twice and run eagerly once, to see that it does the same thing each time."""
    generator()  # so that the shared one exists, and is among those found
    sources = [x for x in gc.get_objects() if issubclass(type(x), np.random.BitGenerator | random.Random)]
    before, watch = _states(sources), job.watch()
    programs = []
    for _ in range(2):
        with _changing_nothing(watch):
            programs.append(_record(job, x, y, workspaces))
    with _changing_nothing(watch), recording(True), rehearsal():
        eager = job.forward(x.copy(), y.copy())._data
    if _states(sources) != before or fingerprints(programs[0]) != fingerprints(programs[1]):
        raise CompileError(
            "the step draws its own random numbers, or differs from run to run in some other way, and a replay "
            "would repeat one run for ever; use nn.Dropout, or draw the numbers outside and pass them in x"
        )
    (loss,) = (node.args[0].example for node in programs[0].nodes if node.function is report)
    if not np.allclose(loss, eager, rtol=1e-3, atol=1e-6, equal_nan=True):
        raise CompileError(
            "the step gives another loss while it is recorded, when stand-ins take the place of arrays; "
            "does it look at types, as isinstance(x, np.ndarray) does?"
        )
    return programs[0]


@contextmanager
def _changing_nothing(watch: Watch) -> Iterator[None]:
    """Undo and refuse any change that the user's code makes, and add their line to a refusal."""
    try:
        yield
    except CompileError as error:
        raise CompileError(f"{error}{_line(error)}") from None
    finally:
        changed = None if watch.holds() else watch.undo()
    if changed:
        raise CompileError(f"the step changes {changed}, and a replay would not; keep it out of the step")


def _record(job: Job, x: np.ndarray, y: np.ndarray, workspaces: list[Workspace]) -> Program:
    program, optimizer = Program(), job.optimizer
    paths = {p: path for path, p in job.model.named_parameters()}
    values = job.watch().values
    batch, targets = program.input("x", x.copy()), program.input("y", y.copy())
    lr = program.input("lr", optimizer.lr)
    program.arguments += [batch.node, targets.node, lr.node]
    symbols = {p: program.input(paths.get(p) or p.label or "parameter", p._data) for p in values}
    sources = {p: symbol.node for p, symbol in symbols.items()}

    program.effect(stage, "Forward")
    with _holding(symbols), recording(True):
        loss = job.forward(batch, targets)
        found = _backward(program, loss, sources)
        program.effect(report, loss._data)
    trained = [p for p in optimizer.params if p._tracked and p in found]
    if not trained:
        raise RuntimeError("no parameter of the optimizer gets a gradient from this loss; is it this model's?")
    grads = [found[p] for p in trained]
    if job.clip is not None:
        grads = clipped(grads, job.clip)[1]

    bundles = optimizer._bundled(trained)
    workspaces[:] = [space for space in workspaces if space.bundles is bundles]
    if not workspaces:
        stepped = set(trained)
        workspaces.append(Workspace(optimizer, trained, [p for p in values if p not in stepped]))
    program.workspace = space = workspaces[0]
    program.buffers.update((node, space.view_of[p]) for p, node in sources.items())
    for p, grad in zip(trained, grads):
        program.effect(store, program.buffer(f"d_{sources[p].name}", space.grad_of[p]), grad)

    program.effect(stage, "Stop here, with nothing changed, unless the loss and the gradients are finite")
    flat_grads = [program.buffer("grad", array) for array in space.grads]
    for numbers in (loss._data, *flat_grads):
        program.effect(require_finite, numbers)
    for k, grad in enumerate(flat_grads):
        program.effect(stage, _update_title(optimizer, [plain(sources[p].name) for p in bundles[k].params]))
        _update(program, optimizer, k, grad, lr)
    return program


def _backward(program: Program, loss: Value, sources: dict[Value, Node]) -> dict[Value, Any]:
    """Backpropagate, and name each result after its op and each gradient after its result."""
    names, counts = {p: node.name for p, node in sources.items()}, Counter[str]()
    for value in ancestry(loss):
        if value.op and type(value._data) is Symbol and value not in names:
            counts[value.op.name] += 1
            names[value] = "loss" if value is loss else value.label or f"{value.op.name}{counts[value.op.name]}"
            value._data.node.name = value._data.node.name or names[value]

    def note(node: Value, i: int, upstream: Any, contribution: Any, total: Any) -> None:
        if type(total) is Symbol and node.op and node.inputs[i] in names and not total.node.name:
            total.node.name = f"d_{names[node.inputs[i]]}"
            program.comments[total.node] = f"back through {plain(names.get(node, node.op.name))}"

    program.effect(heading, "Backward: d_z is the gradient of the loss with respect to z")
    return backpropagate(loss, operands.first_gradient(loss, None), observe=note)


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
        return targets.setdefault(name, program.buffer(name, space.state(k, name))).copy()

    state, rate = State(remembered, t), optimizer._lr
    optimizer._lr = lr  # type: ignore[assignment]
    try:
        new = optimizer.update(weight.copy(), grad.copy(), state)
    finally:
        optimizer._lr = rate
    results = [("weight", weight, new), *((name, remembered(name), x) for name, x in vars(state).items())]
    for name, target, value in results:
        if value is None or np.shape(value) != target.shape:
            raise CompileError(f"to be compiled, an update must give {name} the parameter's shape, {target.shape}")
        if type(value) is Symbol and value.node.function:
            program.comments.setdefault(value.node, f"the new {plain(name)}")
    copies = [np.positive(value) for _, _, value in results]  # in case one of them is another's target
    for (_, target, _), value in zip(results, copies):
        program.effect(store, target, value)


@contextmanager
def _holding(symbols: dict[Value, Symbol]) -> Iterator[None]:
    """For a block, each of these Values holds its symbol in place of its numbers."""
    before = [(p, p._data, p._writer, p._grad, p._grad_is) for p in symbols]
    for p, symbol in symbols.items():
        p._data, p._writer, p._grad, p._grad_is = symbol, None, symbol, None  # so that .grad is refused too
    try:
        yield
    finally:
        for p, *state in before:
            p._data, p._writer, p._grad, p._grad_is = state


def _states(sources: list[Any]) -> str:
    real = [x for x in sources if not isinstance(x, random.SystemRandom)]
    return repr([x.getstate() if isinstance(x, random.Random) else x.state for x in real])


def _line(error: Exception) -> str:
    """The user's own line at which a recording failed."""
    libraries = (Path(__file__).parents[1], Path(np.__file__).parent)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not any(map(Path(frame.filename).is_relative_to, libraries)):
            return f"\n  {frame.filename}, line {frame.lineno}: {frame.line}"
    return ""

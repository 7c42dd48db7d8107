"""An optimizer's part of a file. What it remembers is kept under the paths of its parameters."""

from typing import Any

from ..nn import Module
from ..nn.state.walk import walk
from ..optim import Optimizer


def described(optimizer: Optimizer, model: Module, arrays: dict[str, Any]) -> dict[str, Any]:
    """Its part of the header. What it remembers is added to `arrays`."""
    saved = optimizer.state_dict()
    memories = {path: memory for path, memory in zip(_paths(optimizer, model), saved["state"]) if path is not None}
    for i, memory in enumerate(memories.values()):
        arrays |= {f"state{i}_{j}": array for j, array in enumerate(memory.values())}
    return {
        "kind": saved["kind"],
        "settings": {name: x for name, x in saved["settings"].items() if not callable(x)},
        "paths": list(memories),
        "state": [list(memory) for memory in memories.values()],
    }


def state(saved: Any, arrays: dict[str, Any], optimizer: Optimizer, model: Module) -> dict[str, Any]:
    """What to give its `load_state_dict`."""
    if saved is None:
        raise ValueError("it was saved without an optimizer")
    memories = {
        path: {name: arrays[f"state{i}_{j}"] for j, name in enumerate(names)}
        for i, (path, names) in enumerate(zip(saved["paths"], saved["state"], strict=True))
    }
    paths, tracked = _paths(optimizer, model), {path for path, p in model.named_parameters() if p.requires_grad}
    hidden = {place.path for place in walk(model) if place.hidden} - memories.keys()  # older files left these out
    theirs, ours = ([path for path in each if path in tracked - hidden] for each in (memories, paths))
    if theirs != ours:
        raise ValueError(f"its optimizer trains {theirs}, but this one trains {ours}")
    return {
        "kind": saved["kind"],
        "settings": {name: tuple(x) if isinstance(x, list) else x for name, x in saved["settings"].items()},
        "shapes": [p.shape for p in optimizer.params],
        "state": [memories.get(path, {}) for path in paths],
    }


def _paths(optimizer: Optimizer, model: Module) -> list[str | None]:
    """None stands for a frozen Value that the model has since replaced, as it does a running mean."""
    paths = {p: path for path, p in model.named_parameters()}
    if any(p.requires_grad and p not in paths for p in optimizer.params):
        raise ValueError("the optimizer has parameters that are not this model's; make it from model.parameters()")
    return [paths.get(p) for p in optimizer.params]

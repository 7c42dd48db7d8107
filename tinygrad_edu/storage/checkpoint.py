"""`save` and `load`: a model and its optimizer, to and from the header and the arrays of an archive."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ..engine import checks
from ..nn import Dropout, Module
from ..optim import Optimizer
from . import archive, attributes, blueprint


def save(path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None) -> None:
    """Write a model, and its optimizer if given, to exactly `path`. An old file there is replaced atomically.

    >>> import tempfile
    >>> from tinygrad_edu import nn
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(f"{folder}/xor.npz", nn.MLP(2, [3, 1]))
    ...     load(f"{folder}/xor.npz")
    MLP(2-3-1)
    """
    if not isinstance(model, Module):
        raise TypeError(f"save needs an nn.Module, not a {type(model).__name__}; for an estimator, use pickle")
    weights = model.state_dict()
    arrays = {f"weight{i}": array for i, array in enumerate(weights.values())}
    plan = blueprint.describe(model)
    header: dict[str, Any] = {
        "class": type(model).__name__,
        "blueprint": plan,
        "outlines": {} if plan else blueprint.outlines(model),
        "parameters": [
            {"path": path, "label": p.label, "frozen": not p.requires_grad} for path, p in model.named_parameters()
        ],
        "modules": {
            path: {
                "training": module.training,
                "rng": _generator_state(module),
                "attributes": attributes.describe(module, arrays),
            }
            for path, module in model.named_modules()
        },
        "optimizer": None if optimizer is None else _describe_optimizer(optimizer, model, arrays),
    }
    archive.write(path, header, arrays)


def load(
    path: str | os.PathLike[str],
    model: Module | None = None,
    optimizer: Optimizer | None = None,
    *,
    max_bytes: int = 2**31,
) -> Any:
    """Read what `save` wrote, and return the model. If anything is wrong with the file, nothing is changed.

    A model made of the library's parts is rebuilt from the file alone. For any other, and to resume an
    optimizer, pass them in to be filled. A file whose arrays come to more than `max_bytes` is refused.

    >>> load("no-such-file.npz")
    Traceback (most recent call last):
    FileNotFoundError: ...
    """
    if not isinstance(model, Module | None) or (optimizer is not None and model is None):
        raise TypeError("write load(path), load(path, model) or load(path, model, optimizer)")
    checks.whole("max_bytes", max_bytes)
    try:
        header, arrays = archive.read(path, max_bytes)
        return _filled(header, arrays, model, optimizer)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, SyntaxError) as error:
        cause = error if type(error) is ValueError else f"it is damaged ({type(error).__name__}: {error})"
        raise ValueError(f"cannot load {os.fspath(path)}: {cause}") from None


def _filled(
    header: dict[str, Any], arrays: dict[str, Any], model: Module | None, optimizer: Optimizer | None
) -> Module:
    weights = {entry["path"]: arrays[f"weight{i}"] for i, entry in enumerate(header["parameters"])}
    plan = header["blueprint"]
    if model is None:
        if plan is None:
            raise ValueError(
                f"it holds a {header['class']} with code of your own; build one, and call load(path, model)"
            )
        model = blueprint.build(plan, header["parameters"], list(weights.values()))
    else:
        _check_outlines({"": blueprint.outline(plan)} if plan else header.get("outlines", {}), model)
    extras = [
        (module, _module_extras(module, header["modules"][path], arrays))
        for path, module in model.named_modules()
        if path in header["modules"]
    ]
    weights = model._checked_state(weights)
    frozen = {entry["path"] for entry in header["parameters"] if entry["frozen"]}
    if optimizer is not None:  # the last thing that can fail; it too changes all or nothing
        optimizer.load_state_dict(_optimizer_state(header["optimizer"], arrays, weights, _paths(model, optimizer)))
        for path, parameter in model.named_parameters():  # training is to go on as it was
            if path in frozen:
                parameter.requires_grad = False
    model.load_state_dict(weights)
    for module, found in extras:
        vars(module).update(found)
    return model


def _check_outlines(saved: dict[str, str], model: Module) -> None:
    """Weights of the right shapes mean something else under other activations."""
    for path, module in model.named_modules():
        if path in saved and (plan := blueprint.describe(module)) and (own := blueprint.outline(plan)) != saved[path]:
            raise ValueError(f"it holds {saved[path]}, but {path or 'the model'} is {own}")


def _module_extras(module: Module, saved: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """The module's attributes other than its parameters."""
    found = {"_columns": (), "training": bool(saved["training"])} | attributes.read(saved["attributes"], arrays, module)
    if isinstance(module, Dropout):
        found["rng"] = saved["rng"] and _generator(saved["rng"])
    return found


def _describe_optimizer(optimizer: Optimizer, model: Module, arrays: dict[str, Any]) -> dict[str, Any]:
    """Its part of the header. What it remembers is added to `arrays`."""
    state = optimizer.state_dict()
    for i, memory in enumerate(state["state"]):
        arrays |= {f"state{i}_{j}": array for j, array in enumerate(memory.values())}
    return {
        "kind": state["kind"],
        "settings": {name: x for name, x in state["settings"].items() if not callable(x)},
        "paths": _paths(model, optimizer),
        "state": [list(memory) for memory in state["state"]],
    }


def _optimizer_state(saved: Any, arrays: dict[str, Any], weights: dict[str, Any], paths: list[str]) -> dict[str, Any]:
    if saved is None:
        raise ValueError("it was saved without an optimizer")
    if saved["paths"] != paths:
        raise ValueError(f"its optimizer trains {saved['paths']}, but this one trains {paths}")
    return {
        "kind": saved["kind"],
        "settings": {name: tuple(x) if isinstance(x, list) else x for name, x in saved["settings"].items()},
        "shapes": [weights[path].shape for path in paths],
        "state": [
            {name: arrays[f"state{i}_{j}"] for j, name in enumerate(names)} for i, names in enumerate(saved["state"])
        ],
    }


def _paths(model: Module, optimizer: Optimizer) -> list[str]:
    paths = {p: path for path, p in model.named_parameters()}
    if not all(p in paths for p in optimizer.params):
        raise ValueError("the optimizer has parameters that are not this model's; make it from model.parameters()")
    return [paths[p] for p in optimizer.params]


def _generator_state(module: Module) -> Any:
    return module.rng.bit_generator.state if isinstance(module, Dropout) and module.rng else None


def _generator(state: dict[str, Any]) -> np.random.Generator:
    kinds = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
    bits = getattr(np.random, checks.choice("the generator", state["bit_generator"], kinds))(0)
    bits.state = state
    return np.random.Generator(bits)

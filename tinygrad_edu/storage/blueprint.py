"""Describing a model that is made of the library's parts, and building it again from the description.

A blueprint is a list of parts, inner ones first. Parts refer to each other and to parameters by number,
so whatever is shared stays shared.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine import Value, checks
from ..nn import MLP, Dropout, Layer, Module, Neuron, Perceptron, Sequential
from ..nn.layers import ACTIVATIONS, checked_activation

Blueprint = list[dict[str, Any]]

# What each kind of part holds, and of what sort each attribute is. A plural is a list.
FIELDS: dict[type[Module], dict[str, str]] = {
    Layer: {"activation": "activation", "weight": "parameter", "bias": "parameter"},
    Neuron: {"activation": "activation", "w": "parameters", "b": "parameter"},
    Dropout: {"p": "plain"},
    Sequential: {"layers": "parts"},
    MLP: {"layers": "parts", "dropout": "part"},
    Perceptron: {"lr": "plain", "weight": "parameter", "bias": "parameter", "errors": "plain"},
}
_NAMES = {function: name for name, function in ACTIVATIONS.items()}


def describe(model: Module) -> Blueprint | None:
    """The blueprint, or None if any part of the model is the user's own."""
    numbers: dict[Any, int] = {p: i for i, p in enumerate(model.parameters())}
    plan: Blueprint = []

    def encoded(x: Any, sort: str) -> Any:
        if sort.endswith("s"):
            return [encoded(part, sort[:-1]) for part in x]
        if sort == "plain" or x is None or isinstance(x, str):
            return x
        if isinstance(x, Module) and sort == "part" and x not in numbers:
            fields = FIELDS[type(x)]
            if vars(x).keys() - {"training", "rng", "_columns"} != fields.keys():
                raise KeyError("an attribute of the user's own")
            plan.append({"kind": type(x).__name__} | {name: encoded(getattr(x, name), s) for name, s in fields.items()})
            numbers[x] = len(plan) - 1
        return numbers[x] if isinstance(x, Module | Value) and sort != "activation" else _NAMES[x]

    try:
        encoded(model, "part")
    except (KeyError, TypeError):
        return None
    return plan


def build(plan: Blueprint, entries: list[dict[str, Any]], weights: list[np.ndarray]) -> Module:
    kinds = {kind.__name__: kind for kind in FIELDS}
    parameters = [
        Value(array, entry["label"], requires_grad=not entry["frozen"]) for entry, array in zip(entries, weights)
    ]
    parts: list[Module] = []

    def decoded(x: Any, sort: str) -> Any:
        if sort.endswith("s"):
            return [decoded(part, sort[:-1]) for part in x]
        if sort == "parameter" or (sort == "part" and isinstance(x, int)):
            return (parameters if sort == "parameter" else parts)[x]
        return x if sort == "plain" else checked_activation(x)

    for entry in plan:
        kind = kinds[checks.choice("a part", entry["kind"], kinds)]
        part = object.__new__(kind)  # its constructor would draw weights, only for them to be replaced
        vars(part).update({name: decoded(entry[name], sort) for name, sort in FIELDS[kind].items()})
        if isinstance(part, Dropout):
            part.p, part.rng = checks.real("the dropout rate", part.p, below=1), None
        if isinstance(part, Layer) and (part.weight.ndim != 2 or part.bias.shape != part.weight.shape[1:]):
            raise ValueError(f"a layer's weight has shape {part.weight.shape} and its bias {part.bias.shape}")
        parts.append(part)
    return parts[-1]


def outline(plan: Blueprint) -> str:
    """What two models must share for the same weights to mean the same: their layers and activations."""
    words = []
    for entry in plan:
        if entry["kind"] in ("Layer", "Neuron"):
            words.append(f"{entry['kind']}({entry['activation'] or 'linear'})")
        words += [part for part in entry.get("layers", []) if isinstance(part, str)]
    return ", ".join(words) or plan[-1]["kind"]


def outlines(model: Module) -> dict[str, str]:
    """The outline of each of the library's parts inside a model of the user's own, by path."""
    return {path: outline(plan) for path, module in model.named_modules() if (plan := describe(module))}

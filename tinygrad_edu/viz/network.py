"""`draw_network`: the textbook's circles and lines."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from ..engine import checks, no_grad
from ..engine.formulas import number
from ..nn import MLP, Dropout, Layer, Module, Neuron, Perceptron, Sequential
from ..nn.layers import activate, activation_name, samples
from .drawing import FAINT, FILLS, NEGATIVE, POSITIVE, Drawing, canvas, legend, span, table


@no_grad()
def draw_network(model: Module, x: Any = None, *, max_units: int = 8) -> Drawing:
    """A circle for each neuron and a line for each weight. Given one sample `x`, the circles show activations.

    Of a layer wider than `max_units`, only the first and last neurons are drawn. Dropout is left out.

    >>> draw_network(MLP(2, [3, 1])).source.count("shape=circle")
    6
    """
    checks.whole("max_units", max_units, 2)
    parts = _parts(model)
    if not parts or not isinstance(parts[0], Module):
        raise ValueError("draw_network needs a model that starts with a layer")
    nin = len(_weights(parts[0])[0])
    value = None if x is None else samples(parts[0], x, nin, None)
    if value is not None and value.size != nin:
        raise ValueError(f"draw_network shows one sample of {nin} numbers, but got shape {value.shape}")
    columns: list[dict[str, Any]] = [{"size": nin, "title": "input", "shown": value}]
    for part in parts:
        if isinstance(part, Module):
            weight, bias, title = _weights(part)
            columns.append({"size": len(bias), "title": title, "weight": weight, "bias": bias})
        else:
            columns[-1]["title"] = activation_name(part)
        columns[-1]["shown"] = value = None if value is None else activate(part, value)

    few = sum(column["weight"].size for column in columns[1:]) <= 12
    notes = [
        span("positive weight", POSITIVE, 13),
        span("negative weight", NEGATIVE, 13),
        span("thicker is larger", FAINT, 13),
    ]
    graph = canvas("LR", legend({}, notes), splines="line", ranksep="1.6", nodesep="0.45" if few else "0.15")
    earlier: list[int] = []
    for k, column in enumerate(columns):
        size, values = column["size"], None if column["shown"] is None else column["shown"].data.ravel()
        units = (
            list(range(size))
            if size <= max_units
            else [*range(max_units // 2), -1, *range(size - max_units // 2, size)]
        )
        with graph.subgraph(graph_attr={"rank": "same"}) as rank:
            heading = table([[span(column["title"], bold=True)], [span(f"{size} unit{'s' * (size > 1)}", FAINT, 12)]])
            rank.node(f"t{k}", f"<{heading}>", shape="plaintext")
            ids = [f"t{k}", *(f"u{k}_{unit % (size + 1)}" for unit in units)]
            for unit, name in zip(units, ids[1:]):
                rank.node(name, **_unit(unit, values, column.get("bias") if few else None, k == 0))
            for above, below in pairwise(ids):
                rank.edge(above, below, style="invis")
        units = [unit for unit in units if unit >= 0]
        if k:
            graph.edge(f"t{k - 1}", f"t{k}", style="invis", weight="0")
            largest = np.abs(np.nan_to_num(column["weight"])).max() or 1
            for i in earlier:
                for j in units:
                    graph.edge(f"u{k - 1}_{i}", f"u{k}_{j}", **_connection(column["weight"][i, j], largest, few))
        earlier = units
    return Drawing(graph)


def _parts(model: Any) -> list[Any]:
    """The model's layers and activations, in order."""
    if isinstance(model, MLP | Sequential):
        return [part for layer in model.layers for part in _parts(layer)]
    if isinstance(model, Module) and not isinstance(model, Layer | Neuron | Perceptron | Dropout):
        raise TypeError(f"draw_network cannot tell how a {type(model).__name__} is wired; use tg.draw(model(x))")
    return [] if isinstance(model, Dropout) else [model]


def _weights(part: Any) -> tuple[np.ndarray, np.ndarray, str]:
    weight = np.array([w.data for w in part.w]) if isinstance(part, Neuron) else part.weight.detach().data
    bias = np.ravel((part.b if isinstance(part, Neuron) else part.bias).detach().data)
    return weight.reshape(-1, len(bias)), bias, activation_name(getattr(part, "activation", "step"))


def _unit(unit: int, values: Any, biases: Any, first: bool) -> dict[str, str]:
    if unit < 0:
        return {"label": f"<{span('⋮', FAINT, 22)}>", "shape": "plaintext", "height": "0.3"}
    lines = [] if values is None else [span(number(values[unit]), size=13)]
    lines += [] if biases is None else [span(f"b = {number(biases[unit])}", FAINT, 11)]
    fill = FILLS["input"] if first else FILLS["result"]
    if values is not None and np.isfinite(values).all() and values[unit]:
        strength = 0.45 * abs(values[unit]) / np.abs(values).max()
        fill = f"{0.56 if values[unit] > 0 else 0.07} {strength:.2f} 1"  # hue, saturation, brightness
    look = {
        "shape": "circle",
        "style": "filled",
        "fillcolor": fill,
        "fixedsize": "true",
        "width": "0.88" if biases is None else "0.95",
    }
    return look | {"label": f"<{table([[line] for line in lines])}>" if lines else ""}


def _connection(weight: float, largest: float, labelled: bool) -> dict[str, str]:
    colour = POSITIVE if weight >= 0 else NEGATIVE
    look = {"color": colour, "penwidth": f"{0.3 + 2.7 * abs(np.nan_to_num(weight)) / largest:.2f}", "dir": "none"}
    if labelled:
        label = table([[span(number(weight), colour, 12)]]).replace("<TABLE", '<TABLE BGCOLOR="white"')
        look |= {"headlabel": f"<{label}>", "labeldistance": "3.2", "labelangle": "0"}
    return look

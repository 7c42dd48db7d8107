"""A layer that joins a model after its optimizer was made would never move.

The rule: an optimizer that was given all of a model's parameters refuses one more there, which gets a gradient and is
in no optimizer.
"""

from collections.abc import Callable
from typing import Any

from ..engine.parameters import is_optimized
from ..nn.state.walk import Place, walk


def refuse_late_layers(optimizer: Any, gets_a_gradient: Callable[[Place], bool]) -> None:
    model = optimizer.made_from and optimizer.made_from()
    for place in walk(model) if model is not None else ():
        p = place.thing
        if place.is_parameter and p.requires_grad and not is_optimized(p) and gets_a_gradient(place):
            raise late_layer(place.path)


def late_layer(path: str) -> TypeError:
    return TypeError(
        f"{path} gets a gradient, but the optimizer was made before it joined the model, and would never move it; "
        "make the optimizer again from model.parameters(), or freeze what is not to be trained"
    )

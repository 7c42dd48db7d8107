"""An activation is a name, a function of a Value, or None."""

from collections.abc import Callable

from ..engine import Value, validate

Activation = str | Callable[[Value], Value] | None

_METHODS = "step sigmoid tanh relu leaky_relu elu gelu silu softplus softmax log_softmax"
ACTIVATIONS: dict[str, Callable[[Value], Value]] = {"linear": lambda z: z}
ACTIVATIONS |= {name: getattr(Value, name) for name in _METHODS.split()}


def activate(activation: Activation, z: Value) -> Value:
    if activation is None:
        return z
    return ACTIVATIONS[activation](z) if isinstance(activation, str) else activation(z)


def activation_name(activation: Activation) -> str:
    if activation is None or isinstance(activation, str):
        return activation or "linear"
    return getattr(activation, "name", None) or getattr(activation, "__name__", type(activation).__name__)


def checked_activation(activation: Activation) -> Activation:
    if activation is None or callable(activation):
        return activation
    return validate.choice("activation", activation, ACTIVATIONS)


def refuse_lone_softmax(activation: Activation, width: int) -> None:
    if width == 1 and activation_name(activation) in ("softmax", "log_softmax"):
        raise ValueError(
            "a softmax over a single output is 1 whatever the input, so nothing can be learned; "
            'use "sigmoid", or one output for each class'
        )

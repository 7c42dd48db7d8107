"""Other frameworks' spellings, each with ours. They are not accepted, but the error says what to write."""

import functools
import re
from typing import Any, NoReturn, cast

from ..arrays import F

OURS = {
    "a keyword": {
        "dim": "axis=",
        "keepdim": "keepdims=",
        "unbiased": "ddof=1",
        "correction": "ddof=",
        "negative_slope": "slope=",
        "lr": "optimizer=optim.Adam(model.parameters(), lr=...)",
        "learning_rate": "optimizer=optim.Adam(model.parameters(), lr=...)",
        "validation_data": "validation=(X, y)",
        "validation_split": "validation=0.2",
        "verbose": "progress=",
        "initial_epoch": "start_epoch=",
    },
    "nn": {
        "Linear": "nn.Layer(nin, nout)",
        "Dense": "nn.Layer(nin, nout, activation)",
        "BatchNorm1d": "nn.BatchNorm(size)",
        "BatchNorm2d": "nn.BatchNorm(channels)",
        "Parameter": "Value(array)",
        "ModuleList": "a list",
        **{name: f'the name "{name.lower()}"' for name in ("ReLU", "Tanh", "Sigmoid", "GELU", "Softmax")},
        "LeakyReLU": 'the name "leaky_relu"',
        "MSELoss": "losses.mse",
        "CrossEntropyLoss": "losses.cross_entropy",
        "BCELoss": "losses.binary_cross_entropy",
    },
    "tinygrad_edu": {"cat": "tg.concatenate", "tensor": "tg.Value", "Tensor": "tg.Value", "randn": "tg.normal"},
    "a setting": {
        "learning_rate": "optimizer.lr = ...",
        "lr": "optimizer.lr = ...",
        "trainable": ".requires_grad = ...",
        "require_grad": ".requires_grad = ...",
        "frozen": ".requires_grad = False",
        "freeze": ".requires_grad = False",
        "rate": ".p = ...",
        "weights": ".weight.data = ...",
        "biases": ".bias.data = ...",
    },
}


def advice(where: str, name: str) -> str:
    return f"; here, write {OURS[where][name]}" if name in OURS[where] else ""


def no_attribute(where: str, name: str) -> NoReturn:
    raise AttributeError(f"{where} has no attribute {name!r}{advice(where, name)}")


class Missing:
    """An attribute that a Value does not have. A `__getattr__` would slow down those that it has."""

    def __init__(self, ours: str) -> None:
        self.ours = ours

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, value: Any, owner: Any = None) -> NoReturn:
        raise AttributeError(f"Value has no attribute {self.name!r}; here, write {self.ours}")


class Size(int):
    """What `v.size` gives: an `int` in every way, but that `v.size(0)` gets a hint."""

    def __call__(self, *axis: Any, **keywords: Any) -> NoReturn:
        raise TypeError("size is the count of all the numbers, and no method; here, write .shape, or .shape[axis]")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        """NumPy would take it for an int64, and so widen a float32."""
        return getattr(ufunc, method)(*(int(x) if type(x) is Size else x for x in inputs), **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def translating(function: F) -> F:
    """Add our spelling to Python's error for an unknown keyword."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except TypeError as error:
            name = "".join(re.findall(r"unexpected keyword argument '(\w+)'", str(error)))
            if name not in keywords or name not in OURS["a keyword"]:
                raise
            raise TypeError(f"{function.__name__} takes no {name}={advice('a keyword', name)}") from None

    return cast(F, call)

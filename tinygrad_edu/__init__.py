"""A small autograd framework for learning backpropagation.

>>> import tinygrad_edu as tg
>>> x = tg.Value(3.0, "x")
>>> (x * x).backward()
>>> print(x.grad)
6.0

To see how it works, start with `tinygrad_edu/engine/__init__.py`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import losses, metrics, nn, optim
from .engine import (
    CompileError,
    NonFiniteError,
    Op,
    Value,
    concatenate,
    grad,
    hessian,
    jacobian,
    jvp,
    maximum,
    minimum,
    no_grad,
    normal,
    seed,
    stack,
    uniform,
    value_and_grad,
    vjp,
    where,
)
from .engine.mistakes import hints
from .engine.ownership import COMPILING

if TYPE_CHECKING:
    from . import estimators as estimators
    from . import testing, viz
    from .compiler import compile_step
    from .storage import load, save
    from .training import Diagnosis, History, batches, diagnose, fit
    from .viz import Homework, Monitor, draw, explain

__version__ = "0.4.0"
__all__ = [
    "CompileError",
    "Diagnosis",
    "History",
    "Homework",
    "Monitor",
    "NonFiniteError",
    "Op",
    "Value",
    "batches",
    "compile_step",
    "concatenate",
    "diagnose",
    "draw",
    "explain",
    "fit",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "load",
    "losses",
    "maximum",
    "metrics",
    "minimum",
    "nn",
    "no_grad",
    "normal",
    "optim",
    "save",
    "seed",
    "stack",
    "testing",
    "uniform",
    "value_and_grad",
    "viz",
    "vjp",
    "where",
]

_ON_FIRST_USE = {
    "compile_step": "compiler",
    "fit": "training",
    "batches": "training",
    "History": "training",
    "diagnose": "training",
    "Diagnosis": "training",
    "save": "storage",
    "load": "storage",
    "draw": "viz",
    "explain": "viz",
    "Homework": "viz",
    "Monitor": "viz",
    **{package: package for package in ("viz", "testing", "estimators")},
}


def _on_first_use(name: str) -> Any:
    """The upper packages load on first use, so that importing the package costs little more than NumPy."""
    if name not in _ON_FIRST_USE:
        hints.no_attribute("tinygrad_edu", name)
    with COMPILING.lock:
        package = import_module(f".{_ON_FIRST_USE[name]}", __name__)
    return globals().setdefault(name, package if name == _ON_FIRST_USE[name] else getattr(package, name))


if not TYPE_CHECKING:  # or a type checker would let every misspelt name through
    __getattr__ = _on_first_use


def __dir__() -> list[str]:
    return __all__

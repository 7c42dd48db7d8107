"""The base class of every model: it finds its own parameters."""

from __future__ import annotations

from abc import ABCMeta
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from ..engine import Value, no_grad
from ..engine.arrays import as_float
from ..engine.backward import ancestry
from ..engine.operands import is_list_with_values
from ..engine.value import clock
from .data import check_columns


class _Checked(ABCMeta):
    """Catches a classic slip: `self.w = Value(...) * 0.1` is a result, and would never be trained."""

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        module = super().__call__(*args, **keywords)
        if vars(cls).get("__hash__", True) is None:  # @dataclass has taken that away
            cls.__hash__ = object.__hash__  # type: ignore[assignment, method-assign]
        for path, part in module._parts():
            if isinstance(part, Value) and part.op is not None and part.requires_grad:
                raise ValueError(
                    f"{cls.__name__}.{path} is the result of {part.op.name}, so it cannot be a parameter; "
                    "do the arithmetic on the array, as in Value(array * 0.1), or do it in forward"
                )
        return module


class Module(metaclass=_Checked):
    """A model, or a part of one. Subclass it and write `forward`.

    Its parameters are the Values in its attributes, also inside lists, dicts and other modules.

    >>> class Line(Module):
    ...     def __init__(self):
    ...         self.slope, self.offset = Value(2.0), Value(1.0)
    ...     def forward(self, x):
    ...         return self.slope * x + self.offset
    >>> Line()(3), [name for name, p in Line().named_parameters()]
    (Value(7.0), ['slope', 'offset'])
    """

    training = True
    _columns: tuple[str, ...] = ()  # those of the table that it was fitted on, if any

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        """Compute the output. Write this method, and call the module itself.

        >>> nn.Layer(2, 3)([1, 2]).shape
        (3,)
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x)")

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if self._columns and inputs:
            check_columns(self._columns, inputs[0], "the input")
        start = next(clock)
        out = self.forward(*inputs, **keywords)
        if type(out) is Value and out._order > start and out.inputs:  # so that pictures can group and name
            out._calls = (*out._calls, (self, start))
        return out

    def __setattr__(self, name: str, new: Any) -> None:
        old = vars(self).get(name)
        if isinstance(old, Value) and old._tracked and old.op is None and _is_new_numbers_for(old, new):
            raise TypeError(
                f"{type(self).__name__}.{name} is a parameter, and would be replaced by something that cannot be "
                f"trained; change its numbers instead, as in .{name}.data *= 0.1 or .{name}.data = array"
            )
        super().__setattr__(name, new)

    def named_parameters(self) -> list[tuple[str, Value]]:
        """Each parameter once, frozen or not, with its path, such as "layers.0.weight".

        >>> [path for path, p in nn.MLP(2, [1]).named_parameters()]
        ['layers.0.weight', 'layers.0.bias']
        """
        named = [(path, part) for path, part in self._parts() if isinstance(part, Value) and part.op is None]
        if len(dict(named)) != len(named):
            raise ValueError("two parameters have the same path; give the keys of their dicts distinct names")
        return named

    def parameters(self) -> list[Value]:
        """Each parameter once, for an optimizer.

        >>> len(nn.Neuron(2).parameters())
        3
        """
        return [parameter for _, parameter in self.named_parameters()]

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module, whose path is "", and each one inside it.

        >>> nn.Sequential(nn.Dropout()).named_modules()[1]
        ('layers.0', Dropout(0.5))
        """
        return [(path, part) for path, part in self._parts() if isinstance(part, Module)]

    def zero_grad(self) -> None:
        """Clear every parameter's gradient.

        >>> nn.Layer(2, 3).zero_grad()
        """
        for parameter in self.parameters():
            parameter.grad = None

    def train(self, mode: bool = True) -> Self:
        """Switch dropout on, throughout the model.

        >>> nn.Dropout().eval().train().training
        True
        """
        for _, module in self.named_modules():
            module.training = bool(mode)
        return self

    def eval(self) -> Self:
        """Switch dropout off, for validation and prediction.

        >>> nn.Dropout().eval()([1, 2]).data
        array([1., 2.])
        """
        return self.train(False)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """A block with dropout off and no graph. Afterwards each module is back in the mode that it had.

        >>> with (model := nn.Layer(1, 1)).evaluating():
        ...     model([1]).requires_grad
        False
        """
        modes = [(module, module.training) for _, module in self.named_modules()]
        self.eval()
        try:
            with no_grad():
                yield
        finally:
            for module, mode in modes:
                module.training = mode

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of every parameter's numbers, by path.

        >>> nn.Layer(3, 2).state_dict()["bias"]
        array([0., 0.])
        """
        return {path: np.array(parameter._data) for path, parameter in self.named_parameters()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take the numbers from `state_dict()`. If any does not fit, nothing is changed.

        >>> nn.Layer(1, 1).load_state_dict({"weight": [[2]], "bias": [1]})
        """
        for parameter, numbers in zip(self.parameters(), self._checked_state(state).values()):
            parameter._data, parameter._writer = numbers, None

    def _checked_state(self, state: Mapping[str, Any]) -> dict[str, Any]:
        own = dict(self.named_parameters())
        if own.keys() != state.keys():
            raise ValueError(
                f"the weights are for another kind of model: missing {sorted(own.keys() - state.keys())}, "
                f"unexpected {sorted(state.keys() - own.keys())}"
            )
        new = {path: as_float(state[path], parameter.dtype, path) for path, parameter in own.items()}
        for path, numbers in new.items():
            if numbers.shape != own[path].shape:
                raise ValueError(f"{path} has shape {own[path].shape}, but the weights have {numbers.shape}")
        return new

    def summary(self) -> str:
        """A table of the parameters, to print.

        >>> nn.MLP(2, [3, 1]).summary().splitlines()[-1]
        '13 parameters'
        """
        named = self.named_parameters()
        width = max((len(path) for path, _ in named), default=0)
        rows = [
            f"  {path:{width}}  {p.shape!s:12}  {p.size:>9,}{'' if p.requires_grad else '  frozen'}"
            for path, p in named
        ]
        return "\n".join([repr(self), *rows, f"{sum(p.size for _, p in named):,} parameters"])

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _parts(self) -> Iterator[tuple[str, Value | Module]]:
        """Every Value and module in here, once each, in the order in which they were assigned."""
        seen = set()
        waiting: list[tuple[str, Any]] = [("", self)]
        while waiting:
            path, part = waiting.pop()
            if id(part) in seen:
                continue
            seen.add(id(part))
            if isinstance(part, Value | Module):
                yield path, part
            elif isinstance(part, set | frozenset) and any(isinstance(x, Value | Module) for x in part):
                raise TypeError(f"{path} is a set, so its parameters would have no order; use a list")
            inside = [(key, x) for key, x in _entries(part) if not isinstance(x, int | float | str)]
            waiting += [(f"{path}.{key}" if path else str(key), x) for key, x in reversed(inside)]


def _is_new_numbers_for(parameter: Value, new: Any) -> bool:
    """Whether `new` is plain numbers, or is computed from this parameter and constants alone."""
    if not isinstance(new, Value):
        return isinstance(new, np.ndarray | np.number | int | float | list) and not is_list_with_values(new)
    if new.op is None or new.op.name == "identity":  # tg.grad's stand-in for the parameter
        return False
    if not new._tracked:  # made under no_grad, so there is only its op to go by
        return new.op.name in ("add", "sub", "mul", "div")
    return all(x is parameter for x in ancestry(new) if x._tracked and x.op is None)


def _entries(part: Any) -> Any:
    if isinstance(part, Module):
        return vars(part).items()
    if isinstance(part, Mapping):
        return part.items()
    return enumerate(part) if isinstance(part, list | tuple | deque) else ()

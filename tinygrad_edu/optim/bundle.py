"""Updating small parameters together, as one vector: a call to NumPy costs as much as a thousand additions."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine import Array, Value, as_float
from ..engine.ownership import assign, uncopied

Memory = dict[str, Any]  # one parameter's state, by name

_SMALL = 8192  # numbers. Joining a larger parameter to others would cost more than it saves.


class State:
    """What an optimizer remembers. `t` is the number of the step, and any other attribute starts as zeros."""

    __slots__ = ("__dict__", "_start", "t")

    def __init__(self, start: Callable[[str], Array], t: Any) -> None:
        self._start, self.t = start, t

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, self._start(name))

    if TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None: ...


class Bundle:
    """Parameters that are updated together. If `flat`, they are laid end to end; if not, there is just one."""

    def __init__(self, params: list[Value], memories: list[Memory], flat: bool) -> None:
        self.params, self.flat = params, flat
        self.dtype, self.t = params[0].dtype, int(memories[0].get("t", 0))
        ends = list(itertools.accumulate((p.size for p in params), initial=0))
        self.places = [(p, slice(*span), p.shape) for p, span in zip(params, itertools.pairwise(ends))]
        self._cuts = [(span if shape else span.start, shape if shape[1:] else None) for _, span, shape in self.places]
        self.shape = (ends[-1],) if flat else params[0].shape
        self._whole: Array = None  # the weights that it last made, and each parameter's part of them
        self._handed_out: list[Array] = [None]
        names = [name for name in memories[0] if name != "t"]
        self.remember({name: self.join([memory[name] for memory in memories]) for name in names})

    def join(self, arrays: list[Array]) -> Array:
        """A new array with all of the parameters' numbers."""
        return np.concatenate(arrays, None, dtype=self.dtype) if self.flat else np.array(arrays[0], self.dtype)

    def split(self, whole: Array) -> list[Array]:
        """A view of each parameter's part."""
        return [whole[span].reshape(shape) for _, span, shape in self.places] if self.flat else [whole]

    def remember(self, arrays: dict[str, Array]) -> None:
        """Take these arrays, uncopied, as the state."""
        shape, dtype = self.shape, self.dtype
        self.state = State(lambda name: np.zeros(shape, dtype), self.t)
        vars(self.state).update(arrays)

    def memories(self) -> Iterator[tuple[Value, Memory]]:
        """A copy of each parameter's state."""
        parts = {name: self.split(np.array(whole, self.dtype)) for name, whole in vars(self.state).items()}
        for i, p in enumerate(self.params):
            yield p, {"t": self.t} | {name: arrays[i] for name, arrays in parts.items()}

    def stepped(self, update: Callable[[Array, Array, State], Array], grads: Mapping[Value, Array]) -> Array:
        """The new weights, in a new array: a graph may still be reading the old ones."""
        self.state.t = self.t + 1
        new = update(*self._weight_and_grad(grads), self.state)
        if not self.flat:  # it may be a user's own
            if new is None or np.shape(new) != self.shape:
                got = "nothing" if new is None else f"shape {np.shape(new)}"
                raise ValueError(f"update must return the new weights, of shape {self.shape}, but returned {got}")
            new = as_float(new, self.dtype, "the result of update")
        self.t += 1
        return new.astype(self.dtype, copy=False)

    def _weight_and_grad(self, grads: Mapping[Value, Array]) -> tuple[Array, Array]:
        if len(self.params) == 1 and self.flat:
            return uncopied(self.params[0]).ravel(), grads[self.params[0]].ravel()
        numbers = list(map(uncopied, self.params))
        untouched = self.flat and all(map(operator.is_, numbers, self._handed_out))
        return self._whole if untouched else self.join(numbers), self.join([grads[p] for p in self.params])

    def hand_out(self, weights: Array) -> None:
        """Give each parameter its part of the new weights."""
        self._whole = weights
        if self.flat:
            self._handed_out = [weights[at].reshape(shape) if shape else weights[at] for at, shape in self._cuts]
        else:
            self._handed_out = [weights[()]]
        assign(self.params, self._handed_out)


def bundled(params: Iterable[Value], memories: dict[Value, Memory], flat: bool) -> list[Bundle]:
    """Small parameters go together if they are alike in dtype and history. The rest go alone."""
    groups: dict[Any, list[Value]] = {}
    for p in params:
        memory = memories.get(p, {})
        key = (p.dtype, int(memory.get("t", 0)), frozenset(memory) - {"t"}) if flat and p.size <= _SMALL else id(p)
        groups.setdefault(key, []).append(p)
    return [Bundle(group, [memories.pop(p, {}) for p in group], flat) for group in groups.values()]

"""What a step changes besides the weights, such as a running mean. The program keeps each in a buffer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import CompileError, Symbol, Value, constant, numbers_of
from ..engine.ownership import held_gradient, set_gradients
from ..nn.state.state_dict import as_constant
from ..nn.state.walk import Place
from .program import Program
from .watch import Route, Watch


@dataclass
class Carry:
    """The numbers at one route go into the buffer before a run. If the step changes them, they come out after it."""

    route: Route
    buffer: np.ndarray
    symbol: Symbol  # the buffer, in the program
    new: Any = None  # what the step leaves there, if that is something else
    replaces: Any = None  # if it puts a new array or Value in the place, rather than new numbers: how to make one

    def take_in(self, watch: Watch) -> None:
        self.buffer[...] = numbers_of(watch.carried[self.route].thing)

    def give_back(self, watch: Watch) -> None:
        place = watch.carried[self.route]
        if self.replaces:
            place.put(self.replaces(self.buffer.copy()[()]))
        elif self.new is not None and isinstance(place.thing, Value):
            place.thing.data = self.buffer
        elif self.new is not None:
            place.thing[...] = self.buffer


@dataclass
class GradientCarry(Carry):
    """The `.grad` of a Value that the optimizer does not hold. Nobody clears it, so each step adds to it."""

    def take_in(self, watch: Watch) -> None:
        gradient = held_gradient(self.route[0])
        self.buffer[...] = 0 if gradient is None else gradient

    def give_back(self, watch: Watch) -> None:
        set_gradients([(self.route[0], self.buffer.copy()[()])])


def accumulated(program: Program, leaf: Value, name: str, gradient: Any) -> Carry:
    buffer = np.zeros(leaf.shape, leaf.dtype)
    total = program.buffer(f"total_d_{name}", buffer)
    return GradientCarry((leaf,), buffer, total, total + gradient)


@contextmanager
def carrying(program: Program, watch: Watch) -> Iterator[list[Carry]]:
    """For a block, a stand-in takes the place of each thing that is carried. Then the carries say what it did."""
    groups: dict[Any, list[Place]] = {}  # an array that changes in place does so under each of its names
    for route, place in watch.carried.items():
        groups.setdefault(id(place.thing) if watch.in_place[route] else route, []).append(place)
    carries, stand_ins, originals = [], [], [(place, place.thing) for place in watch.carried.values()]
    try:
        for places in groups.values():
            thing = places[0].thing
            buffer = np.array(numbers_of(thing), order="C")
            symbol = program.buffer(places[0].path.removeprefix("model."), buffer)
            if not isinstance(thing, np.ndarray) and not buffer.ndim:
                symbol.example = symbol.node.example = buffer[()]
            carries.append(Carry(places[0].route, buffer, symbol))
            stand_ins.append(constant(symbol.copy()) if isinstance(thing, Value) else symbol.copy())
            for place in places:
                place.put(stand_ins[-1])
        yield carries
        for carry, stand_in, places in zip(carries, stand_ins, groups.values()):
            _note_the_change(carry, stand_in, places)
    finally:
        for place, thing in originals:
            place.put(thing)


def _note_the_change(carry: Carry, stand_in: Any, places: list[Place]) -> None:
    now, path = places[0].get(), places[0].path
    if places[1:] and any(place.get() is not stand_in for place in places):
        raise CompileError(f"the step replaces {path}, which has other names too; give each its own array")
    if isinstance(now, Value) and now.requires_grad:
        raise CompileError(f"the step keeps a result of the graph in {path}; keep its .detach() or its .data")
    new = numbers_of(now)
    same_kind = isinstance(now, Value) == isinstance(stand_in, Value) and hasattr(now, "dtype")
    if not same_kind or (new.shape, new.dtype) != (carry.buffer.shape, carry.buffer.dtype):
        raise CompileError(
            f"the step changes {path} from {_described(stand_in)} to {_described(now)}, and a replay needs the same "
            "kind of thing each time; start it off as what it becomes"
        )
    if now is not stand_in:
        carry.new, carry.replaces = new, _maker(now)
    elif type(new) is not Symbol or new.node is not carry.symbol.node:
        carry.new = new


def _maker(like: Any) -> Any:
    if isinstance(like, Value):
        return constant if like.op is None else as_constant
    return np.asarray if isinstance(like.example if type(like) is Symbol else like, np.ndarray) else np.positive


def _described(x: Any) -> str:
    if not hasattr(x, "dtype"):
        return f"a {type(x).__name__}"
    return f"{'a Value' if isinstance(x, Value) else 'an array'} of shape {x.shape} and dtype {x.dtype}"

"""A model's numbers as a flat dict: `state_dict`, and the way back."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..engine import Value, access
from ..engine.support.arrays import Array, as_float, as_numbers
from .kinds import Kind, entries, fields_of, is_mapping
from .snapshot import all_or_nothing
from .walk import Place, by_path, parameters, walk


class Carried:
    """A note on a result that has taken a constant's place. It is state, even if it tracks gradients."""


class StateDict(dict[str, Any]):
    """Arrays by path. `extras` has the shape of each that is no parameter, which a fresh model may not have yet."""

    extras: Mapping[str, tuple[int, ...]] = {}


def state_dict(model: Any) -> dict[str, Any]:
    held = _numbers(walk(model))
    state = StateDict({path: np.array(_read(place)) for path, place in held.items()})
    state.extras = {path: state[path].shape for path, place in held.items() if not place.is_parameter}
    return state


def load_state_dict(model: Any, state: Mapping[str, Any]) -> None:
    places = walk(model)
    own, extras = _numbers(places), getattr(state, "extras", {})
    targets = {path: own.get(path) or _vacancy(places, path, path in extras) for path in state}
    needed = {path for path, place in own.items() if place.is_parameter or is_the_librarys(place)}
    if not (isinstance(state, StateDict) or state.keys() <= parameters(places).keys()):
        needed = set(own)  # the parameters alone will do, but not with just some of the rest
    demand_paths(places, needed, state.keys(), [path for path, place in targets.items() if place is None])
    with all_or_nothing(model):
        for path, place in targets.items():
            assert place is not None
            any_shape = extras.get(path) == np.shape(state[path]) and not is_the_librarys(place)
            if (new := _taking(place, state[path], any_shape)) is not None:
                for each in (place, *(x for x in places if x.first is place)):
                    each.put(new)


def demand_paths(places: list[Place], needed: Collection[str], given: Collection[str], unexpected: list[str]) -> None:
    """Refuse numbers that are not this model's. Up to 0.2.0, whatever lay behind a plain object was left out."""
    hidden = {place.path for place in places if place.hidden}
    missing = {path for path in needed if path not in given} - (hidden if hidden.isdisjoint(given) else set())
    if missing or unexpected:
        raise ValueError(
            f"the weights are for another kind of model: missing {sorted(missing)}, unexpected {sorted(unexpected)}"
        )


def fill(path: str, parameter: Value, numbers: Any) -> None:
    access.assign([parameter], [_of_shape(path, parameter.shape, as_float(numbers, parameter.dtype, path))])


def as_constant(numbers: Any) -> Value:
    """A result that is not tracked. A leaf would count as a frozen parameter."""
    constant = Value(numbers, requires_grad=False)
    return constant.astype(constant.dtype)


def _numbers(places: list[Place]) -> Mapping[str, Place]:
    return by_path([place for place in places if not place.first and _holds_numbers(place)], "parameters")


def _holds_numbers(place: Place) -> bool:
    x = place.thing
    if place.kind is Kind.VALUE:  # other results of the graph are only kept to be looked at
        return not access.is_result(x) or bool(access.notes(x, Carried))
    return place.kind is Kind.ARRAY and x.dtype.kind in "fiub"


def _read(place: Place) -> Array:
    return access.peek(place.thing) if place.kind is Kind.VALUE else place.thing


def is_the_librarys(place: Place) -> bool:
    """Whether it is one of the fields of one of the library's layers."""
    while place.parent and place.parent.kind is Kind.CONTAINER:
        place = place.parent
    return place.parent is not None and place.key in fields_of(type(place.parent.thing))


def _vacancy(places: list[Place], path: str, is_extra: bool) -> Place | None:
    """Where an array can go that the model does not hold yet: it has None or a number there, or is unfitted."""
    for holder in reversed(places):
        start = f"{holder.path}." if holder.path else ""
        if not (holder.drawers and path.startswith(start)):
            continue
        drawer, name = holder.drawers[0], path.removeprefix(start)
        keys = [key for key, _ in entries(drawer) if str(key) == name]
        there = holder.inside.get(keys[0]) if keys else None
        if there and not (is_extra and there.kind is Kind.VALUE and not there.is_parameter):
            return None
        if keys or (is_mapping(drawer) and "." not in name and (is_extra or holder.kind is Kind.OBJECT)):
            place = there or Place(holder, drawer, keys[0] if keys else name, None, Kind.PLAIN)
            return None if is_the_librarys(place) else place
        if is_extra and isinstance(drawer, list) and name.isdigit():
            return _Appended(holder, drawer, name, None, Kind.PLAIN)
    return None


class _Appended(Place):
    """The end of a list that has grown."""

    def put(self, new: Any) -> None:
        self.drawer.append(new)


def _taking(place: Place, given: Any, any_shape: bool) -> Any:
    """What the place is to hold from now on, or None if its Value has taken the numbers."""
    own, numbers = place.thing, np.array(as_numbers(given, place.path))
    grows = own is None or (own.size == 1 and not is_the_librarys(place))  # as a running mean that starts at 0 does
    if place.is_parameter and (own.requires_grad or own.shape == numbers.shape or not (any_shape or grows)):
        return fill(place.path, own, numbers)
    if not (any_shape or grows):
        numbers = _of_shape(place.path, own.shape, numbers)
    if place.kind is Kind.VALUE:
        return as_constant(numbers)
    if is_the_librarys(place):
        return numbers.astype(own.dtype)
    return numbers if isinstance(own, np.ndarray) else numbers[()]


def _of_shape(path: str, shape: tuple[int, ...], numbers: Array) -> Array:
    if numbers.shape != shape:
        raise ValueError(f"{path} has shape {shape}, but the weights have {numbers.shape}")
    return numbers

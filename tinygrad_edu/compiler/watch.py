"""Noticing when anything that a recording took for granted has changed."""

from collections.abc import Mapping
from typing import Any

from ..engine import Value
from ..nn.state import Kind, Place, entries, kind_of
from ..nn.state.snapshot import Layout, Roots, Snapshot
from .reachable import reachable

Route = tuple[Any, ...]


class Watch:
    """Everything that can be reached from some objects, in a form that is quick to check.

    Two watches have the same `signature` if one recording serves both. The numbers at the `carried` routes are
    not taken for granted: a step reads them afresh.
    """

    def __init__(self, carried: Mapping[Route, bool], **roots: Any) -> None:
        self.places = reachable(Roots(roots))  # which keeps alive the objects whose ids are in the signature
        self.layout = Layout(self.places)
        self.in_place = carried  # for each of those routes, whether the step changes the array itself
        self.carried = {x.route: x for x in self.places if can_be_carried(x) and x.route in carried} if carried else {}
        self._forms = [(place, _form(place)) for place in self.carried.values()]
        live = set(self.carried.values())
        read = [place.thing for place in self.places if place not in live]
        self.values: list[Value] = list({id(x): x for x in read if isinstance(x, Value)}.values())
        unread = {id(place.thing) for place in live} - set(map(id, read))
        arrays = Snapshot(self.layout, but=[*self.layout.values, *(x.thing for x in live if id(x.thing) in unread)])
        self._changed_arrays = arrays.changed_arrays if arrays.contents else None
        self.signature = tuple(_form(x) if x in live else _mark(x, arrays.contents) for x in self.places)
        self.holds = self._holds if arrays.contents or self._forms else self.layout.holds

    def _holds(self) -> bool:
        if not self.layout.holds() or (self._changed_arrays and self._changed_arrays()):
            return False
        return not self._forms or all(_form(place) == form for place, form in self._forms)


def can_be_carried(place: Place) -> bool:
    """Whether it is an array or a constant, in a dtype that both back ends know."""
    x = place.thing
    if place.kind is Kind.VALUE:
        return not x.requires_grad
    return place.kind is Kind.ARRAY and (x.dtype.kind in "iub" or x.dtype.char in "fd") and x.dtype.isnative


def _form(place: Place) -> Any:
    return place.kind, place.thing.shape, place.thing.dtype


def _mark(place: Place, contents: Mapping[Place, Any]) -> Any:
    """The place's part of the signature."""
    x = place.thing
    if place.kind is Kind.VALUE:
        return id(x), x.requires_grad, x.shape, x.dtype
    if place.kind in (Kind.ARRAY, Kind.TABLE):
        return contents.get(place.first or place) or (id(x) if x.ndim else (type(x), x.item()))
    items = (item for container in place.containers for item in entries(container))
    held = tuple((key, type(y), y if kind_of(y.__class__) is Kind.PLAIN else None) for key, y in items)
    return (place.first and place.first.path) if place.kind in (Kind.CONTAINER, Kind.WRAPPER) else id(x), held

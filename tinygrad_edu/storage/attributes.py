"""Describing what a module holds: each attribute becomes an entry of the header, and its arrays go beside that."""

import math
from collections import Counter, OrderedDict, UserDict, UserList, deque
from collections.abc import Collection
from typing import Any

import numpy as np

from ..engine import Value, peek
from ..engine.arrays import as_text
from ..engine.mistakes.checked_array import CheckedArray
from ..nn import Module
from ..nn.state import Kind, Place, entries, is_mapping, package, walk
from ..nn.state.snapshot import generator_state
from . import digests, tables
from .archive import ARRAY_KINDS, Unstorable

Entry = dict[str, Any]

CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque, dict, Counter, OrderedDict)}
SCALARS = "?bhiqlBHIQLefdU"


class Describer:
    """The arrays that it meets are added to `arrays`. It leaves out the paths in `skip`."""

    def __init__(self, arrays: dict[str, Any], skip: Collection[str], parameters: Collection[int] = ()) -> None:
        self.arrays, self.skip, self.parameters = arrays, skip, parameters
        self._done: dict[Place, Entry] = {}
        self._shared = 0

    def attributes(self, place: Place) -> dict[str, Entry]:
        held = (item for container in place.containers for item in entries(container))
        ours = ("training", "_progress", "_declared") if place.kind is Kind.MODULE else ()  # in the header, or no state
        return {name: self._inner(place, name, x) for name, x in held if name not in ours}

    def _inner(self, holder: Place, key: Any, x: Any) -> Entry:
        if self.skip and is_skipped(f"{holder.path}.{key}".lstrip("."), self.skip):
            return {"left out": None}
        return self._entry(holder.inside[key]) if key in holder.inside else self._plain(x)

    def _entry(self, place: Place) -> Entry:
        place = place.first or place
        x = place.thing
        if place.kind is Kind.MODULE or place.is_parameter:
            return {"parameter" if place.is_parameter else "module": place.path}
        if _is_literal(x):
            return {"literal": repr(x)}
        if place.kind is Kind.TOOL:
            return {"left out": None}
        if place in self._done:  # what is shared stays shared
            self._shared += 1
            return {"same": self._done[place].setdefault("id", self._shared)}
        try:
            if place.kind in (Kind.CODE, Kind.OPAQUE):
                return digests.entry(x, self.parameters)
            entry = self._done[place] = {}
            entry |= self._described(place)
        except Unstorable:
            raise ValueError(
                f"cannot save {place.path}, a {type(x).__name__}, for load could neither restore nor check what is in "
                f"it; hold that in arrays, lists and dicts, or leave it out with skip=[{place.path!r}]"
            ) from None
        return entry

    def _described(self, place: Place) -> Entry:
        x, kind = place.thing, place.kind
        if kind is Kind.VALUE:
            return {"constant": self._array(peek(x))}
        if kind is Kind.ARRAY and place.inside and all(isinstance(y, Value | Module | None) for y in x.flat):
            return {"left out": None}  # those are saved under their own paths
        if kind is Kind.ARRAY:
            return self._array(x)
        if kind is Kind.TABLE:
            return {"table": self._data(tables.taken_apart(x))}
        if kind is Kind.GENERATOR:
            return {"generator": type(x).__name__, "state": self._data(generator_state(x))}
        if kind is not Kind.CONTAINER:
            return {"object": type(x).__name__, "attributes": self.attributes(place)}
        if _has_more_than_entries(x):
            raise Unstorable
        parts = [self._inner(place, key, inner) for key, inner in entries(x)]
        if is_mapping(x):
            parts = [{"container": "tuple", "parts": [self._key(key), part]} for key, part in zip(x, parts)]
        family = next((name for name, cls in reversed(CONTAINERS.items()) if isinstance(x, cls)), None)
        entry: Entry = {"container": family or ("dict" if is_mapping(x) else "list"), "parts": parts}
        return entry | {"maxlen": x.maxlen} if isinstance(x, deque) else entry

    def _key(self, key: Any) -> Entry:
        plain = all(place.kind in (Kind.PLAIN, Kind.ARRAY, Kind.CONTAINER) for place in walk(key))
        return self._data(key) if plain else {"named": str(key)}

    def _data(self, x: Any) -> Entry:
        """Something that the model does not hold as it is, such as a generator's state."""
        place = walk(x)[0]
        try:
            return self._plain(x) if place.kind is Kind.PLAIN else Describer(self.arrays, ())._entry(place)
        except ValueError:
            raise Unstorable from None

    def _plain(self, x: Any) -> Entry:
        if _is_literal(x):
            return {"literal": repr(x)}
        if isinstance(x, int | str) and not isinstance(x, np.generic):  # a subclass
            return {"literal": repr(int(x)) if isinstance(x, int) else str.__repr__(x)}
        return self._array(x)

    def _array(self, x: Any) -> Entry:
        array, more = np.asarray(x), {}
        is_plain = type(x) is np.ndarray or isinstance(x, np.memmap | CheckedArray)
        if isinstance(x, np.ndarray) and not is_plain:
            raise Unstorable  # such as a masked array, which is more than its numbers
        if array.dtype.kind in "OT":
            if (text := as_text(array)) is None or array.ravel().tolist() != text.ravel().tolist():
                parts = self._data(array.ravel().tolist())
                if not is_data(parts):
                    raise Unstorable
                return {"objects": parts, "shape": array.shape}
            array, more = text, {"as": "object"}
        if array.dtype.kind not in ARRAY_KINDS:
            raise Unstorable
        if not (array.ndim or isinstance(x, np.ndarray)) and array.dtype.char in SCALARS and _is_literal(array.item()):
            # An array each would make a long list of these slow.
            return {"literal": repr(array.item()), "dtype": np.dtype(array.dtype.char).name}
        name = f"attribute{len(self.arrays)}"
        self.arrays[name] = array
        return {"array": name} | more | ({"as": "array"} if isinstance(x, np.ndarray) and not array.ndim else {})


def is_skipped(path: str, skip: Collection[str]) -> bool:
    return any(path == name or path.startswith(f"{name}.") for name in skip)


def inner_entries(entry: Entry) -> list[Entry]:
    return [*entry.get("parts", ()), *entry.get("attributes", {}).values()]


def is_data(entry: Entry) -> bool:
    """Whether it can be made again from the file alone."""
    return entry.keys().isdisjoint(("left out", "code", "named", "object")) and all(map(is_data, inner_entries(entry)))


def _has_more_than_entries(container: Any) -> bool:
    """As a user's own kind of dict may, in its attributes."""
    attributes = getattr(container, "__dict__", {})
    if attributes is container or package(type(container)) in ("tinygrad_edu", "collections"):
        return False
    return bool(attributes.keys() - {"data"} if isinstance(container, UserDict | UserList) else attributes)


def _is_literal(x: Any) -> bool:
    if type(x) in (list, tuple, dict):
        try:
            return all(map(_is_literal, x.items() if type(x) is dict else x))
        except RecursionError:  # it holds itself
            return False
    return x is None or type(x) in (bool, int, str, bytes) or (type(x) is float and math.isfinite(x))

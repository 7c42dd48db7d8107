"""From the entries of a header back to attributes. What the file cannot make, such as a function, is the model's."""

import ast
import copy
import random
from collections import deque
from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..engine import Value, validate
from ..engine.dispatch import rebuilt
from ..nn.builtin import is_builtin
from ..nn.state.kinds import ABSENT, Kind, entries, fields_of, is_mapping
from ..nn.state.snapshot import generator_state, set_generator_state
from ..nn.state.state_dict import as_constant, of_shape
from ..nn.state.walk import Place, walk, with_entry
from . import digests, tables
from .attributes import CONTAINERS, SCALARS, Entry, inner_entries, is_data, is_skipped

_SCALARS = {np.dtype(char).name: np.dtype(char).type for char in SCALARS}
_DATA = (Kind.PLAIN, Kind.ARRAY, Kind.TABLE, Kind.CONTAINER, Kind.GENERATOR)


class Restorer:
    """`made` has, by path, the modules and parameters that come from the file. Any other is the model's own."""

    def __init__(
        self, arrays: Mapping[str, Any], made: Mapping[str, Any], skip: Collection[str], own: Collection[int] = ()
    ) -> None:
        self.arrays, self.made, self.skip, self.own = arrays, made, skip, own
        self._shared: dict[int, Any] = {}
        self._generators: set[int] = set()

    def fill(self, place: Place, attributes: Mapping[str, Entry]) -> Any:
        """Give a module what the file has for it. A plain object may be the caller's too, so a copy is returned."""
        holder = place.thing
        for name, entry in attributes.items():
            own = _inner(place, name)
            is_setting = is_builtin(holder) and name in holder.fields and name not in holder.learned
            if is_setting and own.thing is not ABSENT and _is_setting(entry, own):
                continue  # a layer of the library's keeps its own
            new = self.restored(entry, own)
            if name in fields_of(type(holder)) and own.kind is Kind.ARRAY and np.ndim(own.thing):
                of_shape(own.path, own.thing.shape, np.asarray(new))
            if new is not ABSENT and new is not own.thing:
                if place.kind is Kind.MODULE:
                    own.put(new)
                else:
                    holder = with_entry(holder, name, new)
        return holder

    def restored(self, entry: Entry, own: Place) -> Any:
        """What is to be at this place. ABSENT, if the file cannot make it and the model does not have it."""
        if is_skipped(own.path, self.skip) or "left out" in entry:
            return own.thing
        if "same" in entry:
            return self._shared.get(entry["same"], own.thing)
        if "id" in entry:
            self._shared[entry["id"]] = own.thing  # for whatever is inside it and refers back
        new = self._restored(entry, own)
        if "id" in entry:
            self._shared[entry["id"]] = new
        return new

    def _restored(self, entry: Entry, own: Place) -> Any:
        x = own.thing
        if "parameter" in entry or "module" in entry:
            return self._part(entry["parameter" if "parameter" in entry else "module"], own)
        if "code" in entry:
            return self._code(entry, own)
        if "object" in entry:
            return self._object(entry, own)
        if "generator" in entry:
            return self._generator(entry, x)
        if own.kind is Kind.CONTAINER and not _is_data(own):
            entry = _spelled_out(entry)
        if "container" in entry:
            return self._container(entry, own)
        new = self._data(entry)
        if new is None and not (_is_data(own) or own.kind is Kind.OPAQUE):  # such as a function of this model's
            if any(place.kind in (Kind.ARRAY, Kind.TABLE) for place in walk(x)):
                raise _mismatch(own, f"is a {type(x).__name__}, where the file has None")
            return x
        if own.kind is Kind.TABLE and "array" in entry and np.array_equal(np.asarray(x), new):
            return x  # before version 3, a file had a table's numbers alone
        if isinstance(x, Value) and x.requires_grad and x.op is None:
            return x  # a parameter that the file lacks, which is reported with the others
        return _like(x, new)

    def _data(self, entry: Entry) -> Any:
        if "constant" in entry:
            return as_constant(self._data(entry["constant"]))
        if "table" in entry:
            return tables.put_together(self._alone(entry["table"]))
        if "objects" in entry:
            return np.fromiter(self._alone(entry["objects"]), object).reshape(entry["shape"])
        if "array" in entry:
            array = np.array(self.arrays[entry["array"]], object if entry.get("as") == "object" else None)
            return array if "as" in entry else array[()]
        x = ast.literal_eval(entry["literal"])
        return _SCALARS[entry["dtype"]](x) if "dtype" in entry else x

    def _alone(self, entry: Entry) -> Any:
        return Restorer(self.arrays, {}, ()).restored(entry, Place(None, None, "", ABSENT, Kind.PLAIN))

    def _part(self, path: str, own: Place) -> Any:
        """A constant that has been put where a frozen parameter was, or the other way round, is data like any other."""
        x, made = own.thing, self.made.get(path, ABSENT)
        if own.is_parameter and isinstance(made, Value) and not x.requires_grad and x.size == 1 and made.size != 1:
            return made
        return x if made is ABSENT or own.is_parameter or own.kind is Kind.MODULE else made

    def _code(self, entry: Entry, own: Place) -> Any:
        x = own.thing
        if x is ABSENT and entry.get("opaque"):
            raise _mismatch(own, f"is missing, and the file can only check a {entry['code']}, not make one")
        if x is ABSENT:
            return entry["code"] if entry.get("activation") and own.parent and _in_a_part(own) else ABSENT
        if isinstance(x, str) and x == entry["code"]:
            return x
        difference = f"is {x!r:.40}, where the file has {entry['code']}"
        if own.kind not in (Kind.CODE, Kind.OPAQUE) or (difference := digests.difference(entry, x, self.own)):
            raise _mismatch(own, difference)
        return x

    def _object(self, entry: Entry, own: Place) -> Any:
        if entry["object"] == "SimpleNamespace" and own.kind is Kind.PLAIN:
            own = walk(SimpleNamespace())[0]
        if type(own.thing).__name__ != entry["object"] or own.kind not in (Kind.OBJECT, Kind.WRAPPER):
            if _has_data(entry):
                raise _mismatch(own, f"must be a {entry['object']}, fitted or not, to take the file's numbers")
            return own.thing
        new = self.fill(own, entry["attributes"])
        extra = [name for name in getattr(new, "__dict__", ()) if name not in entry["attributes"]]
        if extra := [name for name in extra if _is_data(_inner(own, name))]:
            new = copy.copy(new)
            for name in extra:  # such as column names that only this scaler was fitted with
                del vars(new)[name]
        return new

    def _generator(self, entry: Entry, x: Any) -> Any:
        """The model's own is kept if it can be, for the user may hold it too."""
        state = self._alone(entry["state"])
        new = _new_generator(entry, state)
        if id(x) in self._generators or not _draws_alike(x, new):
            x = new
        self._generators.add(id(x))
        set_generator_state(x, state)
        return x

    def _container(self, entry: Entry, own: Place) -> Any:
        cls = CONTAINERS[entry["container"]]
        is_dict = issubclass(cls, dict)
        suits = own.kind is Kind.CONTAINER and is_mapping(own.thing) == is_dict
        had = dict(entries(own.thing)) if suits else {}
        parts = {}
        for i, part in enumerate(entry["parts"]):
            key: Any = i
            if is_dict:
                key, part = _spelled_out(part)["parts"]
                key = {str(k): k for k in had}.get(key["named"], ABSENT) if "named" in key else self._alone(key)
            inner = _inner(own, key) if key in had else Place(own, None, key, ABSENT, Kind.PLAIN)
            parts[key] = ABSENT if key is ABSENT else self.restored(part, inner)
        lacking = any(x is ABSENT for x in parts.values())
        extra = {key: x for key, x in had.items() if key not in parts and not _is_data(_inner(own, key))}
        if (lacking and not (suits and is_dict and ABSENT not in parts)) or (extra and not is_dict):
            if _has_data(entry) and own.thing is not ABSENT and not _in_a_part(own):  # an absence will show
                raise _mismatch(own, "must hold the same functions and objects as it did, to take the file's numbers")
            return own.thing
        parts = {key: x for key, x in parts.items() if x is not ABSENT} | extra
        if "maxlen" in entry:
            return deque(parts.values(), entry["maxlen"])
        if suits and list(parts) == list(had) and all(x is had[key] for key, x in parts.items()):
            return own.thing
        return _like(own.thing, cls(parts if is_dict else parts.values()))


def _inner(place: Place, key: Any) -> Place:
    """The place under a key. If it holds something that was met before, then with that thing's insides."""
    inner = place.inside.get(key)
    if inner is None:
        container = next((x for x in place.containers if not is_mapping(x) or key in x), None)
        if container is None:
            return Place(place, place.containers[-1], key, ABSENT, Kind.PLAIN)
        return Place(place, container, key, container[key] if hasattr(container, "__getitem__") else None, Kind.PLAIN)
    if inner.first:
        inner.containers, inner.inside = inner.first.containers, inner.first.inside
    return inner


def _like(own: Any, new: Any) -> Any:
    """Where the model has a richer kind of container than a file can, such as a defaultdict, that kind stays."""
    if type(own) is type(new) and not getattr(own, "maxlen", None):
        return new
    if isinstance(new, dict) and is_mapping(own) and hasattr(own, "clear") and type(new) is dict:
        own = copy.copy(own)
        own.clear()
        for key, x in new.items():
            own[key] = x
        return own
    richer = hasattr(own, "maxlen") or len(getattr(own, "_fields", ())) > 0 or isinstance(own, list)
    suits = isinstance(own, type(new)) and type(new) in CONTAINERS.values()
    return rebuilt(own, list(new)) if richer and suits else new


def _spelled_out(entry: Entry) -> Entry:
    """A literal list, tuple or dict as a container with an entry for each part."""
    x = ast.literal_eval(entry["literal"]) if "literal" in entry else None
    if not isinstance(x, list | tuple | dict):
        return entry
    parts = x.items() if isinstance(x, dict) else x
    return {"container": type(x).__name__, "parts": [{"literal": repr(part)} for part in parts]}


def _is_data(own: Place) -> bool:
    places = [own] if own.kind is Kind.PLAIN else walk(own.thing)
    return all(x.kind in _DATA or (x.kind is Kind.VALUE and x.thing.op is not None) for x in places)


def _is_setting(entry: Entry, own: Place) -> bool:
    """The outline has vouched for these."""
    if own.kind is Kind.GENERATOR or isinstance(own.thing, np.ndarray):
        return False
    return "literal" in entry or ("code" in entry and own.kind is Kind.PLAIN) or "activation" in entry


def _in_a_part(own: Place) -> bool:
    holder = own.parent.parent if own.parent and own.parent.kind is not Kind.MODULE else own.parent
    return holder is not None and is_builtin(holder.thing)


def _has_data(entry: Entry) -> bool:
    if inner := inner_entries(entry):
        pairs = issubclass(CONTAINERS.get(entry.get("container", ""), list), dict)
        return any(_has_data(_spelled_out(part)["parts"][1] if pairs else part) for part in inner)
    if entry.keys() & {"parameter", "module", "same"} or entry.get("literal") == "None":
        return False
    return is_data(entry) or "opaque" in entry


def _mismatch(own: Place, problem: str) -> ValueError:
    return ValueError(f"the model's {own.path} {problem}; to keep it as it is, pass skip=[{own.path!r}]")


def _new_generator(entry: Entry, state: Any) -> Any:
    if not isinstance(state, dict):
        return random.Random()
    kinds = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
    bits = getattr(np.random, validate.choice("the generator", state["bit_generator"], kinds))(0)
    wrappers: dict[str, Any] = {"Generator": np.random.Generator, "RandomState": np.random.RandomState}
    return wrappers[entry["generator"]](bits) if entry["generator"] in wrappers else bits


def _draws_alike(x: Any, new: Any) -> bool:
    if not isinstance(x, type(new)):
        return False
    return isinstance(x, random.Random) or generator_state(x)["bit_generator"] == generator_state(new)["bit_generator"]

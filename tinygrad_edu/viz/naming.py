"""What to call each Value in a picture, and which layer of a model it belongs to."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..engine import Value, access
from ..losses.table import LOSSES
from ..nn import Conv2d, Dropout, Layer, Module
from ..nn.module import Call
from ..nn.walk import walk
from .drawing import printable


@dataclass(eq=False)
class Group:
    """One call of a module: the results made between `start` and `out`."""

    module: Module
    start: int
    out: Value
    path: str = ""


class Cast:
    """The names and groups of a graph's nodes, which come oldest first and end with the root."""

    def __init__(self, nodes: list[Value], names: Mapping[str, Any] | None) -> None:
        if not isinstance(names, Mapping | None):
            raise TypeError(f"names must map names to Values, as locals() does, but got {type(names).__name__}")
        calls = [Group(module, start, node) for node in nodes for module, start in access.notes(node, Call)]
        outermost, groups = _nesting(sorted(calls, key=lambda call: call.start))
        given = {x: str(name) for name, x in reversed(list((names or {}).items())) if _usable(name, x)}
        models = list({id(call.module): call.module for call in outermost}.values())
        models = models or [x for x in given if isinstance(x, Module)]
        self.paths: dict[Any, str] = {}  # of parameters and of modules
        for i, model in enumerate(models, 1):
            prefix = f"{given.get(model, f'{type(model).__name__.lower()}{i}')}." if len(models) > 1 else ""
            for place in walk(model):
                if isinstance(place.thing, Value | Module):
                    self.paths.setdefault(place.thing, printable((prefix + place.path).rstrip(".")))
        self.names: dict[Value, str] = {}
        for node in nodes:
            if name := node.label or given.get(node):
                self.names[node] = printable(str(name))
        self.groups = _members(nodes, groups, self.paths)

    def is_constant(self, node: Value) -> bool:
        """A number such as the 1 in `a - 1`, which is written inline and gets no box."""
        return not (node.requires_grad or node.ndim or node.op or node in self.names or node in self.paths)

    def name_the_rest(self, nodes: list[Value]) -> None:
        """Short names in the style of a textbook: W1, z1, a1, L."""
        letters: dict[Value, str] = {}
        for layer in (part for part in self.paths if isinstance(part, Layer | Conv2d)):
            letters |= {p: letter for p, letter in ((layer.weight, "W"), (layer.bias, "b")) if p is not None}
        targets = {node.inputs[1] for node in nodes if node.inputs and node.op in LOSSES}
        for node in nodes:
            if node in letters or node in self.names:
                continue
            if node in self.paths and len(self.paths[node]) <= 8:
                self.names[node] = self.paths[node]
            else:
                letters[node] = self._letter(node, node is nodes[-1], node in targets)
        order = [x for x in dict.fromkeys([*self.paths, *nodes]) if x in letters and x not in self.names]
        taken, totals, counts = set(self.names.values()), Counter(letters[x] for x in order), Counter[str]()
        for node in order:
            letter = letters[node]
            name = letter if totals[letter] == 1 else ""
            while not name or name in taken:
                counts[letter] += 1
                name = f"{letter}{counts[letter]}"
            self.names[node] = name

    def _letter(self, node: Value, is_root: bool, is_target: bool) -> str:
        if node in self.paths:  # the initial of the last word in its path
            return next((word for word in reversed(self.paths[node].split(".")) if word.isalpha()), "p")[0]
        if node in self.groups and isinstance(self.groups[node].module, Dropout):
            return "d" if node.requires_grad else "mask"
        if node.op and node.requires_grad:
            return "L" if is_root and node.size == 1 else node.op.letter
        if is_target:
            return "y"
        return "x" if self.paths or not node.requires_grad else "p"


def _usable(name: Any, x: Any) -> bool:
    return isinstance(x, Value | Module) and not str(name).startswith("_")  # a notebook's _, __ and _7


def _nesting(calls: list[Group]) -> tuple[list[Group], list[Group]]:
    """The outermost calls, and those worth a frame: their direct parts, or themselves if they have none."""
    parts: dict[Group, list[Group]] = {}
    open_calls: list[Group] = []
    for call in calls:
        while open_calls and access.made_at(open_calls[-1].out) < call.start:
            open_calls.pop()
        if not open_calls:
            parts[call] = []
        elif len(open_calls) == 1:
            parts[open_calls[0]].append(call)
        open_calls.append(call)
    if len(parts) == 1:  # a frame round the whole picture would say nothing
        return list(parts), next(iter(parts.values()))
    return list(parts), [part for call, inner in parts.items() for part in inner or [call]]


def _members(nodes: list[Value], groups: list[Group], paths: dict[Any, str]) -> dict[Value, Group]:
    """Each result is in the call that made it. A parameter or a mask is too, if no other call uses it."""
    starts, members = [group.start for group in groups], {}
    users: dict[Value, set[Group | None]] = {}
    for node in nodes:
        i = bisect.bisect(starts, access.made_at(node)) - 1
        group = groups[i] if i >= 0 and access.made_at(node) <= access.made_at(groups[i].out) else None
        if access.is_result(node):
            if group:
                members[node] = group
                group.path = paths.get(group.module, "")
            for x in node.inputs:
                if x in paths or (group and isinstance(group.module, Dropout) and not x.requires_grad):
                    users.setdefault(x, set()).add(group)
    for x, (group, *others) in users.items():
        if group and not others:
            members[x] = group
    return members

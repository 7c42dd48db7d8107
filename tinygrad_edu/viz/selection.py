"""Which nodes get a box. Graphviz takes minutes over a large graph, so that is summarised first."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass

from ..engine import Value
from .naming import Group
from .story import Story, inputs_of

MAX_BOXES = 400
MAX_SPAN = 2500  # the columns that all edges together may cross: this is what Graphviz's time depends on
SUMMARY = 24  # boxes


@dataclass
class Selection:
    boxes: list[Value]
    edges: list[tuple[Value, Value, Value, int]]  # from box, to box, and the node and input that it stands for
    folded: dict[Value, Group]  # boxes that stand for a whole layer
    left_out: int
    columns: int
    span: int

    @property
    def fits(self) -> bool:
        return len(self.boxes) <= MAX_BOXES and self.span <= MAX_SPAN


def select(story: Story, collapse: bool | Collection[str]) -> Selection:
    """Everything, if it fits; or else with the layers collapsed; or else just the last few boxes."""
    groups = set(story.cast.groups.values())
    if not isinstance(collapse, bool):
        paths = {collapse} if isinstance(collapse, str) else set(collapse)
        if unknown := paths - (known := {group.path for group in groups}):
            raise ValueError(f"there is no layer {unknown.pop()!r} to collapse; the layers are {sorted(known)}")
        chosen = _selection(story, {group for group in groups if group.path in paths})
    else:
        chosen = _selection(story, groups if collapse else set())
    if not chosen.fits and groups:
        chosen = _selection(story, groups)
    if not chosen.fits:
        chosen = _selection(story, groups, _nearest(story.root, chosen))
    return chosen


def _nearest(root: Value, selection: Selection) -> Collection[Value]:
    """The boxes closest to the root, breadth first."""
    sources: dict[Value, list[Value]] = {box: [] for box in selection.boxes}
    for source, target, _, _ in selection.edges:
        sources[target].append(source)
    found, waiting = {root}, deque([root])
    while waiting and len(found) < SUMMARY:
        for source in sources[waiting.popleft()][:SUMMARY]:
            if source not in found:
                found.add(source)
                waiting.append(source)
    return found


def _selection(story: Story, folded: set[Group], only: Collection[Value] | None = None) -> Selection:
    def box(node: Value) -> Value:
        group = story.cast.groups.get(node)
        return group.out if group and group in folded else node

    boxes = [node for node in story.nodes if box(node) is node]
    shown = dict.fromkeys((node for node in boxes if only is None or node in only), 0)
    edges = [
        (box(x), box(node), node, i)
        for node in story.nodes
        for i, x in enumerate(inputs_of(node))
        if box(x) is not box(node) and box(x) in shown and box(node) in shown
    ]
    for source, target, _, _ in reversed(edges):  # each box's distance from the root, by the longest way
        shown[source] = max(shown[source], shown[target] + 1)
    span = sum(abs(shown[source] - shown[target]) for source, target, _, _ in edges)
    outputs = {group.out: group for group in folded}
    return Selection(list(shown), edges, outputs, len(boxes) - len(shown), max(shown.values()) + 1, span)

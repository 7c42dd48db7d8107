"""`explain`: the backward pass, one use of the chain rule at a time."""

from __future__ import annotations

import html
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..engine import Value, access
from . import stepper
from .console import Text, for_console
from .drawing import Drawing, ending, write
from .graph import Mode, Picture
from .numerals import in_full
from .selection import MAX_BOXES, select
from .story import Step, Story, inputs_of


def explain(root: Value, *, names: Mapping[str, Any] | None = None, grad: Any = None) -> Explanation:
    """Work through the backward pass from `root`, without changing any `.grad`.

    `names` is as for `draw`, and `grad` as for `backward`. Print the result, save it, or show it in a notebook.

    >>> x = Value(3.0, "x")
    >>> [step.formula for step in explain((x - 1) ** 2).steps]
    ['g × 2 × e', 'g']
    """
    return Explanation(Story(root, names, access.first_gradient(root, grad) if isinstance(root, Value) else None))


class Worksheet(NamedTuple):
    """An exercise: the graph with its gradients left blank, and the answers.

    >>> sheet, key = explain(Value(3.0, "x") ** 2).worksheet()
    >>> "∂L/∂x = ____" in sheet.source, "∂L/∂x = 6" in key.source
    (True, True)
    """

    sheet: Drawing
    key: Drawing

    def save(self, path: str | os.PathLike[str]) -> tuple[Path, Path]:
        """Write the sheet to `path`, and the key beside it with "-key" added to the name.

        >>> [path.name for path in explain(Value(2).exp()).worksheet().save("sheet.svg")]
        ['sheet.svg', 'sheet-key.svg']
        """
        return self.sheet.save(path), self.key.save(Path(path).with_stem(f"{Path(path).stem}-key"))

    def _repr_svg_(self) -> str:
        return self.sheet._repr_svg_()


class Explanation:
    """The `steps` of a backward pass, in the order in which the engine takes them.

    >>> print(explain(Value(3.0, "x") ** 2))
    Forward
      x       3
      L = x²  3²  = 9
    <BLANKLINE>
    Backward, from ∂L/∂L = 1. In a rule, g is the node's gradient and out is its value.
      node    gives  rule       numbers    contribution  total
      L = x²  ∂L/∂x  g × 2 × x  1 × 2 × 3  6             6
    """

    def __init__(self, story: Story) -> None:
        self._story = story
        story.cast.name_the_rest(story.nodes)
        self._steps = [story.step(flow) for flow in story.order]

    @cached_property
    def steps(self) -> list[Step]:
        """One `Step` for each use of the chain rule.

        >>> len(explain(Value(2) * Value(3)).steps)
        2
        """
        return [
            replace(step, **{name: Text(x) for name, x in vars(step).items() if isinstance(x, str)})  # type: ignore[arg-type]
            for step in self._steps
        ]

    def __str__(self) -> str:
        return self._text(for_console)

    __repr__ = __str__

    def _text(self, spelled: Callable[[str], str]) -> str:
        """The two tables. Cells are `spelled` for the console before they are lined up, as that changes widths."""
        story = self._story
        forward = [
            [story.expression(node), *self._worked(node), "; ".join(story.remarks(node) + story.warnings(node))]
            for node in story.nodes
        ]
        backward = [
            [s.expression, s.derivative, s._rule(), s.numbers, in_full(s.contribution), in_full(s.total)]
            for s in self._steps
        ]
        header = ["node", "gives", "rule", "numbers", "contribution", "total"]
        start = f"Backward, from {story.start()}. In a rule, g is the node's gradient and out is its value."
        fault = ["", story.fault[1]] if story.fault else []
        tables = [_aligned([list(map(spelled, row)) for row in rows]) for rows in (forward, [header, *backward])]
        return spelled("\n".join(["Forward", *tables[0], "", start, *tables[1], *fault]))

    def html(self) -> str:
        """One page, needing no network, that steps through the forward and then the backward pass.

        >>> explain(Value(2).exp()).html()[:15]
        '<!DOCTYPE html>'
        """
        return stepper.page(self._picture("stepper"), self._steps)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the interactive page (.html) or the text (.txt).

        >>> explain(Value(2).exp()).save("steps.html").name
        'steps.html'
        """
        text = self.html() if ending(path, ("html", "txt")) == "html" else self._text(str) + "\n"
        return write(path, text.encode())

    def worksheet(self, direction: str | None = None) -> Worksheet:
        """The same graph with the gradients left blank, and its answer key. "TB" suits an upright page.

        >>> sheet, key = explain(Value(2).exp()).worksheet()
        """
        return Worksheet(self._picture("blank").drawing(direction), self._picture("backward").drawing(direction))

    def _repr_html_(self) -> str:
        """In a frame of its own, so that it neither disturbs the notebook nor another explanation."""
        style = "width: 100%; height: 560px; border: 1px solid #d5dae1; border-radius: 6px"
        page = html.escape(self.html())
        return f'<iframe title="Backpropagation, step by step" style="{style}" srcdoc="{page}"></iframe>'

    def _picture(self, mode: Mode) -> Picture:
        selection = select(self._story, False)
        if len(selection.boxes) < len(self._story.nodes):
            raise ValueError(
                f"this graph of {len(self._story.nodes):,} boxes is too large or tangled to lay out (the limit is "
                f"{MAX_BOXES}); print the explanation as text, or explain a smaller computation"
            )
        return Picture(self._story, selection, mode)

    def _worked(self, node: Value) -> list[str]:
        value = in_full(self._story.numbers[node])
        return [self._story.expression(node, True), f"= {value}"] if inputs_of(node) else [value, ""]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [min(max(map(len, column)), 100) for column in zip(*rows)]
    return [("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]

"""The interactive page: a picture, and the frames that stepper.html shows over it one at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from .drawing import ALARM, MIXED, NEGATIVE, NUMBERS, POSITIVE
from .graph import Picture
from .numerals import in_full
from .story import Step, inputs_of

_CARD = 140  # characters of numbers that fit a line of the card


def page(picture: Picture, steps: list[Step]) -> str:
    svg = re.sub(r"<title>.*?</title>|<!--.*?-->", "", picture.drawing()._svg())
    colours = {"values": [NUMBERS], "gradients": [POSITIVE, NEGATIVE, MIXED], "alarm": ALARM}
    data = json.dumps({"frames": list(_frames(picture, steps))} | colours)
    parts = {"PICTURE": svg, "DATA": data.replace("<", "\\u003c")}
    template = files(__package__).joinpath("stepper.html").read_text(encoding="utf-8")
    return re.sub(r"@(PICTURE|DATA)@", lambda slot: parts[slot[1]], template)


def _frames(picture: Picture, steps: list[Step]) -> Iterator[dict[str, Any]]:
    """Each has a card of `lines`, and may light up a `node` and `edges`, or show a gradient that is `done`."""
    story, ids = picture.story, picture.ids
    edges = {(node, i): f"e{k}" for k, (_, _, node, i) in enumerate(picture.selection.edges)}

    def frame(phase: str, title: str, lines: dict[str, str], **marks: Any) -> dict[str, Any]:
        return {"phase": phase, "title": title, "lines": list(lines.items()), **marks}

    yield frame("Forward", "The inputs and parameters", {})
    for node in filter(inputs_of, story.nodes):
        lines = {"numbers": story.expression(node, with_numbers=True), "value": in_full(story.numbers[node], _CARD)}
        lit = [edges[node, i] for i in range(len(node.inputs)) if (node, i) in edges]
        yield frame("Forward", story.expression(node), lines, node=ids[node], edges=lit)

    yield frame("Backward", story.start(), {}, node=ids[story.root], done=ids[story.root])
    for step, flow in zip(steps, story.order):
        last = story.flows[step.input][-1] is flow
        lines = {
            "g": in_full(step.upstream, _CARD),
            "rule": step._rule(),
            "numbers": step.numbers,
            "contribution": in_full(step.contribution, _CARD),
            step.derivative if last else f"{step.derivative} so far": in_full(step.total, _CARD),
        }
        title, lit = f"{step.expression}, back to {story.name(step.input)}", [edges[step.node, step.position]]
        yield frame("Backward", title, lines, node=ids[step.node], edges=lit, done=ids[step.input] if last else "")

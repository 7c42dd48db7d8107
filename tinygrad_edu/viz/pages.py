"""The interactive pages: a picture, and the data that the scripts in web/ work on."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import numpy as np

from .drawing import ALARM, MIXED, NEGATIVE, NUMBERS, POSITIVE, Drawing
from .graph import Picture
from .homework import WORDS, Question, carried
from .numerals import as_grid
from .steps import Step, forward_line, title
from .story import inputs_of

MOST_TYPED = 16  # numbers in one answer


def stepper(picture: Picture, steps: list[Step]) -> str:
    colours = {"values": [NUMBERS], "gradients": [POSITIVE, NEGATIVE, MIXED], "alarm": ALARM}
    return _page("stepper.html", picture.drawing(), {"frames": list(_frames(picture, steps))} | colours)


def worksheet(picture: Picture, sheet: Drawing, questions: list[Question]) -> str:
    """A gradient is linear in those after it, so each use reaches the page as a matrix."""
    asked = [question for question in questions if 0 < question.node.size <= MOST_TYPED]
    places = {question.node: k for k, question in enumerate(asked)}
    if len(asked) < min(2, len(questions)):
        raise ValueError(f"a page asks for gradients of up to {MOST_TYPED} numbers; explain a smaller computation")

    def described(question: Question) -> dict[str, Any]:
        x, uses = question.node, []
        for use in question.uses:
            basis = np.eye(use.node.size).reshape(-1, *use.node.shape) if use.node in places else ()
            parts = [carried(use, unit[()]) for unit in basis] or [use.contribution]  # or else it is taken as right
            uses.append({"source": places.get(use.node), "rows": [np.ravel(part).tolist() for part in parts]})
        slips = [[*slip[:2], np.broadcast_to(slip.constant, x.shape).ravel().tolist()] for slip in question.slips]
        truth, shown = np.ravel(question.truth).tolist(), np.ravel(question.from_the_sheet).tolist()
        facts = {
            "derivative": question.derivative,
            "box": picture.ids[x],
            "shape": as_grid(question.truth).shape,
            "slack": question.slack,
        }
        return facts | {"truth": truth, "fromTheSheet": shown, "uses": uses, "slips": slips}

    return _page("worksheet.html", sheet, {"questions": list(map(described, asked)), "words": WORDS})


def framed(page: str, name: str) -> str:
    """A page in a frame of its own, so that it disturbs neither a notebook nor another page."""
    style = "width: 100%; height: 560px; border: 1px solid #9aa3b0; border-radius: 6px; box-sizing: border-box"
    return f'<iframe title="{name}" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def _page(name: str, drawing: Drawing, data: dict[str, Any]) -> str:
    """The template, with each @file@ that it names put in."""
    folder = files(__package__) / "web"
    svg = re.sub(r"<title>.*?</title>|<!--.*?-->", "", drawing._svg())
    parts = {"PICTURE": svg, "DATA": json.dumps(data).replace("<", "\\u003c")}
    template = (folder / name).read_text(encoding="utf-8")
    return re.sub(r"@([\w.]+)@", lambda slot: parts.get(slot[1]) or (folder / slot[1]).read_text("utf-8"), template)


def _frames(picture: Picture, steps: list[Step]) -> Iterator[dict[str, Any]]:
    """Each has `lines` to show, and may light a `node`, its `target` and `edges`, or show a gradient that is `done`."""
    story, ids = picture.story, picture.ids
    edges = {(node, i): f"e{k}" for k, (_, _, node, i) in enumerate(picture.selection.edges)}

    def frame(phase: str, heading: str, lines: Any, node: Any, **marks: Any) -> dict[str, Any]:
        at_fault = story.fault and (story.fault[0] is node or marks.pop("last", False))
        marks |= {"node": ids.get(node), "fault": story.fault[1] if story.fault and at_fault else ""}
        return {"phase": phase, "title": heading, "lines": lines, **marks}

    leaves = [node for node in story.nodes if not inputs_of(node)]
    yield frame("Forward", "The inputs and parameters", [forward_line(story, x) for x in leaves[:12]], None)
    for node in filter(inputs_of, story.nodes):
        lines = [forward_line(story, node), *story.remarks(node), *story.warnings(node)]
        lit = [edges[node, i] for i in range(len(node.inputs)) if (node, i) in edges]
        yield frame("Forward", story.expression(node), lines, node, edges=lit)

    start = f"The backward pass asks of each value: how fast does {story.loss} change with it?"
    yield frame("Backward", story.start(), [start], story.root, done=ids[story.root])
    for step, flow in zip(steps, story.order):
        target, is_complete = ids[step.input], story.flows[step.input][-1] is flow
        marks = {"target": target, "edges": [edges[flow[:2]]], "done": target if is_complete else ""}
        yield frame("Backward", title(story, step), step.lines, step.node, **marks, last=step is steps[-1])

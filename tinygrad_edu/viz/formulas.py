"""Formulas such as `g × (1 − out²)`, read off an op's own code by running it on symbols."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import Op
from ..engine.support.arrays import Array, quiet
from ..engine.support.shaping import take
from ..engine.support.symbols import OPERATORS, Node, Symbol, astype, slice_text

# How tightly each kind of expression binds. A part needs brackets inside anything that binds tighter.
COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)

_SIGNS = {"-": "−", "*": "×", "<=": "≤", ">=": "≥", "==": "=", "!=": "≠", "&": "and", "|": "or"}
_BINDING = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "@": PRODUCT}
_SUPERSCRIPTS = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_NAMES = {"add": "sum", "maximum": "max", "minimum": "min", "absolute": "abs", "broadcast_to": "spread"}
_SLOT = re.compile("\0([0-9]+)\0")
_LONGEST = 400


def number(x: Any) -> str:
    """Three significant figures, with a real minus sign.

    >>> number(-0.17749), number(5e-6), number(1234.5)
    ('−0.177', '5e−6', '1230')
    """
    rounded = float(f"{float(x):.3g}") + 0.0
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{rounded:.5g}").replace("-", "−")


def forward_template(op: Op, inputs: Sequence[Any], fixed: Sequence[bool], settings: dict[str, Any]) -> str:
    """How the op is written, with a slot for each input that is not `fixed` as a constant."""
    slots = [number(x) if constant else f"\0{i}\0" for i, (x, constant) in enumerate(zip(inputs, fixed))]
    if op.notation and (written := template(op.notation, inputs, fixed, settings)) is not None:
        return written
    shown = [f"axis={settings['axis']}"] if settings.get("axis") not in (None, -1) else []
    return f"{op.name.replace(chr(0), '')}({', '.join(slots + shown)})"


@quiet
def template(function: Any, args: Sequence[Array], fixed: Sequence[bool], settings: Any) -> str | None:
    """The formula of `function(*args)`, with a slot for each argument. None if symbols cannot follow it."""
    tape: list[Node] = []
    texts: dict[Node, tuple[str, int]] = {}
    stand_ins = []
    for i, (x, constant) in enumerate(zip(args, fixed)):
        if not constant:
            x = Symbol(Node(tape, x))
            texts[x.node] = (f"\0{i}\0", ATOM)
        stand_ins.append(x)
    try:
        out = inspect.unwrap(function)(*stand_ins, **settings)
    except Exception:  # it ran on the numbers, so whatever went wrong is the symbols' limit
        return None
    for node in tape:
        if node not in texts:
            text, binding = _text(node, texts)
            texts[node] = (text if len(text) <= _LONGEST else "…", binding)
    text = _part(out.node if type(out) is Symbol else out, texts, COMPARISON)
    return None if "…" in text else text


def filled(template: str, words: Sequence[str]) -> str:
    """A template with names or numbers in its slots."""

    def word(slot: re.Match[str]) -> str:
        text = words[int(slot[1])]
        before, after = template[: slot.start()], template[slot.end() : slot.end() + 1]
        opens = (not before or before.endswith(("(", ", "))) and after in ("", " ", ")", ",")
        return f"({text})" if text.startswith("−") and not opens else text

    return _SLOT.sub(word, template)


def _part(x: Any, texts: dict[Node, tuple[str, int]], binding: int) -> str:
    if type(x) is Node:
        text, own = texts[x]
    elif isinstance(x, slice):
        text, own = slice_text(x), ATOM
    elif isinstance(x, tuple | list):
        text, own = ", ".join(_part(part, texts, COMPARISON) for part in x), ATOM
    elif x is None or x is ...:
        text, own = "..." if x is ... else "None", ATOM
    elif isinstance(x, np.ndarray) and x.ndim:
        text, own = str(x.tolist()) if x.size <= 6 else f"[{'×'.join(map(str, x.shape))} array]", ATOM
    elif isinstance(x, int | float | np.generic | np.ndarray):
        text = str(x).replace("-", "−") if isinstance(x, int) else number(x)
        own = SUM if text.startswith("−") else ATOM
    else:
        text, own = str(x), ATOM
    return f"({text})" if own < binding else text


def _text(node: Node, texts: dict[Node, tuple[str, int]]) -> tuple[str, int]:
    function, args = node.function, node.args
    name = (function.__self__ if function.__name__ == "reduce" else function).__name__
    if node.alias:  # it is the result of an op, or of something else with a name
        alias, inputs = node.alias
        notation = alias.notation if isinstance(alias, Op) else None
        if notation is None or isinstance(notation, np.ufunc):
            function, name, args = notation, alias.name if isinstance(alias, Op) else alias, inputs
    if not name or function in (astype, np.reshape):  # these do not change what a formula means
        first = args[0]
        return texts[first] if type(first) is Node else (_part(first, texts, COMPARISON), ATOM)
    if function is np.negative:
        return "−" + _part(args[0], texts, POWER), SIGN
    if function is np.power:
        base, exponent = _part(args[0], texts, ATOM), _part(args[1], texts, ATOM)
        whole = re.fullmatch(r"\(?(−?[0-9]+)\)?", exponent)
        return base + (whole[1].replace("−", "-").translate(_SUPERSCRIPTS) if whole else f"^{exponent}"), POWER
    if function in OPERATORS:
        sign = OPERATORS[function][0]
        binding = _BINDING.get(sign, COMPARISON)
        left = _part(args[0], texts, max(binding, SUM))
        regroups = sign == "*" and "@" not in _part(args[1], texts, COMPARISON)  # a × (b × c) is a × b × c
        return f"{left} {_SIGNS.get(sign, sign)} {_part(args[1], texts, binding + (not regroups))}", binding
    if function is np.transpose:
        return _part(args[0], texts, ATOM) + "ᵀ", POWER
    if function is take:
        return f"{_part(args[0], texts, ATOM)}[{_part(args[1], texts, COMPARISON)}]", ATOM
    args = args[:1] if function is np.broadcast_to else args
    return f"{_NAMES.get(name, name)}({_part(args, texts, COMPARISON)})", ATOM

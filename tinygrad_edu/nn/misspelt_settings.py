"""`optimizer.learning_rate = 0.1` would change nothing, for nothing reads it.

The rule: one of the library's own layers or optimizers refuses a new attribute that is another framework's name for a
setting, is a setting of its own or a sibling class, or is one edit away from an attribute that it has.
"""

from collections.abc import Collection
from typing import Any

from ..engine.mistakes import hints


def refuse_misspelt(holder: Any, name: str, attributes: Collection[str], settings: Collection[str]) -> None:
    """`attributes` are those that its class really has."""
    if name in attributes or name.startswith("_") or hasattr(type(holder), name):
        return
    near = [real for real in attributes if len(real) > 1 and _is_one_edit(name, real)]  # any letter is near any other
    if near or name in settings or name in hints.OURS["a setting"]:
        advice = hints.advice("a setting", name) or f"; it has {', '.join(near or attributes)}"
        raise AttributeError(f"{type(holder).__name__} has no setting {name!r}, so that would change nothing{advice}")


def _is_one_edit(a: str, b: str) -> bool:
    """Whether a letter has been changed, added or dropped, or two have been exchanged."""
    same = next((i for i, (x, y) in enumerate(zip(a, b)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    return a[1:] in (b[1:], b) or a == b[1:] or a == b[1::-1] + b[2:]

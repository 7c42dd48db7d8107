"""What a model remembers of having been fitted: the columns of its table, and how far its schedule had come."""

from dataclasses import dataclass
from typing import Any

BOOKKEEPING = ("training", "_columns", "_progress", "_declared")  # attributes of a module that are not its own


@dataclass
class Progress:
    epochs: int = 0  # where the last `fit` stopped
    scheduled: bool = False  # whether that had a schedule
    loaded: bool = False  # whether it has come from a file since


def progress(model: Any) -> Progress:
    return vars(model).setdefault("_progress", Progress())


def columns(model: Any) -> tuple[str, ...]:
    return model._columns


def set_columns(model: Any, names: tuple[str, ...]) -> None:
    model._columns = names

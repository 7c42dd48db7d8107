"""Switching the building of graphs off and on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import get_ident

# The thread that has switched it off, or 0. A new thread may start with a copy of its parent's variables.
_paused_in = ContextVar("paused_in", default=0)
paused = _paused_in.get


def is_tracking() -> bool:
    thread = paused()
    return not thread or thread != get_ident()


@contextmanager
def tracking(on: bool) -> Iterator[None]:
    """Switch the building of graphs on or off for a block."""
    token = _paused_in.set(0 if on else get_ident())
    try:
        yield
    finally:
        _paused_in.reset(token)


@contextmanager
def no_grad() -> Iterator[None]:
    """Compute without building a graph, in this thread. Use it with `with`, or as a decorator.

    >>> with no_grad():
    ...     y = Value(2.0) * 3
    >>> y.requires_grad
    False
    """
    with tracking(False):
        yield

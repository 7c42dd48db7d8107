"""Who else holds a Value's arrays, and how old its gradient is."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import weakref

import numpy as np

from .arrays import Array

clock = itertools.count(1)

USER, FORMER = "user", "former"


class Loan:
    """Another floor has put an array of its own into some Values, and may change it while it holds the `lock`.

    Whoever reads such a Value waits for the lock. Then the Value takes a copy and the loan is over, unless it is
    `lasting`. The lock of a lasting loan is held from its start to its end, so only the lender ever gets in.
    """

    def __init__(self, lasting: bool = False) -> None:
        self.lock, self.lasting = threading.RLock(), lasting
        _LOANS.add(self)


def _renew_locks() -> None:
    """After a fork, a thread that held one does not exist in the child."""
    for loan in _LOANS:
        loan.lock = threading.RLock()


_LOANS = weakref.WeakSet[Loan]()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_locks)


class Ledger:
    """The record of one Value. Most never need one.

    The `writer` is who may change its numbers in place: the USER, a lender, or nobody. It is FORMER if nobody
    may, but the user has a view of a former array, and may believe that they can.
    """

    __slots__ = ("added", "blank", "former", "optimized", "parameter", "shown", "shown_as", "since", "writer")

    def __init__(self) -> None:
        self.writer: Loan | str | None = None
        self.former: tuple[tuple[weakref.ref[Array], bytes], ...] = ()  # such arrays, and what each held
        self.shown: Array = None  # the array that `.grad` last handed out
        self.shown_as: Array = None  # what that held when it was last looked at
        self.blank: Array = None  # the same array, if it was zeros for want of a gradient
        self.parameter = 0  # the time at which it became one
        self.optimized = False  # whether an optimizer has held it
        self.since = 0  # the time of the oldest part of its gradient
        self.added = 0  # the time at which a pass last added to an older gradient, or repeated one

    def release(self, old: Array = None) -> None:
        """Nobody may write any more. The user's `old` array is made read-only; views of it can only be watched."""
        if type(old) is np.ndarray:
            old.setflags(write=False)
            if old.base is not None and _sharers(old) > _ALONE:
                # A log of views grows with every step, so only the first few and the latest are watched.
                self.former = (*self.former[:3], (weakref.ref(old.base), old.base.tobytes()))
        self.writer = FORMER if self.former else None

    def refuse_lost_write(self) -> None:
        """Raise, once, if a former array has been changed."""
        if self.former and self.former_has_changed():
            raise ValueError(
                "a view of this Value's .data, such as p.data[0], was kept across a step or an assignment and then "
                "written to, which has not reached the Value; index p.data again each time, or keep a .copy()"
            )

    def former_has_changed(self) -> bool:
        """Whether one has, since the last look. Those that nobody holds any more are forgotten."""
        alive = [(ref, array.tobytes(), before) for ref, before in self.former if (array := ref()) is not None]
        self.former = tuple((ref, now) for ref, now, _ in alive)
        if self.writer is FORMER and not alive:
            self.writer = None
        return any(now != before for _, now, before in alive)

    def notice_edits(self, last_step: int = 0) -> None:
        """A gradient that the user has cleared or rewritten is a new one. A sum that they have only clipped is not."""
        grad = self.shown
        if not grad.any() or (self.added <= last_step and not np.array_equal(grad, self.shown_as)):
            self.since, self.added = next(clock), 0
        self.shown_as = grad.copy()


def _sharers(view: Array) -> int:
    """Each view of an array refers to the array that owns the memory, so this grows with their number."""
    return sys.getrefcount(view.base)


_ALONE = _sharers(np.empty(1)[()])

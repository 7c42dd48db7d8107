"""The memory that the driver walks: a header, a row for each task, and the patches that come before each step."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine.symbols import Node
from ..buffers import aligned_zeros
from ..program import Program
from . import driver
from .kernel import Address
from .listing import Listing

_WORD = np.dtype(np.int64)


class Table:
    """After the driver's own words, the `header` has those that a call sets, from `rate`, `counts` and `streams` on.

    A stream is an array of which each step has its own part: the losses, x, y, and each draw of random numbers.
    """

    def __init__(
        self, program: Program, listing: Listing, draws: list[Node], threads: int, address_of: Callable[[str], int]
    ) -> None:
        x, y, lr, *counts = program.arguments
        self._strides: dict[Any, int] = {"losses": 8}
        self._strides |= {node: math.prod(node.shape) * node.dtype.itemsize for node in (x, y, *draws)}
        self.rate = driver.CLAIMS + 16 * threads
        self.counts, self.streams = self.rate + 1, self.rate + 1 + len(counts)
        present_counts = self.streams + len(self._strides)
        self.header = header = aligned_zeros((present_counts + len(counts),), _WORD)

        # The rows point into all of these arrays, so they are kept.
        homes: dict[Any, np.ndarray] = {"failed": header[driver.FAILED :], lr: header[self.rate :], **program.buffers}
        homes |= {t: header[k:] for k, t in enumerate(counts, present_counts)}
        homes |= {root: homes[target] for root, target in listing.schedule.moved.items()}
        self._homes = homes | listing.scratch({*homes, *self._strides})
        self.rows = aligned_zeros((sum(3 + len(task.places) for task in listing.tasks),), _WORD)
        patches = [(homes[t].ctypes.data, _address(header, k), 1, 1) for k, t in enumerate(counts, self.counts)]
        self._patches = np.array(patches + self._fill(listing, address_of), _WORD)

        header[driver.TASKS], header[driver.TASKS_END] = _ends(self.rows)
        header[driver.PATCHES], header[driver.PATCHES_END] = _ends(self._patches)
        header[driver.THREADS] = threads

    def _fill(self, listing: Listing, address_of: Callable[[str], int]) -> list[tuple[int, int, int, int]]:
        """Write the rows. An address in a stream is left open, and a patch for it is returned."""
        starts = {root: _address(self.header, k) for k, root in enumerate(self._strides, self.streams)}
        words, patches = list[int](), []
        for kernel, is_shared, places in listing.tasks:
            words += [address_of(kernel) if kernel else 0, is_shared, 3 + len(places)]
            for place in places:
                if not isinstance(place, Address):
                    words.append(place)
                elif place.root in starts:
                    to = _address(self.rows, len(words))
                    patches.append((to, starts[place.root], place.offset, self._strides[place.root]))
                    words.append(0)
                else:
                    words.append(self._homes[place.root].ctypes.data + place.offset)
        self.rows[:] = words
        return patches


def _address(words: np.ndarray, k: int) -> int:
    return words.ctypes.data + 8 * k


def _ends(words: np.ndarray) -> tuple[int, int]:
    return _address(words, 0), _address(words, words.size)

"""Running a listing: the calls into machine code. One call runs any number of steps."""

import ctypes
import math
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from ...engine.random import generator
from ..program import Program
from . import driver, helpers, machine
from .listing import Listing

_RATE, _COUNTS = driver.ARGUMENTS, driver.ARGUMENTS + 1


class NativeRunner:
    def __init__(self, program: Program) -> None:
        self.workspace, self.carries = program.workspace, program.carries
        listing = Listing(program)
        self.source, self._uses_blas, self._code = listing.source, listing.uses_blas, machine.compiled(listing.source)
        self._steps = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(self._code.address("steps"))
        if self._uses_blas:
            machine.blas_libraries()  # looked for now, while a fork has to wait
        self._draws = [(node.args, math.prod(node.shape), node.dtype) for node in listing.draws]
        header, self._homes = listing.memory()
        self._header, self._words, self._reals = header.ctypes.data, header.data, header.view(float).data
        self._streams = listing.words["losses"]

        header[driver.THREADS] = count = helpers.threads() if listing.is_shared else 1
        function = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self._code.address("help"))
        self._helpers = helpers.Helpers(count, self._words, partial(_help, function, self._code, header))

        # Copying a small batch is quicker than asking for its address.
        x, y, *_ = program.arguments
        self._x, self._y = np.zeros(x.shape, x.dtype), np.zeros(y.shape, y.dtype)
        self._reports_to: np.ndarray | None = None  # set while the header points at those copies
        self._is_small = not (self._draws or count > 1 or self._uses_blas or self._x.nbytes > 2**14)

    def one(self, X: Any, Y: Any, losses: np.ndarray, lr: float, *counts: int) -> int:
        if losses is not self._reports_to:
            if not self._is_small:
                return self.many(X, Y, losses, lr, *counts)
            self._point_at(1, losses, self._x, self._y)
            self._reports_to = losses
        self._x[...], self._y[...], self._reals[_RATE] = X, Y, lr  # type: ignore[call-overload]
        for k, t in enumerate(counts, _COUNTS):
            self._words[k] = t
        return self._steps(self._header)

    def many(self, X: Any, Y: Any, losses: np.ndarray, lr: float, *counts: int) -> int:
        """A step on each of the batches in X and Y, until one fails a check. Returns how many were taken."""
        if not self._draws:
            return self._run(losses, (X.ravel(), Y.ravel()), lr, counts)
        most = max(1, 2**18 // max(1, sum(size for _, size, _ in self._draws)))  # bounds the masks' memory
        X, Y, done = X.reshape(len(losses), -1), Y.reshape(len(losses), -1), 0
        while done < len(losses):
            part = slice(done, min(done + most, len(losses)))
            noise = [np.empty((part.stop - done, size), dtype) for _, size, dtype in self._draws]
            for rows in zip(*noise):  # in the order in which eager steps would draw them
                for row, ((method, _, _, rng), _, dtype) in zip(rows, self._draws):
                    getattr(generator(rng), method)(out=row, dtype=dtype)
            arrays = tuple(array.ravel() for array in (X[part], Y[part], *noise))
            done += self._run(losses[part], arrays, lr, tuple(t + done for t in counts))
            if done < part.stop:
                break
        return done

    def _point_at(self, steps: int, *arrays: np.ndarray) -> None:
        self._words[driver.STEPS], self._reports_to = steps, None
        for k, array in enumerate(arrays, self._streams):
            self._words[k] = array.ctypes.data

    def _run(self, losses: np.ndarray, arrays: tuple[np.ndarray, ...], lr: float, counts: tuple[int, ...]) -> int:
        self._point_at(len(losses), losses, *arrays)
        self._reals[_RATE] = lr  # type: ignore[call-overload]
        for k, t in enumerate(counts, _COUNTS):
            self._words[k] = t
        with machine.blas_without_threads() if self._uses_blas else nullcontext(), self._helpers.helping():
            return self._steps(self._header)


def _help(function: Any, code: Any, header: np.ndarray, me: int) -> None:
    """A helper's work. It keeps the code and the header alive, for it may outlast its runner."""
    function(header.ctypes.data, me)

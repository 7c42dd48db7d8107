"""Memory for a step's results. When one is no longer needed, a later one of its kind takes its place."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a page, so that vector loads never straddle two cache lines."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + 4096, np.uint8)
    start = -memory.ctypes.data % 4096
    return memory[start : start + size].view(dtype).reshape(shape)


class BufferPool:
    def __init__(self) -> None:
        self._buffers: dict[Hashable, list[tuple[int, Any]]] = {}  # by kind, each with the time of its last use

    def take(self, kind: Hashable, now: int, until: int, make: Callable[[], Any]) -> Any:
        """The free buffer that was used last, for it is likeliest to be in the cache. Or else a new one."""
        held = self._buffers.setdefault(kind, [])
        free = [(last_use, i) for i, (last_use, _) in enumerate(held) if last_use < now]
        buffer = held.pop(max(free)[1])[1] if free else make()
        held.append((until, buffer))
        return buffer

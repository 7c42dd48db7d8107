"""Which back end `backend="auto"` picks. It looks at the job and never at a clock, so that runs repeat."""

from __future__ import annotations

import math
from importlib.util import find_spec

from ..compiler.job import Job, is_ours


def automatic(job: Job, rows: int, batch_size: int, epochs: int) -> str:
    steps = epochs * math.ceil(rows / batch_size)
    programs = 2 if rows % batch_size else 1  # a short last batch needs its own
    if not is_ours(job) or steps < 150 * programs:
        return "eager"
    # Numba takes up to a second a layer to compile. Each step it saves about 30 µs a layer and 1 ns a weight.
    layers, weights = min(len(job.optimizer.params), 16) / 2, sum(p.size for p in job.optimizer.params)
    repaid = steps * (30e-6 * layers + 1e-9 * weights) > (layers + 0.5) * programs
    return "numba" if repaid and find_spec("numba") and find_spec("scipy") else "numpy"

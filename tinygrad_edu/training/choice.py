"""Which back end `backend="auto"` picks. It looks at the job and never at a clock, so that runs repeat."""

from __future__ import annotations

import math

from ..compiler.job import Job, is_ours


def automatic(job: Job, rows: int, batch_size: int, epochs: int) -> str:
    steps = epochs * math.ceil(rows / batch_size)
    programs = 2 if rows % batch_size else 1  # a short last batch needs its own
    if not is_ours(job) or steps < 150 * programs:
        return "eager"
    # Numba takes up to a second a layer to compile. Each step it saves about 30 µs a layer and 1 ns a weight.
    layers, weights = len(job.optimizer.params) / 2, sum(p.size for p in job.optimizer.params)
    if all(not p.ndim for p in job.optimizer.params):  # a Neuron's are single numbers
        layers = min(layers, 8)
    repaid = steps * (30e-6 * layers + 1e-9 * weights) > (layers + 0.5) * programs
    return "numba" if repaid and layers <= 24 else "numpy"

"""Which back end `backend="auto"` picks. It looks at the job and never at a clock, so that runs repeat."""

import math

from ..compiler.job import Job, is_ours


def automatic(job: Job, rows: int, batch_size: int, epochs: int) -> str:
    steps = epochs * math.ceil(rows / batch_size)
    programs = 2 if rows % batch_size else 1  # a short last batch needs its own
    if not is_ours(job) or steps < 150 * programs:
        return "eager"
    # Machine code takes some tenths of a second to make. Each step it saves about 10 µs a layer and 1 ns a weight,
    # and half of the time of a convolution.
    layers, weights = len(job.optimizer.params) / 2, sum(p.size for p in job.optimizer.params)
    filters = sum(p.size for p in job.optimizer.params if p.ndim > 2)
    saved = steps * (10e-6 * layers + 1e-9 * weights + 5e-9 * filters * batch_size)
    return "numba" if saved > (0.3 + 0.01 * layers) * programs else "numpy"

"""The benchmark: `python -m tests.benchmarks [section or workload ...]`, from the root of a clone."""

import os
import sys

for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would hold BLAS to a slower kernel
    os.environ.pop(variable, None)

if __name__ == "__main__":
    from .sections import main

    main(sys.argv[1:])

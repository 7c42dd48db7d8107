"""What is compared with what, and the target for each ratio."""

import platform
import tracemalloc
from functools import partial
from importlib.metadata import version

from threadpoolctl import threadpool_info

from . import scalars, steps
from .harness import race, show, verdict
from .workloads import OTHERS, WORKLOADS

PYTORCH = {"PyTorch": partial(steps.pytorch, False), "PyTorch fused": partial(steps.pytorch, True)}


def eager(workloads):
    for name, w in workloads.items():
        t = race({"eager": steps.eager, **PYTORCH, "autograd": steps.hips_autograd}, w)
        show(f"{name}, a step", t)
        verdict("PyTorch / eager", min(t[name] for name in PYTORCH) / t["eager"], 3 if w.small else 1.5)
        verdict("autograd / eager", t["autograd"] / t["eager"], 4 if w.small else 2)


def scalar(_):
    for ops, sizes in scalars.NETS.items():
        t = race({name: partial(scalars.forward_and_backward, name) for name in ("ours", "micrograd")}, sizes)
        show(f"scalar graph of {ops:,} ops, an op", t)
        verdict("micrograd / ours", t["micrograd"] / t["ours"], 1.2 if ops == 100 else 2)
    t = race({f"{ops:,} ops": partial(scalars.chain, ops) for ops in (1000, 1_000_000)})
    show("a chain, an op", t)
    verdict("a million / a thousand", t["1,000,000 ops"] / t["1,000 ops"], at_most=8)


def memory(_):
    sizes = {name: scalars.node_bytes(name) for name in ("ours", "micrograd")}
    show("a scalar node", sizes, "bytes")
    verdict("ours / micrograd", sizes["ours"] / sizes["micrograd"], at_most=0.5)
    tracemalloc.start()
    step, held = steps.eager(WORKLOADS["digits"])[0], {}
    for count in range(1, 10_001):
        step()
        if count in (1000, 10_000):
            held[f"after {count:,}"] = tracemalloc.get_traced_memory()[0] / 1024
    tracemalloc.stop()
    show("memory held by eager steps on digits", held, "KiB")
    verdict("after 10,000 / after 1,000", held["after 10,000"] / held["after 1,000"], at_most=1.01)


SECTIONS = {section.__name__: section for section in (eager, scalar, memory)}


def main(words):
    if unknown := set(words) - {*SECTIONS, *WORKLOADS, *OTHERS}:
        raise SystemExit(
            f"unknown: {' '.join(unknown)}; choose from {' '.join([*SECTIONS, *WORKLOADS, *OTHERS])}"
        )
    libraries = ("numpy", "numba", "torch", "jax", "autograd", "scikit-learn", "micrograd")
    print(
        f"Python {platform.python_version()}, " + ", ".join(f"{name} {version(name)}" for name in libraries)
    )
    for blas in threadpool_info():
        print(
            f"{blas['internal_api']} {blas['version']}, {blas.get('architecture')} kernel, {blas['num_threads']} threads"
        )
    chosen = {name: w for name, w in (WORKLOADS | OTHERS).items() if name in words}
    for name in [name for name in SECTIONS if name in words] or SECTIONS:
        SECTIONS[name](chosen or WORKLOADS)

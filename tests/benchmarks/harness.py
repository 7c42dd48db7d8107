"""Timing contenders side by side: each in its own process, taking turns, and reported as a median."""

import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context

import numpy as np

SECONDS = 0.25  # a repeat runs for about this long

_job = {}


def process():
    return ProcessPoolExecutor(1, get_context("spawn"))


def rest():
    time.sleep(0.15)  # let the last contender's threads stop spinning


def _prepare(setup, args):
    """`setup` returns a function to time, the units of work in a call, and numbers that all must agree on."""
    run, units, witness = setup(*args)
    calls, start = 0, time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        run()
        calls += 1
    _job.update(run=run, units=units, calls=calls)
    return witness


def _repeat():
    run, calls = _job["run"], _job["calls"]
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls / _job["units"] * 1e6


def race(contenders, *args, rtol=1e-3, atol=0, repeats=7):
    """Microseconds a unit of work, for each of `{name: setup}`."""
    with ExitStack() as stack:
        pools = {name: stack.enter_context(process()) for name in contenders}
        witnesses = {name: pools[name].submit(_prepare, setup, args).result() for name, setup in contenders.items()}
        first, *others = [(name, witness) for name, witness in witnesses.items() if witness is not None]
        for name, witness in others:
            np.testing.assert_allclose(witness, first[1], rtol, atol, err_msg=f"{name} against {first[0]}")
        times = {name: [] for name in contenders}
        for _ in range(repeats):
            for name, pool in pools.items():
                rest()
                times[name].append(pool.submit(_repeat).result())
    return {name: statistics.median(seen) for name, seen in times.items()}


def alone(function, *args):
    """Run a function in a fresh process."""
    with process() as pool:
        return pool.submit(function, *args).result()


def in_turn(function, libraries, jobs, repeats=3):
    """For many short jobs: each with the median of `function(library, *job)`, a row for each library."""
    with ExitStack() as stack:
        pools = {library: stack.enter_context(process()) for library in libraries}

        def turn(library, job):
            rest()
            return pools[library].submit(function, library, *job).result()

        rounds = [[[turn(library, job) for library in libraries] for job in jobs] for _ in range(repeats)]
    return dict(zip(jobs, np.median(rounds, axis=0)))


def show(title, times, unit="us"):
    figures = ", ".join(
        f"{name} {value:,.{2 if value < 10 else 1 if value < 100 else 0}f}" for name, value in times.items()
    )
    print(f"\n{title} ({unit}): {figures}", flush=True)


def verdict(claim, ratio, at_least=None, at_most=None):
    met = ratio >= at_least if at_most is None else ratio <= at_most
    target = f">= {at_least}" if at_most is None else f"<= {at_most}"
    print(f"  {claim:52} {ratio:7.2f}   target {target:8} {'met' if met else 'MISSED'}", flush=True)

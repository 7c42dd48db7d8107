"""After a failed check: which op is at fault, and what is the likely slip?"""

import inspect
import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..engine import Array, Value, ancestry, is_result, swapped, uncopied
from .problem import ONE_BY_ONE, Comparison, Problem


def culprit(out: Value, order: int) -> tuple[list[str], bool]:
    """Check each op behind `out` on its own. Returns what is wrong and where, and whether any sits on a kink."""
    nodes = [node for node in ancestry(out) if is_result(node)]
    kinked = False
    for node in sorted(nodes, key=lambda node: bool(node.op and node.op.builtin)):  # the user's ops first
        problem = Problem.of_node(node)
        for _ in range(order - 1):
            problem = problem.derivative()
        for finding in problem.findings():
            kinked = kinked or finding.verdict.kind == "kink"
            if finding.verdict.kind == "wrong":
                if node.op and node.op.builtin and passes_nearby(problem):  # ties in overlapping windows, say
                    kinked = True
                    break
                where = _whereabouts(node, finding.name) if order == 1 else []
                return [_accusation(node, problem, finding, order), *where], kinked
    return [], kinked


def passes_nearby(problem: Problem) -> bool:
    """Kinks can cancel, as in relu(x) − relu(−x) at 0. Then the trouble ends a small step away."""
    here = {x: uncopied(x) for x in problem.leaves.values()}
    nudges = {x: problem.rng.uniform(1e-4, 2e-4, x.shape)[()] * (np.abs(at) + (at == 0)) for x, at in here.items()}
    with swapped({x: at + nudges[x] for x, at in here.items()}):
        return all(finding.verdict.kind != "wrong" for finding in replace(problem).findings())


def comparison(problem: Problem, finding: Comparison) -> str:
    """Both numbers, and the point at which they were found."""
    x = uncopied(problem.leaves[finding.name])
    where = "along a random direction" if finding.element is None else f"= {x[finding.element]:.6g}"
    upstream = f"of {problem.upstream:.6g}" if not problem.out.ndim else "drawn at random"
    return (
        f"  at {finding.place} {where}, with an upstream gradient {upstream}\n"
        f"  backpropagation gives    {finding.claimed:.6g}\n"
        f"  finite differences give  {finding.verdict.slope:.6g}"
    )


def _accusation(node: Value, problem: Problem, finding: Comparison, order: int) -> str:
    assert node.op is not None
    if order > 1:
        slip = "the rule leaves the graph, with .data or .item(); write it in NumPy notation throughout"
        heading = f"The derivative of order {order} through {node.op.name} is wrong."
    else:
        slip = _slip(node, problem, finding.name)
        heading = f"The backward rule of {node.op.name} is wrong for {finding.name}."
    return f"{heading}\n{comparison(problem, finding)}" + (f"\nLikely slip: {slip}." if slip else "")


def _whereabouts(node: Any, name: str) -> list[str]:
    """The last line of a user's rule, which is most often the one to mend."""
    rule = inspect.unwrap(node.op.rules[int(name.split()[1]) - 1])  # the name is such as "input 2 (w)"
    if node.op.builtin or not (code := getattr(rule, "__code__", None)):
        return []
    return [f"The rule ends in {Path(code.co_filename).name}, line {max(n or 0 for *_, n in code.co_lines())}."]


def _slip(node: Value, problem: Problem, name: str) -> str:
    x = problem.leaves[name]
    gradient = problem.gradients(problem.upstream)[x]
    if np.any(gradient) and np.array_equal(gradient, problem.gradients(problem.upstream * -3)[x]):
        return "the upstream gradient is left out; the chain rule is g times the local derivative"
    claimed, true = both(problem, name)
    # One point cannot tell a constant factor from any other mistake, so look at a second.
    nearby = both(Problem.of_node(node, scale=0.83), name)
    mine, theirs = np.concatenate([claimed, nearby[0]]), np.concatenate([true, nearby[1]])
    if alike(mine, -theirs):
        return "wrong sign"
    if not np.any(mine):
        return "the rule gives zero"
    if factor := constant_factor(mine, theirs):
        return f"a constant factor; the rule gives {factor:.4g} times the true gradient"
    flipped = is_transposed(gradient, true)
    if problem.out.shape == x.shape and not flipped:  # J @ g where Jᵀ @ g was needed?
        h = 1e-6 * (np.abs(uncopied(x)).mean() or 1)
        pushed = (problem.moved(x, h * problem.upstream) - problem.moved(x, -h * problem.upstream)) / (2 * h)
        flipped = alike(gradient, pushed)
    return "something is transposed; a .T is missing, or one too many" if flipped else ""


def both(problem: Problem, name: str) -> tuple[Array, Array]:
    """The claimed and the true gradient, at the leaf's first elements."""
    x = problem.leaves[name]
    gradient = problem.gradients(problem.upstream)[x]
    places = itertools.islice(np.ndindex(x.shape), ONE_BY_ONE)
    findings = [problem.at_element(name, gradient, place) for place in places]
    pairs = [(f.claimed, f.verdict.slope) if f.verdict.kind in ("right", "wrong") else (0, 0) for f in findings]
    claimed, true = np.transpose(pairs)
    return claimed, true


def constant_factor(mine: Array, true: Array) -> float:
    """What the true gradient has been multiplied by, or 0 if that is not all that is wrong."""
    factor = np.sum(mine * np.sign(true)) / np.sum(np.abs(true))
    return factor if alike(mine - true, (factor - 1) * true) else 0


def is_transposed(gradient: Array, true: Array) -> bool:
    return gradient.ndim > 1 and alike(np.swapaxes(gradient, -1, -2).ravel()[: len(true)], true)


def alike(a: Array, b: Array) -> bool:
    return bool(np.any(b) and np.abs(a - b).max() <= 1e-3 * np.abs(b).max())

"""Sums of products. Each comes down to `@`, and so to BLAS."""

import functools
import math
import string
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import ops, shaping

Labels = tuple[Any, ...]


def einsum(*operands: Any, optimize: Any = False) -> Any:
    """Two operands at a time, in the order that NumPy finds cheapest."""
    if isinstance(operands[0], str):
        subscripts, arrays = operands[0].replace(" ", ""), operands[1:]
    else:  # einsum(a, [0, 1], b, [1, 2], [0, 2])
        letters = string.ascii_uppercase + string.ascii_lowercase
        words = ["".join("..." if i is ... else letters[i] for i in axes) for axes in (*operands[1::2], operands[-1])]
        subscripts, arrays = ",".join(words[:-1]) + f"->{words[-1]}" * (len(operands) % 2), operands[:-1:2]
    arrays = tuple(shaping.joinable("einsum", arrays))
    inputs, output, path = _plan(subscripts, tuple(x.shape for x in arrays))
    terms = [_without_repeats(x, labels) for x, labels in zip(arrays, inputs)]
    for chosen in path:
        first, *others = [terms.pop(i) for i in sorted(chosen, reverse=True)][::-1]
        while others:
            second = others.pop(0)
            first = _contracted(first, second, {*output, *(name for _, labels in terms + others for name in labels)})
        terms.append(first)
    return _arranged(*_summed_down(*terms[0], output), output)


@functools.lru_cache(maxsize=256)
def _plan(subscripts: str, shapes: tuple[tuple[int, ...], ...]) -> tuple[list[Labels], Labels, list[Any]]:
    """The labels of each input and of the output, and the order. The axes under "..." are numbered from the right."""
    try:
        path = np.einsum_path(subscripts, *(np.broadcast_to(0.0, x) for x in shapes), optimize=("greedy", 2**60))
    except ValueError as error:
        raise ValueError(f"einsum cannot take {subscripts!r} with shapes {list(shapes)}: {error}") from None
    left, arrow, right = subscripts.partition("->")

    def labels(word: str, dots: int) -> Labels:
        before, ellipsis, after = word.partition("...")
        return (*before, *range(-dots if ellipsis else 0, 0), *after)

    inputs = [labels(word, len(shape) - len(word) + 3) for word, shape in zip(left.split(","), shapes)]
    dots = max(sum(isinstance(name, int) for name in each) for each in inputs)
    if dots and arrow and "..." not in right:
        raise ValueError(f"einsum's output needs '...' too, in {subscripts!r}")
    once = "".join(sorted(name for name, count in Counter(left).items() if count == 1 and name.isalpha()))
    return inputs, labels(right if arrow else f"...{once}", dots), path[0][1:]


def _without_repeats(x: Any, labels: Labels) -> tuple[Any, Labels]:
    """A label that comes twice, as in "ii", stands for a diagonal."""
    for name in [name for name, count in Counter(labels).items() for _ in range(count - 1)]:
        i, j = [axis for axis, label in enumerate(labels) if label == name][:2]
        if x.shape[i] != x.shape[j]:
            raise ValueError(f"einsum's label {name!r} stands for axes of different sizes in shape {x.shape}")
        x, labels = np.diagonal(x, 0, i, j), (*(label for k, label in enumerate(labels) if k not in (i, j)), name)
    return x, labels


def _summed_down(x: Any, labels: Labels, kept: Any) -> tuple[Any, Labels]:
    axes = tuple(axis for axis, name in enumerate(labels) if name not in kept)
    return x.sum(axes) if axes else x, tuple(name for name in labels if name in kept)


def _arranged(x: Any, labels: Labels, order: Sequence[Any]) -> Any:
    return x if tuple(order) == labels else x.transpose([labels.index(name) for name in order])


def _contracted(first: tuple[Any, Labels], second: tuple[Any, Labels], needed: set[Any]) -> tuple[Any, Labels]:
    """The product of two terms, summed over every label that is not `needed` later."""
    sizes = [dict(zip(labels, x.shape)) for x, labels in (first, second)]
    shared = [name for name in sizes[0] if name in sizes[1]]
    kept = needed | {name for name in shared if sizes[0][name] == sizes[1][name]}  # a size of 1 is broadcast
    (a, of_a), (b, of_b) = _summed_down(*first, kept), _summed_down(*second, kept)
    batch, inner = ([name for name in shared if name in kept and (name in needed) == side] for side in (True, False))
    rows, columns = ([name for name in labels if name not in shared] for labels in (of_a, of_b))

    def matrices(x: Any, labels: Labels, size: dict[Any, int], *groups: list[Any]) -> Any:
        x = _arranged(x, labels, [*batch, *groups[0], *groups[1]])
        shape = (*(size[name] for name in batch), *(math.prod(size[name] for name in group) for group in groups))
        return x if x.shape == shape else x.reshape(shape)

    a, b = matrices(a, of_a, sizes[0], rows, inner), matrices(b, of_b, sizes[1], inner, columns)
    out = a @ b if inner else a * b
    shape = (*out.shape[:-2], *(sizes[0][name] for name in rows), *(sizes[1][name] for name in columns))
    return out if out.shape == shape else out.reshape(shape), (*batch, *rows, *columns)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = shaping.joinable("tensordot", [a, b])
    if axes < 0 if isinstance(axes, int | np.integer) else len(axes) != 2:
        raise ValueError(f"tensordot takes a count of axes, or a pair with those of a and of b, but got {axes!r}")
    given = (range(a.ndim - axes, a.ndim), range(axes)) if isinstance(axes, int | np.integer) else axes
    left, right = (normalize_axis_tuple(each, x.ndim) for each, x in zip(given, (a, b)))
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise ValueError(f"the axes {left} of shape {a.shape} must have the sizes of the axes {right} of {b.shape}")
    of_a, of_b = tuple(range(a.ndim)), tuple(left[right.index(i)] if i in right else -1 - i for i in range(b.ndim))
    return _contracted((a, of_a), (b, of_b), {*of_a, *of_b} - {*left})[0]


def dot(a: Any, b: Any) -> Any:
    a, b = shaping.joinable("dot", [a, b])
    if b.ndim > 2 and a.ndim > 1:
        return tensordot(a, b, (-1, -2))
    return ops.matmul(a, b) if a.ndim and b.ndim else a * b


def inner(a: Any, b: Any) -> Any:
    a, b = shaping.joinable("inner", [a, b])
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def kron(a: Any, b: Any) -> Any:
    a, b = shaping.joinable("kron", [a, b])
    left, right = ((1,) * (max(a.ndim, b.ndim) - x.ndim) + x.shape for x in (a, b))
    blocks = a.reshape([n for size in left for n in (size, 1)]) * b.reshape([n for size in right for n in (1, size)])
    return blocks.reshape([m * n for m, n in zip(left, right)])


PRODUCTS: dict[Any, Callable[..., Any]] = {
    np.einsum: einsum,
    np.tensordot: tensordot,
    np.dot: dot,
    np.inner: inner,
    np.kron: kron,
    np.outer: lambda a, b: np.reshape(a, (-1, 1)) * np.reshape(b, (1, -1)),
    np.trace: lambda a, offset=0, axis1=0, axis2=1: np.diagonal(a, offset, axis1, axis2).sum(-1),
}

"""The mathematical methods of `Value`. Each applies an op from ops.py or shaping.py, where its derivative is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import engine
from .arrays import Axis

if TYPE_CHECKING:
    from .value import Value


class Methods:
    """The ops are built on `Value`, and it on this class, so they are looked up at each call."""

    __slots__ = ()

    def abs(self: Any) -> Value:
        """|x|, with slope 0 at 0.

        >>> Value([-2, 3]).abs()
        Value([2., 3.])
        """
        return engine.ops.absolute.unary(self)

    def exp(self: Any) -> Value:
        """eˣ.

        >>> Value(0).exp()
        Value(1.0)
        """
        return engine.ops.exp.unary(self)

    def log(self: Any) -> Value:
        """The natural logarithm.

        >>> Value(1).log()
        Value(0.0)
        """
        return engine.ops.log.unary(self)

    def log1p(self: Any) -> Value:
        """log(1 + x), exact for tiny x.

        >>> Value(1e-20).log1p()
        Value(1e-20)
        """
        return engine.ops.log1p.unary(self)

    def sqrt(self: Any) -> Value:
        """√x. Its slope at 0 is infinite.

        >>> Value(9).sqrt()
        Value(3.0)
        """
        return engine.ops.sqrt.unary(self)

    def sin(self: Any) -> Value:
        """The sine of an angle in radians.

        >>> Value(0).sin()
        Value(0.0)
        """
        return engine.ops.sin.unary(self)

    def cos(self: Any) -> Value:
        """The cosine of an angle in radians.

        >>> Value(0).cos()
        Value(1.0)
        """
        return engine.ops.cos.unary(self)

    def clip(self: Any, min: Any = None, max: Any = None) -> Value:
        """x, held between two bounds.

        >>> Value([-5, 0.5, 5]).clip(0, 1)
        Value([0. , 0.5, 1. ])
        """
        return engine.ops.clip(self, min, max)

    def step(self: Any) -> Value:
        """1 if x > 0, otherwise 0. Its slope is 0 everywhere.

        >>> Value([-1, 0, 1]).step()
        Value([0., 0., 1.])
        """
        return engine.ops.step.unary(self)

    def sigmoid(self: Any) -> Value:
        """σ(x) = 1 / (1 + e⁻ˣ).

        >>> Value(0).sigmoid()
        Value(0.5)
        """
        return engine.ops.sigmoid.unary(self)

    def tanh(self: Any) -> Value:
        """(eˣ − e⁻ˣ) / (eˣ + e⁻ˣ).

        >>> Value([0, 99]).tanh()
        Value([0., 1.])
        """
        return engine.ops.tanh.unary(self)

    def relu(self: Any) -> Value:
        """max(x, 0), with slope 0 at 0.

        >>> Value([-2, 3]).relu()
        Value([0., 3.])
        """
        return engine.ops.relu.unary(self)

    def leaky_relu(self: Any, slope: float = 0.01) -> Value:
        """x if x > 0, otherwise slope·x.

        >>> Value([-2, 3]).leaky_relu(0.5)
        Value([-1.,  3.])
        """
        return engine.ops.leaky_relu(self, slope=float(slope))

    def elu(self: Any) -> Value:
        """x if x > 0, otherwise eˣ − 1.

        >>> Value([-99, 3]).elu()
        Value([-1.,  3.])
        """
        return engine.ops.elu.unary(self)

    def gelu(self: Any) -> Value:
        """½x·(1 + tanh(√(2/π)·(x + 0.044715x³))).

        >>> Value([0, 9]).gelu()
        Value([0., 9.])
        """
        return engine.ops.gelu.unary(self)

    def silu(self: Any) -> Value:
        """x·σ(x).

        >>> Value([0, 99]).silu()
        Value([ 0., 99.])
        """
        return engine.ops.silu.unary(self)

    def softplus(self: Any) -> Value:
        """log(1 + eˣ).

        >>> Value(999).softplus()
        Value(999.0)
        """
        return engine.ops.softplus.unary(self)

    def softmax(self: Any, axis: Axis = -1) -> Value:
        """eˣ / Σeˣ: probabilities along an axis.

        >>> Value([7, 7]).softmax()
        Value([0.5, 0.5])
        """
        return engine.ops.softmax(self, axis=axis)

    def log_softmax(self: Any, axis: Axis = -1) -> Value:
        """x − log Σeˣ: the logarithm of softmax, without its underflow.

        >>> Value([0, 999]).log_softmax()
        Value([-999.,    0.])
        """
        return engine.ops.log_softmax(self, axis=axis)

    def sum(self: Any, axis: Axis = None, keepdims: bool = False) -> Value:
        """The total, of everything or along some axes.

        >>> Value([[1, 2], [3, 4]]).sum(axis=0)
        Value([4., 6.])
        """
        return engine.ops.total(self, axis=axis, keepdims=keepdims)

    def mean(self: Any, axis: Axis = None, keepdims: bool = False) -> Value:
        """The average.

        >>> Value([[1, 2], [3, 4]]).mean()
        Value(2.5)
        """
        return engine.ops.mean(self, axis=axis, keepdims=keepdims)

    def max(self: Any, axis: Axis = None, keepdims: bool = False) -> Value:
        """The largest number. Ties share the gradient evenly.

        >>> Value([[1, 2], [3, 4]]).max(axis=1)
        Value([2., 4.])
        """
        return engine.ops.largest(self, axis=axis, keepdims=keepdims)

    def min(self: Any, axis: Axis = None, keepdims: bool = False) -> Value:
        """The smallest number. Ties share the gradient evenly.

        >>> Value([[1, 2], [3, 4]]).min()
        Value(1.0)
        """
        return engine.ops.smallest(self, axis=axis, keepdims=keepdims)

    def logsumexp(self: Any, axis: Axis = None, keepdims: bool = False) -> Value:
        """log Σeˣ, without overflow.

        >>> Value([0, 999]).logsumexp()
        Value(999.0)
        """
        return engine.ops.logsumexp(self, axis=axis, keepdims=keepdims)

    def var(self: Any, axis: Axis = None, keepdims: bool = False, *, ddof: int = 0) -> Value:
        """Σ(x − mean)² / (n − ddof).

        >>> Value([1, 5]).var()
        Value(4.0)
        """
        return engine.ops.var(self, axis, keepdims=keepdims, ddof=ddof)

    def std(self: Any, axis: Axis = None, keepdims: bool = False, *, ddof: int = 0) -> Value:
        """The square root of `var`.

        >>> Value([1, 5]).std()
        Value(2.0)
        """
        return self.var(axis, keepdims, ddof=ddof).sqrt()

    def argmax(self: Any, axis: int | None = None) -> Any:
        """Where the largest number is, as plain integers: a position has no derivative.

        >>> Value([[1, 5], [4, 2]]).argmax(axis=1)
        array([1, 0])
        """
        return np.argmax(self, axis)

    def dot(self: Any, other: Any) -> Value:
        """`np.dot`: for vectors and matrices, the same as `@`.

        >>> Value([1, 2]).dot([3, 4])
        Value(11.0)
        """
        return np.dot(self, other)

    def reshape(self: Any, *shape: Any) -> Value:
        """The same numbers in another shape. One size may be −1.

        >>> Value([[1, 2], [3, 4]]).reshape(-1)
        Value([1., 2., 3., 4.])
        """
        return engine.shaping.reshape(self, shape=engine.shaping.numbers(shape))

    def ravel(self: Any) -> Value:
        """The same numbers in one row. `flatten` is another name for it.

        >>> Value([[1], [2]]).ravel()
        Value([1., 2.])
        """
        return self.reshape(-1)

    flatten = ravel

    def transpose(self: Any, *axes: Any) -> Value:
        """The axes in the order given, or else reversed.

        >>> Value([[1, 2]]).transpose().shape
        (2, 1)
        """
        return engine.shaping.permute(self, engine.shaping.numbers(axes))

    def swapaxes(self: Any, axis1: int, axis2: int) -> Value:
        """Two axes, exchanged.

        >>> Value([[[1, 2]]]).swapaxes(-1, -2).shape
        (1, 2, 1)
        """
        return engine.shaping.swapaxes(self, axis1, axis2)

    def squeeze(self: Any, axis: Axis = None) -> Value:
        """Without the axes of size 1.

        >>> Value([[1], [2]]).squeeze()
        Value([1., 2.])
        """
        return engine.shaping.squeeze(self, axis)

    @property
    def T(self: Any) -> Value:
        """The transpose.

        >>> Value([[1, 2]]).T.shape
        (2, 1)
        """
        return self.transpose()

    @property
    def mT(self: Any) -> Value:
        """The transpose of each matrix in a stack.

        >>> Value([[[1, 2]]]).mT.shape
        (1, 2, 1)
        """
        return self.swapaxes(-1, -2)

"""The optimizers' formulas, with PyTorch's defaults. Whatever `state` remembers starts at zero."""

from collections.abc import Iterable

import numpy as np

from ..engine import Array, Value, validate
from .base import Optimizer, elementwise
from .bundle import State


class SGD(Optimizer):
    """Gradient descent: w ← w − lr·g. With momentum, g is a running sum of past gradients.

    >>> w = Value(1.0)
    >>> (w**2).backward()
    >>> SGD([w], lr=0.1).step()
    >>> print(w.data)
    0.8
    """

    def __init__(
        self, params: Iterable[Value], lr: float, momentum: float = 0, nesterov: bool = False, weight_decay: float = 0
    ) -> None:
        super().__init__(params, lr)
        self.momentum = validate.real("momentum", momentum)
        self.nesterov = bool(nesterov)
        self.weight_decay = validate.real("weight_decay", weight_decay)
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum, such as momentum=0.9")

    @elementwise
    def update(self, weight: Array, grad: Array, state: State) -> Array:
        return weight - self.lr * self._with_momentum(_with_decay(grad, weight, self.weight_decay), state)

    def _with_momentum(self, grad: Array, state: State) -> Array:
        if not self.momentum:
            return grad
        state.velocity *= self.momentum
        state.velocity += grad
        return grad + self.momentum * state.velocity if self.nesterov else state.velocity


class Adam(Optimizer):
    """w ← w − lr·m̂ / (√v̂ + eps), where m̂ and v̂ are running means of the gradient and of its square.

    >>> w = Value(1.0)
    >>> (w**2).backward()
    >>> Adam([w], lr=0.1).step()
    >>> print(f"{w:.3f}")
    0.900
    """

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr)
        if np.shape(betas) != (2,):
            raise ValueError(f"betas must be a pair such as (0.9, 0.999), but got {betas!r}")
        self.betas = tuple(validate.real("each of betas", beta, below=1) for beta in betas)
        self.eps = validate.real("eps", eps)
        self.weight_decay = validate.real("weight_decay", weight_decay)

    @elementwise
    def update(self, weight: Array, grad: Array, state: State) -> Array:
        return weight - self._stride(_with_decay(grad, weight, self.weight_decay), state)

    def _stride(self, grad: Array, state: State) -> Array:
        beta1, beta2 = self.betas
        state.m *= beta1
        state.m += (1 - beta1) * grad
        state.v *= beta2
        state.v += (1 - beta2) * grad * grad
        # Both means start at 0, so early on they are too small by these factors. Divide them out.
        m_share, root_v_share = 1 - beta1**state.t, (1 - beta2**state.t) ** 0.5
        return self.lr * root_v_share / m_share * state.m / (np.sqrt(state.v) + self._eps(root_v_share))

    def _eps(self, root_v_share: Array) -> Array:
        return self.eps * root_v_share


class AdamW(Adam):
    """Adam, with weight decay that shrinks the weights directly instead of passing through the means.

    >>> AdamW([Value(1.0)]).weight_decay
    0.01
    """

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    @elementwise
    def update(self, weight: Array, grad: Array, state: State) -> Array:
        return weight * (1 - self.lr * self.weight_decay) - self._stride(grad, state)


class RMSProp(Optimizer):
    """w ← w − lr·g / (√v + eps), where v is a running mean of the squared gradient.

    >>> w = Value(1.0)
    >>> (w**2).backward()
    >>> RMSProp([w]).step()
    >>> print(f"{w:.3f}")
    0.900
    """

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
    ) -> None:
        super().__init__(params, lr)
        self.alpha = validate.real("alpha", alpha, below=1)
        self.eps = validate.real("eps", eps)
        self.weight_decay = validate.real("weight_decay", weight_decay)
        self.momentum = validate.real("momentum", momentum)

    @elementwise
    def update(self, weight: Array, grad: Array, state: State) -> Array:
        grad = _with_decay(grad, weight, self.weight_decay)
        state.v *= self.alpha
        state.v += (1 - self.alpha) * grad * grad
        stride = grad / (np.sqrt(state.v) + self.eps)
        if self.momentum:
            state.velocity = stride = self.momentum * state.velocity + stride
        return weight - self.lr * stride


class ScikitSGD(SGD):
    """scikit-learn sums past strides, not past gradients. That differs once the learning rate changes."""

    @elementwise
    def update(self, weight: Array, grad: Array, state: State) -> Array:
        return weight - self._with_momentum(self.lr * grad, state)


class ScikitAdam(Adam):
    """scikit-learn adds eps to √v before v's early shortfall is divided out."""

    def _eps(self, root_v_share: Array) -> Array:
        return self.eps


def _with_decay(grad: Array, weight: Array, weight_decay: float) -> Array:
    """The gradient of the loss plus an L2 penalty, ½·weight_decay·w²."""
    return grad + weight_decay * weight if weight_decay else grad

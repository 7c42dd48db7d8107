"""Forward, mutation, backward, zero_grad and optimizer steps in any order, against a plain model of the rules."""

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule

from tinygrad_edu import Value, optim
from tinygrad_edu.testing import strategies

which = st.integers(0, 1)
vectors = strategies.arrays((2,), (-2, 2))


class Training(RuleBasedStateMachine):
    losses = Bundle("losses")

    def __init__(self):
        super().__init__()
        self.params = [Value([1.0, -2.0]), Value([0.5, 3.0])]
        self.optimizer = optim.SGD(self.params, lr=0.1, momentum=0.5)
        self.batch = np.array([1.0, 2.0])
        self.held = [None, None]  # arrays that .data handed out, and that are still the parameter's own
        self.retired = []  # those that a step has replaced
        self.data = [np.array([1.0, -2.0]), np.array([0.5, 3.0])]
        self.grads, self.velocities = [None, None], [0, 0]
        self.steps, self.used = 0, [False, False]  # whether a gradient holds what an earlier step may have used
        self.summed = [False, False]  # whether a pass has added to it, or repeated a graph, since the last step

    @rule(target=losses, i=which, j=which)
    def forward(self, i, j):
        hidden = self.params[i].T * self.batch
        loss = (hidden.sin() * self.params[j]).sum()
        a, b = self.data[i] * self.batch, self.data[j].copy()
        assert loss.data == pytest.approx(np.sum(np.sin(a) * b))
        return loss, hidden, [(i, np.cos(a) * b * self.batch), (j, np.sin(a))], np.cos(a) * b, {"made": self.steps}

    @rule(entry=losses)
    def backward(self, entry):
        loss, hidden, contributions, hidden_grad, record = entry
        loss.backward()
        for i in dict(contributions):
            if self.grads[i] is not None and not self.grads[i].any():  # zeros hold nothing, used or not
                self.grads[i], self.used[i], self.summed[i] = None, False, False
            self.summed[i] |= self.grads[i] is not None or "passed" in record
            self.used[i] |= "passed" in record and record["made"] < self.steps
        record["passed"] = True
        for i, contribution in contributions:
            self.grads[i] = contribution + (0 if self.grads[i] is None else self.grads[i])
        np.testing.assert_allclose(hidden.grad, hidden_grad, atol=1e-12)

    @rule(entry=losses)
    def scribble_on_an_intermediate(self, entry):
        entry[1].data[:] = 99

    @rule(new=vectors)
    def refill_the_batch(self, new):
        self.batch[:] = new

    @rule(i=which, new=vectors)
    def assign(self, i, new):
        self.params[i].data = new
        self.data[i], self.held[i] = new.copy(), None
        new[:] = 99

    @rule(i=which, new=vectors)
    def change_in_place(self, i, new):
        if self.held[i] is None:
            self.held[i] = self.params[i].data
        self.held[i][:] = self.data[i][:] = new

    @rule(i=which)
    def halve_a_gradient(self, i):
        """In place. Before a step that is clipping; after one, it makes a gradient of the user's own."""
        if self.grads[i] is not None and (self.summed[i] or not self.used[i]) and self.grads[i].any():
            halved = self.params[i].grad
            halved /= 2
            self.grads[i] = self.grads[i] / 2

    @rule(i=which, how=st.sampled_from(["p.grad = 0", "p.grad = None", "p.grad[:] = 0", "p.grad *= 0"]))
    def clear_one(self, i, how):
        exec(how, {"p": self.params[i]})
        self.grads[i] = None if self.grads[i] is None or "grad = " in how else np.zeros(2)
        self.used[i] = self.summed[i] = False

    @rule(i=which, slip=st.sampled_from(["p *= 0", "p -= 0.1 * p.grad + p", "p[0].data += 1", "p[::-1].data[0] = 1"]))
    def aim_a_write_badly(self, i, slip):
        with pytest.raises((TypeError, ValueError), match=r"\.data"):
            exec(slip, {"p": self.params[i]})

    @rule()
    def write_to_an_array_from_before(self):
        for array in self.retired:
            with pytest.raises(ValueError, match="read-only"):
                array[:] = 7

    @rule()
    def zero_grad(self):
        self.optimizer.zero_grad()
        self.grads, self.used, self.summed = [None, None], [False, False], [False, False]

    @rule()
    def step(self):
        stale = any(used and grad is not None and grad.any() for used, grad in zip(self.used, self.grads))
        if stale or all(grad is None for grad in self.grads):
            with pytest.raises(RuntimeError, match="an earlier step used" if stale else "no parameter has a gradient"):
                self.optimizer.step()
            return
        self.optimizer.step()
        self.steps, self.summed = self.steps + 1, [False, False]
        for i, grad in enumerate(self.grads):
            if grad is not None:
                self.velocities[i], self.used[i] = 0.5 * self.velocities[i] + grad, grad.any()
                self.retired += [] if self.held[i] is None else [self.held[i]]
                self.data[i], self.held[i] = self.data[i] - 0.1 * self.velocities[i], None

    @invariant()
    def agrees(self):
        for p, data, grad in zip(self.params, self.data, self.grads):
            np.testing.assert_allclose(p.detach().data, data, atol=1e-9)  # p.data itself would change p's state
            np.testing.assert_allclose(p.grad, 0 if grad is None else grad, atol=1e-9)


TestTraining = Training.TestCase
